//! One Node's turn: stepping its recovery, saying what follows from that, and making its requests.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use rollcall_core::{
    Facts, InstanceId, Reason, Span, Uptime,
    node::{Context, Verdict},
};
use rollcall_recovery::{
    Ask, Awaited, Deed, Event, Gauges, Imprint, Node, Now, Outages, Place, Places, Recovery, Request, Surroundings,
    Troubled, View,
};

use super::{
    case::{Case, Departure},
    cluster::Cluster,
    config::Config,
    health::{Health, Topic},
    link::Link,
    messages::{Happening, KubernetesRequest, RollcallRequest},
    notes::Notes,
    outbox::Outbox,
    port::{Port, Purpose},
    pulse::Pulse,
    records::Records,
};

/// A replica with nothing to name leaves the other time to name what it freed.
const DEFERENCE: Span = Span::seconds(3);

/// What the recoveries of all Nodes share.
pub(super) struct Shared {
    pub config: Config,
    pub cluster: Cluster,
    pub link: Link,
    pub health: Health,
    pub pulse: Pulse,
    pub outages: Outages,
    pub places: Places,
    pub troubled: BTreeMap<String, Troubled>,
    pub notes: Notes,
    pub records: Records,
    pub outbox: Outbox,
    pub port: Port,
    /// The instances that this replica has known alive, and whose loss it has yet to count.
    pub living: BTreeSet<InstanceId>,
    /// Some machine is on its way off, so the feed is polled more often.
    pub is_awaiting_an_end: bool,
}

impl Shared {
    /// Returns whether the case is still needed.
    pub fn turn(&mut self, node: &Arc<Node>, case: &mut Case, gauges: &mut Gauges, now: Now) -> bool {
        let (name, at) = (node.name(), now.uptime);
        let heard = self.link.heard(node.instance.as_ref(), at);
        let facts = heard.map(|heard| &heard.answer.facts);
        let verdict = self.judge(node, facts, case, now);
        let why_gone = case.cause(facts.and_then(|facts| facts.cause));
        if let Some(id) = &node.instance {
            if self.living.contains(id) && case.is_loss_due(verdict, why_gone.is_some(), at) {
                self.living.remove(id);
                self.port.tell([Happening::Lost(why_gone)]);
            }
            self.living.extend((verdict == Verdict::Alive).then(|| id.clone()));
        }
        if node.is_being_removed() || facts.is_some_and(|facts| facts.has_instance == Some(false)) {
            self.notes.add(node, &mut case.departure, None);
        }

        let twins = self.cluster.naming(node.instance.as_ref()).filter(|twin| !twin.is_deleted && twin.name() != name);
        let twins: Vec<&Node> = twins.map(Arc::as_ref).collect();
        let view = View {
            now,
            policy: &self.config.policy,
            node,
            twins: &twins,
            heard,
            verdict,
            cause: why_gone,
            heartbeat: case.evidence.heartbeat(node, &twins),
            evidence: &case.evidence,
            attachments: self.cluster.attachments_of(name),
            removed_at: self.cluster.removals.get(name).copied(),
            around: Surroundings {
                outages: &self.outages,
                places: &self.places,
                nodes: &self.cluster.nodes,
                troubled: &self.troubled,
                status: self.link.status(),
                mark_lifetime: self.link.mark_lifetime,
                is_peer_renewing: self.pulse.is_peer_renewing(at),
                is_api_troubled: self.health.has(Topic::Leases),
                is_pulse_due: self.pulse.is_due(at),
                is_rollcall_reachable: self.link.is_reachable,
                may_act: self.link.is_usable() && !self.health.forbids_action(),
                may_patch_nodes: self.health.may_patch_nodes,
            },
        };
        let (stage, was_emptied) = (<&str>::from(&case.recovery), case.recovery.emptied_at().is_some());
        let next = case.recovery.step(&view);
        let earlier = mem::replace(&mut case.wait, next.wait);
        self.is_awaiting_an_end |= case.recovery.awaits_end(&case.wait, &view);
        let is_step = |awaited: &Awaited| matches!(awaited, Awaited::Step(_));
        if stage != <&str>::from(&case.recovery) || earlier.awaited != case.wait.awaited && !is_step(&case.wait.awaited)
        {
            let (stage, waiting_for) = ((&case.recovery).into(), case.wait.awaited.in_words(view.instance()));
            let until = case.wait.until.map(|until| now.wall + until.since(at));
            self.port.tell([Happening::Waits { node: name.to_owned(), stage, waiting_for, until }]);
        }
        if !was_emptied && case.recovery.emptied_at().is_some() {
            self.port.tell([Happening::Did { node: name.to_owned(), deed: Deed::DeletePods, error: None }]);
            self.port
                .tell(facts.and_then(|facts| facts.gone_at).map(|gone_at| Happening::Freed(now.wall.since(gone_at))));
        }

        let (reports, mut posted) = (case.recovery.reports(&case.wait, &view), 0);
        if !node.is_deleted {
            gauges.count(&reports, &view);
        }
        for report in reports.iter().filter(|report| view.around.may_act && case.reported.insert(report.news(&view))) {
            let event = report.event(&view);
            report.workload_events(&view).for_each(|event| _ = self.outbox.post(event, at));
            self.port.tell([Happening::Reported {
                node: name.to_owned(),
                reason: event.reason,
                text: event.message.clone(),
            }]);
            posted +=
                usize::from(self.outbox.post(event, at + if report.is_empty(&view) { DEFERENCE } else { Span::ZERO }));
        }
        let is_on_record = view.around.may_act && self.records.observe(&case.recovery, &case.wait, &reports, &view);
        for pod in case.deleted_pods.drain(..) {
            self.outbox.post(Event::for_pod(pod, &view), at);
        }
        let is_healthy = matches!(case.recovery, Recovery::Healthy);
        let is_plain =
            is_healthy && reports.is_empty() && view.removed_at.is_none() && node.imprint == Imprint::default();

        case.evidence.untried_events += posted;
        if is_healthy {
            case.evidence.forget_leases();
        }
        let is_asking = !next.requests.is_empty();
        let is_urgent = case.place(node, at).is_some_and(|place| place != Place::Clearing);
        next.requests.iter().for_each(|request| self.send(node, case, request, is_urgent, at));
        !is_plain || is_asking || is_on_record || case.departure != Departure::Staying || !case.evidence.is_idle(at)
    }

    fn judge(&self, node: &Node, facts: Option<&Facts>, case: &Case, now: Now) -> Verdict {
        let knows_other_nodes = facts.is_some_and(|facts| facts.exists.is_some())
            || !node.is_ready() && self.link.follower.known().any(|answer| answer.facts.exists.is_some());
        let context = Context {
            status: self.link.status(),
            knows_other_nodes,
            namesakes: case.evidence.namesakes(),
            now: now.wall,
        };
        match facts {
            Some(facts) => node.machine.judge(facts, context),
            None if node.instance.is_some() => Verdict::Unknown,
            None => node.machine.judge(&Facts { reason: Reason::Unsupported, ..Facts::default() }, context),
        }
    }

    /// Makes the request if it may be made now. Otherwise a later turn decides again.
    pub fn send(&mut self, node: &Arc<Node>, case: &mut Case, request: &Request, is_urgent: bool, now: Uptime) {
        let deed = request.key().0;
        let purpose = || Purpose::Recovery(Arc::clone(node), request.clone());
        match (request, &node.instance) {
            (Request::Rollcall(Ask::Answer), Some(id)) => return self.link.ask_again(id, now),
            (Request::Rollcall(Ask::Mark(at)), Some(id)) => return self.link.mark(id, *at),
            (Request::Rollcall(Ask::Answer | Ask::Mark(_)), None) => return,
            _ if !case.evidence.may_start(request, node, now) => return,
            // It tries again as soon as any reply has come.
            _ if self.port.is_full(is_urgent || deed.is_undoing()) => return case.is_awake = true,
            (Request::Kubernetes(call), _) => {
                self.port.kubernetes(purpose(), KubernetesRequest::About(Arc::clone(node), call.clone()), now);
            }
            (Request::Rollcall(Ask::Namesakes), _) => {
                self.port.rollcall(purpose(), RollcallRequest::Namesakes(node.machine.clone()), now);
            }
            (Request::Rollcall(Ask::Repair(repair)), _) => {
                self.port.rollcall(purpose(), RollcallRequest::Repair(repair.clone()), now);
            }
        }
        case.evidence.start(request);
        if deed == Deed::ReadLease {
            self.pulse.sent_at = now;
        }
    }
}
