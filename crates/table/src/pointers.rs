//! Finding instances by address and by the time that they went.
//!
//! A local index cannot be added to a table that exists, so these are small items that point to an
//! instance, written in the same transaction as it. One can outlive its truth, so readers check the entry.

use std::net::Ipv4Addr;

use futures::{StreamExt, TryStreamExt, stream};
use rollcall_core::{
    InstanceId, Time,
    api::ListQuery,
    cursor::{CursorError, ListCursor},
    entry::Entry,
    profile::{address_in, first_label},
};

use crate::{
    ListError, Page, Table, TableError,
    item::{Expect, Item},
    key::{Key, LOSSES},
    list::matches,
    read::one_page,
    schema::SORT,
};

const BACKFILL_PAGE: usize = 500;
const CONCURRENT_PUTS: usize = 8;

fn loss(id: &InstanceId, entry: &Entry) -> Option<Key> {
    Some(Key::loss(entry.record.gone_at()?, id.as_str()))
}

fn address(id: &InstanceId, entry: &Entry) -> Option<Key> {
    let profile = entry.record.profile()?;
    let address = [&profile.private_ip, &profile.private_dns_name].into_iter().flatten().find_map(|it| address_in(it));
    Some(Key::address(address?, id.as_str()))
}

fn pointer(key: Key, entry: &Entry) -> Item {
    Item::new(key, &()).expiring_with(entry)
}

/// The pointers that a write adds, or whose expiry it moves.
pub(crate) fn pointer_items(id: &InstanceId, before: Option<&Entry>, after: &Entry) -> Vec<(Item, Expect)> {
    let standing = before.filter(|before| before.expires_at == after.expires_at);
    let keys = [loss, address].into_iter().filter_map(|key| {
        key(id, after).filter(|new| standing.and_then(|before| key(id, before)).as_ref() != Some(new))
    });
    keys.map(|key| (pointer(key, after), Expect::Anything)).collect()
}

impl Table {
    /// One page of the instances that went from `since` until before `until`, oldest first.
    pub async fn losses(
        &self,
        (since, until): (Time, Option<Time>),
        query: &ListQuery,
        cursor: &ListCursor,
        limit: usize,
    ) -> Result<Page, ListError> {
        let end = until.map_or_else(|| "~".to_owned(), |until| Key::loss(until, "").sort);
        let range = (LOSSES.to_owned(), Key::loss(since, "").sort, end);
        self.follow_pointers(range, loss, query, cursor, limit).await
    }

    /// One page of the instances that have had this private name or address.
    pub async fn named(
        &self,
        name: &str,
        query: &ListQuery,
        cursor: &ListCursor,
        limit: usize,
    ) -> Result<Page, ListError> {
        if let Some(found) = address_in(name) {
            return self.with_address(found, query, cursor, limit).await;
        }
        // EC2's other kind of name begins with the instance's ID.
        let Ok(id) = first_label(name.trim()).parse() else { return Ok(Page::default()) };
        let entries = self.entries_only(&[id]).await?.by_id.into_iter();
        let entries = entries.filter(|(_, entry)| !entry.is_expired(self.now()) && matches(query, &entry.record));
        Ok(Page { entries: entries.collect(), next: None })
    }

    async fn with_address(
        &self,
        found: Ipv4Addr,
        query: &ListQuery,
        cursor: &ListCursor,
        limit: usize,
    ) -> Result<Page, ListError> {
        let range = (Key::address(found, "").partition, "i".to_owned(), "j".to_owned());
        self.follow_pointers(range, address, query, cursor, limit).await
    }

    async fn follow_pointers(
        &self,
        (partition, from, to): (String, String, String),
        key_of: fn(&InstanceId, &Entry) -> Option<Key>,
        query: &ListQuery,
        cursor: &ListCursor,
        limit: usize,
    ) -> Result<Page, ListError> {
        let from = if cursor.after.is_empty() { from } else { from.max(format!("{}!", cursor.after)) };
        if cursor.range != 0 || from > to {
            return Err(CursorError.into());
        }
        let pointers = self.query_between(partition, SORT, from, to).limit(limit.try_into().unwrap_or(i32::MAX));
        let (pointers, has_more) = one_page(pointers).await?;
        let next = pointers.last().filter(|_| has_more).map(|last| ListCursor { range: 0, after: last.key().sort });

        let ids: Vec<InstanceId> = pointers.iter().filter_map(Item::id).collect();
        let found = self.entries_only(&ids).await?.by_id;
        let entries = pointers.iter().filter_map(|pointer| {
            let (id, entry) = found.get_key_value(&pointer.id()?)?;
            let is_true = key_of(id, entry) == Some(pointer.key()) && !entry.is_expired(self.now());
            (is_true && matches(query, &entry.record)).then(|| (id.clone(), entry.clone()))
        });
        Ok(Page { entries: entries.collect(), next })
    }

    /// Points to one page of the tombstones, since the first release wrote no pointers. Returns where to go on.
    pub async fn point_to_tombstones(&self, cursor: ListCursor) -> Result<Option<ListCursor>, TableError> {
        let Page { entries, next } = self.tombstones(cursor, BACKFILL_PAGE).await?;
        let puts: Vec<_> =
            entries.iter().filter_map(|(id, entry)| Some(self.put(pointer(loss(id, entry)?, entry)))).collect();
        stream::iter(puts).buffer_unordered(CONCURRENT_PUTS).try_collect::<()>().await?;
        Ok(next)
    }
}
