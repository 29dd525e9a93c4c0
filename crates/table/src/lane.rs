//! The stored form of the change feed: a few logs, called lanes.
//!
//! A write that changes an answer appends to one lane in the same transaction, on the condition that
//! the lane has not moved since the writer read it. A stalled writer therefore fails and starts again
//! at the lane's new end: nothing can ever appear behind a cursor. Each write names the one before it,
//! so a reader notices both a gap and a cursor from another history, such as one lost in a restore.

use std::collections::HashMap;

use rollcall_core::{InstanceId, Time, entry::Entry};
use serde::{Deserialize, Serialize};

use crate::{
    TableError,
    item::{Expect, Item, RETENTION, number},
    key::Key,
    schema::{BODY, LATEST, PREVIOUS, SORT, VERSION},
};

/// An item's size is limited, so a change of more clusters than this is for every cluster.
const MAX_CLUSTERS: usize = 6;

/// A lane's end repeats its last write if that is this short, so that most polls need no other read.
/// All eight ends then still fit one read unit.
const MAX_REPEATED_BYTES: usize = 256;

/// One instance whose answer changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Change {
    pub id: InstanceId,
    pub at: Time,
    /// Its clusters before and after. A mirror that holds it must hear when it turns out to be another's.
    clusters: Vec<Option<String>>,
    /// Before and after, a sweep had listed it with no cluster tag.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    untagged: bool,
}

/// Which changes a reader wants.
#[derive(Debug, Clone, Copy)]
pub struct Audience<'a> {
    /// `None` is every change.
    pub cluster: Option<&'a str>,
    pub wants_untagged: bool,
}

impl Change {
    pub fn between(id: &InstanceId, before: Option<&Entry>, after: &Entry) -> Option<Self> {
        if before.is_some_and(|before| before.changed_at == after.changed_at) {
            return None;
        }
        let known_before = before.map(|entry| entry.record.clusters().filter(|_| !entry.is_unannounced));
        let known: Vec<Option<Vec<&str>>> = known_before.into_iter().chain([after.record.clusters()]).collect();
        let untagged = known.iter().all(|names| names.as_ref().is_some_and(Vec::is_empty));

        let mut clusters = Vec::new();
        for names in known {
            match names.filter(|names| (1..=MAX_CLUSTERS).contains(&names.len())) {
                Some(names) => clusters.extend(names.into_iter().map(|name| Some(name.to_owned()))),
                None => clusters.push(None),
            }
        }
        clusters.sort();
        clusters.dedup();
        Some(Self { id: id.clone(), at: after.changed_at, clusters, untagged })
    }

    pub fn concerns(&self, audience: Audience<'_>) -> bool {
        let may_be_in = |cluster| self.clusters.iter().any(|own| own.as_deref().is_none_or(|own| own == cluster));
        audience.cluster.is_none_or(|cluster| may_be_in(cluster) && (audience.wants_untagged || !self.untagged))
    }
}

pub(crate) struct Lane<'a> {
    pub index: usize,
    item: Option<&'a Item>,
    /// `None` if it is empty, or its item is corrupt. Then the next write starts it afresh.
    pub extent: Option<Extent>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub first: u64,
    pub last: u64,
    pub appended_at: Time,
    #[serde(default)]
    previous: Option<u64>,
}

impl Extent {
    /// The position before a write. The first release numbered its writes one by one, and stored none.
    fn before(self, sequence: u64, stored: Option<u64>) -> u64 {
        stored.unwrap_or(if sequence == self.first { 0 } else { sequence.saturating_sub(1) })
    }

    pub fn before_last(self) -> u64 {
        self.before(self.last, self.previous)
    }

    /// A write's sequence number, and the position before it.
    pub fn link(self, write: &Item) -> Option<(u64, u64)> {
        let sequence = write.text(SORT).parse().ok()?;
        Some((sequence, self.before(sequence, write.number(PREVIOUS).ok())))
    }
}

/// Sequence numbers follow the clock, so that the recent writes can be found.
pub(crate) fn sequence_at(time: Time) -> u64 {
    time.millis().unsigned_abs() * 1000
}

impl<'a> Lane<'a> {
    pub fn read(index: usize, items: &'a HashMap<Key, Item>) -> Result<Self, TableError> {
        let item = items.get(&Key::lane(index));
        Ok(Self { index, item, extent: item.map(Item::body_unless_corrupt).transpose()?.flatten() })
    }

    /// The two items that append to this lane.
    pub fn append(&self, changes: &[Change], now: Time) -> [(Item, Expect); 2] {
        let previous = self.position();
        // Chance keeps two histories from giving their writes the same number, even at the same instant.
        let last = previous.max(sequence_at(now)) + fastrand::u64(2..1000);
        let extent = Extent {
            first: self.extent.map_or(last, |old| old.first),
            last,
            appended_at: now,
            previous: Some(previous),
        };
        let write = Item::new(Key::lane_write(self.index, last), &changes).with(PREVIOUS, number(previous));
        let mut end = Item::new(Key::lane(self.index), &extent).with(VERSION, number(last));
        if write.text(BODY).len() <= MAX_REPEATED_BYTES {
            end = end.with(LATEST, write.0[BODY].clone());
        }
        [(end, Expect::unchanged(self.item)), (write.expiring(now + RETENTION), Expect::Nothing)]
    }

    /// The changes after `position`, if the lane's end repeats them all.
    pub fn repeated_after(&self, position: u64) -> Option<Vec<Change>> {
        self.extent.filter(|extent| extent.before_last() == position).and(self.item)?.decode(LATEST).ok()
    }

    /// The last write's sequence number, or 0.
    pub fn position(&self) -> u64 {
        self.extent.map_or(0, |extent| extent.last)
    }
}
