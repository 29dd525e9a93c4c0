//! Gathering the evidence about one Node, and applying every rule to it.

use rollcall_core::{
    Facts, Reason,
    node::{Context, Verdict},
    silence,
};

use super::{
    Happening, Readiness, Replica,
    reports::Report,
    tracked::{Attention, Tracked},
    turn::{Pass, Turn},
};
use crate::{
    Decision, Evidence, Finding, MarkState,
    decide::{self, fence, hold, repair, stopped},
};

pub(super) struct Plan {
    pub decision: Decision,
    pub hold: Option<hold::Step>,
    pub repair: Option<repair::Step>,
    pub reports: Vec<Report>,
    /// Its machine was fenced as stopped, and is stopped no longer.
    pub has_started: bool,
    /// Its kubelet may be about to fall silent, or may have.
    pub is_worth_watching: bool,
    pub attention: Attention,
}

impl Turn<'_> {
    /// `None` for a healthy Node, as nearly all are.
    pub fn plan(&mut self) -> Option<Plan> {
        let Self { replica, pass, tracked } = self;
        let now = pass.now;
        if let Some(id) = tracked.id.as_ref().filter(|_| !tracked.is_followed) {
            replica.link.follower.want(id);
            tracked.is_followed = true;
        }
        let removed_at = replica.removals.get(tracked.name()).copied();
        if removed_at > tracked.removed_at {
            (tracked.removed_at, tracked.mark) = (removed_at, MarkState::NotSent);
        }
        let heard = tracked.id.as_ref().and_then(|id| replica.link.heard(id, now));
        let facts = heard.map(|heard| &heard.answer.facts);
        let verdict = replica.judge(tracked, facts, pass);
        tracked.heed(verdict, facts, now.instant());
        let cause = tracked.cause(facts.and_then(|facts| facts.cause));
        if tracked.note_loss(verdict, cause.is_some(), now.instant()) {
            replica.requests.tell(Happening::Lost(cause));
        }
        if removed_at.is_none() && facts.is_some_and(is_healthy) && tracked.is_untroubled() {
            return None;
        }
        if tracked.is_being_removed() || facts.is_some_and(|facts| facts.has_instance == Some(false)) {
            replica.notes.note_departure(tracked, None);
        }

        let evidence = Evidence {
            policy: replica.policy,
            heard,
            verdict,
            lease: &tracked.lease,
            removed_at,
            mark: tracked.mark,
            attachments: replica.attachments.of(tracked.name()).map(<[_]>::len),
            progress: tracked.progress(now.instant()),
            slots: pass.places.as_seen_by(tracked),
        };
        let is_going_off = facts.is_some_and(is_going_off) || tracked.is_being_repaired(now.instant());
        pass.is_awaiting_an_end |= is_going_off && (!tracked.node.is_deleted || evidence.attachments > Some(0));
        Some(if tracked.node.is_deleted {
            replica.plan_for_deleted(tracked, &evidence, pass)
        } else {
            replica.plan_for_present(tracked, &evidence, pass)
        })
    }
}

impl Replica {
    fn judge(&self, tracked: &Tracked, facts: Option<&Facts>, pass: &Pass) -> Verdict {
        let context = Context {
            status: self.link.status(),
            knows_other_nodes: pass.knows_other_nodes,
            namesakes: tracked.namesakes.as_ref().map_or(&[], |(answers, _)| answers),
            now: pass.now.wall,
        };
        match facts {
            Some(facts) => tracked.node.machine.judge(facts, context),
            None if tracked.id.is_some() => Verdict::Unknown,
            None => tracked.node.machine.judge(&Facts { reason: Reason::Unsupported, ..Facts::default() }, context),
        }
    }

    fn plan_for_deleted(&self, tracked: &Tracked, evidence: &Evidence<'_>, pass: &Pass) -> Plan {
        let is_open = self.config.levels.fence && fence::has_left_something(&tracked.node, evidence, pass.now);
        let is_final = evidence.heard.is_some_and(|heard| heard.answer.facts.reason == Reason::Terminated);
        Plan {
            attention: if is_final && !is_open && pass.may_act { Attention::AtRest } else { Attention::Regular },
            decision: decide::decide(&tracked.node, evidence, pass.now),
            hold: None,
            repair: None,
            reports: Vec::from_iter(tracked.failing_step(pass.now.instant()).map(Report::Stuck)),
            has_started: false,
            is_worth_watching: is_open && !tracked.node.is_opted_out && !tracked.lease.has_renewed(),
        }
    }

    fn plan_for_present(&self, tracked: &Tracked, evidence: &Evidence<'_>, pass: &mut Pass) -> Plan {
        let (node, levels, now) = (&tracked.node, self.config.levels, pass.now);
        let facts = evidence.heard.map(|heard| &heard.answer.facts);
        let (is_stop, is_stopped) = (self.is_stop(tracked), facts.is_some_and(stopped::is_stopped));
        let is_unknown = tracked.object.readiness == Readiness::Unknown;
        let decision = if is_stop {
            stopped::decide(node, evidence, self.old_attachments(tracked).map(|left| left.len()), now)
        } else {
            decide::decide(node, evidence, now)
        };
        decision.findings.iter().for_each(|&finding| pass.readings.count(finding));
        pass.readings.fencing += usize::from(tracked.is_being_fenced());
        pass.readings.leaving += usize::from(node.leaving.is_some());

        let mut reports = Vec::from_iter(self.obstacle(tracked, evidence, now).map(Report::Stuck));
        pass.readings.stuck += reports.len();
        let is_silent =
            (is_unknown || is_stopped) && tracked.lease.was_silent() || is_unknown && tracked.lease.is_unreadable();
        if is_silent && evidence.verdict != Verdict::Ghost {
            let is_shifted =
                facts.zip(self.link.status()).is_some_and(|(facts, status)| status.is_zone_in_trouble(facts));
            let is_zone_in_trouble = is_shifted || self.outages.is_in_zone_of(tracked);
            let silence = silence::describe(facts.unwrap_or(&Facts::default()), is_zone_in_trouble);
            *pass.readings.silent.entry(silence.kind).or_default() += 1;
            reports.push(Report::Silent { silence, is_zone_in_trouble });
            let doubt = stopped::witness(evidence).and_then(Result::err).filter(|_| is_stop && node.fence.is_none());
            reports.extend(doubt.map(Report::StopInDoubt));
        }

        let is_contradicted = decision.findings.contains(&Finding::Contradiction);
        let is_troubled = |facts: &Facts| is_going_off(facts) || has_failed_check(facts) || facts.exists == Some(false);
        let is_off = !node.is_opted_out
            && (evidence.verdict == Verdict::Ghost || is_stop && stopped::witness(evidence) == Some(Ok(())));
        let may_want_place = levels.fence && is_off && !tracked.is_past_taint() && tracked.lease.silent_at().is_some();
        Plan {
            attention: if may_want_place { Attention::Queueing } else { Attention::Regular },
            hold: hold::decide(node, evidence, tracked.grip(now), is_contradicted, now).filter(|_| levels.fence),
            repair: is_unknown.then(|| repair::decide(evidence, self.circumstances(tracked, now), now)).flatten(),
            has_started: is_stop && !is_stopped && evidence.verdict == Verdict::Alive,
            is_worth_watching: tracked.id.is_some()
                && (!tracked.is_ready() || is_stopped || node.fence.is_some() || facts.is_some_and(is_troubled)),
            decision,
            reports,
        }
    }
}

fn is_healthy(facts: &Facts) -> bool {
    facts.has_instance == Some(true)
        && facts.state.as_ref().is_some_and(|state| state.as_str() == "running")
        && facts.notices.is_empty()
        && !has_failed_check(facts)
}

fn has_failed_check(facts: &Facts) -> bool {
    facts.failed_checks.as_ref().is_some_and(|failed| !failed.is_empty())
}

fn is_going_off(facts: &Facts) -> bool {
    facts.exists == Some(true)
        && facts.state.as_ref().is_some_and(|state| matches!(state.as_str(), "shutting-down" | "stopping"))
}
