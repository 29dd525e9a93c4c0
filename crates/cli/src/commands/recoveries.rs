//! `recoveries`: the Nodes that are being recovered, and those that were.

use std::{collections::HashMap, process::ExitCode, time::Duration};

use anyhow::Result;
use rollcall_core::{
    Span,
    api::RecoveriesQuery,
    chronicle::{Chronicle, Totals},
};
use rollcall_table::Clock;
use serde::Serialize;

use super::{
    Format,
    stacks::{Located, Roster, Stacks},
};
use crate::{
    args::Recoveries,
    output::{self, BAD, Cell, DOUBTFUL, GOOD, Table},
};

const HEADINGS: &str = "BEGAN_AT CLUSTER NODE STAGE PODS_READY DOWN_FOR UNTIL";
const POLL: Duration = Duration::from_secs(2);

/// A record can arrive long after its recovery ended, as after an outage of the stack.
const LOOK_BACK: Span = Span::hours(1);

#[derive(Serialize)]
struct Listed {
    /// Oldest first.
    recoveries: Vec<Located<Chronicle>>,
    #[serde(flatten)]
    roster: Roster,
}

pub(super) async fn run(stacks: &Stacks, filters: Recoveries, format: Format) -> Result<ExitCode> {
    let since = filters.since.map(|since| since.time().to_string());
    let (cluster, open) = (filters.cluster, filters.open.then_some(true));
    let brief = (format == Format::Table).then_some(true);
    let query = RecoveriesQuery { cluster, since, open, brief, ..RecoveriesQuery::default() };
    let listed = list(stacks, &query).await?;
    let mut table = Table::new(&format!("{} DETAIL", listed.roster.headings(HEADINGS)));
    match format {
        _ if filters.watch => return watch(stacks, query, listed, table, format).await,
        Format::Json => output::json(&listed)?,
        Format::Table if listed.recoveries.is_empty() && listed.roster.is_complete() => {
            output::line(format!("No recovery is {}.", if filters.open { "open" } else { "on record" }))?;
        }
        Format::Table => {
            listed.recoveries.iter().for_each(|recovery| table.row(cells(recovery)));
            table.print()?;
        }
    }
    Ok(listed.roster.finish(0))
}

async fn list(stacks: &Stacks, query: &RecoveriesQuery) -> Result<Listed> {
    let (replies, roster) = stacks.ask(async |client| Ok(client.recoveries(query.clone()).await?)).await?;
    let locate = |Located { said, origin }: Located<Vec<_>>| {
        said.into_iter().map(move |said| Located { said, origin: origin.clone() })
    };
    let mut recoveries: Vec<_> = replies.into_iter().flat_map(locate).collect();
    recoveries.sort_by(|a, b| (a.said.began_at, &a.said.node).cmp(&(b.said.began_at, &b.said.node)));
    Ok(Listed { recoveries, roster })
}

/// Prints each one again when its stage or its wait changes. The first failure is the user's to fix, and later
/// ones are waited out.
async fn watch(
    stacks: &Stacks,
    mut query: RecoveriesQuery,
    mut listed: Listed,
    mut table: Table,
    format: Format,
) -> Result<ExitCode> {
    let (mut printed, mut is_failing, is_open_only) = (HashMap::new(), false, query.open.take().is_some());
    let first_since = query.since.as_deref().and_then(|since| since.parse().ok());
    listed.roster.finish(0);
    while !output::is_closed() {
        for recovery in listed.recoveries.drain(..) {
            let Chronicle { cluster, instance, began_at, as_of, ended_at, .. } = &recovery.said;
            let earlier = printed.insert((cluster.clone(), instance.clone(), *began_at), *as_of);
            if earlier == Some(*as_of) || is_open_only && ended_at.is_some() && earlier.is_none() {
                continue;
            }
            if format == Format::Json { output::json_line(&recovery)? } else { table.row(cells(&recovery)) }
        }
        if format == Format::Table {
            table.print()?;
        }
        tokio::time::sleep(POLL).await;
        query.since = first_since.max(Some(Clock::system().now() - LOOK_BACK)).map(|at| at.to_string());
        let polled = list(stacks, &query).await;
        let was_failing = std::mem::replace(&mut is_failing, !polled.as_ref().is_ok_and(|it| it.roster.is_complete()));
        match polled {
            Ok(next) => listed = next,
            Err(error) if !was_failing => output::warn(format!("{} (still trying)", output::describe(&error))),
            Err(_) => {}
        }
        if is_failing && !was_failing {
            listed.roster.finish(0);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn cells(recovery: &Located<Chronicle>) -> impl Iterator<Item = Cell> {
    let it = &recovery.said;
    let style = if it.ended_at.is_some() {
        GOOD
    } else if it.needs_attention {
        BAD
    } else {
        DOUBTFUL
    };
    let Totals { pods, ready, down_seconds, down_since } = it.totals;
    let so_far = down_since.map(|at| Clock::system().now().since(at).whole_seconds());
    let own = [
        Cell::new(it.began_at.whole_seconds()),
        Cell::new(&it.cluster),
        Cell::new(&it.node),
        Cell::styled(&it.stage, style),
        Cell::new(format!("{ready}/{pods}{}", if it.pods_omitted > 0 { "+" } else { "" })),
        Cell::or_dash(so_far.or(down_seconds.map(Span::seconds))),
        Cell::or_dash(it.until),
    ];
    own.into_iter().chain(recovery.cells()).chain([Cell::or_dash(it.waiting_for.as_ref().or(it.finding.as_ref()))])
}
