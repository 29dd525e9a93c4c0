//! One listing from every stack, merged.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish};
use rollcall_client::Client;
use rollcall_core::{
    Answer, Time,
    api::{AnswersReply, FreshZones, Freshness, ListQuery},
};
use serde::Serialize;

use super::stacks::{Located, Roster, Stacks, stalest};
use crate::output;

/// With one stack, this is the API's own reply.
#[derive(Serialize)]
pub(super) struct Listing<A = Answer> {
    pub answers: Vec<Located<A>>,
    #[serde(flatten)]
    pub freshness: Freshness,
    /// Empty for several stacks, whose zones share names.
    pub fresh_zones: FreshZones,
    #[serde(flatten)]
    pub roster: Roster,
}

impl<A> Listing<A> {
    pub fn new(answers: Vec<Located<A>>, replies: &[Located<AnswersReply>], roster: Roster) -> Self {
        let fresh_zones = match replies {
            [only] if only.origin.is_none() => only.said.fresh_zones.clone(),
            _ => FreshZones::default(),
        };
        Self { answers, freshness: stalest(replies.iter().map(|reply| reply.said.freshness)), fresh_zones, roster }
    }
}

pub(super) async fn list(stacks: &Stacks, query: &ListQuery) -> Result<Listing> {
    let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let (replies, roster) = stacks.ask(async |client| list_one(client, query, &progress).await).await?;
    drop(progress);
    if roster.is_complete() && !replies.iter().any(|reply| reply.said.1) {
        warn_of_unknown_cluster(query);
    }
    let mut replies: Vec<_> =
        replies.into_iter().map(|reply| Located { said: reply.said.0, origin: reply.origin }).collect();
    // Two stacks can describe one account and region.
    let (mut answers, mut seen) = (Vec::new(), HashSet::new());
    for reply in &mut replies {
        let home = reply.origin.as_ref().map(|origin| (origin.account_or_target().to_owned(), origin.region.clone()));
        let new =
            std::mem::take(&mut reply.said.answers).into_iter().filter(|it| seen.insert((home.clone(), it.id.clone())));
        answers.extend(new.map(|answer| reply.beside(answer)));
    }
    Ok(Listing::new(answers, &replies, roster))
}

/// The instances that went from `since` until before `until`, oldest first.
pub(super) async fn losses(stacks: &Stacks, query: ListQuery, since: Time, until: Option<Time>) -> Result<Listing> {
    ensure!(until.is_none_or(|until| since < until), "--until must be later than --since, which is {since}");
    let mut listing = list(stacks, &ListQuery { since: Some(since.to_string()), ..query }).await?;
    listing.answers.retain(|answer| until.is_none() || answer.said.facts.gone_at < until);
    listing.answers.sort_by_key(|answer| answer.said.facts.gone_at);
    Ok(listing)
}

/// Every page of one stack's listing, and whether it knows the cluster asked for. Progress shows on a terminal only.
pub(super) async fn list_one(
    client: &Client,
    query: &ListQuery,
    progress: &ProgressBar,
) -> Result<(AnswersReply, bool)> {
    let listing = client.list(query.clone(), |count| progress.set_message(format!("{count} instances so far")));
    let knows_cluster = async {
        match &query.cluster {
            Some(cluster) => knows_cluster(client, cluster).await,
            None => Ok(true),
        }
    };
    Ok(tokio::try_join!(listing, knows_cluster)?)
}

pub(super) async fn knows_cluster(client: &Client, cluster: &str) -> Result<bool, rollcall_client::Error> {
    let any = ListQuery { cluster: Some(cluster.to_owned()), gone: Some(true), limit: Some(1), ..ListQuery::default() };
    let page = client.list_page(&any).await?;
    Ok(!page.answers.is_empty() || page.next.is_some())
}

pub(super) fn warn_of_unknown_cluster(query: &ListQuery) {
    if let Some(name) = &query.cluster {
        output::warn(format!("no instance, live or gone, is in a cluster named {name:?}; check the spelling"));
    }
}
