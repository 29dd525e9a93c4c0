//! A rehearsal as tables: each Node, each pool, and what each obstacle means.

use std::collections::BTreeMap;

use anyhow::Result;
use rollcall_core::api::RepairRefusal;

use super::{Attempt, Forecast, Report};
use crate::output::{self, Cell, DOUBTFUL, GOOD, Table};

impl Attempt {
    fn obstacles(&self) -> impl Iterator<Item = &'static str> {
        self.objections.iter().copied().chain(self.refused.map(RepairRefusal::label))
    }

    /// The action, if it would be taken.
    fn outcome(&self) -> Option<&'static str> {
        self.action.filter(|_| self.obstacles().next().is_none()).map(rollcall_core::api::RepairAction::verb)
    }

    fn in_words(&self) -> String {
        self.outcome()
            .map_or_else(|| format!("nothing: {}", self.obstacles().collect::<Vec<_>>().join(", ")), str::to_owned)
    }
}

pub(super) fn report(Report { nodes, repair_enabled, .. }: &Report) -> Result<()> {
    let (mut table, mut pools) = (Table::new("NODE POOL AFTER WOULD IF_THAT_FAILS"), BTreeMap::<_, Vec<_>>::new());
    let mut examples = BTreeMap::new();
    for node @ Forecast { name, pool, after, first, then, .. } in nodes {
        let then = then.as_ref().filter(|_| first.outcome().is_some());
        table.row([
            Cell::new(name),
            Cell::or_dash(pool.as_ref()),
            Cell::new(after),
            Cell::styled(first.in_words(), if first.outcome().is_some() { GOOD } else { DOUBTFUL }),
            Cell::or_dash(then.map(Attempt::in_words)),
        ]);
        pools.entry(pool).or_default().push(node);
        for (obstacle, explanation) in
            [first].into_iter().chain(then).flat_map(|it| it.obstacles().zip(&it.explanations))
        {
            examples.entry(obstacle).or_insert((0, name, explanation)).0 += 1;
        }
    }
    table.print()?;

    let mut table = Table::new("POOL NODES TERMINATE REBOOT NOTHING");
    for (pool, nodes) in pools {
        let count = |outcome| Cell::new(nodes.iter().filter(|node| node.first.outcome() == outcome).count());
        let counts = [Some("terminate"), Some("reboot"), None].map(count);
        table.row([Cell::or_dash(pool.as_ref()), Cell::new(nodes.len())].into_iter().chain(counts));
    }
    output::line("")?;
    table.print()?;

    if !examples.is_empty() {
        let mut table = Table::new("OBSTACLE NODES SUCH_AS WHY");
        for (obstacle, (count, node, explanation)) in examples {
            table.row([Cell::new(obstacle), Cell::new(count), Cell::new(node), Cell::new(explanation)]);
        }
        output::line("")?;
        table.print()?;
    }
    let level =
        if *repair_enabled { "" } else { "The agent has repair off; this is what it would do with repair.enabled. " };
    output::line(format!("\n{level}No rehearsal can see termination protection."))
}
