//! The live entries that a process keeps from one sweep to the next, since reading them all is most of
//! what a sweep costs the table.
//!
//! The feed keeps their facts up to date, but not their dates or versions. That is safe: every write
//! merges into the current entry, and a prune is refused if that has moved. An absence clock is the
//! exception, because a sweep must know of one to stop it. So a memory serves only while none is running.

use std::collections::BTreeMap;

use super::{Plan, Sweep};
use crate::{InstanceId, Span, Time, entry::Entry};

/// How long a corrupt item, or an edit that is not Rollcall's, can go unnoticed.
const LIFETIME: Span = Span::minutes(15);

/// An entry costs several times more by ID than in a listing.
const MAX_OUTDATED: usize = 1000;

#[derive(Debug, Clone)]
pub struct Memory {
    entries: BTreeMap<InstanceId, Entry>,
    outdated: Vec<InstanceId>,
    read_whole_at: Time,
}

impl Memory {
    /// What is left of `entries` once the plan that was made from them is carried out.
    pub fn after(
        sweep: &Sweep,
        plan: &Plan,
        entries: BTreeMap<InstanceId, Entry>,
        read_whole_at: Time,
    ) -> Option<Self> {
        let steps = [&plan.urgent, &plan.routine].into_iter().flat_map(|steps| steps.chunk_by(|a, b| a.0 == b.0));
        let outdated: Vec<InstanceId> = steps.map(|steps| steps[0].0.clone()).take(MAX_OUTDATED + 1).collect();
        let is_worth_keeping = sweep.has_no_clock_running() && outdated.len() <= MAX_OUTDATED;
        is_worth_keeping.then_some(Self { entries, outdated, read_whole_at })
    }

    /// May `sweep` use it in place of reading every live entry?
    pub fn serves(&self, sweep: &Sweep) -> bool {
        sweep.has_no_clock_running() && (self.read_whole_at..self.read_whole_at + LIFETIME).contains(&sweep.started_at)
    }

    /// The instances that its own sweep wrote to, which the feed may not name.
    pub fn outdated(&self) -> &[InstanceId] {
        &self.outdated
    }

    /// The live entries and when they were last read whole, given the current entries of the outdated
    /// instances and of those that the feed names.
    pub fn refresh(
        mut self,
        current: impl IntoIterator<Item = (InstanceId, Entry)>,
    ) -> (BTreeMap<InstanceId, Entry>, Time) {
        for id in &self.outdated {
            self.entries.remove(id);
        }
        self.entries.extend(current);
        self.entries.retain(|_, entry| entry.record.is_live());
        (self.entries, self.read_whole_at)
    }
}
