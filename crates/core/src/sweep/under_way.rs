//! What a sweep knows as it begins.

use std::collections::BTreeSet;

use super::{Scope, Shift};
use crate::Time;

/// A sweep under way, from [`Ledger::begin`](super::Ledger::begin).
#[derive(Debug, Clone)]
pub struct Sweep {
    pub started_at: Time,
    /// An absence clock that started earlier has a gap in it.
    pub watched_since: Time,
    /// The scopes that the previous sweep left open.
    pub breaker: BTreeSet<Scope>,
    /// How many live records the last complete listing lacked.
    pub were_missing: usize,
    /// The previous sweep's shifts, unless it could not read them.
    pub earlier_shifts: Option<Vec<Shift>>,
    pub force: bool,
}

impl Sweep {
    /// Did the sweep before this one end, with no gap since?
    pub fn follows_on(&self) -> bool {
        self.watched_since < self.started_at
    }

    /// The sweep before found every live record, and so stopped every absence clock.
    pub(super) fn has_no_clock_running(&self) -> bool {
        self.follows_on() && self.were_missing == 0
    }
}
