//! Asking several stacks side by side, and keeping account of those that did not answer.

use std::{
    collections::{HashMap, HashSet},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Result, anyhow};
use futures::{StreamExt, stream};
use rollcall_client::{Client, Url};
use rollcall_core::{
    Span,
    api::{Freshness, StatusReply},
};
use serde::Serialize;
use tokio::sync::OnceCell;

use crate::{
    args::Choice,
    output::{self, Cell},
    target::Target,
};

const AT_ONCE: usize = 64;
const DEFAULT_TIMEOUT: Span = Span::minutes(1);

pub(super) struct Stacks {
    targets: Vec<Target>,
    /// One for each target, so that asking again finds no stack and assumes no role again.
    clients: HashMap<Target, OnceCell<Client>>,
    timeout: Option<Span>,
    /// Ask each for its account and region too.
    pub needs_origin: bool,
}

/// The stack that a reply came from.
#[derive(Default, Serialize)]
pub(super) struct Origin {
    /// The flags that name it.
    pub target: String,
    pub account: Option<String>,
    pub region: Option<String>,
}

/// Something that a stack said. With only one stack, it has no origin.
#[derive(Serialize)]
pub(super) struct Located<T> {
    #[serde(flatten)]
    pub said: T,
    #[serde(flatten)]
    pub origin: Option<Arc<Origin>>,
}

/// How each target fared. With only one, it is left out of the output.
#[derive(Serialize)]
pub(super) struct Roster {
    /// Every target answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    complete: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stacks: Vec<Standing>,
}

#[derive(Serialize)]
struct Standing {
    #[serde(flatten)]
    origin: Arc<Origin>,
    error: Option<String>,
    warnings: Vec<String>,
}

/// What a target gave: its endpoint, its status if that was asked for, and its reply.
type Asked<T> = (Url, Option<Result<StatusReply, rollcall_client::Error>>, T);

impl Stacks {
    pub fn new(choice: &Choice) -> Result<Self> {
        Ok(Self::of(choice.targets()?, choice.timeout))
    }

    pub fn of(targets: Vec<Target>, timeout: Option<Span>) -> Self {
        let are_many = targets.len() > 1;
        let clients = targets.iter().map(|target| (target.clone(), OnceCell::new())).collect();
        Self { targets, clients, timeout: timeout.or(are_many.then_some(DEFAULT_TIMEOUT)), needs_origin: are_many }
    }

    pub fn are_many(&self) -> bool {
        self.targets.len() > 1
    }

    /// Does `work` for every target, each within the timeout.
    pub async fn each<T>(&self, work: impl AsyncFn(&Target) -> Result<T>) -> Vec<(&Target, Result<T>)> {
        let within_timeout = |target| within(self.timeout, Box::pin(work(target)));
        let numbered =
            self.targets.iter().enumerate().map(async |(index, target)| (index, within_timeout(target).await));
        // Unordered, so that a slow target keeps no other waiting for its turn.
        let mut outcomes: Vec<_> = stream::iter(numbered).buffer_unordered(AT_ONCE).collect().await;
        outcomes.sort_by_key(|(index, _)| *index);
        outcomes.into_iter().map(|(index, outcome)| (&self.targets[index], outcome)).collect()
    }

    /// The replies of the stacks that gave one, each stack once. A lone target's failure is the command's.
    pub async fn ask<T>(&self, question: impl AsyncFn(&Client) -> Result<T>) -> Result<(Vec<Located<T>>, Roster)> {
        let ask_one = async |target: &Target| -> Result<Asked<T>> {
            let connect = async || target.connect().await.map(|(client, _)| client);
            let client = self.clients[target].get_or_try_init(connect).await?;
            let status = async { if self.needs_origin { Some(client.status().await) } else { None } };
            let (status, reply) = tokio::join!(status, question(client));
            Ok((client.endpoint().clone(), status, reply?))
        };
        let (mut replies, mut stacks, mut endpoints) = (Vec::new(), Vec::new(), HashSet::new());
        for (target, outcome) in self.each(ask_one).await {
            let mut origin = Origin { target: target.to_string(), ..Origin::default() };
            match outcome {
                Err(error) if !self.are_many() => return Err(error),
                Err(error) => {
                    stacks.push(Standing {
                        origin: origin.into(),
                        error: Some(output::describe(&error)),
                        warnings: vec![],
                    });
                }
                Ok((endpoint, ..)) if !endpoints.insert(endpoint.clone()) => warn_of_repeat(target),
                Ok((_, status, said)) => {
                    if let Some(Ok(status)) = &status {
                        (origin.account, origin.region) = (status.account.clone(), status.region.clone());
                    }
                    let (origin, warnings) = (Arc::new(origin), status.as_ref().map(doubts).unwrap_or_default());
                    if !self.are_many() && matches!(status, Some(Err(_))) {
                        warnings.iter().for_each(output::warn);
                    }
                    replies.push(Located { said, origin: self.needs_origin.then(|| Arc::clone(&origin)) });
                    stacks.extend(self.are_many().then_some(Standing { origin, error: None, warnings }));
                }
            }
        }
        let complete = self.are_many().then(|| stacks.iter().all(|stack| stack.error.is_none()));
        Ok((replies, Roster { complete, stacks }))
    }
}

pub(super) async fn within<T>(timeout: Option<Span>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(timeout) = timeout else { return work.await };
    let done = tokio::time::timeout(timeout.into(), work).await;
    done.map_err(|_| anyhow!("it did not answer within {timeout}; see --timeout"))?
}

/// Two profiles that lead to one account may have missed the one that was meant.
pub(super) fn warn_of_repeat(target: &Target) {
    if target.profile.is_some() {
        output::warn(format!(
            "{target}: it leads to the same stack as an earlier target; check the profile's credentials"
        ));
    }
}

/// Why a stack that answered may have left something out.
fn doubts(status: &Result<StatusReply, rollcall_client::Error>) -> Vec<String> {
    let status = match status {
        Ok(status) => status,
        Err(error) => return vec![format!("its account, region and version are not known: {error}")],
    };
    let numbers = |version: &str| version.split('.').map_while(|part| part.parse().ok()).collect::<Vec<u32>>();
    let version = status.version.as_deref().unwrap_or("0.1.0");
    let older = (numbers(version) < numbers(env!("CARGO_PKG_VERSION")))
        .then(|| format!("it is version {version}, older than this command, so it knows fewer causes and names"));
    older.into_iter().chain(output::staleness(status.freshness)).collect()
}

impl Roster {
    pub fn is_complete(&self) -> bool {
        self.complete != Some(false)
    }

    /// How many answered, as in ", in 2 of 3 stacks". Empty for a lone target.
    pub fn extent(&self) -> String {
        let (all, answered) = (self.stacks.len(), self.stacks.iter().filter(|stack| stack.error.is_none()).count());
        match self.complete {
            None => String::new(),
            Some(true) => format!(", in {}", output::count(all, "stack")),
            Some(false) => format!(", in {answered} of {all} stacks"),
        }
    }

    /// A table's headings, with those of [`Located::cells`] after them.
    pub fn headings(&self, headings: &str) -> String {
        format!("{headings}{}", if self.complete.is_some() { " ACCOUNT REGION" } else { "" })
    }

    /// With several stacks, [`Roster::finish`] names each stale one instead.
    pub fn warn_if_stale(&self, freshness: Freshness) {
        if self.complete.is_none() {
            output::warn_if_stale(freshness);
        }
    }

    /// Names each stack that failed or is in doubt. Any failure makes the exit code 2.
    pub fn finish(&self, code: u8) -> ExitCode {
        for Standing { origin, error, warnings } in &self.stacks {
            for warning in warnings {
                output::warn(format!("{}: {warning}", origin.target));
            }
            if let Some(error) = error {
                output::error(&anyhow!("{}: {error}", origin.target));
            }
        }
        ExitCode::from(if self.is_complete() { code } else { 2 })
    }
}

impl<T> Located<T> {
    /// Something else from the same stack.
    pub fn beside<U>(&self, said: U) -> Located<U> {
        Located { said, origin: self.origin.clone() }
    }

    /// Its account and region, if there are several stacks. One that knows neither is named by its flags.
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        self.origin
            .iter()
            .flat_map(|origin| [Cell::new(origin.account_or_target()), Cell::or_dash(origin.region.as_ref())])
    }
}

impl Origin {
    pub fn account_or_target(&self) -> &str {
        self.account.as_deref().unwrap_or_else(|| self.target.trim_start_matches("--endpoint "))
    }
}

/// The freshness of the stalest. With none, nothing is fresh.
pub(super) fn stalest(all: impl Iterator<Item = Freshness>) -> Freshness {
    let worse =
        |a: Freshness, b: Freshness| Freshness { swept_at: a.swept_at.min(b.swept_at), stale: a.stale || b.stale };
    all.reduce(worse).unwrap_or(Freshness { swept_at: None, stale: true })
}
