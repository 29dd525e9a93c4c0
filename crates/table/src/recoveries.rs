//! The records of recoveries.
//!
//! Each instance's are numbered, so two replicas that begin one at once collide and then merge. In the index the
//! ended come by their end and the open after them, so any listing is one range.

use aws_sdk_dynamodb::types::AttributeValue;
use rollcall_core::{
    InstanceId, Span, Time,
    chronicle::Chronicle,
    cursor::{CursorError, ListCursor},
    text::clip,
};

use crate::{
    ListError, Table, TableError,
    item::{Expect, Item},
    key::{Key, RECOVERIES},
    read::{all_pages, one_page},
    retry::{MAX_RACES, pause, pauses},
    schema::{SORT, STANDING},
};

const OPEN: &str = "open/";

/// EKS's limit on a cluster's name, which keeps a key within a cursor.
const MAX_CLUSTER_CHARS: usize = 100;

fn ended(at: Time) -> String {
    format!("ended/{:015}/", at.millis())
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
            let mut readable = items.iter().filter_map(|item| Some((item, item.body::<Chronicle>().ok()?)));
            let (item, before) = readable.find(|(_, it)| it.cluster == account.cluster && it.covers(account)).unzip();
            let mut after = before.as_ref().unwrap_or(account).clone();
            after.merge(account.clone());

            let last = items.last().and_then(|last| last.text(SORT).rsplit('/').next()?.parse::<u64>().ok());
            let key =
                item.map_or_else(|| Key::new(RECOVERIES, format!("{prefix}{:09}", last.unwrap_or(0) + 1)), Item::key);
            let standing = after.ended_at.map_or_else(|| OPEN.to_owned(), ended) + &key.sort;
            let changed = Item::new(key, &after).with(STANDING, AttributeValue::S(standing)).succeeding(item);
            let put = (changed.expiring(self.now() + lifetime), Expect::unchanged(item));
            if before.as_ref() == Some(&after) || self.commit(vec![put]).await? {
                return Ok((before, after));
            }
            pause(wait).await;
        }
        Err(TableError::Contended)
    }

    pub async fn recoveries_of(&self, id: &InstanceId) -> Result<Vec<Chronicle>, TableError> {
        let query = self.query_between(RECOVERIES.to_owned(), SORT, format!("{id}/"), format!("{id}0"));
        all_pages(query, |item| item.body().ok()).await
    }

    /// One page of those that are open, after any that ended at or after `ended_since`.
    pub async fn recoveries(
        &self,
        ended_since: Option<Time>,
        cursor: &ListCursor,
        limit: usize,
    ) -> Result<(Vec<Chronicle>, Option<ListCursor>), ListError> {
        let from = ended_since.map_or_else(|| OPEN.to_owned(), ended).max(format!("{}!", cursor.after));
        let to = format!("{OPEN}~");
        if cursor.range != 0 || from > to {
            return Err(CursorError.into());
        }
        let query = self.query_between(RECOVERIES.to_owned(), STANDING, from, to).index_name(STANDING);
        let (items, has_more) = one_page(query.limit(limit.try_into().unwrap_or(i32::MAX))).await?;
        let last = items.last().filter(|_| has_more);
        let next = last.map(|last| ListCursor { range: 0, after: last.text(STANDING).to_owned() });
        Ok((items.iter().filter_map(|item| item.body().ok()).collect(), next))
    }
}
