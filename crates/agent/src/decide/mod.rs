//! What to do about one Node, now.

mod autoscaler;
mod evidence;
pub(crate) mod fence;
pub(crate) mod hold;
pub(crate) mod lease;
pub(crate) mod repair;
mod steps;
pub(crate) mod stopped;

use rollcall_core::{
    Cause, NoticeKind, Time,
    node::{Suspicion, Verdict},
};

pub use evidence::{Evidence, FencePhase, Leaving, MarkState, Node, Now, Policy, Progress, Slots};
pub use lease::{LeaseRead, LeaseWatch};
pub use rollcall_core::Heard;
pub(crate) use steps::FRESH;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Read the Node's Lease straight from the API server.
    ReadLease,
    /// Ask Rollcall for the instance by ID.
    AskRollcall,
    /// Tell Rollcall that the autoscaler terminated the instance at this time.
    Mark(Time),
    /// Give the Node the autoscaler's annotation and the status taint.
    AddLeaving(Leaving),
    RemoveLeaving,
    /// Record a step of the fence on the Node. [`FencePhase::Tainted`] also adds the out-of-service taint.
    Advance(FencePhase),
    /// Take off the agent's own record of the fence, and its own taint.
    Unfence,
    /// Add or remove the Node's record that its kubelet has disproved Rollcall.
    NoteDisproof(bool),
    DeletePods,
    DeleteAttachments,
    DeleteNode,
}

/// What the agent has to say about a Node. Each becomes an Event, once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    Notice(NoticeKind, Time),
    Ghost(Option<Cause>),
    Suspect(Suspicion),
    /// Rollcall says gone, and the kubelet is renewing its Lease.
    Contradiction,
    /// Both witnesses hold, but fencing is off.
    WouldFence,
    OptedOut,
    LeaseUnreadable,
    Fencing,
    Fenced,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Decision {
    /// In the order to try them.
    pub actions: Vec<Action>,
    pub findings: Vec<Finding>,
    /// It is about to claim one of `--max-fencing`'s places.
    pub takes_slot: bool,
}

/// The fence of a Node whose instance is gone, the autoscaler's signs, and what to report.
pub fn decide(node: &Node, evidence: &Evidence<'_>, now: Now) -> Decision {
    let mut decision = Decision::default();
    let is_contradicted = fence::decide(node, evidence, now, &mut decision);
    complete(node, evidence, now, is_contradicted, decision)
}

/// Adds what holds whichever kind of fence was considered.
fn complete(node: &Node, evidence: &Evidence<'_>, now: Now, is_contradicted: bool, mut decision: Decision) -> Decision {
    if evidence.policy.autoscaler && !node.is_deleted {
        autoscaler::decide(node, evidence, now, is_contradicted, &mut decision.actions);
    }

    let facts = evidence.heard.map(|heard| &heard.answer.facts);
    match evidence.verdict {
        _ if is_contradicted => decision.findings.push(Finding::Contradiction),
        Verdict::Ghost => decision.findings.insert(0, Finding::Ghost(facts.and_then(|facts| facts.cause))),
        Verdict::Suspect(suspicion) => decision.findings.insert(0, Finding::Suspect(suspicion)),
        Verdict::Alive | Verdict::Unknown => {
            let notices = facts.into_iter().flat_map(|facts| &facts.notices);
            decision.findings.extend(notices.map(|notice| Finding::Notice(notice.kind, notice.at)));
        }
    }
    decision
}
