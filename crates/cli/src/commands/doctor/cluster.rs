//! The checks for one cluster: its name, its notes and its repairs.

use std::collections::BTreeSet;

use rollcall_client::{Client, Error, GatewayRefusal};
use rollcall_core::api::{ListQuery, NotesRequest, StatusReply};

use super::{Check, Outcome};
use crate::{
    commands::{listing::knows_cluster, pause},
    target::explain,
};

pub(super) async fn check(client: &Client, status: &StatusReply, cluster: &str) -> Vec<Check> {
    let (name, notes) = tokio::join!(name(client, cluster), notes(client, cluster));
    let settle = |name, check: Result<Check, Error>| check.unwrap_or_else(|error| failure(name, &error));
    vec![settle("cluster", name), settle("notes", notes), repair(status, cluster)]
}

/// An agent works without notes, so a role or a stack that lacks them is sound.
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

fn repair(status: &StatusReply, cluster: &str) -> Check {
    let Some(repairs) = status.repairs.iter().find(|repairs| repairs.cluster == cluster) else {
        return Outcome::Ok.of("repair", "off; RepairClusters does not name this cluster");
    };
    let outcome = if repairs.pause.is_some() || repairs.used >= repairs.per_hour { Outcome::Note } else { Outcome::Ok };
    outcome.of("repair", format!("{}; `rollcall rehearse` tries each Node", pause::in_words(repairs)))
}
