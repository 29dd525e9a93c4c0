//! `status`: can the table be trusted right now?

use std::{fmt::Display, process::ExitCode};

use anyhow::Result;
use rollcall_core::{
    api::{Freshness, StatusReply},
    sweep::Report,
};
use rollcall_table::Clock;
use serde_json::json;

use super::{
    Format, pause, silence,
    stacks::{Located, Stacks},
};
use crate::output::{self, BAD, Cell, DOUBTFUL, GOOD, HEADING, Table};

pub(super) async fn run(stacks: &Stacks, format: Format) -> Result<ExitCode> {
    let (replies, roster) = stacks.ask(async |client| Ok(client.status().await?)).await?;
    match (format, stacks.are_many()) {
        (Format::Json, false) => output::json(&replies[0].said)?,
        (Format::Table, false) => print(&replies[0].said)?,
        (Format::Json, true) => {
            let mut merged = json!(roster);
            merged["statuses"] = json!(replies);
            output::json(&merged)?;
        }
        (Format::Table, true) => summarise(&replies)?,
    }
    Ok(roster.finish(0))
}

/// One line for each stack.
fn summarise(replies: &[Located<StatusReply>]) -> Result<()> {
    let mut table = Table::new("ACCOUNT REGION VERSION TABLE STALE_ZONES SHIFTS BREAKER PAUSED");
    for reply in replies {
        let status = &reply.said;
        table.row(reply.cells().chain([
            Cell::or_dash(status.version.as_ref()),
            trust(status.freshness),
            Cell::new(list(status.stale_zones.keys())),
            Cell::or_dash(status.shifts.as_ref().map(|shifts| list(shifts.iter().map(|shift| &shift.zone_id)))),
            Cell::new(if status.breaker.is_empty() { "closed".to_owned() } else { list(&status.breaker) }),
            Cell::new(list(status.repairs.iter().filter(|it| it.pause.is_some()).map(|it| &it.cluster))),
        ]));
    }
    table.print()
}

fn print(status: &StatusReply) -> Result<()> {
    let stack = format!("{}, version {}", status.home(), status.version.as_deref().unwrap_or("unknown"));
    let mut rows = vec![("Stack", Cell::new(stack)), ("Table", trust(status.freshness))];
    if !status.fresh_zones.0.is_empty() {
        rows.push(("Fresh zones", Cell::new(list(&status.fresh_zones.0))));
    }
    let stale_zones = silence::stale_zones(status, Clock::system().now());
    rows.extend(stale_zones.iter().map(|zone| ("Stale zone", Cell::styled(zone, BAD))));
    rows.extend(status.warnings.iter().map(|warning| ("Warning", Cell::styled(warning, BAD))));
    for repairs in &status.repairs {
        let style = if repairs.pause.is_some() || repairs.used >= repairs.per_hour { DOUBTFUL } else { GOOD };
        rows.push(("Cluster", Cell::styled(format!("{}: {}", repairs.cluster, pause::in_words(repairs)), style)));
    }
    if let Some(report) = &status.last_sweep {
        rows.extend(describe(report));
    }
    let mut table = Table::default();
    for (label, value) in rows {
        table.row([Cell::styled(label, HEADING), value]);
    }
    table.print()?;

    output::line("")?;
    let mut settings = Table::new("SETTING VALUE");
    status.settings.iter().for_each(|(name, value)| settings.row([Cell::new(name), Cell::new(value)]));
    settings.print()
}

fn trust(freshness: Freshness) -> Cell {
    match (freshness.swept_at, freshness.stale) {
        (None, _) => Cell::styled("stale: no sweep has completed yet", BAD),
        (Some(at), true) => Cell::styled(format!("stale: last complete sweep at {at}"), BAD),
        (Some(at), false) => Cell::styled(format!("fresh: last complete sweep at {at}"), GOOD),
    }
}

fn describe(report: &Report) -> Vec<(&'static str, Cell)> {
    let (tally, held) = (report.tally, report.held);
    let outcome = if report.complete { "complete" } else { "incomplete" };
    let forced = if report.forced { ", forced" } else { "" };
    let took = report.ended_at.since(report.started_at);
    let changed = [
        ("added", tally.added),
        ("repaired", tally.repaired),
        ("filled in", tally.filled),
        ("lapsed", tally.lapsed),
        ("pruned", tally.pruned),
    ];
    let held = [
        ("unconfirmed", held.unconfirmed),
        ("listed by a group", held.listed_by_group),
        ("in a shifted zone", held.zonal_shift),
        ("within the grace", held.grace),
        ("by unreadable shifts", held.shifts_unreadable),
        ("by the breaker", held.breaker),
    ];
    let shifts = match &report.shifts {
        Some(shifts) => {
            Cell::new(list(shifts.iter().map(|shift| format!("away from {} ({})", shift.zone_id, shift.kind))))
        }
        None => Cell::styled("could not be read, so nothing is pruned by absence", BAD),
    };
    let breaker = match &report.breaker[..] {
        [] => Cell::new("closed"),
        open => Cell::styled(format!("open for {}", list(open)), BAD),
    };
    let mut rows = vec![
        ("Last sweep", Cell::new(format!("{outcome}{forced}, began {}, took {took}", report.started_at))),
        ("Calls", counts(report.calls.iter().map(|(operation, &count)| (operation.as_str(), count)))),
        ("Changed", counts(changed)),
        ("Held", counts(held)),
        ("Zonal shifts", shifts),
        ("Breaker", breaker),
    ];
    let retries = report.attempts.values().sum::<u32>().saturating_sub(report.calls.values().sum());
    rows.extend((retries > 0).then(|| ("Retries", Cell::new(retries))));
    rows.extend(report.errors.iter().map(|error| ("Error", Cell::styled(error, BAD))));
    rows
}

fn counts<'a>(counts: impl IntoIterator<Item = (&'a str, u32)>) -> Cell {
    Cell::new(list(counts.into_iter().filter(|&(_, count)| count > 0).map(|(what, count)| format!("{count} {what}"))))
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}
