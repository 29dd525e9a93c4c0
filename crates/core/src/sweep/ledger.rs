//! What one sweep tells the next.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Plan, Scope, Shift, Sweep};
use crate::{Span, Time};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// `None` if the last sweep broke the run, or never ended.
    watch: Option<Watch>,
    /// The last sweep could not read the shifts.
    was_blind: bool,
    shifts: Vec<Shift>,
    /// How many live records the last complete listing lacked.
    missing: usize,
    pub breaker: BTreeSet<Scope>,
}

/// An unbroken run of sweeps, each of which listed the whole fleet and stored its urgent steps.
///
/// An instance is pruned only if it was missing throughout the grace. Across a break nobody was looking,
/// so time missing counts only from the start of the current run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Watch {
    since: Time,
    until: Time,
}

impl Ledger {
    /// Replaces a stored ledger that cannot be read. The lost one may have had its breaker open, so this one
    /// starts with it open for the account. It closes once a listing lacks fewer than three instances.
    pub fn lost() -> Self {
        Self { was_blind: true, missing: usize::MAX, breaker: [Scope::Account].into(), ..Self::default() }
    }

    /// Begins a sweep, and marks the run as broken until [`Ledger::end`]. Store the ledger before going on,
    /// so that the next sweep sees the break if this one crashes.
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
