//! What a replica has found out about one Node by asking, and when.

use std::collections::BTreeMap;

use rollcall_core::{
    Answer, Time, Uptime,
    api::{EarlierRepair, RepairRefusal, RepairReply},
};

use crate::{
    attempts::Attempts,
    imprint::Phase,
    lease::{Heartbeat, LeaseWatch},
    node::Node,
    pod::{LocalVolumes, Pod},
    request::{Call, Deed, Failure, Outcome, Request},
    workload::Workload,
};

/// It was true at some instant between these two.
#[derive(Debug, Clone)]
pub(crate) struct Dated<T> {
    pub value: T,
    pub asked_at: Uptime,
    pub answered_at: Uptime,
}

/// What became of this replica's mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MarkState {
    Stored,
    Refused,
}

#[derive(Debug, Default)]
pub struct Evidence {
    pub(crate) attempts: Attempts,
    /// By the name of their Node.
    leases: BTreeMap<String, LeaseWatch>,
    /// The API server showed the Node as the watch does, at this version, or no Node of its name.
    pub(crate) confirmation: Option<Dated<Option<String>>>,
    pub(crate) pods: Option<Dated<Vec<Pod>>>,
    pub(crate) local_volumes: Option<Dated<LocalVolumes>>,
    pub(crate) namesakes: Option<Dated<Vec<Answer>>>,
    pub(crate) workloads: Option<Dated<Vec<Workload>>>,
    pub(crate) repair: Option<Dated<RepairReply>>,
    /// The cluster's other repairs, as the stack last listed them.
    pub(crate) earlier: Option<Dated<Vec<EarlierRepair>>>,
    /// With the date of the removal that it is for. A Node can come back from a warm pool and be removed again.
    pub mark: Option<(Time, MarkState)>,
    /// How many Events about the Node have yet to be tried once.
    pub untried_events: usize,

    /// The fence and the finalizer as the watch last showed them, and when they changed.
    seen: (Option<(Phase, bool)>, bool),
    pub(crate) fence_moved_at: Uptime,
    pub(crate) released_at: Option<Uptime>,
    pub(crate) deletion_seen_at: Option<Uptime>,
}

impl Evidence {
    /// Takes in a version of the Node from the watch.
    pub fn observe(&mut self, node: &Node, now: Uptime) {
        let fence = node.imprint.fence.as_ref().map(|fence| (fence.phase, fence.is_for_stop));
        let (earlier_fence, was_held) = std::mem::replace(&mut self.seen, (fence, node.imprint.is_held));
        if fence != earlier_fence {
            self.fence_moved_at = now;
        }
        if was_held && !node.imprint.is_held {
            self.released_at = Some(now);
        }
        self.deletion_seen_at = self.deletion_seen_at.or(node.deletion_began.and(Some(now)));
    }

    pub fn may_start(&self, request: &Request, node: &Node, now: Uptime) -> bool {
        self.attempts.may_start(request, node, now)
    }

    pub fn start(&mut self, request: &Request) {
        self.attempts.start(request);
    }

    /// Takes in the reply to a request that was made at `asked_at`, for an earlier `version` of the Node.
    pub fn take(
        &mut self,
        request: &Request,
        (version, node): (&str, &Node),
        reply: Result<Outcome, Failure>,
        (asked_at, answered_at): (Uptime, Uptime),
    ) {
        let date = Dated { value: (), asked_at, answered_at };
        let mut failure = None;
        match (request, reply) {
            // These are made at a steady pace, whatever comes of them.
            (Request::Kubernetes(Call::ReadLease(name)), reply) => {
                let watch = self.leases.entry(name.clone()).or_default();
                match reply {
                    Ok(Outcome::Lease(Some(lease))) => watch.found(lease, asked_at, answered_at),
                    Ok(_) if node.is_deleted && name == node.name() => watch.deleted_with_node(asked_at, answered_at),
                    _ => watch.unreadable(asked_at),
                }
            }
            (_, Ok(Outcome::Node(current))) => match current.filter(|current| !current.is_stand_in) {
                Some(it) if it.uid != node.uid || it.imprint.phase() < node.imprint.phase() || it.is_opted_out => {
                    // Pods name their Node by name only, so those that were listed may be another Node's.
                    (self.pods, self.confirmation, failure) = (None, None, Some(Failure::Overtaken));
                }
                current => self.confirmation = Some(date.of(current.map(|current| current.version))),
            },
            (_, Ok(Outcome::Pods(pods))) => self.pods = Some(date.of(pods)),
            (_, Ok(Outcome::LocalVolumes(found))) => self.local_volumes = Some(date.of(found)),
            (_, Ok(Outcome::Namesakes(answers))) => self.namesakes = Some(date.of(answers)),
            (_, Ok(Outcome::Workloads(workloads))) => self.workloads = Some(date.of(workloads)),
            (_, Ok(Outcome::Repair(RepairReply { refused: Some(RepairRefusal::WorkloadBusy), earlier, .. }))) => {
                self.earlier = Some(date.of(earlier));
            }
            (_, Ok(Outcome::Repair(reply))) => self.repair = Some(date.of(reply)),
            // An observer's role need not allow this.
            (_, Err(cause)) if request.key().0 == Deed::Rehearse => {
                let message = format!("The agent could not ask whether the stack would agree: {cause}");
                self.repair = Some(date.of(RepairReply { message, ..RepairReply::default() }));
            }
            (_, reply) => failure = reply.err(),
        }
        self.attempts.end(request, version, failure, answered_at);
    }

    pub fn heartbeat(&self, node: &Node, twins: &[&Node]) -> Heartbeat {
        let of = |node: &Node| self.leases.get(node.name()).map(|watch| watch.heartbeat).unwrap_or_default();
        twins.iter().fold(of(node), |heartbeat, twin| heartbeat.and(of(twin)))
    }

    /// The API server may not have been answering, so no run of reads goes on across this moment.
    pub fn interrupt_silence(&mut self) {
        self.leases.values_mut().for_each(|watch| watch.heartbeat.run_since = None);
    }

    /// Its Lease is no longer being read, so what was read of it would not be kept up.
    pub fn forget_leases(&mut self) {
        self.leases.clear();
    }

    pub fn namesakes(&self) -> &[Answer] {
        self.namesakes.as_ref().map_or(&[], |namesakes| &namesakes.value)
    }

    /// When its fence last got anywhere.
    pub(crate) fn progressed_at(&self) -> Uptime {
        let deletions = [Deed::CondemnPods, Deed::DeletePods, Deed::DeleteAttachments];
        deletions.into_iter().filter_map(|deed| self.attempts.succeeded_at(deed)).fold(self.fence_moved_at, Uptime::max)
    }

    /// This replica has not taken the finalizer off since `since`, or may just have put it on.
    pub fn may_be_held(&self, node: &Node, since: Uptime, now: Uptime) -> bool {
        node.imprint.is_held && self.attempts.succeeded_at(Deed::Release) < Some(since)
            || self.attempts.of(Deed::Hold).any(|attempt| attempt.is_under_way(node, now))
    }

    /// It holds nothing that a healthy Node needs.
    pub fn is_idle(&self, now: Uptime) -> bool {
        self.untried_events == 0 && self.attempts.is_idle(now)
    }
}

impl Dated<()> {
    fn of<T>(&self, value: T) -> Dated<T> {
        Dated { value, asked_at: self.asked_at, answered_at: self.answered_at }
    }
}
