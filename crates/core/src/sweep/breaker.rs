//! The breaker: many instances vanishing at once is more likely EC2's mistake than their end.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{RefOr, Schema},
};

use crate::Record;

const MIN_MISSING: usize = 3;

/// The open scopes are stored. When there are more than this, the account stands for them all.
const MAX_SCOPES: usize = 100;

/// A part of the fleet for which the breaker can open.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "scope", content = "name", rename_all = "snake_case")]
pub enum Scope {
    Account,
    Zone(String),
    Cluster(String),
    /// A kind of scope from a later release.
    #[serde(untagged)]
    Other {
        scope: String,
        name: Option<String>,
    },
}

/// The scopes that the service sends, for the API document.
#[derive(Serialize, ToSchema)]
#[serde(tag = "scope", content = "name", rename_all = "snake_case")]
#[expect(dead_code, reason = "it is only described, never built")]
enum SentScope {
    Account,
    Zone(String),
    Cluster(String),
}

impl ToSchema for Scope {}

impl PartialSchema for Scope {
    fn schema() -> RefOr<Schema> {
        SentScope::schema()
    }
}

impl Scope {
    /// A record of unknown zone or cluster might be in any.
    pub(super) fn holds(&self, record: &Record) -> bool {
        match self {
            Self::Account | Self::Other { .. } => true,
            Self::Zone(name) => record.zone().is_none_or(|zone| zone == name),
            Self::Cluster(name) => record.clusters().is_none_or(|own| own.is_empty() || own.contains(&name.as_str())),
        }
    }

    fn containing(record: &Record) -> impl Iterator<Item = Self> {
        let zone = record.zone().map(|name| Self::Zone(name.to_owned()));
        let clusters = record.clusters().into_iter().flatten().map(|name| Self::Cluster(name.to_owned()));
        [Self::Account].into_iter().chain(zone).chain(clusters)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Account => f.write_str("the account"),
            Self::Zone(name) => write!(f, "zone {name}"),
            Self::Cluster(name) => write!(f, "cluster {name}"),
            Self::Other { scope, name } => write!(f, "{scope} {}", name.as_deref().unwrap_or_default()),
        }
    }
}

/// What a complete listing showed of one live record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Shown,
    Missing,
    /// Missing from a shifted zone. That opens no scope, but it has not reappeared either.
    Excused,
}

/// The live records of each scope, counted.
pub(super) struct Headcount(BTreeMap<Scope, Count>);

#[derive(Default)]
struct Count {
    live: usize,
    missing: usize,
    unexcused: usize,
}

impl Headcount {
    pub fn of<'a>(records: impl Iterator<Item = (&'a Record, Presence)>) -> Self {
        let mut counts = BTreeMap::<Scope, Count>::new();
        for (record, presence) in records {
            for scope in Scope::containing(record) {
                let count = counts.entry(scope).or_default();
                count.live += 1;
                count.missing += usize::from(presence != Presence::Shown);
                count.unexcused += usize::from(presence == Presence::Missing);
            }
        }
        Self(counts)
    }

    pub fn missing(&self) -> usize {
        self.0.get(&Scope::Account).map_or(0, |count| count.missing)
    }

    /// The scopes to hold. Only reappearances close one, or replacement launches would by diluting the share.
    pub fn open_scopes(
        self,
        listing_is_empty: bool,
        were_open: &BTreeSet<Scope>,
        were_missing: usize,
    ) -> BTreeSet<Scope> {
        // An empty listing opens the account with fewer missing than any other cause can.
        let stays_open_at = were_missing.clamp(1, MIN_MISSING);
        let is_open = |scope: &Scope, count: &Count| {
            count.unexcused >= MIN_MISSING && count.unexcused * 5 > count.live
                || listing_is_empty && *scope == Scope::Account
                || were_open.contains(scope) && count.missing >= stays_open_at
        };
        let open = self.0.into_iter().filter(|(scope, count)| is_open(scope, count));
        let open: BTreeSet<Scope> = open.map(|(scope, _)| scope).collect();
        if open.len() > MAX_SCOPES { [Scope::Account].into() } else { open }
    }
}
