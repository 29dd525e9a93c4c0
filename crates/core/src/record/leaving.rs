//! Which marks and departures are in force.

use compact_str::CompactString;

use super::{Dated, Record};
use crate::{Lifecycle, Membership, Span, Time};

/// The longest that a lifecycle hook can hold an instance.
pub(super) const LONGEST_DRAIN: Span = Span::hours(48);

impl Record {
    /// A departure in force outranks all else, though the pool may say more of a return to it.
    pub(crate) fn membership(&self) -> Option<&Membership> {
        let dated = match (self.departure_in_force(), &self.membership) {
            (Some(departure), Some(latest)) if is_warmed(departure) && is_warmed(latest) => departure.max(latest),
            (departure, latest) => departure.or(latest.as_ref())?,
        };
        Some(&dated.1)
    }

    /// The time of the latest word that it is leaving its group, unless that is void.
    pub(crate) fn departed_at(&self) -> Option<Time> {
        self.departure_in_force().map(|departure| departure.0)
    }

    fn departure_in_force(&self) -> Option<&Dated<Membership>> {
        self.departure.as_ref().filter(|departure| {
            let lasts_until = if is_warmed(departure) { departure.0 } else { departure.0 + LONGEST_DRAIN };
            Some(departure.0) >= self.staying_at && Some(lasts_until) >= self.serving_at
        })
    }

    /// The time and author of the mark in force: the first, or the latest if only that one is.
    pub fn mark(&self) -> Option<(Time, &str)> {
        self.mark_in_force().map(|Dated(at, by)| (*at, by.as_str()))
    }

    fn mark_in_force(&self) -> Option<&Dated<CompactString>> {
        [&self.first_mark, &self.mark]
            .into_iter()
            .flatten()
            .filter(|mark| Some(mark.0) >= self.marks_count_from())
            .min()
    }

    /// Marks dated before this are void.
    pub(crate) fn marks_count_from(&self) -> Option<Time> {
        self.staying_at.max(self.serving_at).max(self.unmarked_at)
    }

    /// Makes the mark in force the first one, or forgets the first if none is, so that the next mark
    /// repeats the former or starts afresh. A mark that is itself void must not be merged after this.
    pub(crate) fn forget_void_first_mark(&mut self) {
        self.first_mark = self.mark_in_force().cloned();
    }
}

fn is_warmed(dated: &Dated<Membership>) -> bool {
    dated.1.lifecycle().is_some_and(Lifecycle::is_warmed)
}
