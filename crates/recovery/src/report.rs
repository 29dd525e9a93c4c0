//! What there is to say about a Node, in Events, the log and the gauges. All of it follows from its stage and its wait.

use rollcall_core::{
    Facts, Notice, Span,
    node::{Suspicion, Verdict},
    silence::{self, Silence},
};

use crate::{
    fence::Fencing,
    imprint::Phase,
    node::Readiness,
    outage::Scope,
    request::{Deed, Failure},
    stage::Recovery,
    view::{STALL, View},
    wait::{Awaited, Wait},
};

/// Longer than any kubelet's silence takes to show.
const SILENCE_PATIENCE: Span = Span::minutes(2);

/// Longer than a new Node takes to become Ready.
const UNHEALTHY_AFTER: Span = Span::minutes(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
pub enum Reason {
    InstanceNotice,
    InstanceGone,
    InstanceSuspect,
    RollcallContradicted,
    WouldFence,
    NotFenced,
    Fencing,
    Fenced,
    /// The one reason that is given to a pod.
    NodeFenced,
    NodeSilent,
    NodeUnhealthy,
    WouldRepair,
    Repairing,
    NotRepaired,
}

/// Something that is true of a Node now.
pub enum Report<'a> {
    Notice(Notice),
    Gone,
    Suspect(Suspicion),
    Unhealthy,
    Silent {
        silence: Silence,
        is_zone_in_trouble: bool,
        wait: &'a Wait,
    },
    Repairing(&'a str),
    Fencing {
        is_stop: bool,
    },
    Fenced {
        is_stop: bool,
        fencing: &'a Fencing,
    },
    /// A wait that somebody should know of.
    Awaiting(Reason, &'a Awaited),
    /// A fence's wait that has lasted too long.
    Stuck(&'a Awaited),
    Failing(Reason, &'static str, &'a Failure),
}

impl Recovery {
    /// `wait` is what its latest step returned.
    pub fn reports<'a>(&'a self, wait: &'a Wait, view: &View<'a>) -> Vec<Report<'a>> {
        let mut reports = Vec::new();
        match view.verdict {
            _ if matches!(self, Self::Contradicted(_)) => {}
            Verdict::Ghost => reports.push(Report::Gone),
            Verdict::Suspect(suspicion) => reports.push(Report::Suspect(suspicion)),
            _ => reports.extend(view.facts().iter().flat_map(|facts| &facts.notices).copied().map(Report::Notice)),
        }
        reports.extend(kubelet(wait, view));
        let accepted = view.evidence.repair.as_ref().filter(|reply| reply.value.terminated);
        reports.extend(accepted.map(|reply| Report::Repairing(&reply.value.message)));
        match self {
            Self::Fencing(word, _) | Self::Clearing(word, _)
                if word.phase(view) != Some(Phase::Claimed) || view.node.is_deleted =>
            {
                reports.extend(word.holds(view).is_ok().then_some(Report::Fencing { is_stop: word.is_stop() }));
            }
            Self::Freed(word, fencing) => {
                let is_stop = word.is_stop();
                reports.extend([Report::Fencing { is_stop }, Report::Fenced { is_stop, fencing }]);
            }
            _ => {}
        }
        reports.extend(self.failing(view).or_else(|| self.stuck(&wait.awaited, view)));
        reports.extend(self.reason_to_tell(&wait.awaited, view).map(|reason| Report::Awaiting(reason, &wait.awaited)));
        reports
    }

    fn reason_to_tell(&self, awaited: &Awaited, view: &View<'_>) -> Option<Reason> {
        Some(match awaited {
            Awaited::Correction => Reason::RollcallContradicted,
            Awaited::FencingLevel => Reason::WouldFence,
            Awaited::Consent | Awaited::Certainty(_) => Reason::NotFenced,
            Awaited::Lease if matches!(self, Self::Off(_)) && view.verdict == Verdict::Ghost => Reason::NotFenced,
            Awaited::Removal(_) => Reason::NodeSilent,
            Awaited::RepairLevel => Reason::WouldRepair,
            Awaited::Objection(_) | Awaited::Refusal(..) if view.policy.levels.repair => Reason::NotRepaired,
            _ => return None,
        })
    }

    fn failing<'a>(&self, view: &View<'a>) -> Option<Report<'a>> {
        view.evidence.attempts.failing(view.now.uptime).find_map(|(deed, span, cause)| {
            let is_for_repair = self.is_hang() && !deed.is_undoing();
            let is_final = is_for_repair && matches!(cause, Failure::Refused(_));
            let is_wanted = if is_for_repair { view.policy.levels.repair } else { deed != Deed::Repair };
            let reason = if is_for_repair { Reason::NotRepaired } else { Reason::NotFenced };
            (is_wanted && (span >= STALL || is_final)).then_some(Report::Failing(reason, deed.in_words()?, cause))
        })
    }

    fn stuck<'a>(&self, awaited: &'a Awaited, view: &View<'_>) -> Option<Report<'a>> {
        let word = self.word().filter(|_| view.policy.levels.fence && !view.node.is_deleted && !self.is_hang())?;
        let waited = view.now.uptime.since(word.since.max(view.evidence.progressed_at()));
        let is_stuck = match awaited {
            Awaited::Silence | Awaited::Lease if view.fence().is_none() => {
                waited >= SILENCE_PATIENCE && !word.was_silent(view) && word.holds(view).is_ok() && !view.is_opted_out()
            }
            Awaited::Silence | Awaited::Lease | Awaited::Word | Awaited::Certainty(_) | Awaited::Rollcall => {
                view.fence().is_some() && waited >= STALL
            }
            Awaited::AttachmentWatch | Awaited::OldVolumes(_) => waited >= STALL,
            _ => false,
        };
        is_stuck.then_some(Report::Stuck(awaited))
    }
}

/// That the kubelet is silent, or that it is alive and not Ready.
fn kubelet<'a>(wait: &'a Wait, view: &View<'_>) -> Option<Report<'a>> {
    let View { node, heartbeat, .. } = *view;
    if node.is_deleted || view.verdict == Verdict::Ghost {
        return None;
    }
    let is_unknown = node.readiness == Readiness::Unknown;
    let was_silent = heartbeat.proven_silence >= heartbeat.silence_needed(false);
    if (is_unknown || view.state() == Some("stopped")) && was_silent || is_unknown && heartbeat.is_unreadable {
        let is_shifted =
            view.facts().zip(view.around.status).is_some_and(|(facts, status)| status.is_zone_in_trouble(facts));
        let is_zone_in_trouble = is_shifted || view.around.outages.around(node, view.facts()) == Some(Scope::Zone);
        let silence = silence::describe(view.facts().unwrap_or(&Facts::default()), is_zone_in_trouble);
        return Some(Report::Silent { silence, is_zone_in_trouble, wait });
    }
    let is_alive =
        if is_unknown { heartbeat.renewed_after.is_some() && view.twins.is_empty() } else { !node.is_ready() };
    (is_alive && node.machine.is_not_ready_for(UNHEALTHY_AFTER, view.now.wall)).then_some(Report::Unhealthy)
}
