//! The sweep's housekeeping of losses: indexing the first release's, and counting recent ones by cause.

use std::collections::BTreeMap;

use rollcall_core::{
    Cause, Span,
    api::{ListQuery, MAX_IDS},
    cursor::ListCursor,
};
use rollcall_table::{ListError, TableError};

use super::state::{Backfill, SweepState};
use crate::{Service, metrics::Metric};

/// A loss is counted this long afterwards, by when its cause has arrived.
const SETTLING_TIME: Span = Span::minutes(5);

impl Service {
    /// Goes on until it is done or cancelled. `state` keeps each page's progress.
    pub(super) async fn index_old_losses(&self, state: &mut SweepState) -> Result<(), TableError> {
        loop {
            let cursor = match &state.backfill {
                Backfill::Done => return Ok(()),
                Backfill::At(cursor) => cursor.parse().unwrap_or_default(),
                Backfill::NotBegun => ListCursor::default(),
            };
            let next = self.table.point_to_tombstones(cursor).await?;
            state.backfill = next.map_or(Backfill::Done, |cursor| Backfill::At(cursor.to_string()));
        }
    }

    pub(super) async fn count_losses(&self, state: &mut SweepState) -> Result<(), ListError> {
        let until = self.table.now() - SETTLING_TIME;
        // After a long pause the backlog is skipped: it would all be charted at the wrong time.
        let since = state.losses_counted_until.unwrap_or(until).max(until - Span::hours(1));
        let (mut counts, mut next) = (BTreeMap::<_, i64>::new(), (since < until).then(ListCursor::default));
        while let Some(cursor) = next {
            let page = self.table.losses((since, Some(until)), &ListQuery::default(), &cursor, MAX_IDS).await?;
            for (_, entry) in page.entries {
                *counts.entry(dimension(entry.record.cause())).or_default() += 1;
            }
            next = page.next;
        }
        for (cause, count) in counts {
            self.metrics.emit(until, Metric::Losses(cause), &[count]);
        }
        state.losses_counted_until = Some(until);
        Ok(())
    }
}

/// CloudWatch charges for each value, so the rarer causes share one.
fn dimension(cause: Option<Cause>) -> &'static str {
    match cause {
        None => "unknown",
        Some(Cause::LaunchFailure | Cause::MaxLifetime | Cause::Rebalance | Cause::StopCall) => "other",
        Some(cause) => cause.label(),
    }
}
