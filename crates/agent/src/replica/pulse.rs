//! Whether the API server has been answering all along, and whether kubelets can renew.
//!
//! An outage that falls between two reads of one Lease can still make its kubelet miss a renewal. So
//! while any silence is being measured, some Lease is read every second, and all share the outcome.

use std::collections::BTreeMap;

use rollcall_core::{Span, Uptime};
use rollcall_recovery::{Lease, LeaseWatch, PROMPT, WATCHING_INTERVAL};

/// Under the time between passes, so that none is skipped.
const INTERVAL_MILLIS: i64 = 800;
const LONGEST_GAP: Span = Span::seconds(3);

/// Reads that have been bad for this long make the replica unready.
const PATIENCE: Span = Span::seconds(30);

/// How recent another Node's renewal must be.
const PEER_WINDOW: Span = Span::seconds(30);

#[derive(Default)]
pub(super) struct Pulse {
    pub sent_at: Uptime,
    /// When the latest prompt read ended.
    answered_at: Uptime,
    /// When reads began to be bad and when the latest was, unless a whole silence could since have built up.
    trouble: Option<(Uptime, Uptime)>,
    /// A few healthy Nodes' Leases, and when each was last asked for.
    peers: BTreeMap<String, (LeaseWatch, Uptime)>,
    peer_renewed_after: Option<Uptime>,
}

impl Pulse {
    pub fn is_due(&self, now: Uptime) -> bool {
        now.since(self.sent_at).millis() >= INTERVAL_MILLIS
    }

    /// Returns whether the API server is known to have been answering since the read before.
    pub fn take(&mut self, is_answered: bool, began: Uptime, ended: Uptime) -> bool {
        if !is_answered || ended.since(began) > PROMPT {
            self.trouble = Some((self.trouble.map_or(began, |(since, _)| since), ended));
            return false;
        }
        began.since(std::mem::replace(&mut self.answered_at, ended)) <= LONGEST_GAP
    }

    pub fn problem(&mut self, now: Uptime) -> Option<String> {
        self.trouble.take_if(|(_, latest)| now.since(*latest) >= PATIENCE / 2);
        self.trouble.filter(|&(since, latest)| latest.since(since) >= PATIENCE).map(|_| {
            format!("reads of Leases keep failing or taking over {PROMPT}, so no kubelet can be shown to be silent")
        })
    }

    pub fn keep_peers(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.peers.retain(|name, _| is_kept(name));
    }

    pub fn begins_peer_read(&mut self, name: &str, now: Uptime) -> bool {
        let (_, asked_at) =
            self.peers.entry(name.to_owned()).or_insert((LeaseWatch::default(), now - WATCHING_INTERVAL));
        (now.since(*asked_at) >= WATCHING_INTERVAL).then(|| *asked_at = now).is_some()
    }

    pub fn take_peer(&mut self, name: &str, lease: Lease, began: Uptime, ended: Uptime) {
        if let Some((watch, _)) = self.peers.get_mut(name) {
            watch.found(lease, began, ended);
            self.peer_renewed_after = self.peer_renewed_after.max(watch.heartbeat.renewed_after);
        }
    }

    pub fn is_peer_renewing(&self, now: Uptime) -> bool {
        self.peer_renewed_after >= Some(now - PEER_WINDOW)
    }
}
