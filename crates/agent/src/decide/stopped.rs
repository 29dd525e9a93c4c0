//! Fencing a Node whose machine is stopped, and putting it back in service.
//!
//! The machine can start again. That is safe, because its processes are gone, and a kubelet starts only
//! the pods that the API server gives it.

use rollcall_core::{Facts, Span, Time, node::Verdict};

use super::{
    Action, Decision, Evidence, FencePhase, Finding, Node, Now,
    steps::{self, Ending, FRESH},
};

/// EC2 drops the fraction of a second from its dates.
const ROUNDING: Span = Span::seconds(1);

/// Why `stopped` is no witness.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
pub(crate) enum Doubt {
    #[strum(to_string = "it is set up to hibernate, so its processes may resume with their volumes mounted")]
    Hibernates,
    #[strum(to_string = "no sweep has yet shown that it cannot hibernate")]
    MayHibernate,
    #[strum(to_string = "Rollcall's word on its zone is stale")]
    StaleZone,
    #[strum(to_string = "nothing shows that it stopped after its kubelet's last renewal, so it may be running again")]
    MayHaveStarted,
}

pub(crate) fn is_stopped(facts: &Facts) -> bool {
    facts.exists == Some(true) && facts.state.as_ref().is_some_and(|state| state.as_str() == "stopped")
}

/// The first witness. It is `None` unless Rollcall says `stopped`.
pub(crate) fn witness(evidence: &Evidence<'_>) -> Option<Result<(), Doubt>> {
    let heard = evidence.heard.filter(|heard| is_stopped(&heard.answer.facts))?;
    let Facts { hibernation, stopped_at, .. } = heard.answer.facts;
    let is_later = |(stopped, renewed): (Time, Time)| stopped + ROUNDING > renewed;
    Some(match hibernation {
        Some(true) => Err(Doubt::Hibernates),
        None => Err(Doubt::MayHibernate),
        _ if !heard.is_current => Err(Doubt::StaleZone),
        // The kubelet's clock may be slow, so a renewal that this replica saw outranks the dates.
        _ if evidence.lease.has_renewed() => Err(Doubt::MayHaveStarted),
        _ => stopped_at
            .zip(evidence.lease.renewal_date())
            .filter(|&dates| is_later(dates))
            .map(drop)
            .ok_or(Doubt::MayHaveStarted),
    })
}

/// `old_attachments` is how many remain of those that the Node had when it was tainted, if that is known.
pub(crate) fn decide(node: &Node, evidence: &Evidence<'_>, old_attachments: Option<usize>, now: Now) -> Decision {
    let mut decision = Decision::default();
    decision.actions.extend(restoration(node, evidence, old_attachments, now));
    decision.actions.extend(steps::lease_read(node, evidence, now));
    if witness(evidence) == Some(Ok(())) && evidence.lease.silent_at().is_some() {
        if node.is_opted_out {
            decision.findings.push(Finding::OptedOut);
        } else {
            steps::advance(node, evidence, now, Ending::KeepNode, &mut decision);
        }
    }
    super::complete(node, evidence, now, false, decision)
}

fn restoration(node: &Node, evidence: &Evidence<'_>, old_attachments: Option<usize>, now: Now) -> Option<Action> {
    let is_back = evidence.lease.is_renewing();
    let has_started = evidence.verdict == Verdict::Alive && witness(evidence).is_none();
    match node.fence? {
        _ if node.is_opted_out => Some(Action::Unfence),
        FencePhase::Claimed if is_back => Some(Action::Unfence),
        FencePhase::Claimed if has_started => {
            Some(if evidence.was_asked_within(FRESH, now) { Action::Unfence } else { Action::AskRollcall })
        }
        FencePhase::Claimed => None,
        // A new pod must not be given a volume that is on its way off.
        FencePhase::Tainted | FencePhase::Done => (is_back && old_attachments == Some(0)).then_some(Action::Unfence),
    }
}
