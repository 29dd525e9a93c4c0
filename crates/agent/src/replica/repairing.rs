//! Asking the stack to terminate a hung machine, or saying that the agent would.

use rollcall_core::{
    Span, Time,
    api::{RepairRefusal, RepairReply, RepairRequest},
};

use super::{
    Config, Deed, Failure, Happening, KubernetesRequest, Pod, PodKind, Replica, Reply, RollcallRequest, Topic,
    health::Health,
    reports::Report,
    requests::{Purpose, Requests, Work},
    tracked::{STALL, Tracked},
    turn::Turn,
};
use crate::{
    Now,
    decide::{
        FRESH,
        lease::WATCHING_INTERVAL,
        repair::{Circumstances, Lookup, Objection, Step},
    },
    uptime::Uptime,
};

/// Each refusal goes in the instance's history, so the agent does not insist.
const AFTER_REFUSAL: Span = Span::minutes(2);

/// A bad host can stay `shutting-down`, and asking again then forces it.
const AFTER_TERMINATION: Span = Span::minutes(5);

const LOOKUP_LIFETIME: Span = Span::minutes(5);
const PROBE_WHILE_FAILING: Span = Span::seconds(30);
const PROBE_WHILE_SOUND: Span = Span::minutes(15);

/// What has been found out and tried during one silence.
#[derive(Debug, Default)]
pub(super) struct Repairing {
    has_run_pods: Lookup<bool>,
    local_volume: Lookup<Option<String>>,
    looked_at: Uptime,
    /// When the API server last showed the same version of the Node as the watch.
    confirmed_at: Option<Uptime>,
    next_try_at: Uptime,
    terminated_at: Option<Uptime>,
}

impl Tracked {
    pub(super) fn is_being_repaired(&self, now: Uptime) -> bool {
        self.repairing.as_ref().and_then(|it| it.terminated_at).is_some_and(|at| now.since(at) < AFTER_TERMINATION)
    }
}

impl Turn<'_> {
    pub fn repair(&mut self, step: Option<Step>) {
        let Some((step, id)) = step.zip(self.tracked.id.clone()) else { return };
        self.replica.wants_peers = true;
        if self.tracked.repairing.is_none() {
            // The feed leaves out that the status checks pass.
            self.replica.link.ask_again(&id, self.pass.now);
        }
        let (now, is_on) = (self.now(), self.replica.config.levels.repair);
        let Repairing { next_try_at, confirmed_at, .. } = **self.tracked.repairing.get_or_insert_default();
        let may_try = now >= next_try_at;
        let is_candidate = !matches!(step, Step::Refrain(_)) && !self.replica.outages.is_around(self.tracked);
        if is_candidate && self.tracked.lease.is_older_than(WATCHING_INTERVAL, now) {
            self.read_lease();
        }
        let node = |tracked: &Tracked| tracked.name().to_owned();
        match step {
            _ if !self.pass.may_act => {}
            Step::Refrain(objection) if is_on && !self.tracked.is_being_repaired(now) => {
                self.replica.report(self.tracked, &Report::Refrained(objection), self.pass.now);
            }
            Step::Ask { silent_for } if !is_on => {
                self.replica.report(self.tracked, &Report::WouldRepair(silent_for), self.pass.now);
            }
            Step::ListPods if may_try => {
                self.work(Work::ListPodsForRepair, |it| KubernetesRequest::ListPods { node: node(it) });
            }
            Step::FindLocalVolume if may_try => {
                self.work(Work::FindLocalVolume, |it| KubernetesRequest::FindLocalVolume { node: node(it) });
            }
            Step::ReadLease => self.read_lease(),
            // A hung watch would hide that its owner has just said no.
            Step::Ask { .. } if may_try && confirmed_at.is_none_or(|at| now.since(at) > FRESH) => {
                self.work(Work::ConfirmForRepair, |it| KubernetesRequest::ReadNode { node: node(it) });
            }
            Step::Ask { silent_for } if may_try => {
                let Some(task) = self.begin(Work::Write(Deed::Repair)) else { return };
                let mut request = RepairRequest::new(id.as_str());
                request.why = format!(
                    "the kubelet of Node {} has been silent for {}",
                    node(self.tracked),
                    whole_seconds(silent_for)
                );
                self.replica.requests.rollcall(
                    Purpose::Node(self.tracked.key(), task),
                    RollcallRequest::Repair(request),
                    now,
                );
            }
            _ => {}
        }
    }
}

pub(super) fn whole_seconds(span: Span) -> Span {
    span / 1000 * 1000
}

impl Replica {
    pub(super) fn circumstances<'a>(&self, tracked: &'a Tracked, now: Now) -> Circumstances<'a> {
        let (object, repairing) = (&tracked.object, tracked.repairing.as_deref());
        let objections = [
            (self.outages.has_twin(tracked), Objection::Leftover),
            (object.is_opted_out, Objection::OptedOut),
            (object.is_cordoned, Objection::Cordoned),
            (object.is_not_to_be_disrupted, Objection::DoNotDisrupt),
        ];
        Circumstances {
            wait: self.config.repair_after,
            objection: objections.into_iter().find_map(|(holds, objection)| holds.then_some(objection)),
            is_outage: self.outages.is_around(tracked),
            is_peer_renewing: self.outages.is_peer_renewing(now.instant()),
            has_been_ready: match repairing {
                _ if tracked.has_been_ready => Lookup::Found(true),
                // Only fencing brings the permission to list pods.
                _ if !self.config.levels.fence => Lookup::Found(false),
                repairing => repairing.map(|it| it.has_run_pods.clone()).unwrap_or_default(),
            },
            local_volume: match repairing.filter(|it| now.instant().since(it.looked_at) < LOOKUP_LIFETIME) {
                Some(Repairing { local_volume: Lookup::Found(name), .. }) => Lookup::Found(name.as_deref()),
                _ => Lookup::Unasked,
            },
        }
    }

    pub(super) fn take_repair_reply(
        &mut self,
        tracked: &mut Tracked,
        work: Work,
        reply: Result<Reply, Failure>,
        now: Now,
    ) {
        let (at, created_at) = (now.instant(), tracked.node.created_at);
        let repairing = tracked.repairing.get_or_insert_default();
        let report = match reply {
            Ok(Reply::Pods(pods)) => {
                return repairing.has_run_pods = Lookup::Found(pods.iter().any(|pod| shows_readiness(pod, created_at)));
            }
            Ok(Reply::LocalVolume(name)) => {
                return (repairing.local_volume, repairing.looked_at) = (Lookup::Found(name), at);
            }
            Ok(Reply::Node(Some(current))) if current.version == tracked.object.version => {
                return repairing.confirmed_at = Some(at);
            }
            Ok(Reply::Node(_)) => return tracked.worker.await_watch(work, at),
            Ok(Reply::Repair(RepairReply { terminated: true, message, .. })) => {
                (repairing.terminated_at, repairing.next_try_at) = (Some(at), at + AFTER_TERMINATION);
                self.requests.tell(Happening::Did { node: tracked.name().to_owned(), deed: Deed::Repair, error: None });
                Report::Repairing(message)
            }
            Ok(Reply::Repair(RepairReply { refused, message, .. })) => {
                repairing.next_try_at = at + AFTER_REFUSAL;
                Report::NotRepaired { why: refused.map_or("refused", RepairRefusal::label), message }
            }
            Err(failure @ Failure::Refused(_)) => {
                repairing.next_try_at = at + AFTER_REFUSAL;
                Report::NotRepaired {
                    why: "denied",
                    message: format!("The agent cannot {}: {failure}.", work.in_words()),
                }
            }
            Err(failure) if tracked.worker.has_failed_for(work, STALL, at) => {
                let message = format!("The agent cannot {}, and keeps trying: {failure}", work.in_words());
                Report::NotRepaired { why: "failing", message }
            }
            Ok(_) | Err(_) => return,
        };
        if self.config.levels.repair {
            self.report(tracked, &report, now);
        }
    }
}

/// A replica that started later never saw the Node Ready, but the scheduler did. An older pod is a namesake's.
fn shows_readiness(pod: &Pod, node_created_at: Time) -> bool {
    pod.kind == PodKind::Ordinary && pod.scheduled_at > Some(node_created_at)
}

/// Finds out that the stack will take this cluster's requests, before a Node depends on it.
pub(super) struct Probe {
    /// `None` while it is running, and with repair off.
    due: Option<Uptime>,
}

impl Probe {
    pub fn new(config: &Config) -> Self {
        Self { due: config.levels.repair.then_some(Uptime::START) }
    }

    pub fn send_due(&mut self, requests: &mut Requests, now: Uptime) {
        if self.due.take_if(|due| now >= *due).is_some() {
            requests.rollcall(Purpose::RepairProbe, RollcallRequest::Repair(RepairRequest::probe()), now);
        }
    }

    pub fn take(&mut self, reply: Result<Reply, Failure>, health: &mut Health, now: Uptime) {
        let problem = match reply {
            Ok(Reply::Repair(RepairReply { refused: Some(_), message, .. })) => Some(message),
            Ok(_) => None,
            Err(failure) => Some(failure.to_string()),
        };
        self.due = Some(now + if problem.is_some() { PROBE_WHILE_FAILING } else { PROBE_WHILE_SOUND });
        health.report(
            Topic::Repair,
            problem.map(|cause| format!("cannot ask for repairs; check RepairClusters: {cause}")),
        );
    }
}
