//! One stack's opinion of each Node.

use std::collections::HashMap;

use anyhow::Result;
use indicatif::ProgressBar;
use rollcall_client::Client;
use rollcall_core::{
    Answer, IdError, InstanceId, State, Time,
    api::{ListQuery, StatusReply},
    node::{Context, NodeSummary, SUSPECT_AFTER, Suspicion, Verdict},
    silence::is_outage,
};

use crate::{
    commands::{listing, silence},
    kubernetes::{Kind, Machine},
};

/// A stack that knows none of this many names is not the cluster's, and each costs a request.
const NAMES_PROBED: usize = 20;

pub(super) struct Opinions {
    /// One for each machine, in order.
    pub each: Vec<Opinion>,
    /// The live instances of the cluster, if one was named.
    pub instances: Vec<Answer>,
    pub knows_cluster: bool,
    /// It knows some machine, by its ID or its name.
    pub knows_any: bool,
    pub status: StatusReply,
}

pub(super) struct Opinion {
    pub verdict: Verdict,
    pub answer: Answer,
    pub explanation: String,
    pub weight: Weight,
}

/// Where stacks differ, the heaviest opinion stands. A sign of life outweighs the same kind of sign of death.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    Stranger,
    /// It knows other Nodes, so it is likely the cluster's own stack.
    Neighbour,
    Suspect,
    LiveNamesake,
    Gone,
    Alive,
}

pub(super) async fn ask(client: &Client, machines: &[Machine], cluster: &ListQuery, now: Time) -> Result<Opinions> {
    let provider_ids: Vec<String> = machines.iter().map(|machine| machine.node.provider_id.clone()).collect();
    let (reply, status) = tokio::try_join!(client.answers(&provider_ids), client.status())?;
    let (instances, knows_cluster) = match cluster.cluster {
        Some(_) => {
            listing::list_one(client, cluster, &ProgressBar::hidden()).await.map(|(it, knows)| (it.answers, knows))?
        }
        None => (Vec::new(), true),
    };
    let knows_an_id = reply.answers.iter().any(|answer| answer.facts.exists.is_some());
    let silent_zones = silent_zones(machines, &reply.answers);

    let (mut each, mut knows_a_name, mut names_asked) = (Vec::new(), false, 0);
    for (Machine { node, is_not_ready, complaint, .. }, answer) in machines.iter().zip(reply.answers) {
        let is_probe = !knows_an_id && !knows_a_name && names_asked < NAMES_PROBED;
        let needs_name = node.is_known_by_name_only() && (*is_not_ready || is_probe);
        names_asked += usize::from(needs_name);
        let namesakes = if needs_name { client.namesakes(node).await? } else { Vec::new() };
        knows_a_name |= !namesakes.is_empty();
        let context = Context { status: Some(&status), knows_other_nodes: knows_an_id, namesakes: &namesakes, now };
        let verdict = node.judge(&answer.facts, context);
        let (weight, explanation) = match verdict {
            Verdict::Alive => {
                let are_many_silent = node.zone().is_some_and(|zone| silent_zones.contains(&zone));
                let if_silent = || silence::explain(&answer.facts, &status, are_many_silent, now);
                // A kubelet says as much when its machine begins to shut down, and EC2 explains that better.
                let complaint =
                    complaint.as_deref().filter(|_| answer.facts.state.as_ref().is_some_and(State::is_running));
                (Weight::Alive, complaint.map_or_else(if_silent, rollcall_core::silence::complaint))
            }
            Verdict::Ghost => (
                Weight::Gone,
                answer.facts.cause.as_ref().map_or("the cause is not known", |it| it.in_words()).to_owned(),
            ),
            Verdict::Suspect(Suspicion::Name) => {
                (Weight::Suspect, format!("its name or address was that of {}", listed(&namesakes)))
            }
            Verdict::Suspect(_) => (Weight::Suspect, "no sweep has ever listed its instance".to_owned()),
            Verdict::Unknown => (weigh_ignorance(context), why_unknown(node, &answer, context, &status)),
        };
        each.push(Opinion { verdict, answer, explanation, weight });
    }
    Ok(Opinions { each, instances, knows_cluster, knows_any: knows_an_id || knows_a_name, status })
}

/// The zones in which so many of the running machines are silent that it looks like an outage.
fn silent_zones<'a>(machines: &'a [Machine], answers: &[Answer]) -> Vec<&'a str> {
    let mut counts = HashMap::<_, (usize, usize)>::new();
    let is_live_node = |(machine, answer): &(&Machine, &Answer)| {
        machine.kind == Kind::Node && answer.facts.state.as_ref().is_some_and(State::is_running)
    };
    for (machine, _) in machines.iter().zip(answers).filter(is_live_node) {
        let (all, silent) = counts.entry(machine.node.zone()).or_default();
        *all += 1;
        *silent += usize::from(machine.is_not_ready && machine.complaint.is_none());
    }
    counts.into_iter().filter(|&(_, (all, silent))| is_outage(silent, all)).filter_map(|(zone, _)| zone).collect()
}

fn weigh_ignorance(context: Context<'_>) -> Weight {
    if context.namesakes.iter().any(|answer| answer.facts.exists == Some(true)) {
        Weight::LiveNamesake
    } else if context.knows_other_nodes {
        Weight::Neighbour
    } else {
        Weight::Stranger
    }
}

fn listed(namesakes: &[Answer]) -> String {
    namesakes.iter().map(|it| format!("{} ({})", it.id, it.facts.reason)).collect::<Vec<_>>().join(", ")
}

fn why_unknown(node: &NodeSummary, answer: &Answer, context: Context<'_>, status: &StatusReply) -> String {
    let is_elsewhere =
        node.zone().is_some() && status.region.as_deref().is_some_and(|region| !node.is_in_region(region));
    let why = match node.provider_id.parse::<InstanceId>() {
        _ if node.provider_id.is_empty() => "it has no provider ID",
        Err(_) if node.is_known_by_name_only() => "its provider ID is not AWS's",
        Err(IdError::Unsupported) => "it is not an EC2 instance",
        Err(IdError::Invalid) => "its provider ID names no instance",
        Ok(_) if answer.facts.unreadable => "its record cannot be read",
        Ok(_) if is_elsewhere => "it is in another region than the stack",
        Ok(_) if status.freshness.stale => "it has no record, and the table is stale",
        Ok(_) if node.is_not_ready_for(SUSPECT_AFTER, context.now) && context.knows_other_nodes => {
            "it has no record, and sweeps have not been clear for long enough to tell"
        }
        Ok(_) => "it has no record: it is new, long gone, or in another account",
    };
    match context.namesakes {
        [] => why.to_owned(),
        namesakes => format!("{why}; its name or address matches {}", listed(namesakes)),
    }
}
