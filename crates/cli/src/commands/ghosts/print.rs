//! The findings as tables.

use anyhow::Result;
use rollcall_core::Time;

use super::{Finding, Findings, Located, Roster};
use crate::output::{self, Cell, HEADING, Table};

pub(super) fn findings(findings: &Findings, now: Time) -> Result<()> {
    let roster = &findings.roster;
    let age = |since: Option<Time>| Cell::or_dash(since.map(|at| output::age(now.since(at))));
    let subject = |it: &Finding| {
        [Cell::new(format!("{:?}", it.kind)), Cell::new(&it.name), Cell::or_dash(it.answer.instance_id.as_ref())]
            .into_iter()
    };

    let (title, headings) = ("Ghosts, whose instance is gone", "KIND NAME INSTANCE REASON CAUSE GONE_FOR");
    section(roster, title, headings, &findings.ghosts, |ghost| {
        let facts = &ghost.answer.facts;
        subject(ghost).chain([Cell::new(facts.reason), Cell::or_dash(facts.cause), age(facts.gone_at)])
    })?;
    for (title, list) in [
        ("Suspects, whose instance is probably gone", &findings.suspects),
        ("Not Ready, although their instance exists", &findings.not_ready),
        ("Unknown to Rollcall", &findings.unknown),
    ] {
        section(roster, title, "KIND NAME INSTANCE WHY NOT_READY_FOR", list, |it| {
            subject(it).chain([Cell::new(&it.explanation), age(it.not_ready_since)])
        })?;
    }
    let strays = findings.without_node.as_deref().unwrap_or_default();
    section(roster, "Running or pending instances with no Node", "INSTANCE ZONE GROUP STATE AGE", strays, |it| {
        let (zone, group) = (Cell::or_dash(it.facts.zone.as_ref()), Cell::or_dash(it.facts.group.as_ref()));
        [Cell::new(&it.id), zone, group, Cell::or_dash(it.facts.state.as_ref()), age(it.facts.launched_at)]
    })?;

    let (checked, gone, unknown) = (findings.checked, findings.ghosts.len(), findings.unknown.len());
    let suspects =
        if findings.suspects.is_empty() { String::new() } else { format!(", {} suspect", findings.suspects.len()) };
    output::line(format!("{checked} checked{}: {gone} gone{suspects}, {unknown} unknown", roster.extent()))?;
    roster.warn_if_stale(findings.freshness);
    Ok(())
}

fn section<T, Row: IntoIterator<Item = Cell>>(
    roster: &Roster,
    title: &str,
    headings: &str,
    items: &[Located<T>],
    row: impl Fn(&T) -> Row,
) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    output::line(format!("{HEADING}{title}{HEADING:#}"))?;
    let mut table = Table::new(&roster.headings(headings));
    for item in items {
        table.row(row(&item.said).into_iter().chain(item.cells()));
    }
    table.print()?;
    output::line("")
}
