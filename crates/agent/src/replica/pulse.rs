//! Whether the API server has been answering all along.
//!
//! An outage that falls between two reads of one Lease can still make its kubelet miss a renewal. So
//! while any silence is being measured, some Lease is read every second, and all share the outcome.

use rollcall_core::Span;

use crate::{decide::lease::PROMPT, uptime::Uptime};

/// Under the time between passes, so that none is skipped.
const INTERVAL_MILLIS: i64 = 800;
const LONGEST_GAP: Span = Span::seconds(3);

/// Reads that have been bad for this long make the replica unready.
const PATIENCE: Span = Span::seconds(30);

#[derive(Default)]
pub(super) struct Pulse {
    sent_at: Uptime,
    /// When the latest prompt read ended.
    answered_at: Uptime,
    /// When reads began to be bad and when the latest was, unless a whole silence could since have built up.
    trouble: Option<(Uptime, Uptime)>,
}

impl Pulse {
    pub fn is_due(&self, now: Uptime) -> bool {
        now.since(self.sent_at).millis() >= INTERVAL_MILLIS
    }

    pub fn note_sent(&mut self, now: Uptime) {
        self.sent_at = now;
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
}
