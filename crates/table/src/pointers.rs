//! Finding instances by name, by address and by the time that they went.
//!
//! A local index cannot be added to a table that exists, so these are small items that point to an
//! instance, written in the same transaction as it. One can outlive its truth, so readers check the entry.

use std::collections::HashSet;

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

/// Every key under which the entry should be found.
fn keys(id: &InstanceId, entry: &Entry) -> HashSet<Key> {
    let (ipv4, ipv6) = entry.record.profile().map_or((None, None), |profile| {
        let mut names = [&profile.private_ip, &profile.private_dns_name].into_iter().flatten();
        (names.find(|name| address_in(name).is_some()), profile.ipv6_address.as_ref())
    });
    let node = entry.record.node_name().filter(|name| id_in(name).is_none());
    let names = [ipv4, ipv6].into_iter().flatten().map(String::as_str).chain(node);
    names.map(|name| Key::name(name, id.as_str())).chain(loss(id, entry)).collect()
}

/// EC2's other kind of private name begins with the instance's ID, and needs no pointer.
fn id_in(name: &str) -> Option<InstanceId> {
    first_label(name.trim()).parse().ok()
}

fn pointer(key: Key, entry: &Entry) -> Item {
    Item::new(key, &()).expiring_with(entry)
}

/// The pointers that a write adds, or whose expiry it moves. One that it outdates expires, so that names do not pile up.
pub(crate) fn pointer_items(id: &InstanceId, before: Option<&Entry>, after: &Entry) -> Vec<(Item, Expect)> {
    let (old, new) = (before.map(|before| keys(id, before)).unwrap_or_default(), keys(id, after));
    let has_same_expiry = before.is_some_and(|before| before.expires_at == after.expires_at);
    let written =
        new.iter().filter(|key| !has_same_expiry || !old.contains(key)).map(|key| pointer(key.clone(), after));
    let outdated = old.difference(&new).map(|key| Item::new(key.clone(), &()).expiring(after.written_at));
    written.chain(outdated).map(|item| (item, Expect::Anything)).collect()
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
        self.follow_pointers(range, query, cursor, limit).await
    }

    /// One page of the instances that have had this name or address.
    pub async fn named(
        &self,
        name: &str,
        query: &ListQuery,
        cursor: &ListCursor,
        limit: usize,
    ) -> Result<Page, ListError> {
        let Some(id) = id_in(name) else {
            let range = (Key::name(name, "").partition, "i".to_owned(), "j".to_owned());
            return self.follow_pointers(range, query, cursor, limit).await;
        };
        let entries = self.entries_only(&[id]).await?.by_id.into_iter();
        let entries = entries.filter(|(_, entry)| !entry.is_expired(self.now()) && matches(query, &entry.record));
        Ok(Page { entries: entries.collect(), next: None })
    }

    async fn follow_pointers(
        &self,
        (partition, from, to): (String, String, String),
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
            let is_true = keys(id, entry).contains(&pointer.key()) && !entry.is_expired(self.now());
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
