//! The records of recoveries.
//!
//! Each instance's are numbered, so two replicas that begin one at once collide and then merge. In the index the
//! ended come by their end and the open after them, so any listing is one range. The index copies only the
//! body, so that holds the brief form, and the whole record is beside it.

use aws_sdk_dynamodb::types::AttributeValue;
use rollcall_core::{
    InstanceId, Span, Time,
    chronicle::Chronicle,
    cursor::{CursorError, ListCursor},
    text::clip,
};

use crate::{
    ListError, Table, TableError,
    item::{Item, json},
    key::{Key, RECOVERIES},
    read::{all_pages, one_page},
    retry::{MAX_RACES, pause, pauses},
    schema::{HISTORY, SORT, STANDING, VERSION},
};

const OPEN: &str = "open/";

/// EKS's limit on a cluster's name, which keeps a key within a cursor.
const MAX_CLUSTER_CHARS: usize = 100;

/// So many records of the largest size fit in one reply.
const WHOLE_IN_A_PAGE: usize = 25;

fn ended(at: Time) -> String {
    format!("ended/{:015}/", at.millis())
}

fn whole(item: &Item) -> Option<Chronicle> {
    item.decode(HISTORY).ok()
}

/// Which recoveries to list.
pub struct RecoveryListing<F> {
    /// With none, only those that are open.
    pub ended_since: Option<Time>,
    /// It is shown the brief form.
    pub is_wanted: F,
    pub is_brief: bool,
    pub limit: usize,
}

impl Table {
    /// Merges a replica's account into its recovery's record. Returns that as it was, if it existed, and as it is.
    pub async fn record(
        &self,
        account: &Chronicle,
        lifetime: Span,
    ) -> Result<(Option<Chronicle>, Chronicle), TableError> {
        let prefix = format!("{}/{}/", account.instance, clip(&account.cluster, MAX_CLUSTER_CHARS));
        for wait in pauses(MAX_RACES) {
            let query = self.query_between(RECOVERIES.to_owned(), SORT, prefix.clone(), format!("{prefix}~"));
            let items = all_pages(query, Some).await?;
            let mut readable = items.iter().filter_map(|item| Some((item, whole(item)?)));
            let (item, before) = readable.find(|(_, it)| it.cluster == account.cluster && it.covers(account)).unzip();
            let mut after = before.as_ref().unwrap_or(account).clone();
            after.merge(account.clone());

            let last = items.last().and_then(|last| last.text(SORT).rsplit('/').next()?.parse::<u64>().ok());
            let key =
                item.map_or_else(|| Key::new(RECOVERIES, format!("{prefix}{:09}", last.unwrap_or(0) + 1)), Item::key);
            let standing = after.ended_at.map_or_else(|| OPEN.to_owned(), ended) + &key.sort;
            let changed = Item::new(key, &after.clone().brief()).with(HISTORY, json(&after));
            let changed = changed.with(STANDING, AttributeValue::S(standing)).expiring(self.now() + lifetime);
            let version = item.and_then(|item| item.number(VERSION).ok()).unwrap_or(0);
            if before.as_ref() == Some(&after) || self.put_after(version, changed).await? {
                return Ok((before, after));
            }
            pause(wait).await;
        }
        Err(TableError::Contended)
    }

    pub async fn recoveries_of(&self, id: &InstanceId) -> Result<Vec<Chronicle>, TableError> {
        let query = self.query_between(RECOVERIES.to_owned(), SORT, format!("{id}/"), format!("{id}0"));
        all_pages(query, |item| whole(&item)).await
    }

    /// One page: the ended in the order of their ends, and then the open.
    pub async fn recoveries(
        &self,
        listing: &RecoveryListing<impl Fn(&Chronicle) -> bool>,
        cursor: &ListCursor,
    ) -> Result<(Vec<Chronicle>, Option<ListCursor>), ListError> {
        let from = listing.ended_since.map_or_else(|| OPEN.to_owned(), ended).max(format!("{}!", cursor.after));
        let to = format!("{OPEN}~");
        if cursor.range != 0 || from > to {
            return Err(CursorError.into());
        }
        let query = self.query_between(RECOVERIES.to_owned(), STANDING, from, to).index_name(STANDING);
        let (items, has_more) = one_page(query.limit(listing.limit.try_into().unwrap_or(i32::MAX))).await?;
        let after = |item: &Item| ListCursor { range: 0, after: item.text(STANDING).to_owned() };
        let next = items.last().filter(|_| has_more).map(after);
        let wanted = items.iter().filter_map(|item| Some((item, item.body().ok().filter(&listing.is_wanted)?)));
        if listing.is_brief {
            return Ok((wanted.map(|(_, brief)| brief).collect(), next));
        }
        let chosen: Vec<_> = wanted.map(|(item, _)| item).take(WHOLE_IN_A_PAGE).collect();
        let mut read = self.get(chosen.iter().map(|item| item.key()).collect()).await?;
        read.sort_by(|one, other| one.text(STANDING).cmp(other.text(STANDING)));
        Ok((read.iter().filter_map(whole).collect(), chosen.get(WHOLE_IN_A_PAGE - 1).copied().map(after).or(next)))
    }
}
