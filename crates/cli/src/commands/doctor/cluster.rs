//! The checks for one cluster: its name, its notes and its repairs.

use std::collections::BTreeSet;

use rollcall_client::{Client, Error, Refusal};
use rollcall_core::api::{ListQuery, NotesRequest, RepairRefusal, RepairRequest};

use super::{Check, Outcome};
use crate::{commands::listing::knows_cluster, target::explain};

pub(super) async fn check(client: &Client, cluster: &str) -> Vec<Check> {
    let (name, notes, repair) = tokio::join!(name(client, cluster), notes(client, cluster), repair(client, cluster));
    let settle = |name, check: Result<Check, Error>| check.unwrap_or_else(|error| failure(name, &error));
    vec![settle("cluster", name), settle("notes", notes), settle("repair", repair)]
}

/// An agent works without notes and repairs, so a role or a stack that lacks them is sound.
fn failure(name: &'static str, error: &Error) -> Check {
    match error {
        Error::Refused { refusal: Refusal::Forbidden, route, .. } => {
            Outcome::Note.of(name, format!("not checked, because your role may not call {route}"))
        }
        Error::Refused { refusal: Refusal::NoSuchApi, .. } => Outcome::Note.of(name, "this stack is too old for that"),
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
    client.notes(cluster, &NotesRequest::new(Vec::new())).await?;
    Ok(Outcome::Ok.of("notes", "allowed"))
}

/// A dry run for the cluster's oldest running instance goes through every guard, and through IAM.
async fn repair(client: &Client, cluster: &str) -> Result<Check, Error> {
    const NAME: &str = "repair";
    if client.repair(cluster, &RepairRequest::probe()).await?.refused.is_some() {
        return Ok(Outcome::Ok.of(NAME, "off; RepairClusters does not name this cluster"));
    }
    let running =
        ListQuery { cluster: Some(cluster.to_owned()), state: Some("running".to_owned()), ..ListQuery::default() };
    let Some(oldest) = client.list_page(&running).await?.answers.into_iter().min_by_key(|it| it.facts.launched_at)
    else {
        return Ok(Outcome::Note.of(NAME, "on, but the cluster has no running instance for a dry run"));
    };
    let mut request = RepairRequest::new(&oldest.id);
    request.dry_run = true;
    let reply = client.repair(cluster, &request).await?;
    let refused = format!("on, but a dry run for {} was refused. {}", oldest.id, reply.message);
    Ok(match reply.refused {
        None => Outcome::Ok.of(NAME, format!("on; a dry run for {} passed", oldest.id)),
        Some(RepairRefusal::Denied | RepairRefusal::OtherCluster | RepairRefusal::Ec2Failed) => {
            Outcome::Failed.of(NAME, refused)
        }
        Some(_) => Outcome::Note.of(NAME, refused),
    })
}
