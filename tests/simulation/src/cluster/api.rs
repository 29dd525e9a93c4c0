//! The API server's objects, and its replies to the agent.

use std::collections::BTreeSet;

use rollcall_agent::replica::{Input, KubernetesRequest, Listing, Reply, Watched};
use rollcall_core::{Span, Time, node::NodeSummary};
use rollcall_recovery::{self as recovery, Call, Failure, Fence, Grace, Imprint, Outcome, Phase, Readiness, Room};

use super::{Cluster, Fault, MachineId, machines::Machine};
use crate::Reached;

const POD_CAPACITY: u32 = 110;

pub(super) fn not_ready() -> Readiness {
    Readiness::NotReady("PLEG is not healthy".to_owned())
}

#[derive(Default)]
pub(super) struct Api {
    /// One for each Node name.
    pub slots: Vec<Slot>,
    pub workloads: Vec<StatefulSet>,
    event_names: BTreeSet<String>,
}

pub(super) struct Slot {
    pub name: String,
    pub node: Option<Node>,
    pub lease: Option<Lease>,
    pub pods: Vec<Pod>,
    /// The latest machine to have had the name.
    pub machine: MachineId,
    pub deleted_at: Time,
}

pub(super) struct Node {
    pub object: recovery::Node,
    pub is_tainted: bool,
    pub claimed_at: Time,
}

#[derive(Clone, Copy)]
pub(super) struct Lease {
    pub version: u64,
    pub renewed_at: Time,
    pub duration: Span,
}

#[derive(Clone, Copy)]
pub(super) struct Pod {
    pub uid: u64,
    pub workload: usize,
    pub bound_at: Time,
    pub is_terminating: bool,
    pub has_run: bool,
}

/// One replica of a StatefulSet: a pod and its volume.
#[derive(Debug, Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Workload {
    /// Which StatefulSet, if it has other replicas.
    pub set: Option<usize>,
    pub has_host_path: bool,
    /// It has that through its claim, so its spec does not show it.
    pub claims_host_path: bool,
    pub is_not_to_be_disrupted: bool,
    /// It hangs each machine that it runs on.
    pub is_poison: bool,
    /// Its pod tolerates every taint.
    pub is_tolerant: bool,
    pub has_finalizer: bool,
}

pub(super) struct StatefulSet {
    pub spec: Workload,
    /// The slot that its pod is bound to.
    pub bound_to: Option<usize>,
    pub attachment: Option<Attachment>,
}

#[derive(Clone, Copy)]
pub(super) struct Attachment {
    pub uid: u64,
    pub slot: usize,
    /// A later machine with the same name does not have the volume.
    pub machine: MachineId,
    pub needed_at: Time,
    pub is_deleted: bool,
}

impl StatefulSet {
    /// Returns whether its pod goes.
    pub fn release_pod(&mut self) -> bool {
        self.bound_to.take_if(|_| !self.spec.has_finalizer).is_some()
    }
}

impl Node {
    pub fn set_readiness(&mut self, readiness: Readiness, now: Time) {
        if self.object.readiness != readiness {
            self.object.machine.not_ready_since = (readiness != Readiness::Ready).then_some(now);
            self.object.readiness = readiness;
        }
    }
}

impl Api {
    /// The replicas of one replica's StatefulSet, itself among them.
    pub fn siblings(&self, workload: usize) -> impl Iterator<Item = usize> {
        let set = self.workloads[workload].spec.set;
        (0..self.workloads.len())
            .filter(move |&it| it == workload || set.is_some() && self.workloads[it].spec.set == set)
    }

    pub fn node_of(&self, machine: &Machine) -> Option<&Node> {
        self.slots.get(machine.slot).filter(|slot| slot.machine == machine.serial)?.node.as_ref()
    }
}

/// The number at the end of a Node's, pod's or attachment's name.
pub(super) fn number_in(name: &str) -> usize {
    name.trim_start_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(usize::MAX)
}

impl Cluster {
    pub(super) fn register(&mut self, id: MachineId) {
        let (machine, now) = (&self.machines[id], self.now);
        let (slot, traits, name) = (machine.slot, machine.traits, format!("node-{}", machine.slot));
        let object = recovery::Node {
            machine: NodeSummary { name: name.clone(), provider_id: machine.provider_id(), ..NodeSummary::default() },
            instance: Some(machine.id.clone()),
            uid: if machine.has_second_name { format!("{id}-again") } else { id.to_string() },
            created_at: now,
            readiness: Readiness::Ready,
            pool: Some(format!("pool-{}", traits.pool)),
            is_opted_out: traits.is_opted_out,
            is_unschedulable: traits.is_cordoned,
            is_not_to_be_disrupted: traits.is_not_to_be_disrupted,
            other_finalizers: Vec::from_iter(traits.has_other_finalizer.then(|| "karpenter.sh/termination".to_owned())),
            ..recovery::Node::default()
        };
        let mut node = Node { object, is_tainted: false, claimed_at: now };
        if traits.is_never_ready {
            node.set_readiness(not_ready(), now);
        }
        let lease = Lease { version: self.serial + 1, renewed_at: now, duration: machine.lease_duration() };
        if slot == self.api.slots.len() {
            self.api.slots.push(Slot { name, node: None, lease: None, pods: Vec::new(), machine: id, deleted_at: now });
        }
        let own = &mut self.api.slots[slot];
        (own.node, own.lease, own.machine) = (Some(node), Some(lease), id);
        self.edit_node(slot, |_| {});
    }

    /// Taints a Node, as a replica does that has been told wrong by both witnesses.
    pub fn leave_fence_on(&mut self, id: MachineId) {
        self.edit_node_of(id, |node| {
            node.is_tainted = true;
            node.object.imprint.fence = Some(Fence { phase: Phase::Tainted, ..Fence::default() });
        });
    }

    /// Annotates its Node with `rollcall/repair=now`, as of `ago`.
    pub fn urge(&mut self, id: MachineId, ago: Span) {
        let at = (self.now - ago).whole_seconds();
        self.edit_node_of(id, |node| node.object.urged_at = Some(at));
    }

    pub(super) fn edit_node_of(&mut self, id: MachineId, edit: impl FnOnce(&mut Node)) {
        if self.api.node_of(&self.machines[id]).is_some() {
            self.edit_node(self.machines[id].slot, edit);
        }
    }

    pub(super) fn edit_node(&mut self, slot: usize, edit: impl FnOnce(&mut Node)) {
        let version = self.next_serial().to_string();
        let Some(node) = &mut self.api.slots[slot].node else { return };
        edit(node);
        node.object.version = version;
        let object = &node.object;
        if object.deletion_began.is_none() || object.imprint.is_held || !object.other_finalizers.is_empty() {
            return self.broadcast(|cluster| Input::Nodes(Watched::Changed(Box::new(cluster.node_view(slot)))));
        }
        self.broadcast(|cluster| Input::Nodes(Watched::Deleted(Box::new(cluster.node_view(slot)))));
        let own = &mut self.api.slots[slot];
        (own.node, own.lease, own.deleted_at) = (None, None, self.now);
    }

    pub(super) fn delete_node(&mut self, slot: usize) {
        let now = self.now;
        self.edit_node(slot, |node| _ = node.object.deletion_began.get_or_insert(now));
    }

    /// Takes a pod away although its kubelet has not said that it has stopped.
    pub(super) fn force_delete(&mut self, slot: usize, uid: u64) {
        let Api { slots, workloads, .. } = &mut self.api;
        slots[slot].pods.retain_mut(|pod| {
            pod.is_terminating |= pod.uid == uid;
            pod.uid != uid || !workloads[pod.workload].release_pod()
        });
    }

    pub(super) fn answer_kubernetes(&mut self, request: KubernetesRequest) -> Result<Reply, Failure> {
        let outcome = match request {
            KubernetesRequest::Review(_) => return Ok(Reply::Denied(Vec::new())),
            KubernetesRequest::About(_, Call::ReadLease(name)) => Outcome::Lease(self.lease_view(&name)),
            KubernetesRequest::About(node, call) => self.answer_call(&node, call)?,
            KubernetesRequest::Inquire(Listing::Of(node)) => Outcome::Pods(self.pod_views(number_in(&node))),
            KubernetesRequest::Inquire(Listing::Matching(search)) => {
                let slot = self.api.workloads[number_in(&search.selector)].bound_to;
                Outcome::Pods(slot.map(|slot| self.pod_views(slot)).unwrap_or_default())
            }
            KubernetesRequest::CreateEvent(_) if self.faults.has(Fault::EventsFail) => {
                return Err(Failure::Transient("etcd is full".to_owned()));
            }
            KubernetesRequest::CreateEvent(event) => {
                self.coverage
                    .add(Reached::WorkloadSuspected, (event.reason == recovery::Reason::SuspectWorkload).into());
                self.coverage.add(Reached::RepairWaitedItsTurn, event.message.starts_with("workload_busy").into());
                if let Some(journal) = &mut self.journal {
                    let is_new = self.api.event_names.insert(event.name.clone());
                    is_new.then(|| journal.events.push(event)).ok_or(Failure::Overtaken)?;
                }
                Outcome::Done
            }
        };
        Ok(Reply::Outcome(outcome))
    }

    fn answer_call(&mut self, seen: &recovery::Node, call: Call) -> Result<Outcome, Failure> {
        let refusal = || Err(Failure::Refused("an admission webhook says no".to_owned()));
        let slot = number_in(seen.name());
        let current = self.api.slots[slot].node.as_ref().map(|node| &node.object);
        match call {
            Call::ReadNode => return Ok(Outcome::Node(current.map(|_| Box::new(self.node_view(slot))))),
            Call::ListPods => return Ok(Outcome::Pods(self.pod_views(slot))),
            Call::FindLocalVolumes(_) => return Ok(Outcome::LocalVolumes(self.local_volumes_view(slot))),
            Call::Patch(_, to) if current.is_some_and(|it| it.version == seen.version) => self.patch(slot, to),
            Call::ClearUrge if current.is_some_and(|it| it.version == seen.version) => {
                self.edit_node(slot, |node| node.object.urged_at = None);
            }
            Call::SetRoom(pods) if current.is_some_and(|it| it.uid == seen.uid) => {
                let room = if pods == 0 { Room::Closed { capacity: POD_CAPACITY } } else { Room::Open };
                self.edit_node(slot, |node| node.object.room = room);
            }
            Call::ReadWorkloads => return Ok(Outcome::Workloads(self.workload_views(slot))),
            Call::Evict(pod) if !self.can_spare(number_in(&pod.name)) => {
                return Err(Failure::Transient("it would violate the pod's disruption budget (429)".to_owned()));
            }
            Call::Evict(pod) => self.delete_pod(number_in(&pod.name), &pod.uid, Grace::Some)?,
            Call::DeletePod(..) if self.faults.has(Fault::PodDeletesRefused) => return refusal(),
            Call::DeletePod(pod, grace) => self.delete_pod(number_in(&pod.name), &pod.uid, grace)?,
            Call::DeleteAttachment(named) => {
                self.detach(number_in(&named.name), |it| it.uid.to_string() == named.uid).ok_or(Failure::Overtaken)?;
                self.coverage.count(Reached::AttachmentDeleted);
            }
            Call::CreateStandIn if current.is_none() => {
                self.coverage.count(Reached::StandInMade);
                (0..self.api.workloads.len()).for_each(|workload| _ = self.detach(workload, |it| it.slot == slot));
            }
            Call::DeleteNode if self.faults.has(Fault::NodeDeletesRefused) => return refusal(),
            Call::DeleteNode if current.is_some_and(|it| it.version == seen.version) => {
                self.check_dead(slot);
                self.coverage.count(Reached::NodeDeletedByAgent);
                self.delete_node(slot);
            }
            _ => return Err(Failure::Overtaken),
        }
        Ok(Outcome::Done)
    }

    fn patch(&mut self, slot: usize, to: Imprint) {
        self.check_patch(slot, &to);
        let now = self.now;
        self.edit_node(slot, |node| {
            if node.object.imprint.fence.is_none() {
                node.claimed_at = now;
            }
            if to.phase() != Some(Phase::Claimed) {
                node.is_tainted = to.fence.is_some();
            }
            node.object.is_unschedulable = to.has_cordon || node.object.is_cordoned();
            node.object.imprint = to;
        });
    }

    fn detach(&mut self, workload: usize, is_meant: impl Fn(&Attachment) -> bool) -> Option<()> {
        let attachment = self.api.workloads[workload].attachment.as_mut().filter(|it| is_meant(it))?;
        attachment.is_deleted = true;
        let slot = attachment.slot;
        self.check_detach(slot, workload);
        Some(())
    }

    fn delete_pod(&mut self, workload: usize, uid: &str, grace: Grace) -> Result<(), Failure> {
        let slot = self.api.workloads[workload].bound_to.ok_or(Failure::Overtaken)?;
        let pod =
            self.api.slots[slot].pods.iter_mut().find(|pod| pod.uid.to_string() == uid).ok_or(Failure::Overtaken)?;
        pod.is_terminating = true;
        if grace == Grace::None {
            let uid = pod.uid;
            self.check_freed(slot, uid);
            self.force_delete(slot, uid);
        }
        Ok(())
    }
}
