//! Listing instances through the index, which leaves out histories and keeps tombstones apart.

use futures::{StreamExt, TryStreamExt, stream};
use rollcall_core::{
    InstanceId, Reason, Record,
    api::ListQuery,
    cursor::{CursorError, ListCursor},
    entry::Entry,
};

use crate::{
    Entries, Table, TableError,
    key::{SHARDS, Shelf, shard},
    read::{Query, all_pages, one_page},
    schema::STANDING,
};

const CONCURRENT_SHARDS: usize = 4;

/// Bounds the work of one request when a filter matches little.
const MAX_EXAMINED: usize = 5000;

#[derive(Debug, Default)]
pub struct Page {
    pub entries: Vec<(InstanceId, Entry)>,
    pub next: Option<ListCursor>,
}

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error(transparent)]
    Cursor(#[from] CursorError),
    #[error(transparent)]
    Table(#[from] TableError),
}

impl Table {
    /// Every live entry. The cost does not grow with the tombstones.
    pub async fn live(&self) -> Result<Entries, TableError> {
        let read =
            |digit| all_pages(self.range(digit, &Shelf::All.prefix(true), ""), |item| Some((item.id()?, item.entry())));
        let shards: Vec<_> = SHARDS.chars().map(read).collect();
        let mut shards = stream::iter(shards).buffer_unordered(CONCURRENT_SHARDS);
        let mut entries = Entries::default();
        while let Some(shard) = shards.try_next().await? {
            entries.append(shard.into_iter().collect());
        }
        Ok(entries)
    }

    /// Up to `limit` entries that pass the query's filters, from `cursor` on. Unreadable ones are left out.
    pub async fn list(&self, query: &ListQuery, cursor: ListCursor, limit: usize) -> Result<Page, ListError> {
        let prefixes = prefixes(query);
        let prefix = prefixes.get(usize::from(cursor.range) / SHARDS.len());
        if !prefix.is_some_and(|prefix| cursor.after.is_empty() || cursor.after.starts_with(prefix)) {
            return Err(CursorError.into());
        }
        Ok(self.walk(&prefixes, query, cursor, limit).await?)
    }

    pub(crate) async fn tombstones(&self, cursor: ListCursor, limit: usize) -> Result<Page, TableError> {
        self.walk(&[Shelf::All.prefix(false)], &ListQuery::default(), cursor, limit).await
    }

    async fn walk(
        &self,
        prefixes: &[String],
        query: &ListQuery,
        mut cursor: ListCursor,
        limit: usize,
    ) -> Result<Page, TableError> {
        let ranges: Vec<_> =
            prefixes.iter().flat_map(|prefix| SHARDS.chars().map(move |digit| (prefix, digit))).collect();
        let now = self.now();
        let mut entries = Vec::new();
        let mut examined = 0;
        while let Some(&(prefix, digit)) = ranges.get(usize::from(cursor.range)) {
            if entries.len() >= limit || examined >= MAX_EXAMINED {
                return Ok(Page { entries, next: Some(cursor) });
            }
            let wanted = i32::try_from(limit.max(100)).unwrap_or(i32::MAX);
            let (items, mut has_more) = one_page(self.range(digit, prefix, &cursor.after).limit(wanted)).await?;
            examined += items.len().max(1);
            for item in items {
                if entries.len() >= limit {
                    has_more = true;
                    break;
                }
                item.text(STANDING).clone_into(&mut cursor.after);
                let read = item.id().zip(item.entry().ok());
                entries.extend(read.filter(|(_, entry)| !entry.is_expired(now) && matches(query, &entry.record)));
            }
            if !has_more {
                cursor = ListCursor { range: cursor.range + 1, after: String::new() };
            }
        }
        Ok(Page { entries, next: None })
    }

    /// The index keys of one shard that start with `prefix` and sort above `after`.
    fn range(&self, digit: char, prefix: &str, after: &str) -> Query {
        // `!` sorts below every hex digit. A prefix ends in `/` or `-`, and `0` and `.` sort just above those.
        let from = if after.is_empty() { prefix.to_owned() } else { format!("{after}!") };
        let to = format!("{}{}", &prefix[..prefix.len() - 1], if prefix.ends_with('/') { '0' } else { '.' });
        self.query_between(shard(digit), STANDING, from, to).index_name(STANDING)
    }
}

/// Instances move from no known cluster to one, and from live to gone. Reading in that order, a listing
/// may meet a moving instance twice, but does not miss it.
fn prefixes(query: &ListQuery) -> Vec<String> {
    let shelves = match query.cluster.as_deref() {
        None => vec![Shelf::All],
        Some(cluster) => {
            let unread = (query.unclustered == Some(true)).then_some(Shelf::Unread);
            let untagged = wants_untagged(query).then_some(Shelf::Untagged);
            unread.into_iter().chain(untagged).chain([Shelf::Cluster(cluster), Shelf::SeveralClusters]).collect()
        }
    };
    let standings = [true].into_iter().chain((query.gone == Some(true)).then_some(false));
    standings.flat_map(|is_live| shelves.iter().map(move |shelf| shelf.prefix(is_live))).collect()
}

fn wants_untagged(query: &ListQuery) -> bool {
    query.unclustered == Some(true) && query.untagged != Some(false)
}

pub(crate) fn matches(query: &ListQuery, record: &Record) -> bool {
    let allows = |wanted: &Option<String>, actual| wanted.is_none() || wanted.as_deref() == actual;
    let is_in = |cluster: &str| match record.clusters().as_deref() {
        None => query.unclustered == Some(true),
        Some([]) => wants_untagged(query),
        Some(clusters) => clusters.contains(&cluster),
    };
    record.reason() != Reason::NeverSeen
        && (record.is_live() || query.gone != Some(false))
        && query.cluster.as_deref().is_none_or(is_in)
        && (allows(&query.zone, record.zone()) || allows(&query.zone, record.zone_id()))
        && allows(&query.group, record.group())
        && allows(&query.state, record.state().map(rollcall_core::State::as_str))
}
