//! Fencing a Node whose instance is gone: freeing its pods and volumes, and deleting it.
//!
//! Force-deleting a pod whose machine is alive can corrupt a volume. So every step needs two witnesses:
//! Rollcall's word that the instance is gone, and the kubelet's silence.

use rollcall_core::{
    Reason, Span,
    node::{Suspicion, Verdict},
};

use super::{
    Action, Decision, Evidence, FencePhase, Finding, Node, Now,
    steps::{self, Ending, FRESH},
};

/// Absence is weaker than EC2's own word, so the Node must also have been not Ready for this long.
const NOT_READY_IF_ABSENT: Span = Span::minutes(5);

/// Returns whether the kubelet contradicts Rollcall.
pub(super) fn decide(node: &Node, evidence: &Evidence<'_>, now: Now, decision: &mut Decision) -> bool {
    let Evidence { policy, lease, verdict, .. } = *evidence;
    // A fence can outlast the word that it began on, and a renewal must undo it even then.
    if !matches!(verdict, Verdict::Ghost | Verdict::Suspect(Suspicion::Unlisted)) && node.fence.is_none() {
        decision.actions.extend(correction(node, evidence, now, false));
        return false;
    }
    let is_contradicted = node.is_disproved || lease.is_renewing() || node.is_deleted && lease.has_renewed();
    if node.is_deleted {
        if !is_contradicted {
            free_what_it_left(node, evidence, now, decision);
        }
        return is_contradicted;
    }
    decision.actions.extend(correction(node, evidence, now, is_contradicted));
    decision.actions.extend(steps::lease_read(node, evidence, now));
    if is_contradicted || !rollcall_says_gone(node, evidence, now) {
        return is_contradicted;
    }

    match lease.silent_at() {
        None => decision.findings.extend(lease.is_unreadable().then_some(Finding::LeaseUnreadable)),
        Some(_) if node.is_opted_out => decision.findings.push(Finding::OptedOut),
        Some(_) if !policy.fence || verdict != Verdict::Ghost && !policy.fence_unlisted => {
            decision.findings.push(Finding::WouldFence);
        }
        Some(_) => steps::advance(node, evidence, now, Ending::DeleteNode, decision),
    }
    false
}

/// Takes back a fence that no longer holds, and keeps the kubelet's disproof where both replicas see it.
fn correction(node: &Node, evidence: &Evidence<'_>, now: Now, is_contradicted: bool) -> Option<Action> {
    let is_alive = evidence.verdict == Verdict::Alive;
    let on_rollcalls_word = match node.fence {
        _ if !evidence.policy.fence || node.is_deleted => return None,
        Some(_) if is_contradicted || node.is_opted_out => return Some(Action::Unfence),
        Some(_) if is_alive => Action::Unfence,
        None if is_alive && node.is_disproved => Action::NoteDisproof(false),
        None if is_contradicted && evidence.lease.is_disproof() && !node.is_disproved => Action::NoteDisproof(true),
        _ => return None,
    };
    // The other replica may have heard later news.
    Some(if evidence.was_asked_within(FRESH, now) { on_rollcalls_word } else { Action::AskRollcall })
}

/// The first witness. Shutting down, stopped, marked, pooled, unknown and matched by name are all not gone.
pub(crate) fn rollcall_says_gone(node: &Node, evidence: &Evidence<'_>, now: Now) -> bool {
    evidence.heard.is_some_and(|heard| match (evidence.verdict, heard.answer.facts.reason) {
        (Verdict::Ghost, Reason::Terminated) => true,
        (Verdict::Ghost, Reason::NotFound) | (Verdict::Suspect(Suspicion::Unlisted), Reason::NeverSeen) => {
            heard.is_table_fresh && node.machine.is_not_ready_for(NOT_READY_IF_ABSENT, now.wall)
        }
        _ => false,
    })
}

/// What stands for the kubelet's silence once the Node is deleted. Kubernetes deletes the Lease with it,
/// whether or not the kubelet lives.
enum LastWitness {
    /// The silence had shown by then.
    Silence,
    /// Somebody deleted it while it was Ready, as a drainer does. That speaks for its volumes alone.
    Deletion,
}

/// May a deleted Node have left something that the agent is to free?
pub(crate) fn has_left_something(node: &Node, evidence: &Evidence<'_>, now: Now) -> bool {
    last_witness(node, evidence, now).is_some()
}

fn last_witness(node: &Node, evidence: &Evidence<'_>, now: Now) -> Option<LastWitness> {
    let lease = evidence.lease;
    let was_unreachable = node.machine.not_ready_since.is_some() && lease.renewed_after().is_none();
    if evidence.progress.attachments_deleted || !rollcall_says_gone(node, evidence, now) {
        None
    } else if node.fence >= Some(FencePhase::Tainted) {
        Some(LastWitness::Silence)
    } else if evidence.heard?.answer.facts.reason != Reason::Terminated {
        None
    } else if lease.was_silent() || was_unreachable {
        Some(LastWitness::Silence)
    } else {
        (evidence.attachments? > 0).then_some(LastWitness::Deletion)
    }
}

fn free_what_it_left(node: &Node, evidence: &Evidence<'_>, now: Now, decision: &mut Decision) {
    let Evidence { policy, lease, progress, .. } = *evidence;
    let Some(witness) = last_witness(node, evidence, now) else { return };
    if node.is_opted_out || !policy.fence {
        return decision.findings.push(if node.is_opted_out { Finding::OptedOut } else { Finding::WouldFence });
    }
    let step = match witness {
        LastWitness::Silence if lease.silent_at().is_none() => None,
        LastWitness::Silence if progress.pods_deleted_at.is_none() => Some(Action::DeletePods),
        LastWitness::Silence => Some(Action::DeleteAttachments),
        LastWitness::Deletion => lease.is_deleted().then_some(Action::DeleteAttachments),
    };
    match step.filter(|_| evidence.attachments.is_some()) {
        Some(step) => {
            decision.findings.push(Finding::Fencing);
            decision.actions.push(steps::on_fresh_witnesses(step, evidence, now));
        }
        None => decision.actions.extend(lease.is_due(now.uptime).then_some(Action::ReadLease)),
    }
}
