//! Where each kind of item is kept.

use std::{collections::HashMap, fmt::Display};

use aws_sdk_dynamodb::types::AttributeValue;
use rollcall_core::{
    InstanceId, Record, Time,
    api::{Channel, MAX_NODE_NAME_CHARS},
    profile::{address_in, canonical_name},
    text::clip,
};

use crate::schema::{PARTITION, SORT};

/// Instances are spread over partitions by the last digit of their ID.
pub(crate) const SHARDS: &str = "0123456789abcdef";

/// The lanes' ends and the table's freshness share a partition, so that an idle poll is one small query.
pub(crate) const FEED: &str = "feed";
pub(crate) const LOSSES: &str = "losses";
pub(crate) const ARRIVALS: &str = "arrivals";
pub(crate) const BUDGETS: &str = "repairs";
pub(crate) const DIGESTS: &str = "digests";
pub(crate) const RECOVERIES: &str = "recoveries";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub partition: String,
    pub sort: String,
}

impl Key {
    pub fn new(partition: impl Into<String>, sort: impl Into<String>) -> Self {
        Self { partition: partition.into(), sort: sort.into() }
    }

    pub fn instance(id: &InstanceId) -> Self {
        let id = id.as_str();
        Self::new(shard(&id[id.len() - 1..]), id)
    }

    pub fn lane(lane: usize) -> Self {
        Self::new(FEED, format!("lane/{lane}"))
    }

    pub fn lane_write(lane: usize, sequence: u64) -> Self {
        Self::new(format!("changes/{lane}"), format!("{sequence:020}"))
    }

    pub fn swept() -> Self {
        Self::new(FEED, "swept")
    }

    pub fn zones() -> Self {
        Self::new(FEED, "zones")
    }

    /// With an empty `id`, the key below those of every instance that went at `gone_at` or later.
    pub fn loss(gone_at: Time, id: &str) -> Self {
        Self::new(LOSSES, format!("{:015}/{id}", gone_at.millis()))
    }

    /// Every spelling of a name or an address gives the same key.
    pub fn name(name: &str, id: &str) -> Self {
        let kind = if address_in(name).is_some() { "addresses" } else { "names" };
        Self::new(format!("{kind}/{}", clip(&canonical_name(name), MAX_NODE_NAME_CHARS)), id)
    }

    pub fn console(id: &InstanceId) -> Self {
        Self::new("consoles", id.as_str())
    }

    /// One for each lane, so that these items add no contention to the lanes' own.
    pub fn arrival(channel: Channel, lane: usize) -> Self {
        Self::new(ARRIVALS, format!("{channel}/{lane}"))
    }

    pub fn into_attributes(self) -> HashMap<String, AttributeValue> {
        [(PARTITION.to_owned(), AttributeValue::S(self.partition)), (SORT.to_owned(), AttributeValue::S(self.sort))]
            .into()
    }
}

pub(crate) fn shard(digit: impl Display) -> String {
    format!("instances/{digit}")
}

/// A range of the index, within the live instances or the gone ones.
#[derive(Clone, Copy)]
pub(crate) enum Shelf<'a> {
    All,
    /// No sweep has read their tags.
    Unread,
    Untagged,
    SeveralClusters,
    Cluster(&'a str),
}

impl Shelf<'_> {
    /// The start of its index keys. Distinct clusters can share one. The three that are no one cluster's
    /// begin with the empty name, where the first release looks for instances of unknown cluster.
    pub fn prefix(self, is_live: bool) -> String {
        let place = match self {
            Self::All => String::new(),
            Self::Unread => "/i-".to_owned(),
            Self::Untagged => "/none/i-".to_owned(),
            Self::SeveralClusters => "/several/i-".to_owned(),
            Self::Cluster(name) => name.chars().take(100).collect::<String>().replace('/', "_") + "/i-",
        };
        format!("{}/{place}", if is_live { "live" } else { "gone" })
    }
}

/// An instance's key in the index.
pub(crate) fn standing(id: &InstanceId, record: &Record) -> String {
    let shelf = match record.clusters().as_deref() {
        None => Shelf::Unread,
        Some([]) => Shelf::Untagged,
        Some([only]) => Shelf::Cluster(only),
        Some(_) => Shelf::SeveralClusters,
    };
    shelf.prefix(record.is_live()) + id.as_str().trim_start_matches("i-")
}
