//! One Node that is not simply healthy: its recovery, and what this replica has said and counted of it.

use std::collections::BTreeSet;

use rollcall_core::{Cause, Span, Uptime, node::Verdict};
use rollcall_recovery::{Awaited, Evidence, News, Node, Place, Pod, Recovery, Wait};

const CAUSE_PATIENCE: Span = Span::minutes(3);

#[derive(Default)]
pub(super) struct Case {
    pub recovery: Recovery,
    pub wait: Wait,
    pub evidence: Evidence,
    /// There has been news of it since its last turn.
    pub is_awake: bool,
    pub reported: BTreeSet<News>,
    /// Those that this replica has deleted, and has yet to write an Event on.
    pub deleted_pods: Vec<Pod>,
    pub departure: Departure,
    /// Since when a loss has been waiting for its cause.
    gone_since: Option<Uptime>,
}

/// What the stack has been told of a Node that is leaving.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Departure {
    #[default]
    Staying,
    /// With Karpenter's reason, if it gave one.
    Noted(Option<Cause>),
}

impl Case {
    pub fn place(&self, node: &Node, now: Uptime) -> Option<Place> {
        self.recovery.place(&self.wait, node, &self.evidence, now)
    }

    /// Karpenter's reason explains a bare terminate call. AWS's own causes outrank it.
    pub fn cause(&self, rollcalls: Option<Cause>) -> Option<Cause> {
        match (rollcalls, self.departure) {
            (None | Some(Cause::TerminateCall), Departure::Noted(Some(karpenters))) => Some(karpenters),
            _ => rollcalls,
        }
    }

    /// For an instance that was alive. Its loss is counted once the cause has had time to arrive.
    pub fn is_loss_due(&mut self, verdict: Verdict, has_cause: bool, now: Uptime) -> bool {
        let since = self.gone_since.unwrap_or(now);
        let is_due = verdict == Verdict::Ghost && (has_cause || now.since(since) >= CAUSE_PATIENCE);
        self.gone_since = (verdict == Verdict::Ghost && !is_due).then_some(since);
        is_due
    }

    /// It needs no turn until there is news of it.
    pub fn is_resting(&self, node: &Node) -> bool {
        node.is_deleted && self.wait.awaited == Awaited::Nothing && self.gone_since.is_none()
    }

    /// Whether a read of its Lease should be followed up at once. Most only add to a silence.
    pub fn awaits_lease(&self, now: Uptime) -> bool {
        matches!(self.wait.awaited, Awaited::Step(_) | Awaited::Silence) && self.wait.until <= Some(now)
    }
}
