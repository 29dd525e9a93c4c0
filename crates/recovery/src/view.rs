//! All that a step may look at, and the rules by which it asks for more.

use std::{collections::BTreeMap, sync::Arc};

use rollcall_core::{Cause, Facts, Heard, InstanceId, Span, State, Time, Uptime, api::StatusReply, node::Verdict};

use crate::{
    evidence::{Dated, Evidence},
    imprint::{Fence, Imprint},
    lease::Heartbeat,
    node::{Node, Readiness},
    outage::Outages,
    places::Places,
    pod::{Attachment, Pod, PodPhase},
    policy::Policy,
    pool::Pool,
    request::{Ask, Call, Deed, Request},
    wait::{Awaited, Next, Proceed},
    workload::Troubled,
};

/// How old a witness may be when a step begins.
pub(crate) const FRESH: Span = Span::seconds(5);

/// A fence that makes no progress for this long gives up its place, and says why.
pub(crate) const STALL: Span = Span::seconds(30);

const MAX_RUNNING_OF_A_KIND: usize = 16;

#[derive(Debug, Clone, Copy)]
pub struct Now {
    /// For comparing with dates that others wrote. No witness depends on it alone.
    pub wall: Time,
    pub uptime: Uptime,
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub now: Now,
    pub policy: &'a Policy,
    pub node: &'a Node,
    /// The other Nodes that name its instance, as when a kubelet registers again under a new name.
    pub twins: &'a [&'a Node],
    /// Rollcall's answer for that instance, and what it makes of the Node.
    pub heard: Option<Heard<'a>>,
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    pub heartbeat: Heartbeat,
    pub evidence: &'a Evidence,
    /// `None` unless they are being watched.
    pub attachments: Option<&'a [Attachment]>,
    /// When the autoscaler last said that it had removed a Node of this name.
    pub removed_at: Option<Time>,
    pub around: Surroundings<'a>,
}

/// What holds for the whole cluster.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Surroundings<'a> {
    pub outages: &'a Outages,
    pub places: &'a Places,
    /// These two are by name.
    pub nodes: &'a BTreeMap<String, Arc<Node>>,
    pub troubled: &'a BTreeMap<String, Troubled>,
    pub status: Option<&'a StatusReply>,
    /// The stack's `LEAVING_GRACE`.
    pub mark_lifetime: Span,
    /// Some other machine's kubelet has lately been seen to renew.
    pub is_peer_renewing: bool,
    /// Reads of Leases have been failing for a while, so every kubelet may have been locked out.
    pub is_api_troubled: bool,
    /// No Lease has been read for nearly a second.
    pub is_pulse_due: bool,
    pub is_rollcall_reachable: bool,
    /// Nothing says that the replica has the wrong stack, an outdated view or too few permissions.
    pub may_act: bool,
    pub may_patch_nodes: bool,
}

impl<'a> View<'a> {
    pub(crate) fn facts(&self) -> Option<&'a Facts> {
        self.heard.map(|heard| &heard.answer.facts)
    }

    /// EC2's state, while the instance exists.
    pub(crate) fn state(&self) -> Option<&'a str> {
        self.facts().filter(|facts| facts.exists == Some(true))?.state.as_ref().map(State::as_str)
    }

    pub fn instance(&self) -> &'a str {
        self.node.instance.as_ref().map_or("", InstanceId::as_str)
    }

    /// The Node and its twins. What the owner says of one holds for the machine.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        [self.node].into_iter().chain(self.twins.iter().copied())
    }

    pub(crate) fn pool(&self) -> &'a Pool {
        self.policy.pools.of(self.node)
    }

    pub(crate) fn is_silent(&self) -> bool {
        self.node.readiness == Readiness::Unknown
    }

    /// The pods, by the latest listing, that a repair would take down for good. One that was bound after the
    /// kubelet fell silent never started.
    pub(crate) fn running_pods(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let last_word = self.heartbeat.renewed_at.filter(|_| self.is_silent());
        self.evidence.pods.iter().flat_map(|listing| &listing.value).filter(move |pod| {
            let may_have_started = pod.phase == PodPhase::Pending && last_word.is_none_or(|at| pod.arrived_at() <= at);
            pod.is_movable() && (pod.phase == PodPhase::Running || may_have_started)
        })
    }

    pub(crate) fn is_opted_out(&self) -> bool {
        self.nodes().any(|node| node.is_opted_out)
    }

    /// Unless its level is off, in which case it is only taken back.
    pub(crate) fn fence(&self) -> Option<&'a Fence> {
        self.node.imprint.fence.as_ref().filter(|fence| fence.is_allowed_by(self.policy.levels))
    }

    pub(crate) fn patch(&self, deed: Deed, edit: impl FnOnce(&mut Imprint)) -> Call {
        let mut imprint = self.node.imprint.clone();
        edit(&mut imprint);
        Call::Patch(deed, imprint.without_needless_cordon())
    }

    pub(crate) fn lease_reads(&self) -> impl Iterator<Item = Call> + use<'a> {
        self.nodes().map(|node| Call::ReadLease(node.name().to_owned()))
    }

    pub(crate) fn succeeded_at(&self, call: &Call) -> Option<Uptime> {
        self.evidence.attempts.get(call.key())?.succeeded_at
    }

    /// For a step that the recovery goes on without, if it fails.
    pub(crate) fn has_tried_since(&self, deed: Deed, since: Uptime) -> bool {
        let now = self.now.uptime;
        self.evidence.attempts.of(deed).any(|it| it.ended_at >= Some(since) || it.retry_at(now).is_some())
    }

    pub(crate) fn request(&self, request: impl Into<Request>) -> Next {
        let request = request.into();
        let retry_at = self.evidence.attempts.get(request.key()).and_then(|it| it.retry_at(self.now.uptime));
        Awaited::Step(request.key().0).until(retry_at).after([request])
    }

    /// Its pods, by a listing that began no earlier than `since`.
    pub(crate) fn pods(&self, since: Uptime) -> Proceed<&'a Dated<Vec<Pod>>> {
        match &self.evidence.pods {
            Some(listing) if listing.asked_at >= since => Ok(listing),
            _ if self.now.uptime < since => Err(Awaited::Step(Deed::ListPods).until(since)),
            _ => Err(self.request(Call::ListPods)),
        }
    }

    pub(crate) fn was_asked_within(&self, span: Span) -> bool {
        self.heard.and_then(|heard| heard.asked_at).is_some_and(|at| self.now.uptime.since(at) <= span)
    }

    /// The other replica may have heard later news than this one, and they must not undo each other's work.
    pub(crate) fn once_asked_within(&self, span: Span, call: Call) -> Request {
        if self.was_asked_within(span) { call.into() } else { Ask::Answer.into() }
    }

    /// As many of these calls as may start now, beside those of their kind that are under way.
    pub(crate) fn startable(&self, deed: Deed, calls: impl IntoIterator<Item = Call>) -> Vec<Request> {
        let (attempts, now) = (&self.evidence.attempts, self.now.uptime);
        let running = attempts.of(deed).filter(|attempt| attempt.is_under_way(self.node, now)).count();
        let calls = calls.into_iter().map(Request::from).filter(|call| attempts.may_start(call, self.node, now));
        calls.take(MAX_RUNNING_OF_A_KIND.saturating_sub(running)).collect()
    }

    /// Makes calls of one kind once both witnesses are fresh. Rollcall is asked first, so that the kubelet has the
    /// last word.
    ///
    /// Pods and attachments name their Node by name only, and a kubelet can return at any time. So for calls that
    /// rest on something `seen_at` some instant, the Node and its Lease must both have been read after that.
    pub(crate) fn witnessed(&self, calls: Vec<Call>, seen_at: Option<Uptime>) -> Next {
        let (attempts, now) = (&self.evidence.attempts, self.now.uptime);
        let deed = calls[0].key().0;
        let calls = self.startable(deed, calls);
        if calls.is_empty() {
            // A witness would only go stale meanwhile.
            return Awaited::Step(deed).until(attempts.of(deed).filter_map(|attempt| attempt.retry_at(now)).min());
        }
        if !self.was_asked_within(FRESH) {
            let awaited = if self.around.is_rollcall_reachable { Awaited::Step(deed) } else { Awaited::Rollcall };
            return Next::from(awaited).after([Ask::Answer]);
        }
        let (next, oldest) = (Next::from(Awaited::Step(deed)), seen_at.max(Some(now - FRESH)));
        let is_confirmed = seen_at.is_none() || self.evidence.confirmation.as_ref().map(|it| it.asked_at) >= oldest;
        match (self.heartbeat.read_at >= oldest, is_confirmed) {
            (true, true) => next.after(calls),
            (is_read, _) => {
                next.after(self.lease_reads().filter(|_| !is_read).chain((!is_confirmed).then_some(Call::ReadNode)))
            }
        }
    }
}
