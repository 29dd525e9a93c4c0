//! Reading the change feed. A [lane](crate::lane) names only the instances that changed, and readers
//! fetch their current entries, so order between lanes does not matter.

use std::collections::{BTreeMap, HashMap};

use futures::future::try_join_all;
use rollcall_core::{
    InstanceId, Span, Time,
    cursor::{FeedCursor, LANES},
};

use crate::{
    Entries, Table, TableError,
    freshness::SweepTimes,
    item::Item,
    key::{FEED, Key},
    lane::{Audience, Change, Extent, Lane, sequence_at},
    read::{all_pages, one_page},
    retry::{pause, pauses},
    schema::SORT,
};

const WRITES_PER_LANE: i32 = 250;
const CHANGES_PER_LANE: usize = 250;
const SETTLE_ATTEMPTS: usize = 6;

/// Far more than DynamoDB takes to make all of a transaction's items readable.
const COMMIT_TIME: Span = Span::minutes(1);

#[derive(Debug)]
pub struct FeedPage {
    pub entries: Entries,
    /// When each instance whose item is unreadable last changed.
    pub unreadable: BTreeMap<InstanceId, Time>,
    pub times: SweepTimes,
    pub cursor: FeedCursor,
    pub more: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum FeedError {
    #[error("the cursor has expired, or is from another table: list again from a new cursor")]
    Expired,
    #[error(transparent)]
    Table(#[from] TableError),
}

impl Table {
    /// The instances that changed after `cursor`. Without one, none, and a cursor for now.
    pub async fn changes(&self, cursor: Option<FeedCursor>, audience: Audience<'_>) -> Result<FeedPage, FeedError> {
        let issued_at = self.now();
        if cursor.is_some_and(|cursor| cursor.is_expired(issued_at)) {
            return Err(FeedError::Expired);
        }
        let items = all_pages(self.query(FEED.to_owned()), |item| Some((item.key(), item))).await?;
        let items: HashMap<Key, Item> = items.into_iter().collect();
        let times = SweepTimes::among(&items);
        let lanes: Vec<Lane> = (0..LANES).map(|index| Lane::read(index, &items)).collect::<Result<_, _>>()?;

        let reads = lanes.iter().map(async |lane| match cursor {
            Some(cursor) => self.follow(lane, cursor.positions[lane.index], audience, false).await,
            // A first cursor also reads the latest writes, only to be sure that a listing will see them.
            None => self.follow(lane, self.settled_position(lane).await?, audience, true).await,
        });
        let (mut positions, mut latest) = ([0; LANES], BTreeMap::new());
        for (index, (position, changes)) in try_join_all(reads).await?.into_iter().enumerate() {
            positions[index] = position;
            for Change { id, at, .. } in changes {
                let known = latest.entry(id).or_insert(at);
                *known = at.max(*known);
            }
        }

        let changed = self.entries_as_of(&latest).await?;
        let entries =
            Entries { swept_at: times.swept_at, ..if cursor.is_some() { changed } else { Entries::default() } };
        latest.retain(|id, _| entries.unreadable.contains_key(id));
        Ok(FeedPage {
            entries,
            unreadable: latest,
            times,
            cursor: FeedCursor { issued_at, positions },
            more: lanes.iter().any(|lane| positions[lane.index] != lane.position()),
        })
    }

    /// The position before every write that may still be committing.
    async fn settled_position(&self, lane: &Lane<'_>) -> Result<u64, TableError> {
        let settled_at = self.now() - COMMIT_TIME;
        let Some(extent) = lane.extent.filter(|extent| extent.appended_at > settled_at) else {
            return Ok(lane.position());
        };
        let recent = sequence_at(settled_at);
        if extent.before_last() < recent {
            return Ok(extent.before_last());
        }
        for wait in pauses(SETTLE_ATTEMPTS) {
            let (writes, _) = one_page(self.writes(lane, recent, extent).limit(1)).await?;
            match writes.first().and_then(|write| extent.link(write)) {
                Some((_, before)) if before < recent => return Ok(before),
                _ => pause(wait).await,
            }
        }
        Err(TableError::Unsettled)
    }

    /// Reads on from `position` in one lane, and returns how far it got.
    async fn follow(
        &self,
        lane: &Lane<'_>,
        position: u64,
        audience: Audience<'_>,
        is_first_cursor: bool,
    ) -> Result<(u64, Vec<Change>), FeedError> {
        let extent = match lane.extent {
            _ if position == lane.position() => return Ok((position, Vec::new())),
            Some(extent) if position == 0 || (extent.first..extent.last).contains(&position) => extent,
            _ => return Err(FeedError::Expired),
        };
        if let Some(mut changes) = lane.repeated_after(position) {
            changes.retain(|change| change.concerns(audience));
            return Ok((extent.last, changes));
        }
        for wait in pauses(SETTLE_ATTEMPTS) {
            let (writes, _) =
                one_page(self.writes(lane, extent.first.max(position + 1), extent).limit(WRITES_PER_LANE)).await?;
            let (mut reached, mut changes) = (position, Vec::new());
            for write in writes {
                let link = extent.link(&write).filter(|&(_, before)| before == reached);
                let Some((sequence, _)) = link.filter(|_| changes.len() < CHANGES_PER_LANE) else { break };
                // Only a new listing can tell what a corrupt write named.
                let named = write.body_unless_corrupt::<Vec<Change>>()?.or(is_first_cursor.then(Vec::new));
                changes.extend(named.ok_or(FeedError::Expired)?.into_iter().filter(|change| change.concerns(audience)));
                reached = sequence;
            }
            if reached != position {
                return Ok((reached, changes));
            }
            pause(wait).await;
        }
        let is_committing = position == extent.before_last() && self.now().since(extent.appended_at) < COMMIT_TIME;
        Err(if is_committing || is_first_cursor { TableError::Unsettled.into() } else { FeedError::Expired })
    }

    fn writes(&self, lane: &Lane<'_>, from: u64, extent: Extent) -> crate::read::Query {
        let (from, to) = (Key::lane_write(lane.index, from), Key::lane_write(lane.index, extent.last));
        self.query_between(from.partition, SORT, from.sort, to.sort)
    }

    /// A transaction's items become readable one by one, so an entry can trail the change that names it.
    async fn entries_as_of(&self, changed: &BTreeMap<InstanceId, Time>) -> Result<Entries, FeedError> {
        let ids: Vec<InstanceId> = changed.keys().cloned().collect();
        let mut trailing = None;
        for wait in pauses(SETTLE_ATTEMPTS) {
            let entries = self.entries_only(&ids).await?;
            let trails = |(id, at): &(&InstanceId, &Time)| {
                !entries.unreadable.contains_key(id)
                    && entries.by_id.get(id).is_none_or(|entry| entry.changed_at < **at)
            };
            trailing = changed.iter().filter(trails).map(|(_, &at)| at).max();
            if trailing.is_none() {
                return Ok(entries);
            }
            pause(wait).await;
        }
        // An entry that has trailed for this long was deleted, and must not block the feed for good.
        let is_committing = trailing > Some(self.now() - COMMIT_TIME);
        Err(if is_committing { TableError::Unsettled.into() } else { FeedError::Expired })
    }
}
