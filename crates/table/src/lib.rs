//! Rollcall's one DynamoDB table. Every read that an answer comes from is strongly consistent.
//!
//! | Partition | Sort key | Holds |
//! |---|---|---|
//! | `instances/0` to `instances/f` | instance ID | An entry and its history |
//! | `changes/0` to `changes/7` | sequence number | The instances whose answer one write changed |
//! | `feed` | `lane/N`, `swept`, `zones` | Where each lane of changes ends, with its last write if that is short; when sweeps last read everything, and each zone |
//! | `losses` | time and instance ID | A pointer to an instance that went |
//! | `addresses/ADDRESS` | instance ID | A pointer to an instance that had that address |
//! | `names/NAME` | instance ID | The same for its Node's name, or its IPv6 address |
//! | `repairs` | cluster | The instances that it has had repaired in the last hour, and its pause |
//! | `digests` | cluster | The sentences that wait for the alarm topic |
//! | `recoveries` | instance ID, cluster and number | The record of a recovery. The index has them by their end. |
//! | `consoles` | instance ID | The console output that was saved before a repair |
//! | `arrivals` | channel and lane | The latest event of each kind |
//! | `jobs` | job name | A job's schedule, lease and state |
//! | `snapshots/KIND` | generation and part | A network cache, compressed |
//!
//! A write reads, merges, and commits on condition that the version has not changed. A duplicate costs no write.
//!
//! Listings use a local index, keyed by live or gone, cluster and ID. A global one cannot be read consistently, and
//! a mirror that listed from a lagging index could miss a change for good. A local index cannot be added to an
//! existing table, so other look-ups use pointers, written in the record's own transaction. It also keeps a
//! partition from splitting, which bounds each at 1,000 write units a second and 10 GB.
//!
//! The feed is eight lanes. A write appends to one on condition that it has not moved, so a writer that stalls
//! cannot commit behind a reader's cursor, as it could in a feed ordered by time.

mod arrivals;
mod clock;
mod clusters;
mod consoles;
mod error;
mod feed;
mod freshness;
mod item;
mod jobs;
mod key;
mod lane;
mod list;
mod pointers;
mod read;
mod recoveries;
mod retry;
pub mod schema;
mod snapshot;
mod update;

use std::{
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use aws_sdk_dynamodb::{
    Client,
    config::{Builder, retry::RetryConfig, timeout::TimeoutConfig},
};
use rollcall_core::Time;

pub use clock::Clock;
pub use error::TableError;
pub use feed::{FeedError, FeedPage};
pub use freshness::SweepTimes;
pub use jobs::Job;
pub use lane::Audience;
pub use list::{ListError, Page};
pub use read::Entries;
pub use recoveries::RecoveryListing;
pub use snapshot::SnapshotPointer;
pub use update::Updated;

/// A handle to the table. Clones share a connection pool.
#[derive(Clone)]
pub struct Table {
    client: Client,
    name: Arc<str>,
    clock: Clock,
    next_lane: Arc<AtomicUsize>,
}

impl Table {
    pub fn new(config: Builder, name: &str, clock: Clock) -> Self {
        // Short enough that a function can still report the failure before its own timeout.
        let timeouts = TimeoutConfig::builder()
            .operation_attempt_timeout(Duration::from_secs(4))
            .operation_timeout(Duration::from_secs(10));
        let retries = RetryConfig::standard().with_max_attempts(4).with_initial_backoff(Duration::from_millis(50));
        let config =
            config.timeout_config(timeouts.build()).retry_config(retries).retry_partition(retry::unmetered_retries());
        Self {
            client: Client::from_conf(config.build()),
            name: name.into(),
            clock,
            next_lane: Arc::new(fastrand::usize(..).into()),
        }
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }
}
