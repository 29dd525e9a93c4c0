//! `why`: what an instance was, when and why it went, and its timeline.

use std::{cmp::Reverse, collections::BTreeSet, fmt::Write, process::ExitCode};

use anyhow::{Context, Result, anyhow};
use rollcall_client::{Client, Error, GatewayRefusal};
use rollcall_core::{
    Answer, Cause, IdError, InstanceId, Purchase, Reason,
    api::{HistoryReply, Problem, RecoveriesQuery},
    chronicle::Chronicle,
    console::Console,
    node::NodeSummary,
    text::{clip, escape},
};
use rollcall_table::Clock;
use serde::Serialize;

use super::{
    Format, answers, silence,
    stacks::{Located, Roster, Stacks},
    timeline,
};
use crate::output::{self, Table};

#[derive(Serialize)]
struct Story {
    #[serde(flatten)]
    reply: HistoryReply,
    /// While the instance exists, what its state would mean for a Node that is not Ready. Its wording may change.
    #[serde(skip_serializing_if = "Option::is_none")]
    if_silent: Option<String>,
    recoveries: Vec<Chronicle>,
    /// Only with `--console`.
    #[serde(skip_serializing_if = "Option::is_none")]
    console: Option<Console>,
}

/// The latest match has the fields that an ID gives, so a script need not know which it was asked.
#[derive(Serialize)]
struct Found<'a> {
    #[serde(flatten)]
    latest: &'a Located<Story>,
    /// For a name, every instance that has had it, the latest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    matches: Option<&'a [Located<Story>]>,
    #[serde(flatten)]
    roster: &'a Roster,
}

pub(super) async fn run(stacks: &Stacks, asked: &str, wants_console: bool, format: Format) -> Result<ExitCode> {
    let shown = format!("{:?}", clip(asked, 100));
    let id = match asked.parse::<InstanceId>() {
        Err(IdError::Invalid) => None,
        id => Some(id.context(shown.clone())?),
    };
    let (replies, roster) = stacks.ask(async |client| stories(client, id.as_ref(), asked, wants_console).await).await?;
    let stories = merge(replies, &roster);
    let Some(latest) = stories.first() else {
        output::error(&if roster.is_complete() {
            anyhow!(
                "{shown} is not an instance ID, a provider ID or an instance ARN, and no instance on record has had that name or address"
            )
        } else {
            anyhow!("the stacks that answered do not know {shown}, but one that failed might")
        });
        return Ok(roster.finish(2));
    };
    if wants_console && format == Format::Table {
        let Some(console) = stories.iter().find_map(|story| story.said.console.as_ref()) else {
            output::error(&anyhow!("no console output was saved for {shown}; the stack saves it only before a repair"));
            return Ok(roster.finish(2));
        };
        console.text.lines().try_for_each(|line| output::line(escape(line)))?;
        return Ok(roster.finish(0));
    }
    if format == Format::Json {
        output::json(&Found { latest, matches: id.is_none().then_some(&stories), roster: &roster })?;
        return Ok(roster.finish(0));
    }
    if stories.len() > 1 {
        output::line(format!(
            "{} instances have had the name {}. The latest comes first.\n",
            stories.len(),
            escape(asked)
        ))?;
    }
    for (index, story) in stories.iter().enumerate() {
        output::line(format!(
            "{}{}\n",
            if index == 0 { "" } else { "\n" },
            escape(&sentence(&story.said.reply.answer))
        ))?;
        print(story, &roster)?;
    }
    roster.warn_if_stale(latest.said.reply.freshness);
    Ok(roster.finish(0))
}

/// What one stack has on the ID, or else on each instance that has had the name.
async fn stories(client: &Client, id: Option<&InstanceId>, name: &str, wants_console: bool) -> Result<Vec<Story>> {
    // kubectl's `-o name` writes `node/NAME`.
    let node = NodeSummary { name: name.trim().trim_start_matches("node/").to_owned(), ..NodeSummary::default() };
    let mut ids = match id {
        Some(id) => vec![id.clone()],
        None => client.namesakes(&node).await?.into_iter().filter_map(|answer| answer.instance_id).collect(),
    };
    if ids.is_empty() && !node.name.is_empty() {
        // A Node that came back has left no note of its name.
        let named = recoveries(client, RecoveriesQuery { node: Some(node.name), ..RecoveriesQuery::default() }).await;
        ids.extend(named.into_iter().map(|recovery| recovery.instance).collect::<BTreeSet<_>>());
    }
    let mut stories = Vec::new();
    for id in ids {
        let reply = client.history(&id).await?;
        let facts = &reply.answer.facts;
        // A role that may read histories need not be allowed the status.
        let status = if facts.exists == Some(true) { client.status().await.ok() } else { None };
        let if_silent = status.map(|status| silence::explain(facts, &status, false, Clock::system().now()));
        let recoveries =
            recoveries(client, RecoveriesQuery { instance: Some(id.to_string()), ..RecoveriesQuery::default() }).await;
        let console = if wants_console { client.console(&id).await?.console } else { None };
        stories.push(Story { reply, if_silent, recoveries, console });
    }
    Ok(stories)
}

/// The history stands without them, and an older stack has none.
async fn recoveries(client: &Client, query: RecoveriesQuery) -> Vec<Chronicle> {
    client.recoveries(query).await.unwrap_or_else(|error| {
        let is_older = matches!(
            &error,
            Error::Refused { refusal: GatewayRefusal::NoSuchApi, .. } | Error::Problem(Problem { status: 404, .. })
        );
        if !is_older {
            output::warn(format!("recoveries are left out: {}", crate::target::explain(&error)));
        }
        Vec::new()
    })
}

/// Each instance once, the latest first. That it was never seen stands only if every stack says so.
fn merge(replies: Vec<Located<Vec<Story>>>, roster: &Roster) -> Vec<Located<Story>> {
    let mut stories = Vec::new();
    for Located { said, origin } in replies {
        for said in said {
            let is_known = said.reply.answer.facts.reason != Reason::NeverSeen;
            if is_known || roster.is_complete() {
                stories.push(Located { said, origin: origin.clone().filter(|_| is_known) });
            }
        }
    }
    stories
        .sort_by_key(|story| (story.said.reply.answer.id.clone(), Reverse(answers::weight(&story.said.reply.answer))));
    stories.dedup_by_key(|story| story.said.reply.answer.id.clone());
    stories.sort_by_key(|story| {
        Reverse(story.said.reply.answer.facts.gone_at.map_or((true, None), |at| (false, Some(at))))
    });
    stories
}

fn sentence(Answer { id, facts, .. }: &Answer) -> String {
    let mut text = id.clone();
    let mut add = |before: &str, value: Option<&dyn std::fmt::Display>, after: &str| {
        value.map(|value| write!(text, "{before}{value}{after}"));
    };
    let purchase = facts.purchase.map(|purchase| match purchase {
        Purchase::OnDemand => "an on-demand".to_owned(),
        other => format!("a {}", other.as_str().replace('_', "-")),
    });
    let what = purchase.map(|purchase| format!("{purchase} {}", facts.instance_type.as_deref().unwrap_or("instance")));
    let place =
        facts.pool.as_ref().map(|pool| format!("pool {pool}")).or(facts.group.as_ref().map(|it| format!("group {it}")));
    let details: Vec<String> =
        [what, facts.zone.as_ref().map(|zone| format!("in {zone}")), place.map(|it| format!("from {it}"))]
            .into_iter()
            .flatten()
            .chain(facts.launched_at.map(|at| format!("launched at {at}")))
            .collect();
    add(" (", facts.node_name.as_ref().or(facts.private_dns_name.as_ref()).map(|it| it as _), ")");
    add(", ", (!details.is_empty()).then_some(&details.join(" ") as _), ",");

    let fate = match facts.reason {
        Reason::Terminated => "was terminated",
        Reason::NotFound => "was found missing from EC2",
        Reason::ShuttingDown => "is shutting down",
        Reason::GroupTerminating => "is being terminated by its group",
        Reason::Marked => "has been marked as leaving",
        Reason::WarmPool => "is in a warm pool",
        Reason::Present => &format!("is {}", facts.state.as_ref().map_or("present", |state| state.as_str())),
        _ if facts.unreadable => "has a record that cannot be read",
        _ => "is not known to Rollcall",
    };
    add(" ", Some(&fate), "");
    add(" at ", facts.gone_at.as_ref().map(|it| it as _), "");
    match &facts.cause {
        Some(cause) => add(" because of ", Some(&cause.in_words()), ""),
        None => add("", facts.gone_at.map(|_| &", for a cause that is not known" as _), ""),
    }
    // Whoever removed an instance that had already stopped or failed is not to blame for that.
    let had_failed = matches!(
        facts.cause,
        Some(
            Cause::SpotInterruption
                | Cause::CapacityReservationInterruption
                | Cause::ScheduledChange
                | Cause::LaunchFailure
                | Cause::InstanceShutdown
                | Cause::HealthCheck
                | Cause::StopCall
        )
    );
    let role = if had_failed { "; it was then removed by " } else { ", at the request of " };
    add(role, facts.caused_by.as_ref().map(|it| it as _), "");
    add(". EC2's code is ", facts.state_reason.as_ref().map(|it| it as _), "");
    text + "."
}

fn print(story: &Located<Story>, roster: &Roster) -> Result<()> {
    let Story { reply, if_silent, recoveries, .. } = &story.said;
    let mut answer = Table::new(&roster.headings(answers::HEADINGS));
    answer.row(answers::cells(&reply.answer).chain(story.cells()));
    answer.print()?;
    output::line(format!("\n{}", escape(&reply.rule)))?;
    if let Some(sentence) = if_silent {
        output::line(format!("If its Node is not Ready: {}", escape(sentence)))?;
    }
    timeline::print(&reply.history, recoveries, Clock::system().now())
}
