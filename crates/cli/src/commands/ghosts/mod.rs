//! `ghosts`: comparing a cluster's objects with the table.

mod judge;
mod print;

use std::{
    collections::HashSet,
    fs::File,
    io::stdin,
    os::{fd::AsFd, unix::fs::FileTypeExt},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, Result};
use rollcall_agent::shell::Census;
use rollcall_core::{
    Answer, InstanceId, Reason, Time,
    api::{Freshness, ListQuery},
    node::{Suspicion, Verdict},
};
use rollcall_process::input;
use rollcall_table::Clock;
use serde::Serialize;

use super::{
    Format, listing,
    stacks::{Located, Roster, Stacks, stalest},
};
use crate::{
    kubernetes::{self, Kind, Machine},
    output,
};
use judge::{Opinions, Weight};

const MAX_INPUT_MIB: u64 = 256;

#[derive(Serialize)]
struct Findings {
    checked: usize,
    ghosts: Vec<Located<Finding>>,
    suspects: Vec<Located<Finding>>,
    unknown: Vec<Located<Finding>>,
    /// The Nodes that are not Ready although their instance exists.
    not_ready: Vec<Located<Finding>>,
    /// Null without `--cluster`.
    without_node: Option<Vec<Located<Answer>>>,
    #[serde(flatten)]
    freshness: Freshness,
    #[serde(flatten)]
    roster: Roster,
}

#[derive(Serialize)]
struct Finding {
    kind: Kind,
    name: String,
    #[serde(flatten)]
    answer: Answer,
    not_ready_since: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    suspicion: Option<Suspicion>,
    /// For people; its wording may change.
    explanation: String,
}

pub(super) async fn run(
    stacks: &Stacks,
    file: Option<&Path>,
    cluster: Option<String>,
    format: Format,
) -> Result<ExitCode> {
    let (machines, now) = (read_machines(file).await?, Clock::system().now());
    let cluster = ListQuery { cluster, ..ListQuery::default() };
    let (replies, roster) = stacks.ask(async |client| judge::ask(client, &machines, &cluster, now).await).await?;
    if roster.is_complete() && !replies.iter().any(|reply| reply.said.knows_cluster) {
        listing::warn_of_unknown_cluster(&cluster);
    }
    let mut findings = Findings {
        checked: if replies.is_empty() { 0 } else { machines.len() },
        ghosts: Vec::new(),
        suspects: Vec::new(),
        unknown: Vec::new(),
        not_ready: Vec::new(),
        without_node: cluster.cluster.map(|_| without_node(&replies, &machines)),
        freshness: stalest(replies.iter().map(|reply| reply.said.status.freshness)),
        roster,
    };
    machines.iter().enumerate().for_each(|(index, machine)| findings.add(index, machine, &replies));

    match format {
        Format::Json => output::json(&findings)?,
        Format::Table => print::findings(&findings, now)?,
    }
    if !findings.ghosts.is_empty() || !findings.suspects.is_empty() {
        return Ok(findings.roster.finish(1));
    }
    if findings.roster.is_complete() && !replies.iter().any(|reply| reply.said.knows_any) {
        let homes: Vec<String> = replies.iter().map(|reply| reply.said.status.home()).collect();
        output::warn(format!(
            "Rollcall knows none of these Nodes. Is this the right stack? It is for {}",
            homes.join("; ")
        ));
        return Ok(findings.roster.finish(3));
    }
    Ok(findings.roster.finish(0))
}

impl Findings {
    /// Files the machine under the weightiest of the stacks' opinions.
    fn add(&mut self, index: usize, machine: &Machine, replies: &[Located<Opinions>]) {
        let Some(reply) = replies.iter().rev().max_by_key(|reply| reply.said.each[index].weight) else { return };
        let opinion = &reply.said.each[index];
        let mut explanation = opinion.explanation.clone();
        let (list, suspicion) = match opinion.verdict {
            Verdict::Alive if !machine.is_not_ready => return,
            Verdict::Alive => (&mut self.not_ready, None),
            Verdict::Ghost => (&mut self.ghosts, None),
            _ if !self.roster.is_complete() => {
                "the stacks that answered do not know it, but one that failed might".clone_into(&mut explanation);
                (&mut self.unknown, None)
            }
            Verdict::Suspect(suspicion) => (&mut self.suspects, Some(suspicion)),
            Verdict::Unknown => (&mut self.unknown, None),
        };
        let said = Finding {
            kind: machine.kind,
            name: machine.node.name.clone(),
            answer: opinion.answer.clone(),
            not_ready_since: machine.node.not_ready_since,
            suspicion,
            explanation,
        };
        list.push(Located { said, origin: reply.origin.clone().filter(|_| opinion.weight >= Weight::Suspect) });
    }
}

/// The running and pending instances that no Node names, by ID or else by name. A NodeClaim speaks for its
/// Node only if the input has no Nodes to check it against.
fn without_node(replies: &[Located<Opinions>], machines: &[Machine]) -> Vec<Located<Answer>> {
    let has_nodes = machines.iter().any(|machine| machine.kind == Kind::Node);
    let names: HashSet<&str> =
        machines.iter().filter(|it| it.kind == Kind::Node).map(|it| it.node.name.as_str()).collect();
    let joined = machines.iter().filter(|machine| {
        machine.kind == Kind::Node
            || machine.claimed_node.as_deref().is_some_and(|node| !has_nodes || names.contains(node))
    });
    let ids: HashSet<InstanceId> = joined.clone().filter_map(|machine| machine.node.instance_id()).collect();
    let idless: Vec<&Machine> = joined.filter(|machine| machine.node.is_known_by_name_only()).collect();
    let is_stray = |answer: &&Answer| {
        answer.facts.reason == Reason::Present
            && answer.facts.state.as_ref().is_some_and(|state| matches!(state.as_str(), "running" | "pending"))
            && answer.instance_id.as_ref().is_some_and(|id| !ids.contains(id))
            && !idless.iter().any(|machine| machine.node.is_named_like(answer))
    };
    // Another account may have a cluster of the same name, and two stacks may describe one account.
    let is_home_known = replies.iter().any(|reply| reply.said.knows_any);
    let (homes, mut listed) = (replies.iter().filter(|reply| reply.said.knows_any || !is_home_known), HashSet::new());
    let strays =
        homes.flat_map(|reply| reply.said.instances.iter().filter(is_stray).map(|it| reply.beside(it.clone())));
    strays.filter(|stray| listed.insert(stray.said.id.clone())).collect()
}

async fn read_machines(file: Option<&Path>) -> Result<Vec<Machine>> {
    if let Some(path) = file.filter(|path| *path != Path::new("-")) {
        let text = input::read_file(path, MAX_INPUT_MIB)?;
        return kubernetes::machines(&text).with_context(|| format!("cannot read {}", path.display()));
    }
    // A terminal, or /dev/null. An empty pipe is a kubectl that failed, and may have meant another cluster.
    let is_piped = !File::from(stdin().as_fd().try_clone_to_owned()?).metadata()?.file_type().is_char_device();
    if !is_piped && file.is_none() {
        let text = Box::pin(Census::connect().await?.machines()).await?;
        return kubernetes::machines(&text).context("cannot read the cluster's Nodes");
    }
    let text = input::read_text(stdin(), MAX_INPUT_MIB);
    text.and_then(|text| kubernetes::machines(&text)).context("cannot read standard input")
}
