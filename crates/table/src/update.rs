//! The one way that a record is written: read, merge, and commit unless somebody else got there first.

use std::{collections::HashMap, sync::atomic::Ordering};

use aws_sdk_dynamodb::{
    operation::transact_write_items::TransactWriteItemsError,
    types::{Put, TransactWriteItem},
};
use futures::{StreamExt, stream};
use rollcall_core::{
    InstanceId, Record, Span, Time,
    cursor::LANES,
    entry::{Effect, Entry, Proposal, Stored, apply},
    history::History,
};

use crate::{
    Table, TableError,
    arrivals::arrival_items,
    item::{Expect, Item},
    key::Key,
    lane::{Change, Lane},
    pointers::pointer_items,
    retry::{pause, pauses},
    schema::VERSION,
};

/// Keeps a transaction under DynamoDB's 4 MB even if every history is as long as it can be.
const RECORDS_PER_TRANSACTION: usize = 25;
const ITEMS_PER_TRANSACTION: usize = 100;
const CONCURRENT_TRANSACTIONS: usize = 4;
const MAX_ATTEMPTS: usize = 40;

/// What an update did to one instance.
#[derive(Debug, Clone)]
pub struct Updated {
    pub before: Option<Entry>,
    /// The same as `before` if nothing was written.
    pub after: Option<Entry>,
    /// One for each proposal, in order.
    pub effects: Vec<Effect>,
}

type Request = (InstanceId, Vec<Proposal>);
type Outcome = Result<Updated, TableError>;

/// The writes of one attempt, and what it will have done if they commit.
#[derive(Default)]
struct Draft {
    puts: Vec<(Item, Expect)>,
    changes: Vec<Change>,
    outcomes: Vec<Outcome>,
}

impl Draft {
    /// An item of a later format fails alone, and is never overwritten. A corrupt one is written afresh.
    fn add(&mut self, id: &InstanceId, proposals: &[Proposal], item: Option<&Item>, now: Time, ttl: Span) -> Outcome {
        let (stored, fresh_start) = match item.map(Item::stored).transpose() {
            Err(error) if error.is_corruption() => (None, item.map(|item| blank_after(item, now, ttl))),
            read => (read?, None),
        };
        let applied = apply(stored.as_ref().or(fresh_start.as_ref()), proposals, now, ttl);
        let (before, write) = (stored.map(|stored| stored.entry), applied.write.or(fresh_start));
        if let Some(write) = &write {
            self.puts.push((Item::instance(id, write), Expect::unchanged(item)));
            self.puts.extend(pointer_items(id, before.as_ref(), &write.entry));
            // Nobody knows whose a corrupt item was, so every cluster hears of its replacement.
            let unknown =
                item.filter(|_| before.is_none()).map(|item| blank_after(item, Time::from_millis(0), ttl).entry);
            self.changes.extend(Change::between(id, before.as_ref().or(unknown.as_ref()), &write.entry));
        }
        let after = write.map(|write| write.entry).or_else(|| before.clone());
        Ok(Updated { before, after, effects: applied.effects })
    }
}

/// An entry that knows nothing, to take a corrupt item's place.
fn blank_after(corrupt: &Item, now: Time, ttl: Span) -> Stored {
    let entry = Entry {
        record: Record::default(),
        version: corrupt.number::<u32>(VERSION).map_or(0, u64::from) + 1,
        written_at: now,
        changed_at: now,
        expires_at: Some(now + ttl),
        is_unannounced: false,
    };
    Stored { entry, history: History::default() }
}

impl Table {
    /// Applies proposals to distinct instances, and returns an outcome for each, in order.
    /// Without contention that takes two requests for every 25 instances, or one if nothing changes.
    pub async fn update(&self, requests: &[Request], tombstone_ttl: Span) -> Vec<Outcome> {
        let chunks: Vec<_> =
            requests.chunks(RECORDS_PER_TRANSACTION).map(|chunk| self.update_chunk(chunk, tombstone_ttl)).collect();
        stream::iter(chunks).buffered(CONCURRENT_TRANSACTIONS).concat().await
    }

    async fn update_chunk(&self, requests: &[Request], tombstone_ttl: Span) -> Vec<Outcome> {
        let outcomes = self.update_until_committed(requests, tombstone_ttl).await;
        outcomes.unwrap_or_else(|error| vec![Err(error); requests.len()])
    }

    async fn update_until_committed(&self, requests: &[Request], ttl: Span) -> Result<Vec<Outcome>, TableError> {
        let mut lane = self.next_lane.fetch_add(1, Ordering::Relaxed) % LANES;
        for wait in pauses(MAX_ATTEMPTS) {
            let keys = requests.iter().map(|(id, _)| Key::instance(id)).chain([Key::lane(lane)]).collect();
            let items = self.get_by_key(keys).await?;

            let Draft { mut puts, changes, outcomes } = self.draft(requests, &items, ttl);
            if !changes.is_empty() {
                puts.extend(Lane::read(lane, &items)?.append(&changes, self.now()));
                let observations = requests.iter().flat_map(|(_, proposals)| proposals).map(|it| &it.observation);
                puts.extend(arrival_items(observations, lane, self.now()));
            }
            // Pointers that do not fit go first. One without its record misleads nobody, as readers check.
            puts.sort_by_key(|(_, expected)| matches!(expected, Expect::Anything));
            let overflow = puts.split_off(puts.len().min(ITEMS_PER_TRANSACTION));
            if self.commit(overflow).await? && self.commit(puts).await? {
                return Ok(outcomes);
            }
            lane = fastrand::usize(..LANES);
            pause(wait).await;
        }
        Err(TableError::Contended)
    }

    fn draft(&self, requests: &[Request], items: &HashMap<Key, Item>, tombstone_ttl: Span) -> Draft {
        let now = self.now();
        let mut draft = Draft::default();
        for (id, proposals) in requests {
            let outcome = draft.add(id, proposals, items.get(&Key::instance(id)), now, tombstone_ttl);
            draft.outcomes.push(outcome);
        }
        draft
    }

    /// Writes all of the items or none. `false` means that reading and merging again may succeed.
    pub(crate) async fn commit(&self, puts: Vec<(Item, Expect)>) -> Result<bool, TableError> {
        if puts.is_empty() {
            return Ok(true);
        }
        let mut transaction = self.client.transact_write_items();
        for (item, expected) in puts {
            let (condition, names, values) = expected.into_parts();
            let put = Put::builder().table_name(&*self.name).set_item(Some(item.0)).set_condition_expression(condition);
            let put = put.set_expression_attribute_names(names).set_expression_attribute_values(values);
            let put = put.build().map_err(TableError::request("TransactWriteItems"))?;
            transaction = transaction.transact_items(TransactWriteItem::builder().put(put).build());
        }
        match transaction.send().await {
            Ok(_) => Ok(true),
            Err(error) if error.as_service_error().is_some_and(is_worth_retrying) => Ok(false),
            Err(error) => Err(TableError::request("TransactWriteItems")(error)),
        }
    }
}

fn is_worth_retrying(error: &TransactWriteItemsError) -> bool {
    match error {
        TransactWriteItemsError::TransactionCanceledException(canceled) => !canceled
            .cancellation_reasons()
            .iter()
            .any(|reason| matches!(reason.code(), Some("ValidationError" | "ItemCollectionSizeLimitExceeded"))),
        other => other.is_transaction_in_progress_exception(),
    }
}
