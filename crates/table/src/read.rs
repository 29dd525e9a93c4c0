//! Reads by key and by range, on which all other reads are built.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    pin::pin,
};

use aws_sdk_dynamodb::types::{AttributeValue, KeysAndAttributes};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use rollcall_core::{
    InstanceId, Time,
    entry::{Entry, Stored},
};

use crate::{
    SweepTimes, Table, TableError,
    item::{Attributes, Item},
    key::{FEED, Key},
    retry::{pause, pauses},
    schema::{BODY, FORMAT, PARTITION, SORT},
};

pub(crate) type Query = aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;

/// DynamoDB's limit for one `BatchGetItem`.
const BATCH: usize = 100;
const CONCURRENT_BATCHES: usize = 16;
const MAX_STALLS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    Whole,
    BodyOnly,
}

/// Entries by ID, and how far they can be trusted. An ID that is in neither map has no entry.
#[derive(Debug, Default)]
pub struct Entries {
    pub by_id: BTreeMap<InstanceId, Entry>,
    /// An unreadable item spoils its own answer only.
    pub unreadable: BTreeMap<InstanceId, TableError>,
    pub swept_at: Option<Time>,
}

impl Entries {
    /// Appending leaves a map's nodes full, where inserting would leave up to half of its memory unused.
    pub fn append(&mut self, mut other: Self) {
        self.by_id.append(&mut other.by_id);
        self.unreadable.append(&mut other.unreadable);
    }

    fn add(&mut self, id: InstanceId, entry: Result<Entry, TableError>) {
        match entry {
            Ok(entry) => _ = self.by_id.insert(id, entry),
            Err(error) => _ = self.unreadable.insert(id, error),
        }
    }
}

impl FromIterator<(InstanceId, Result<Entry, TableError>)> for Entries {
    fn from_iter<I: IntoIterator<Item = (InstanceId, Result<Entry, TableError>)>>(reads: I) -> Self {
        let mut entries = Self::default();
        reads.into_iter().for_each(|(id, entry)| entries.add(id, entry));
        entries
    }
}

impl Table {
    pub async fn entries(&self, ids: &[InstanceId]) -> Result<Entries, TableError> {
        let mut entries = Entries::default();
        entries.swept_at = self.visit_with(ids, [Key::swept()], |id, entry| entries.add(id, entry)).await?.swept_at;
        Ok(entries)
    }

    /// Leaves out `swept_at`, which costs as much as an entry.
    pub(crate) async fn entries_only(&self, ids: &[InstanceId]) -> Result<Entries, TableError> {
        let mut entries = Entries::default();
        self.visit_with(ids, [], |id, entry| entries.add(id, entry)).await?;
        Ok(entries)
    }

    /// Hands over each entry that there is, as it arrives, and reads the sweeps' times in the same requests.
    pub async fn visit<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a InstanceId>,
        visitor: impl FnMut(InstanceId, Result<Entry, TableError>),
    ) -> Result<SweepTimes, TableError> {
        self.visit_with(ids, [Key::swept(), Key::zones()], visitor).await
    }

    async fn visit_with<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a InstanceId>,
        time_keys: impl IntoIterator<Item = Key>,
        mut visitor: impl FnMut(InstanceId, Result<Entry, TableError>),
    ) -> Result<SweepTimes, TableError> {
        // DynamoDB refuses a batch that repeats a key.
        let keys: Vec<Key> = BTreeSet::from_iter(ids).into_iter().map(Key::instance).chain(time_keys).collect();
        let mut time_items = HashMap::new();
        let mut batches = pin!(self.batches(keys, Detail::BodyOnly));
        while let Some(batch) = batches.try_next().await? {
            for item in batch {
                if item.text(PARTITION) == FEED {
                    time_items.insert(item.key(), item);
                } else if let Some(id) = item.id() {
                    visitor(id, item.entry());
                }
            }
        }
        Ok(SweepTimes::among(&time_items))
    }

    /// An entry with its history.
    pub async fn stored(&self, id: &InstanceId) -> Result<Option<Stored>, TableError> {
        self.get(vec![Key::instance(id)]).await?.first().map(Item::stored).transpose()
    }

    pub(crate) async fn get_by_key(&self, keys: Vec<Key>) -> Result<HashMap<Key, Item>, TableError> {
        Ok(self.get(keys).await?.into_iter().map(|item| (item.key(), item)).collect())
    }

    /// The items that exist among `keys`, in any order.
    pub(crate) async fn get(&self, keys: Vec<Key>) -> Result<Vec<Item>, TableError> {
        self.batches(keys, Detail::Whole).try_concat().await
    }

    fn batches(&self, keys: Vec<Key>, detail: Detail) -> impl Stream<Item = Result<Vec<Item>, TableError>> {
        stream::iter(keys)
            .map(Key::into_attributes)
            .chunks(BATCH)
            .map(move |batch| self.get_batch(batch, detail))
            .buffer_unordered(CONCURRENT_BATCHES)
    }

    /// An unprocessed key says nothing about its item, so it is asked for again or the read fails.
    async fn get_batch(&self, mut keys: Vec<Attributes>, detail: Detail) -> Result<Vec<Item>, TableError> {
        let mut items = Vec::with_capacity(keys.len());
        let mut stalls = pauses(MAX_STALLS);
        loop {
            let asked = keys.len();
            let mut request = KeysAndAttributes::builder().set_keys(Some(keys)).consistent_read(true);
            if detail == Detail::BodyOnly {
                request = request
                    .projection_expression(format!("{PARTITION}, {SORT}, #format, {BODY}"))
                    .expression_attribute_names("#format", FORMAT);
            }
            let request = request.build().map_err(TableError::request("BatchGetItem"))?;
            let reply = self.client.batch_get_item().request_items(&*self.name, request).send().await;
            let reply = reply.map_err(TableError::request("BatchGetItem"))?;

            let found = reply.responses.ok_or(TableError::NotWhole("BatchGetItem"))?;
            items.extend(found.into_values().flatten().map(Item));
            keys =
                reply.unprocessed_keys.into_iter().flat_map(HashMap::into_values).flat_map(|left| left.keys).collect();
            if keys.is_empty() {
                return Ok(items);
            }
            if keys.len() < asked {
                stalls = pauses(MAX_STALLS);
            }
            pause(stalls.next().ok_or(TableError::Unprocessed(keys.len()))?).await;
        }
    }

    /// A query of one partition.
    pub(crate) fn query(&self, partition: String) -> Query {
        self.client
            .query()
            .table_name(&*self.name)
            .consistent_read(true)
            .key_condition_expression(format!("{PARTITION} = :partition"))
            .expression_attribute_values(":partition", AttributeValue::S(partition))
    }

    /// A query of one partition, between two values of a sort key, both included.
    pub(crate) fn query_between(&self, partition: String, key: &str, from: String, to: String) -> Query {
        self.query(partition)
            .key_condition_expression(format!("{PARTITION} = :partition AND #key BETWEEN :from AND :to"))
            .expression_attribute_names("#key", key)
            .expression_attribute_values(":from", AttributeValue::S(from))
            .expression_attribute_values(":to", AttributeValue::S(to))
    }
}

/// One page of a query, and whether another may follow.
pub(crate) async fn one_page(query: Query) -> Result<(Vec<Item>, bool), TableError> {
    page(query).await.map(|(items, last)| (items, last.is_some()))
}

async fn page(query: Query) -> Result<(Vec<Item>, Option<Attributes>), TableError> {
    let reply = query.send().await.map_err(TableError::request("Query"))?;
    // The SDK reads an empty body as a reply with no fields.
    let items = reply.items.ok_or(TableError::NotWhole("Query"))?;
    Ok((items.into_iter().map(Item).collect(), reply.last_evaluated_key))
}

/// All of a query. Items are decoded as they arrive, so that only a page of them is in memory.
pub(crate) async fn all_pages<T>(query: Query, decode: fn(Item) -> Option<T>) -> Result<Vec<T>, TableError> {
    let (mut decoded, mut start) = (Vec::new(), None);
    loop {
        let (items, last) = page(query.clone().set_exclusive_start_key(start.clone())).await?;
        decoded.extend(items.into_iter().filter_map(decode));
        match last {
            None => return Ok(decoded),
            // The SDK's paginator would stop here as if at the end.
            last if last == start => return Err(TableError::NotWhole("Query")),
            last => start = last,
        }
    }
}
