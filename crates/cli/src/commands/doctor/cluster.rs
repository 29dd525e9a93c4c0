//! The checks for one cluster: its name, its notes and its repairs.

use std::collections::BTreeSet;

use rollcall_client::{Client, Error, GatewayRefusal};
use rollcall_core::api::{ListQuery, NotesRequest, RepairRefusal, RepairRequest};

use super::{Check, Outcome};
use crate::{commands::listing::knows_cluster, target::explain};

/// A guard may spare an instance before IAM is tried, so a few are.
const DRY_RUNS: usize = 5;

pub(super) async fn check(client: &Client, cluster: &str) -> Vec<Check> {
    let (name, notes, repair) = tokio::join!(name(client, cluster), notes(client, cluster), repair(client, cluster));
    let settle = |name, check: Result<Check, Error>| check.unwrap_or_else(|error| failure(name, &error));
    vec![settle("cluster", name), settle("notes", notes), settle("repair", repair)]
}

/// An agent works without notes and repairs, so a role or a stack that lacks them is sound.
fn failure(name: &'static str, error: &Error) -> Check {
    match error {
        Error::Refused { refusal: GatewayRefusal::Forbidden, route, .. } => {
            Outcome::Note.of(name, format!("not checked, because your role may not call {route}"))
        }
        Error::Refused { refusal: GatewayRefusal::NoSuchApi, .. } => {
            Outcome::Note.of(name, "this stack is too old for that")
        }
        Error::Problem(problem) if problem.status == 404 => Outcome::Note.of(name, "this stack is too old for that"),
        _ => Outcome::Failed.of(name, explain(error)),
    }
}

async fn name(client: &Client, cluster: &str) -> Result<Check, Error> {
    if knows_cluster(client, cluster).await? {
        return Ok(Outcome::Ok.of("cluster", format!("instances are tagged for {cluster:?}")));
    }
    let sample = client.list_page(&ListQuery::default()).await?.answers;
    let names: BTreeSet<String> = sample.into_iter().filter_map(|answer| answer.facts.clusters).flatten().collect();
    let names: Vec<String> = names.into_iter().take(10).collect();
    let known =
        if names.is_empty() { "none names a cluster".to_owned() } else { format!("some name {}", names.join(", ")) };
    Ok(Outcome::Note.of("cluster", format!("no instance's tags name {cluster:?}, and {known}; check the spelling")))
}

async fn notes(client: &Client, cluster: &str) -> Result<Check, Error> {
    client.notes(cluster, &NotesRequest { notes: Vec::new() }).await?;
    Ok(Outcome::Ok.of("notes", "allowed"))
}

/// A dry run for one of the cluster's oldest running instances goes through every guard, and through IAM.
async fn repair(client: &Client, cluster: &str) -> Result<Check, Error> {
    const NAME: &str = "repair";
    if client.repair(cluster, &RepairRequest::probe()).await?.refused.is_some() {
        return Ok(Outcome::Ok.of(NAME, "off; RepairClusters does not name this cluster"));
    }
    let running =
        ListQuery { cluster: Some(cluster.to_owned()), state: Some("running".to_owned()), ..ListQuery::default() };
    let mut candidates = client.list_page(&running).await?.answers;
    candidates.sort_by_key(|candidate| candidate.facts.launched_at);
    let mut check = Outcome::Note.of(NAME, "on, but the cluster has no running instance for a dry run");
    for candidate in candidates.iter().take(DRY_RUNS) {
        let mut request = RepairRequest::new(&candidate.id);
        request.dry_run = true;
        let reply = client.repair(cluster, &request).await?;
        let refused = format!("on, but a dry run for {} was refused. {}", candidate.id, reply.message);
        check = match reply.refused {
            None => return Ok(Outcome::Ok.of(NAME, format!("on; a dry run for {} passed", candidate.id))),
            Some(RepairRefusal::Denied | RepairRefusal::Ec2Failed) => return Ok(Outcome::Failed.of(NAME, refused)),
            Some(RepairRefusal::OtherCluster) => Outcome::Failed.of(NAME, refused),
            Some(_) => Outcome::Note.of(NAME, refused),
        };
    }
    Ok(check)
}
