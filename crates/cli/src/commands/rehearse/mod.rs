//! `rehearse`: what would happen to each Node if it hung now. It changes nothing.

mod print;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rollcall_agent::shell::{Census, Installed, Options, Roll};
use rollcall_client::Client;
use rollcall_core::{
    Answer, InstanceId,
    api::{PlannedRepair, RepairAction, RepairRefusal},
};
use rollcall_recovery::{Cast, Levels, Node, Policy, Rehearsal, Tallies, Trial};
use rollcall_table::Clock;
use serde::Serialize;

use super::Format;
use crate::output;

#[derive(Serialize)]
struct Report {
    cluster: String,
    /// The installed agent has repair on. The Nodes are rehearsed as if it had.
    repair_enabled: bool,
    nodes: Vec<Forecast>,
}

#[derive(Serialize)]
struct Forecast {
    name: String,
    instance: Option<InstanceId>,
    /// Null for a Node in none.
    pool: Option<String>,
    actions: Vec<RepairAction>,
    after: String,
    #[serde(flatten)]
    first: Attempt,
    /// What follows a reboot that does not help.
    then: Option<Attempt>,
}

#[derive(Serialize)]
struct Attempt {
    /// What the agent would ask for, but for its objections.
    action: Option<RepairAction>,
    objections: Vec<&'static str>,
    refused: Option<RepairRefusal>,
    /// Each of those as a sentence. The wording may change.
    explanations: Vec<String>,
    #[serde(skip)]
    planned: Option<PlannedRepair>,
}

impl Attempt {
    fn new(Trial { objections, request }: Trial, instance: Option<&InstanceId>) -> Self {
        let (objections, explanations) = objections.into_iter().unzip();
        let planned =
            request.zip(instance).map(|(it, id)| PlannedRepair { id: id.clone(), action: it.action, pool: it.pool });
        Self { action: planned.as_ref().map(|it| it.action), objections, refused: None, explanations, planned }
    }
}

pub(super) async fn run(client: &Client, cluster: &str, pools: Option<&Path>, format: Format) -> Result<()> {
    let pools =
        pools.map(|path| Options::read_pools(path).map(|text| (path.display().to_string(), text))).transpose()?;
    let census = Census::connect().await?;
    let mut policy = policy(Box::pin(census.installed()).await?, cluster, pools)?;
    let repair_enabled = policy.levels.repair;
    policy.levels = Levels { fence: true, repair: true, ..policy.levels };

    let mut roll = Box::pin(census.roll()).await?;
    roll.nodes.iter_mut().for_each(|node| policy.pools.classify(node));
    let mut nodes = Box::pin(forecast(client, cluster, &policy, roll)).await?;

    let attempts = nodes.iter_mut().flat_map(|node| [&mut node.first].into_iter().chain(&mut node.then));
    let (attempts, planned): (Vec<_>, Vec<_>) =
        attempts.filter_map(|it| it.planned.take().map(|planned| (it, planned))).unzip();
    for (attempt, refused) in attempts.into_iter().zip(client.rehearse(cluster, &planned).await?.refused) {
        attempt.refused = refused;
        attempt.explanations.extend(refused.map(|refusal| refusal.in_words().to_owned()));
    }
    let report = Report { cluster: cluster.to_owned(), repair_enabled, nodes };
    if format == Format::Json { output::json(&report) } else { print::report(&report) }
}

/// The installed agent's, with the given pools, and their file's name, in place of its own.
fn policy(installed: Option<Installed>, cluster: &str, given: Option<(String, String)>) -> Result<Policy> {
    let Installed { name, options, pools } = if let Some(installed) = installed {
        installed
    } else {
        output::warn("the cluster has no agent, so this assumes the chart's defaults");
        let options = Options::try_parse_from(["", "--endpoint=none", &format!("--cluster={cluster}")])?;
        Installed { name: String::new(), options, pools: None }
    };
    ensure!(
        options.cluster == cluster,
        "the kubeconfig points at the cluster {:?}, by its agent {name}",
        options.cluster
    );
    let (source, pools) = given.map_or((format!("the pools of {name}"), pools), |(file, text)| (file, Some(text)));
    options.policy(pools.as_deref()).with_context(|| format!("cannot use {source}"))
}

async fn forecast(client: &Client, cluster: &str, policy: &Policy, roll: Roll) -> Result<Vec<Forecast>> {
    let Roll { nodes, mut pods, volumes } = roll;
    let ids: Vec<_> = nodes.iter().map(|node| node.machine.provider_id.clone()).collect();
    let (answers, status, stack) =
        tokio::try_join!(client.answers(&ids), client.status(), client.rehearse(cluster, &[]))?;
    let known = || nodes.iter().zip(&answers.answers).filter(|(node, _)| !node.is_stand_in);
    let tallies = Tallies::survey(known().map(|(node, answer)| (node, Some(&answer.facts))));
    let mut by_instance = BTreeMap::<_, Vec<&Node>>::new();
    for node in nodes.iter().filter(|node| node.instance.is_some()) {
        by_instance.entry(&node.instance).or_default().push(node);
    }

    let rehearse = |(node, answer): (&Node, &Answer)| {
        let namesakes = by_instance.get(&node.instance).into_iter().flatten();
        let cast = Cast {
            policy,
            node,
            twins: namesakes.clone().filter(|twin| twin.name() != node.name()).map(|&twin| twin.clone()).collect(),
            pods: pods.remove(node.name()).unwrap_or_default(),
            local_volumes: volumes.local_to(namesakes.filter_map(|it| Some((it.name(), &it.details.as_ref()?.labels)))),
            answer,
            status: &status,
            earlier: &stack.earlier,
            tallies: &tallies,
            has_peer: by_instance.iter().any(|(&id, all)| *id != node.instance && all.iter().any(|it| it.is_ready())),
        };
        let ((first, then), pool) = (Rehearsal::new(cast, Clock::system().now()).run(), policy.pools.of(node));
        let attempt = |trial| Attempt::new(trial, node.instance.as_ref());
        Forecast {
            name: node.name().to_owned(),
            instance: node.instance.clone(),
            pool: node.repair_pool.map(|_| pool.name.clone()),
            actions: pool.actions.clone(),
            after: pool.after.to_string(),
            first: attempt(first),
            then: then.map(attempt),
        }
    };
    Ok(known().map(rehearse).collect())
}
