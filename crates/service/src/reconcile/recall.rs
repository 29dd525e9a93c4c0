//! A sweep's first step: getting the live entries, from the last sweep's memory if that serves.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use rollcall_core::{
    InstanceId, Time,
    cursor::FeedCursor,
    entry::Entry,
    schedule::Trigger,
    sweep::{Memory, Plan, Sweep},
};
use rollcall_table::{Audience, Entries, TableError};

use crate::Service;

const EVERYONE: Audience = Audience { cluster: None, wants_untagged: true };

/// What a process keeps from one scheduled sweep to the next. Losing it only costs reads.
#[derive(Debug, Default)]
pub struct Recall(Mutex<Option<(Memory, FeedCursor)>>);

/// Where a sweep's entries came from, if they may be kept.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// Every change that the entries lack comes after this.
    cursor: FeedCursor,
    read_whole_at: Time,
}

impl Recall {
    pub(super) fn keep(
        &self,
        sweep: &Sweep,
        plan: &Plan,
        entries: BTreeMap<InstanceId, Entry>,
        origin: Option<Origin>,
    ) {
        *self.lock() =
            origin.and_then(|origin| Some((Memory::after(sweep, plan, entries, origin.read_whole_at)?, origin.cursor)));
    }

    fn lock(&self) -> MutexGuard<'_, Option<(Memory, FeedCursor)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service {
    /// A sweep that somebody asked for reads everything afresh.
    pub(super) async fn live_entries(
        &self,
        sweep: &Sweep,
        trigger: Trigger,
        recall: &Recall,
    ) -> Result<(Entries, Option<Origin>), TableError> {
        let kept = recall.lock().take().filter(|(memory, _)| trigger.tick && memory.serves(sweep));
        if let Some((memory, cursor)) = kept
            && let Some((entries, origin)) = self.catch_up(memory, cursor).await
        {
            return Ok((entries, Some(origin)));
        }
        // Sweeps do not depend on the feed: without a cursor, nothing is kept.
        let first_page = if trigger.tick { self.table.changes(None, EVERYONE).await.ok() } else { None };
        let origin = first_page.map(|page| Origin { cursor: page.cursor, read_whole_at: sweep.started_at });
        Ok((self.table.live().await?, origin))
    }

    /// `None` unless it learns all that has changed.
    async fn catch_up(&self, memory: Memory, cursor: FeedCursor) -> Option<(Entries, Origin)> {
        let page = self.table.changes(Some(cursor), EVERYONE).await.ok().filter(|page| !page.more)?;
        let outdated = self.table.entries(memory.outdated()).await.ok()?;
        if !page.entries.unreadable.is_empty() || !outdated.unreadable.is_empty() {
            return None;
        }
        let (by_id, read_whole_at) = memory.refresh(page.entries.by_id.into_iter().chain(outdated.by_id));
        Some((Entries { by_id, ..Entries::default() }, Origin { cursor: page.cursor, read_whole_at }))
    }
}
