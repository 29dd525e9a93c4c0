//! The order of a fence's steps, once both witnesses hold.

use rollcall_core::Span;

use super::{Action, Decision, Evidence, FencePhase, Finding, Node, Now};

/// How old a witness may be when a step begins.
pub(crate) const FRESH: Span = Span::seconds(5);

/// How long Kubernetes gets to release the volumes before the agent deletes their attachments.
const DETACH_WAIT: Span = Span::minutes(1);

/// A taint that evicts pods must not outstay a renewal by much.
const READ_WHILE_FENCED: Span = Span::seconds(8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    DeleteNode,
    KeepNode,
}

pub(super) fn lease_read(node: &Node, evidence: &Evidence<'_>, now: Now) -> Option<Action> {
    let lease = evidence.lease;
    let is_due =
        lease.is_due(now.uptime) || node.fence.is_some() && lease.is_older_than(READ_WHILE_FENCED, now.instant());
    is_due.then_some(Action::ReadLease)
}

pub(super) fn advance(node: &Node, evidence: &Evidence<'_>, now: Now, ending: Ending, decision: &mut Decision) {
    if node.fence == Some(FencePhase::Tainted) {
        decision.findings.push(Finding::Fencing);
    }
    let Some(step) = next_step(node, evidence, now, ending) else { return };
    decision.takes_slot = step == Action::Advance(FencePhase::Claimed);
    let step = if step == Action::Unfence { step } else { on_fresh_witnesses(step, evidence, now) };
    if !decision.actions.contains(&step) {
        decision.actions.insert(0, step);
    }
}

/// Rollcall is asked first, so that the kubelet has the last word.
pub(super) fn on_fresh_witnesses(step: Action, evidence: &Evidence<'_>, now: Now) -> Action {
    if !evidence.was_asked_within(FRESH, now) {
        Action::AskRollcall
    } else if evidence.lease.is_older_than(FRESH, now.instant()) {
        Action::ReadLease
    } else {
        step
    }
}

/// The taint makes Kubernetes detach the volumes of deleted pods at once, but only while the Node exists.
/// Hence the order: taint, pods, attachments, Node.
fn next_step(node: &Node, evidence: &Evidence<'_>, now: Now, ending: Ending) -> Option<Action> {
    let Evidence { policy, slots, progress, .. } = *evidence;
    match node.fence {
        None => (slots.taken + slots.reserved < policy.max_fencing).then_some(Action::Advance(FencePhase::Claimed)),
        // Replicas can claim at the same moment. But a watch shows writes in order, so whoever sees a claim
        // sees every earlier one, and nothing is tainted while there are too many.
        Some(FencePhase::Claimed) if slots.taken <= policy.max_fencing => Some(Action::Advance(FencePhase::Tainted)),
        Some(FencePhase::Claimed) => (slots.ahead >= policy.max_fencing).then_some(Action::Unfence),
        Some(FencePhase::Tainted) => match progress.pods_deleted_at {
            None => Some(Action::DeletePods),
            Some(at) if evidence.attachments? > 0 && !progress.attachments_deleted => {
                (now.uptime - at >= DETACH_WAIT).then_some(Action::DeleteAttachments)
            }
            Some(_) if node.is_finalizing || ending == Ending::KeepNode => Some(Action::Advance(FencePhase::Done)),
            Some(_) => Some(Action::DeleteNode),
        },
        Some(FencePhase::Done) => None,
    }
}
