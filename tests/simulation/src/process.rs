//! One of the reconcile function's processes, with what it remembers of its last sweep.

use std::collections::BTreeMap;

use rollcall_core::{
    InstanceId, Time,
    entry::Entry,
    sweep::{Memory, Plan, Sweep},
};

use crate::{Coverage, Entries, Reached, Sabotage, table::Table};

#[derive(Default)]
pub struct Process {
    memory: Option<Memory>,
    /// Stands for a cursor: the feed names exactly the entries whose `changed_at` has moved since.
    cursor: BTreeMap<InstanceId, Time>,
    read_whole_at: Option<Time>,
}

impl Process {
    pub fn read_live(
        &mut self,
        sweep: &Sweep,
        table: &Table,
        sabotage: Option<Sabotage>,
        coverage: &mut Coverage,
    ) -> Entries {
        let owned = |(id, entry): (&InstanceId, &Entry)| (id.clone(), entry.clone());
        let (live, read_whole_at) = match self.memory.take().filter(|memory| memory.serves(&as_told(sweep, sabotage))) {
            Some(memory) => {
                let outdated = memory.outdated().to_vec();
                let changed = table
                    .entries()
                    .filter(|(id, entry)| self.cursor.get(id) != Some(&entry.changed_at) || outdated.contains(id));
                let (live, read_whole_at) = memory.refresh(changed.map(owned));
                coverage.count(Reached::SweepFromMemory);
                coverage.add(Reached::MemoryOutOfDate, live.iter().ne(table.live()).into());
                (live, read_whole_at)
            }
            None => (table.live().map(owned).collect(), sweep.started_at),
        };
        self.cursor = table.entries().map(|(id, entry)| (id.clone(), entry.changed_at)).collect();
        self.read_whole_at = Some(read_whole_at);
        live
    }

    pub fn keep(&mut self, sweep: &Sweep, plan: &Plan, entries: Entries, sabotage: Option<Sabotage>) {
        self.memory = self.read_whole_at.and_then(|at| Memory::after(&as_told(sweep, sabotage), plan, entries, at));
    }
}

fn as_told(sweep: &Sweep, sabotage: Option<Sabotage>) -> Sweep {
    let were_missing = if sabotage == Some(Sabotage::RecallWhileClocksRun) { 0 } else { sweep.were_missing };
    Sweep { were_missing, ..sweep.clone() }
}
