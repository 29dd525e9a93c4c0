//! What there is to say about a Node, in Events, the log and the gauges. All of it follows from its stage and its wait.

use rollcall_core::{
    Facts, Notice, Span,
    api::{RepairAction, RepairReply},
    node::{Suspicion, Verdict},
    silence::{self, Silence},
};

use crate::{
    fence::Fencing,
    imprint::Phase,
    node::Readiness,
    objection::{Objection, Suspect},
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
    Draining,
    SuspectWorkload,
    NeedsAttention,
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
        plan: Plan<'a>,
    },
    Ailing(Plan<'a>),
    Draining,
    Repairing(&'a RepairReply),
    Culprits(&'a [Suspect]),
    /// Only a person can end this wait.
    Hopeless(&'a Awaited),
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

/// What the stack will be asked for, and what comes first.
pub type Plan<'a> = (Option<RepairAction>, &'a Wait);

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
        reports.extend(kubelet((self.as_trouble().and_then(|trouble| trouble.plan), wait), view));
        reports.extend(self.repair(&wait.awaited, view).into_iter().flatten());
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

    fn repair<'a>(&self, awaited: &'a Awaited, view: &View<'a>) -> [Option<Report<'a>>; 4] {
        let is_on = view.policy.levels.repair;
        // A reboot's date tells its Event from the last one's.
        let is_dated = view.facts().is_some_and(|facts| facts.rebooted_at.is_some());
        let reply = view.evidence.repair.as_ref().map(|reply| &reply.value);
        let needs_a_person = self.as_trouble().is_some_and(|it| it.needs_a_person(awaited, view.now.uptime));
        [
            matches!(self, Self::Draining(_)).then_some(Report::Draining),
            reply.filter(|it| is_on && (it.terminated || it.rebooted && is_dated)).map(Report::Repairing),
            if let Awaited::Objection(Objection::RepeatedHang(all)) = awaited {
                Some(Report::Culprits(all))
            } else {
                None
            },
            (is_on && needs_a_person).then_some(Report::Hopeless(awaited)),
        ]
    }

    fn reason_to_tell(&self, awaited: &Awaited, view: &View<'_>) -> Option<Reason> {
        Some(match awaited {
            Awaited::Correction => Reason::RollcallContradicted,
            Awaited::FencingLevel => Reason::WouldFence,
            Awaited::Consent | Awaited::Certainty(_) => Reason::NotFenced,
            Awaited::Lease if matches!(self, Self::Off(_)) && view.verdict == Verdict::Ghost => Reason::NotFenced,
            Awaited::Removal(_) => Reason::NodeSilent,
            Awaited::Objection(_) | Awaited::Refusal(..) if view.policy.levels.repair => Reason::NotRepaired,
            Awaited::Objection(Objection::Outage(_)) => return None,
            Awaited::Objection(_) | Awaited::RepairLevel(_) => Reason::WouldRepair,
            _ => return None,
        })
    }

    fn failing<'a>(&self, view: &View<'a>) -> Option<Report<'a>> {
        view.evidence.attempts.failing(view.now.uptime).find_map(|(deed, span, cause)| {
            let is_for_repair = self.is_troubled() && !deed.is_undoing();
            let is_final = is_for_repair && matches!(cause, Failure::Refused(_));
            let is_wanted = if is_for_repair { view.policy.levels.repair } else { deed != Deed::Repair };
            let reason = if is_for_repair { Reason::NotRepaired } else { Reason::NotFenced };
            (is_wanted && (span >= STALL || is_final)).then_some(Report::Failing(reason, deed.in_words()?, cause))
        })
    }

    fn stuck<'a>(&self, awaited: &'a Awaited, view: &View<'_>) -> Option<Report<'a>> {
        let word = self.word().filter(|_| view.policy.levels.fence && !view.node.is_deleted && !self.is_troubled())?;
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
fn kubelet<'a>(plan: Plan<'a>, view: &View<'_>) -> Option<Report<'a>> {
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
        return Some(Report::Silent { silence, is_zone_in_trouble, plan });
    }
    if node.ailment.is_some() && !is_unknown {
        // A condition that soon clears is no news.
        let is_due = !matches!(plan.1.awaited, Awaited::Patience | Awaited::Kubelet);
        let is_near = plan.1.until.is_some_and(|until| until.since(view.now.uptime) <= UNHEALTHY_AFTER);
        return (is_due || is_near).then_some(Report::Ailing(plan));
    }
    let is_alive =
        if is_unknown { heartbeat.renewed_after.is_some() && view.twins.is_empty() } else { !node.is_ready() };
    (is_alive && node.machine.is_not_ready_for(UNHEALTHY_AFTER, view.now.wall)).then_some(Report::Unhealthy)
}
