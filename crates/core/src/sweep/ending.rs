//! How a sweep ends: what it may claim, and what it tells the next, given how much of its work was stored.

use std::collections::BTreeSet;

use super::{Ledger, Plan};
use crate::Time;

/// How far a sweep got with the table. The default is nowhere.
#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    /// It read the record of every instance that AWS showed, so the plan left none out.
    pub read_every_record: bool,
    pub stored_urgent: bool,
    pub stored_routine: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ending {
    /// The whole table is up to date.
    pub is_complete: bool,
    /// The zones that are, even if the whole is not.
    pub fresh_zones: BTreeSet<String>,
    /// The next sweep may go on from where this listing stopped. If not, it must read the same stretch again.
    pub may_move_on: bool,
}

/// Ends a sweep in the ledger.
pub fn end(ledger: &mut Ledger, plan: &Plan, progress: Progress, now: Time) -> Ending {
    // A record that was not read may have needed a step of either kind.
    let urgent_done = progress.stored_urgent && progress.read_every_record;
    let routine_done = progress.stored_routine && progress.read_every_record;
    ledger.end(plan, urgent_done, now);
    let is_stored = urgent_done && routine_done;
    Ending {
        is_complete: is_stored && plan.accounts_for_all && plan.has_every_group,
        fresh_zones: if is_stored { plan.zones_read.clone() } else { BTreeSet::new() },
        may_move_on: routine_done,
    }
}
