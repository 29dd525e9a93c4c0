//! EC2's own replies, and the rule for when one may be repeated. Times are the proxy's monotonic clock.

use std::{num::NonZeroUsize, ops::RangeInclusive};

use lru::LruCache;
use rollcall_core::{Span, Uptime};

use crate::{
    query::{Kind, Query},
    selection::{CountPositions, Selection},
};

const MAX_QUERIES: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");
const MAX_TOTAL_BYTES: usize = 2 << 20;
pub(crate) const MAX_REPLY_BYTES: usize = 512 << 10;

/// A snapshot lacks some facts, such as a group's rules, so EC2 is asked this often whatever it says.
const MAX_REPLY_AGE: Span = Span::hours(1);

/// Rollcall is asked about a query this often, and every second while its next snapshot is due.
const POLL: Span = Span::seconds(10);
const POLL_WHILE_DUE: Span = Span::seconds(1);
const DUE_FOR: Span = Span::seconds(20);
const FORGET_AFTER: Span = Span::minutes(15);

/// What Rollcall's cache selects for one query.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub selection: Selection,
    /// Rollcall began to read it from EC2 at this time or later.
    pub taken_at: Uptime,
    /// How often Rollcall refreshes it.
    pub interval: Span,
}

/// Why a query must go to EC2.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Miss {
    FirstTime,
    /// Rollcall has not answered, is stale, or is another account's.
    NoSnapshot,
    /// The snapshot is older than the reply, or too old itself.
    OldSnapshot,
    Changed,
    Hourly,
}

struct Kept {
    query: Query,
    body: String,
    selection: Selection,
    positions: CountPositions,
    /// EC2 made the reply at some time in this range.
    made: RangeInclusive<Uptime>,
    /// Every reply since this time has had the same facts, so a snapshot from after it can vouch for them.
    unchanged_since: Uptime,
    snapshot: Option<Snapshot>,
    poll_at: Uptime,
    used_at: Uptime,
}

pub struct Replies(LruCache<String, Kept>);

impl Default for Replies {
    fn default() -> Self {
        Self(LruCache::new(MAX_QUERIES))
    }
}

impl Replies {
    pub fn repeat(&mut self, query: &Query, now: Uptime) -> Result<String, Miss> {
        let kept = self.0.get_mut(&query.key).ok_or(Miss::FirstTime)?;
        kept.used_at = now;
        let snapshot = kept.snapshot.as_ref().ok_or(Miss::NoSnapshot)?;
        let (counts, counted_at) = if snapshot.taken_at >= *kept.made.end() {
            (&snapshot.selection, snapshot.taken_at)
        } else {
            (&kept.selection, *kept.made.start())
        };
        let are_counts_old = query.kind == Kind::Subnets && now.since(counted_at) > snapshot.interval;
        if snapshot.taken_at <= kept.unchanged_since
            || now.since(snapshot.taken_at) > snapshot.interval * 2
            || are_counts_old
        {
            Err(Miss::OldSnapshot)
        } else if !snapshot.selection.has_same_facts(&kept.selection) {
            Err(Miss::Changed)
        } else if now.since(*kept.made.start()) >= MAX_REPLY_AGE {
            Err(Miss::Hourly)
        } else {
            Ok(with_counts(&kept.body, &kept.positions, counts))
        }
    }

    /// Takes in a successful reply. One that cannot be repeated, or `None` for one too large to read,
    /// still outdates what was kept.
    pub fn keep(&mut self, query: &Query, body: Option<&str>, made: RangeInclusive<Uptime>) {
        let earlier = self.0.pop(&query.key);
        let body = body.filter(|body| body.len() <= MAX_REPLY_BYTES);
        let Some((body, (selection, positions))) =
            body.zip(body.and_then(|body| Selection::of_reply(query.kind, body)))
        else {
            return;
        };
        let now = *made.end();
        let (mut unchanged_since, mut snapshot, mut poll_at) = (now, None, now);
        if let Some(earlier) = earlier {
            // Of two replies that overlap either may be the older, which is no matter if they agree.
            if earlier.selection.has_same_facts(&selection) {
                unchanged_since = earlier.unchanged_since;
            }
            (snapshot, poll_at) = (earlier.snapshot, earlier.poll_at);
        }
        let body = body.to_owned();
        let kept = Kept {
            query: query.clone(),
            body,
            selection,
            positions,
            made,
            unchanged_since,
            snapshot,
            poll_at,
            used_at: now,
        };
        self.0.put(query.key.clone(), kept);
        while self.0.iter().map(|(key, kept)| 2 * key.len() + kept.body.len()).sum::<usize>() > MAX_TOTAL_BYTES {
            self.0.pop_lru();
        }
    }

    /// The queries to ask Rollcall about now. Those that nobody makes any more are forgotten.
    pub fn due(&mut self, now: Uptime) -> Vec<Query> {
        while self.0.peek_lru().is_some_and(|(_, kept)| now.since(kept.used_at) > FORGET_AFTER) {
            self.0.pop_lru();
        }
        self.0.iter().filter(|(_, kept)| now >= kept.poll_at).map(|(_, kept)| kept.query.clone()).collect()
    }

    /// `None` if Rollcall gave no fresh one.
    pub fn take_snapshot(&mut self, query: &Query, snapshot: Option<Snapshot>, now: Uptime) {
        let Some(kept) = self.0.peek_mut(&query.key) else { return };
        let next = snapshot
            .as_ref()
            .map(|snapshot| snapshot.taken_at + snapshot.interval)
            .filter(|&next| now < next + DUE_FOR);
        kept.poll_at = next.map_or(now + POLL, |next| next.clamp(now + POLL_WHILE_DUE, now + POLL));
        kept.snapshot = snapshot;
    }

    pub fn forget_snapshots(&mut self) {
        self.0.iter_mut().for_each(|(_, kept)| kept.snapshot = None);
    }
}

fn with_counts(body: &str, positions: &CountPositions, counts: &Selection) -> String {
    let (mut reply, mut copied) = (String::with_capacity(body.len()), 0);
    for (subnet, range) in positions {
        if let Some(count) = counts.free_addresses.get(subnet) {
            reply = reply + &body[copied..range.start] + &count.to_string();
            copied = range.end;
        }
    }
    reply + &body[copied..]
}

#[cfg(test)]
mod tests;
