//! What one sweep tells the next.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Plan, Scope, Shift, Sweep};
use crate::{Span, Time};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    watch: Option<Watch>,
    was_blind: bool,
    shifts: Vec<Shift>,
    missing: usize,
    pub breaker: BTreeSet<Scope>,
}

/// A run of sweeps that each listed the fleet, and stopped the clock of any record that they could not
/// confirm missing. Absence counts only within one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Watch {
    since: Time,
    until: Time,
}

impl Ledger {
    /// Stands in for a ledger that cannot be read. Its breaker may have been open, so this one's is, until
    /// a listing lacks almost nothing.
    pub fn lost() -> Self {
        Self { was_blind: true, missing: usize::MAX, breaker: [Scope::Account].into(), ..Self::default() }
    }

    /// Begins a sweep. Store the ledger before going on: it now records a gap, which is the truth
    /// if the sweep never ends.
    pub fn begin(&mut self, now: Time, interval: Span, force: bool) -> Sweep {
        let watch =
            self.watch.take().filter(|watch| now.since(watch.until) <= interval * 2 && !watch.until.is_future(now));
        Sweep {
            started_at: now,
            watched_since: watch.map_or(now, |watch| watch.since),
            breaker: self.breaker.clone(),
            were_missing: self.missing,
            earlier_shifts: (!self.was_blind).then(|| self.shifts.clone()),
            force,
        }
    }

    /// Ends a sweep. `urgent_done` says whether all of the plan's urgent steps were written.
    pub fn end(&mut self, plan: &Plan, urgent_done: bool, now: Time) {
        let since = plan.watched_since;
        self.watch = (plan.has_listing && urgent_done).then_some(Watch { since, until: now });
        self.was_blind = plan.shifts.is_none();
        self.shifts = plan.shifts.clone().unwrap_or_default();
        self.missing = plan.missing;
        self.breaker.clone_from(&plan.breaker);
    }
}
