//! Pauses between attempts.

use std::time::Duration;

use aws_sdk_dynamodb::config::retry::{RetryPartition, TokenBucket};
use backon::{BackoffBuilder, ExponentialBuilder};

pub(crate) use tokio::time::sleep as pause;

/// How often a write to one item may lose to other writers.
pub(crate) const MAX_RACES: usize = 20;

/// One pause for each attempt. They grow, and are random so that rivals fall out of step.
pub(crate) fn pauses(attempts: usize) -> impl Iterator<Item = Duration> {
    let growing =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(2)).with_max_delay(Duration::from_millis(100));
    growing.with_jitter().with_max_times(attempts).build()
}

/// The SDK's own budget of retries is shared by the whole process and never refills, so one bad hour
/// would stop all retries for as long as Lambda keeps the process. Attempts and deadlines bound them instead.
pub fn unmetered_retries() -> RetryPartition {
    RetryPartition::custom("rollcall").token_bucket(TokenBucket::unlimited()).build()
}
