//! When to ask the stack to repair a machine that is on, and for what. The stack has guards of its own, and decides.
//!
//! A silent machine may be dead, or only cut off and still serving. A failed check says that it is not serving,
//! so the rules that protect running work give way to one. The rules that protect data do not.

use std::convert::identity;

use rollcall_core::{
    Span, Time, Uptime,
    api::{RepairAction, RepairRefusal, RepairReply, RepairRequest},
};

use crate::{
    drain::{self, Drain},
    evidence::Dated,
    leave,
    node::Readiness,
    objection::Objection,
    pod::PodKind,
    request::{Ask, Call, Deed},
    turns::{self, Heed},
    urge::Urge,
    view::{FRESH, STALL, View},
    wait::{Awaited, Next, Proceed, require},
    word,
};

/// After an outage every Lease is old, so this replica must also have watched this much of the trouble itself.
const WATCHED: Span = Span::minutes(1);
const WATCHED_WITH_FAILED_CHECK: Span = Span::seconds(15);

/// Time enough to have seen any kubelet renew.
const PEER_PATIENCE: Span = Span::seconds(45);

/// Each refusal goes in the instance's history, so the agent does not insist. Nor does it drain again and again.
const AFTER_REFUSAL: Span = Span::minutes(2);
const AFTER_REHEARSAL: Span = Span::minutes(10);
const AFTER_FRUITLESS_DRAIN: Span = Span::hours(1);

/// A bad host can stay `shutting-down`, and asking again then forces it.
const AFTER_TERMINATION: Span = Span::minutes(5);

/// A machine that fails again within this time of a reboot starts at the next action.
const REBOOT_REMEMBERED_FOR: Span = Span::hours(6);

/// How old a listing of its pods may be when the stack is asked.
const LISTING_LIFETIME: Span = Span::seconds(20);

const PERSON_NEEDED_AFTER: Span = Span::minutes(15);

/// One spell in which a machine that is not known to be off is silent or ailing.
#[derive(Debug, Clone, Copy, Default)]
pub struct Trouble {
    seen_at: Uptime,
    /// Until then something else explained it, so the wait counts from then at the earliest.
    excused_until: Option<Uptime>,
    ailing_since: Option<Uptime>,
    /// The date of its latest reboot, and when this replica heard of that.
    reboot: Option<(Time, Uptime)>,
    /// A check was failing before any reboot. One that fails after may be failing only because of it.
    had_failed_check: bool,
    drain: Option<Drain>,
    /// When the stack last refused after a drain.
    drained_in_vain_at: Option<Uptime>,
    /// Since when an objection, a refusal or a pod has stood in the way.
    blocked_since: Option<Uptime>,
    urge: Option<Urge>,
    /// That stands, so the wait and most objections are skipped.
    pub(crate) is_urged: bool,
    /// What will be asked for.
    pub(crate) plan: Option<RepairAction>,
}

impl Trouble {
    pub(crate) fn new(now: Uptime, was_off: bool) -> Self {
        Self { seen_at: now, excused_until: was_off.then_some(now), ..Self::default() }
    }

    pub(crate) fn step(&mut self, view: &View<'_>) -> Next {
        let now = view.now.uptime;
        self.observe(view);
        let next = self.advance(view).unwrap_or_else(identity);
        let awaited = &next.wait.awaited;
        match awaited {
            Awaited::Objection(_) | Awaited::Refusal(..) | Awaited::Eviction(_) => {
                self.blocked_since.get_or_insert(now);
            }
            Awaited::Step(_) | Awaited::Silence | Awaited::Lease => {}
            _ => self.blocked_since = None,
        }

        let listed_at = view.evidence.pods.as_ref().map(|listing| listing.asked_at).filter(|&at| at >= self.seen_at);
        let is_listing_due = match awaited {
            Awaited::Patience | Awaited::Reboot => listed_at.is_none() && view.policy.levels.repair,
            Awaited::Objection(
                Objection::DoNotDisrupt(Some(_)) | Objection::LocalData(_) | Objection::RepeatedHang(_),
            ) => listed_at < Some(now - STALL),
            _ => false,
        };
        let ends_drain = match awaited {
            Awaited::Objection(objection) => !matches!(objection, Objection::NoPeer | Objection::NoActionLeft),
            Awaited::Refusal(..) => self.was_drained_in_vain(view),
            _ => false,
        };
        let upkeep = [
            is_listing_due.then_some(Call::ListPods),
            drain::uncordon(view).filter(|_| ends_drain),
            listed_at.and(leave::note_data(self.seen_at, view)),
        ];
        next.after(upkeep.into_iter().flatten())
    }

    pub(crate) fn needs_a_person(&self, awaited: &Awaited, now: Uptime) -> bool {
        match awaited {
            Awaited::Objection(objection) if objection.is_hopeless() => true,
            Awaited::Objection(_) | Awaited::Refusal(..) | Awaited::Eviction(_) => {
                self.blocked_since.is_some_and(|since| now.since(since) >= PERSON_NEEDED_AFTER)
            }
            _ => false,
        }
    }

    fn observe(&mut self, view: &View<'_>) {
        let now = view.now.uptime;
        self.ailing_since = view.node.ailment.as_ref().map(|_| self.ailing_since.unwrap_or(now));
        self.drain = Drain::follow(self.drain, view);
        if self.was_drained_in_vain(view) {
            self.drained_in_vain_at = self.reply(view).map(|reply| reply.answered_at);
        }
        if let Some(at) = view.facts().and_then(|facts| facts.rebooted_at) {
            self.reboot = self.reboot.filter(|&(known, _)| known == at).or(Some((at, now)));
        }
        let was_rebooted = self.since_reboot(view).is_some();
        self.had_failed_check = fails_a_check(view) && (self.had_failed_check || !was_rebooted);
        let is_past_reboot = was_rebooted || view.state() == Some("shutting-down");
        let own_reboot = self.reply(view).filter(|reply| reply.value.rebooted && view.policy.levels.repair);
        self.urge = Urge::follow(self.urge, view);
        self.is_urged = self.urge.is_some_and(|urge| urge.stands(own_reboot.map(|reply| reply.answered_at), view));
        let actions = &view.pool().actions;
        let next = actions.iter().copied().find(|&it| it != RepairAction::Reboot || !is_past_reboot);
        // A pool that only reboots has said that its machines must not be terminated.
        self.plan = next.or(self.is_urged.then(|| actions.last().copied().unwrap_or(RepairAction::Terminate)));
    }

    fn advance(&mut self, view: &View<'_>) -> Proceed<Next> {
        let due = self.await_due(view)?;
        // What was read earlier is too old to act on. A drain that the other replica began may not be due here yet.
        let oldest = if is_draining(view) { self.seen_at } else { due };
        leave::of_nodes(self.is_urged, view)?;
        let action = self.plan.ok_or(Objection::NoActionLeft)?;
        view.pods(self.seen_at)?;
        if !self.is_urged {
            has_been_ready(view)?;
            self.has_peer(view)?;
        }
        if action == RepairAction::Terminate {
            leave::holds_no_data(oldest, view)?;
        }
        leave::note_data(self.seen_at, view).map_or(Ok(()), |note| Err(view.request(note)))?;
        let heed = match (self.is_urged, self.had_failed_check) {
            (true, _) => Heed::Nothing,
            (_, true) => Heed::Harm,
            _ => Heed::RunningWork,
        };
        if heed == Heed::RunningWork {
            leave::of_pods(view)?;
        }
        self.await_refusals_end(action, view)?;

        let (mut request, is_reserved) = (request(action, self.is_urged, view), self.is_reserved(view));
        match self.drain.as_mut().filter(|_| is_draining(view)) {
            Some(drain) => drain.step(view)?,
            None if request.graceful && is_reserved => return Ok(view.request(drain::cordon(view))),
            None => (request.takes, request.reserve) = (turns::weigh(due, heed, view)?, request.graceful),
        }
        if view.evidence.may_start(&Ask::Repair(request.clone()).into(), view.node, view.now.uptime) {
            view.pods(view.now.uptime - LISTING_LIFETIME)?;
            confirm(oldest, view)?;
        }
        Ok(view.request(Ask::Repair(request)))
    }

    /// Goes on once the trouble is the machine's own and has lasted, and returns since when that has been so.
    fn await_due(&mut self, view: &View<'_>) -> Proceed<Uptime> {
        let now = view.now.uptime;
        let outage = view.around.outages.around(view.node, view.facts());
        let is_on = view.state().map(|state| state == "running" || state == "shutting-down" && view.is_silent());
        let successor = successor(view);
        if is_on == Some(false) || successor.is_some() || outage.is_some() || view.around.is_api_troubled {
            self.excused_until = Some(now);
        }
        successor.map_or(Ok(()), |name| Err(Awaited::Removal(name.to_owned())))?;
        let ends_at = self.reply(view).filter(|it| it.value.terminated).map(|it| it.answered_at + AFTER_TERMINATION);
        require(!view.policy.levels.repair || Some(now) >= ends_at, Awaited::End.until(ends_at))?;
        require(is_on == Some(true) && view.node.is_troubled(), Awaited::Kubelet)?;

        // A machine that is on its way out is in trouble for a reason, and needs no word of why it is left alone.
        let is_leaving = view.facts().is_some_and(|facts| facts.has_instance == Some(false));
        if !is_leaving && view.policy.levels.repair {
            leave::of_nodes(self.is_urged, view)?;
        }
        if view.is_silent() {
            word::silence(view, view.heartbeat.silence_needed(false))?;
        }
        if let Some(urge) = self.urge.filter(|_| self.is_urged) {
            return Ok(urge.seen_at);
        }
        outage.filter(|_| !is_leaving).map_or(Ok(()), |scope| Err(Objection::Outage(scope)))?;
        let due = if view.is_silent() { self.silence_due(view) } else { self.ailment_due(view) };
        let escalation = self.since_reboot(view).map(|since| now - since + view.pool().escalate_after);
        require(Some(now) >= escalation, Awaited::Reboot.until(escalation.max(Some(due))))?;
        // The other replica may have begun a drain, and both carry it on.
        require(now >= due || is_draining(view), Awaited::Patience.until(due))?;
        Ok(escalation.map_or(due, |at| at.max(due)).min(now))
    }

    /// The wait counts from the last heartbeat, so neither a restart nor one failed read begins it again.
    fn silence_due(&self, view: &View<'_>) -> Uptime {
        let (pool, heartbeat) = (view.pool(), view.heartbeat);
        let (wait, watched) = if self.had_failed_check {
            (pool.after.min(pool.after_failed_check), WATCHED_WITH_FAILED_CHECK)
        } else {
            (pool.after, WATCHED)
        };
        let since = self.excused_until.map_or(heartbeat.renewed_before, |at| at.max(heartbeat.renewed_before));
        (since + wait).max(heartbeat.watched_since + watched)
    }

    fn ailment_due(&self, view: &View<'_>) -> Uptime {
        let now = view.now;
        let Some((ailment, seen_at)) = view.node.ailment.as_ref().zip(self.ailing_since) else { return now.uptime };
        let dated = now.uptime - now.wall.since(ailment.condition.since);
        let since = if ailment.was_seen_to_begin { seen_at } else { dated.min(seen_at) };
        (self.excused_until.map_or(since, |at| at.max(since)) + ailment.wait).max(seen_at + WATCHED)
    }

    /// At least how long ago a repair rebooted it, by clocks other than this replica's wall clock.
    fn since_reboot(&self, view: &View<'_>) -> Option<Span> {
        let swept_at = view.around.status.and_then(|status| status.freshness.swept_at).unwrap_or_default();
        let stored = self.reboot.map(|(at, heard_at)| view.now.uptime.since(heard_at).max(swept_at.since(at)));
        let own = self.reply(view).filter(|reply| reply.value.rebooted && view.policy.levels.repair);
        let own = own.map(|reply| view.now.uptime.since(reply.answered_at));
        stored.into_iter().chain(own).min().filter(|&since| since < REBOOT_REMEMBERED_FOR)
    }

    fn reply<'a>(&self, view: &View<'a>) -> Option<&'a Dated<RepairReply>> {
        view.evidence.repair.as_ref().filter(|reply| reply.asked_at >= self.seen_at)
    }

    fn is_reserved(&self, view: &View<'_>) -> bool {
        self.reply(view).is_some_and(|Dated { value, answered_at, .. }| {
            value.refused.is_none()
                && !value.terminated
                && !value.rebooted
                && view.now.uptime.since(*answered_at) < STALL
        })
    }

    /// EC2's failure is no reason to give the pods back: asking again is safe, and the call may have taken effect.
    fn was_drained_in_vain(&self, view: &View<'_>) -> bool {
        self.reply(view).zip(self.drain).is_some_and(|(reply, drain)| {
            reply.asked_at >= drain.seen_at && reply.value.refused.is_some_and(|it| it != RepairRefusal::Ec2Failed)
        })
    }

    fn await_refusals_end(&self, action: RepairAction, view: &View<'_>) -> Proceed {
        let Some(Dated { value: reply, answered_at, .. }) = self.reply(view) else { return Ok(()) };
        if self.is_urged && self.urge.is_some_and(|urge| urge.seen_at > *answered_at) {
            return Ok(());
        }
        let (awaited, pause) = match reply.refused {
            _ if !view.policy.levels.repair => (Awaited::RepairLevel(rehearsal(action, reply, view)), AFTER_REHEARSAL),
            Some(refusal) => {
                let is_vain = self.drained_in_vain_at == Some(*answered_at) && !view.is_silent();
                (
                    Awaited::Refusal(refusal, reply.message.clone()),
                    if is_vain { AFTER_FRUITLESS_DRAIN } else { AFTER_REFUSAL },
                )
            }
            None => return Ok(()),
        };
        require(view.now.uptime >= *answered_at + pause, awaited.until(*answered_at + pause))
    }

    fn has_peer(&self, view: &View<'_>) -> Proceed {
        let until = self.seen_at + PEER_PATIENCE;
        let otherwise = if view.now.uptime < until { Awaited::Patience.until(until) } else { Objection::NoPeer.into() };
        require(view.around.is_peer_renewing, otherwise)
    }
}

fn is_draining(view: &View<'_>) -> bool {
    view.node.imprint.draining_since.is_some() && !view.is_silent() && view.policy.levels.repair
}

/// A kubelet that is heard from shows that the machine serves, whatever EC2 makes of it.
fn fails_a_check(view: &View<'_>) -> bool {
    view.is_silent() && view.heard.is_some_and(|heard| heard.is_current && heard.answer.facts.is_unresponsive())
}

fn request(action: RepairAction, is_urged: bool, view: &View<'_>) -> RepairRequest {
    let (name, silent_for) = (view.node.name(), view.now.uptime.since(view.heartbeat.renewed_before).whole_seconds());
    let ailment = view.node.ailment.as_ref().filter(|_| !view.is_silent()).map(|ailment| &ailment.condition);
    let urged = if is_urged { ", and it was given rollcall/repair=now" } else { "" };
    RepairRequest {
        why: match ailment {
            Some(it) => format!("Node {name} has had {}={} since {}{urged}", it.kind, it.status, it.since),
            None => format!("the kubelet of Node {name} has been silent for {silent_for}{urged}"),
        },
        dry_run: !view.policy.levels.repair,
        action,
        graceful: ailment.is_some(),
        pool: view.pool().budget.clone(),
        weighed_until: turns::weighed_until(view),
        ..RepairRequest::new(view.instance())
    }
}

/// What would really happen, by the stack's reply to a dry run.
fn rehearsal(action: RepairAction, reply: &RepairReply, view: &View<'_>) -> String {
    let first = if view.is_silent() { "" } else { "the Node would be drained, and " };
    let refusal = reply.refused.map(|refusal| format!(", and would refuse with {refusal}")).unwrap_or_default();
    format!(
        "{first}the stack would be asked to {} instance {}{refusal}. {}",
        action.verb(),
        view.instance(),
        reply.message
    )
}

/// A replica that started later never saw the Node Ready, but the scheduler did. An older pod is a namesake's.
fn has_been_ready(view: &View<'_>) -> Proceed {
    let mut pods = view.evidence.pods.iter().flat_map(|listing| &listing.value);
    let was_chosen = pods.any(|pod| pod.kind == PodKind::Ordinary && pod.scheduled_at > Some(view.node.created_at));
    require(was_chosen || view.nodes().any(|node| node.has_been_ready), Objection::NeverReady)
}

/// The Node that speaks for the machine, if it is not this one: any that is heard from, or else the newest.
fn successor<'a>(view: &View<'a>) -> Option<&'a str> {
    let speaker =
        view.nodes().max_by_key(|node| (node.readiness != Readiness::Unknown, node.created_at, node.name()))?;
    Some(speaker.name()).filter(|&name| name != view.node.name())
}

/// A hung watch would hide that the owner has just said no, and the kubelet has the last word.
fn confirm(since: Uptime, view: &View<'_>) -> Proceed {
    if !view.policy.levels.repair {
        return Ok(());
    }
    let oldest = (view.now.uptime - FRESH).max(since);
    let read = view.evidence.confirmation.as_ref().filter(|read| read.asked_at >= oldest);
    let read = read.ok_or_else(|| view.request(Call::ReadNode))?;
    require(
        read.value.as_ref() == Some(&view.node.version),
        Awaited::Step(Deed::ReadNode).until(read.asked_at + FRESH),
    )?;
    let is_read = !view.is_silent() || view.heartbeat.read_at >= Some(oldest);
    require(is_read, Next::from(Awaited::Step(Deed::ReadLease)).after(view.lease_reads()))
}
