//! `has`, `ls` and `mark`: the commands that print a table of answers.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use rollcall_client::Client;
use rollcall_core::{
    Answer, Reason, Time,
    api::{ListQuery, MarkAnswer, MarkRequest},
};
use serde::Serialize;

use super::{
    Format,
    listing::{self, Listing},
    stacks::{Located, Stacks},
};
use crate::{
    args::{Filters, Since},
    output::{self, BAD, Cell, Table},
};

pub(super) const HEADINGS: &str = "INSTANCE HAS_INSTANCE EXISTS REASON STATE ZONE CLUSTER GROUP NOTICES";
const REASON_COLUMN: usize = 3;

pub(super) fn cells(answer: &Answer) -> impl Iterator<Item = Cell> {
    let facts = &answer.facts;
    let notices: Vec<String> = facts.notices.iter().map(|notice| notice.kind.to_string()).collect();
    let details = [
        Cell::or_dash(facts.state.as_ref()),
        Cell::or_dash(facts.zone.as_ref()),
        Cell::or_dash(facts.cluster.as_ref()),
        Cell::or_dash(facts.group.as_ref()),
        Cell::or_dash((!notices.is_empty()).then(|| notices.join(","))),
    ];
    verdict(answer).chain(details)
}

fn verdict(answer: &Answer) -> impl Iterator<Item = Cell> {
    let name = answer.instance_id.as_ref().map_or_else(|| Cell::new(format!("{:?}", answer.id)), Cell::new);
    [name].into_iter().chain(Cell::verdict(&answer.facts))
}

/// How far an answer should be preferred to another stack's. A sign of life is never overruled.
pub(super) fn weight(answer: &Answer) -> impl Ord + use<> {
    (answer.facts.exists, answer.facts.has_instance.is_some(), answer.facts.unreadable)
}

#[derive(Serialize)]
struct Merged {
    #[serde(flatten)]
    answer: Answer,
    /// The stacks that answered do not know it, but one that failed might.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unanswered: bool,
}

pub(super) async fn has(stacks: &Stacks, ids: &[String], format: Format) -> Result<ExitCode> {
    let (replies, roster) = stacks.ask(async |client| Ok(client.answers(ids).await?)).await?;
    let merge = |index: usize| {
        let best = replies.iter().rev().max_by_key(|reply| weight(&reply.said.answers[index]))?;
        let answer = best.said.answers[index].clone();
        let (is_known, is_unseen) = (answer.facts.has_instance.is_some(), answer.facts.reason == Reason::NeverSeen);
        let said = Merged { answer, unanswered: is_unseen && !roster.is_complete() };
        Some(Located { said, origin: best.origin.clone().filter(|_| is_known) })
    };
    let listing = Listing::new((0..ids.len()).filter_map(merge).collect(), &replies, roster);
    print(&listing, HEADINGS, format, |merged| {
        let mut cells: Vec<Cell> = cells(&merged.answer).collect();
        if merged.unanswered {
            cells[REASON_COLUMN] = Cell::styled("unanswered", BAD);
        }
        cells
    })?;
    let any = |value| listing.answers.iter().any(|it| it.said.answer.facts.has_instance == value);
    Ok(listing.roster.finish(match (any(Some(false)), any(None)) {
        (true, _) => 1,
        (false, true) => 3,
        (false, false) => 0,
    }))
}

pub(super) async fn ls(stacks: &Stacks, filters: Filters, format: Format) -> Result<ExitCode> {
    let Filters { cluster, group, zone, state, gone, since, until } = filters;
    let query = ListQuery { cluster, group, zone, state, gone: gone.then_some(true), ..ListQuery::default() };
    if since.is_none() && until.is_none() {
        let listing = listing::list(stacks, &query).await?;
        print(&listing, HEADINGS, format, |answer| cells(answer).collect())?;
        return Ok(listing.roster.finish(0));
    }
    let since = since.map_or(Time::from_millis(0), Since::time);
    let listing = listing::losses(stacks, query, since, until.map(Since::time)).await?;
    print(
        &listing,
        "GONE_AT INSTANCE NAME TYPE ZONE CLUSTER CAUSE CAUSED_BY",
        format,
        |Answer { id, facts, .. }| {
            let name = facts.node_name.clone().or_else(|| facts.private_dns_name.clone());
            let details =
                [&name, &facts.instance_type, &facts.zone, &facts.cluster].map(|text| Cell::or_dash(text.as_ref()));
            let why = [Cell::or_dash(facts.cause), Cell::or_dash(facts.caused_by.as_ref())];
            [Cell::or_dash(facts.gone_at), Cell::new(id)].into_iter().chain(details).chain(why).collect()
        },
    )?;
    Ok(listing.roster.finish(0))
}

fn print<A: Serialize>(
    listing: &Listing<A>,
    headings: &str,
    format: Format,
    row: impl Fn(&A) -> Vec<Cell>,
) -> Result<()> {
    if format == Format::Json {
        return output::json(listing);
    }
    let mut table = Table::new(&listing.roster.headings(headings));
    listing.answers.iter().for_each(|answer| table.row(row(&answer.said).into_iter().chain(answer.cells())));
    table.print()?;
    listing.roster.warn_if_stale(listing.freshness);
    Ok(())
}

pub(super) async fn mark(
    client: &Client,
    ids: &[String],
    by: Option<String>,
    cluster: Option<&str>,
    format: Format,
) -> Result<()> {
    let user = || std::env::var("USER").ok().filter(|user| !user.is_empty());
    let by = by.or_else(user).unwrap_or_else(|| "rollcall".to_owned());
    let reply = client.mark(&MarkRequest { ids: ids.to_vec(), by, age_seconds: 0 }, cluster).await?;

    if format == Format::Json {
        output::json(&reply)?;
    } else {
        let mut table = Table::new("INSTANCE HAS_INSTANCE EXISTS REASON RESULT");
        for marked in &reply.answers {
            let result = match why_unmarked(marked) {
                Some(why) => Cell::styled(format!("not marked: {why}"), BAD),
                None if marked.already_marked => Cell::new("already marked"),
                None => Cell::new("marked"),
            };
            table.row(verdict(&marked.answer).chain([result]));
        }
        table.print()?;
    }
    let unmarked = reply.answers.iter().filter_map(why_unmarked).count();
    ensure!(unmarked == 0, "{unmarked} of {} could not be marked", reply.answers.len());
    Ok(())
}

fn why_unmarked(marked: &MarkAnswer) -> Option<&'static str> {
    match (marked.refused, &marked.answer.instance_id) {
        _ if marked.answer.facts.unreadable => Some("a later release wrote its record"),
        (Some(_), _) => Some("it is in another cluster"),
        (None, None) => Some("it is not an EC2 instance"),
        (None, Some(_)) => None,
    }
}
