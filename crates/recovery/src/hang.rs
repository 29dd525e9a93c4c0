//! When to ask the stack to terminate a hung machine. The stack has guards of its own, and decides.

use rollcall_core::{
    Span, Uptime,
    api::{RepairRefusal, RepairRequest},
};

use crate::{
    node::{Node, Readiness},
    pod::PodKind,
    request::{Ask, Call, Deed},
    view::{FRESH, View},
    wait::{Awaited, Next, Objection, Proceed, require},
    word,
};

/// After an outage every Lease is old, so this replica must also have watched this much of the silence itself.
const WATCHED: Span = Span::minutes(1);

/// The wait, and the part of it to be watched, are this short when EC2 itself sees the fault.
const WITH_FAILED_CHECK: (Span, Span) = (Span::minutes(1), Span::seconds(15));

/// Time enough to have seen any kubelet renew.
const PEER_PATIENCE: Span = Span::seconds(45);

/// Each refusal goes in the instance's history, so the agent does not insist.
const AFTER_REFUSAL: Span = Span::minutes(2);

/// A bad host can stay `shutting-down`, and asking again then forces it.
const AFTER_TERMINATION: Span = Span::minutes(5);

const LOOKUP_LIFETIME: Span = Span::minutes(5);

/// One silence of a machine that is not known to be off.
#[derive(Debug, Clone, Copy)]
pub struct Hang {
    pub(crate) seen_at: Uptime,
    /// Until then something else explained the silence, so the wait counts from then at the earliest.
    excused_until: Option<Uptime>,
}

impl Hang {
    pub(crate) fn new(now: Uptime, was_off: bool) -> Self {
        Self { seen_at: now, excused_until: was_off.then_some(now) }
    }

    pub(crate) fn step(&mut self, view: &View<'_>) -> Proceed<Next> {
        let now = view.now.uptime;
        let outage = view.around.outages.around(view.node, view.facts());
        let is_on = view.state().map(|state| matches!(state, "running" | "shutting-down"));
        let successor = successor(view);
        if is_on == Some(false) || successor.is_some() || outage.is_some() || view.around.is_api_troubled {
            self.excused_until = Some(now);
        }
        successor.map_or(Ok(()), |name| Err(Awaited::Removal(name.to_owned())))?;
        require(is_on == Some(true) && view.node.readiness == Readiness::Unknown, Awaited::Kubelet)?;
        self.await_end(view)?;

        // A machine that is on its way out is silent for a reason, and needs no word of why it is left alone.
        let is_leaving = view.facts().is_some_and(|facts| facts.has_instance == Some(false));
        if !is_leaving {
            owners_leave(view)?;
        }
        word::silence(view, view.heartbeat.silence_needed(false))?;
        outage.filter(|_| !is_leaving).map_or(Ok(()), |scope| Err(Objection::Outage(scope)))?;
        let due = self.due(view);
        require(now >= due, Awaited::Patience.until(due))?;
        owners_leave(view)?;
        self.has_been_ready(view)?;
        self.has_peer(view)?;
        holds_no_data(view)?;
        require(view.policy.levels.repair, Awaited::RepairLevel)?;
        self.await_refusals_end(view)?;
        confirm(due, view)?;

        let silent_for = now.since(view.heartbeat.renewed_before).whole_seconds();
        let why = format!("the kubelet of Node {} has been silent for {silent_for}", view.node.name());
        Ok(view.request(Ask::Repair(RepairRequest { why, ..RepairRequest::new(view.instance()) })))
    }

    /// The wait counts from the last heartbeat, so neither a restart nor one failed read begins it again.
    fn due(&self, view: &View<'_>) -> Uptime {
        let is_unresponsive = view.heard.is_some_and(|heard| heard.is_current && heard.answer.facts.is_unresponsive());
        let (wait, watched) = if is_unresponsive { WITH_FAILED_CHECK } else { (view.policy.repair_after, WATCHED) };
        let since =
            self.excused_until.map_or(view.heartbeat.renewed_before, |at| at.max(view.heartbeat.renewed_before));
        (since + wait).max(view.heartbeat.watched_since + watched)
    }

    fn await_end(&self, view: &View<'_>) -> Proceed {
        let accepted = view.evidence.repair.as_ref().filter(|it| it.value.terminated && it.asked_at >= self.seen_at);
        let until = accepted.map(|reply| reply.answered_at + AFTER_TERMINATION);
        require(Some(view.now.uptime) >= until, Awaited::End.until(until))
    }

    fn await_refusals_end(&self, view: &View<'_>) -> Proceed {
        let refused = view.evidence.repair.as_ref().filter(|it| !it.value.terminated && it.asked_at >= self.seen_at);
        let Some(reply) = refused.filter(|reply| view.now.uptime < reply.answered_at + AFTER_REFUSAL) else {
            return Ok(());
        };
        let refusal = reply.value.refused.unwrap_or(RepairRefusal::Ec2Failed);
        Err(Awaited::Refusal(refusal, reply.value.message.clone()).until(reply.answered_at + AFTER_REFUSAL))
    }

    /// A replica that started later never saw the Node Ready, but the scheduler did. An older pod is a namesake's.
    fn has_been_ready(&self, view: &View<'_>) -> Proceed {
        if view.nodes().any(|node| node.has_been_ready) {
            return Ok(());
        }
        // Only fencing brings the permission to list pods.
        require(view.policy.levels.fence, Objection::NeverReady)?;
        let mut pods = view.pods(self.seen_at)?.value.iter();
        let was_chosen = pods.any(|pod| pod.kind == PodKind::Ordinary && pod.scheduled_at > Some(view.node.created_at));
        require(was_chosen, Objection::NeverReady)
    }

    fn has_peer(&self, view: &View<'_>) -> Proceed {
        let until = self.seen_at + PEER_PATIENCE;
        let otherwise = if view.now.uptime < until { Awaited::Patience.until(until) } else { Objection::NoPeer.into() };
        require(view.around.is_peer_renewing, otherwise)
    }
}

/// The Node that speaks for the machine, if it is not this one: any that is heard from, or else the newest.
fn successor<'a>(view: &View<'a>) -> Option<&'a str> {
    let speaker =
        view.nodes().max_by_key(|node| (node.readiness != Readiness::Unknown, node.created_at, node.name()))?;
    Some(speaker.name()).filter(|&name| name != view.node.name())
}

fn owners_leave(view: &View<'_>) -> Proceed {
    require(!view.is_opted_out(), Objection::OptedOut)?;
    require(!view.nodes().any(|node| node.is_not_to_be_disrupted), Objection::DoNotDisrupt)?;
    require(!view.nodes().any(Node::is_cordoned), Objection::Cordoned)
}

fn holds_no_data(view: &View<'_>) -> Proceed {
    match view.evidence.local_volume.as_ref().filter(|it| view.now.uptime.since(it.answered_at) < LOOKUP_LIFETIME) {
        None => Err(view.request(Call::FindLocalVolume(view.nodes().map(|node| node.name().to_owned()).collect()))),
        Some(found) => found.value.clone().map_or(Ok(()), |name| Err(Objection::LocalData(name).into())),
    }
}

/// A hung watch would hide that the owner has just said no, and the kubelet has the last word.
fn confirm(due: Uptime, view: &View<'_>) -> Proceed {
    let now = view.now.uptime;
    if !view.evidence.may_start(&Ask::Repair(RepairRequest::probe()).into(), view.node, now) {
        return Ok(());
    }
    let oldest = due.max(now - FRESH);
    let read = view.evidence.confirmation.as_ref().filter(|read| read.asked_at >= oldest);
    let read = read.ok_or_else(|| view.request(Call::ReadNode))?;
    require(
        read.value.as_ref() == Some(&view.node.version),
        Awaited::Step(Deed::ReadNode).until(read.asked_at + FRESH),
    )?;
    require(
        view.heartbeat.read_at >= Some(oldest),
        Next::from(Awaited::Step(Deed::ReadLease)).after(view.lease_reads()),
    )
}
