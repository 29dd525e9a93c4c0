//! What stock Kubernetes and the cloud controller do by themselves.

use rollcall_agent::replica::{Input, Watched};
use rollcall_core::Span;
use rollcall_recovery::{self as recovery, Readiness, Room};

use super::{
    Cluster, Fault, MachineId,
    api::{Attachment, Node, Pod, StatefulSet, Workload},
    machines::Power,
};
use crate::Reached;

const NODE_MONITOR_GRACE: Span = Span::seconds(50);
const UNREACHABLE_TOLERATION: Span = Span::minutes(5);
const ORPHAN_QUARANTINE: Span = Span::seconds(40);
const FORCED_DETACH: Span = Span::minutes(6);

impl Cluster {
    /// Starts a StatefulSet on a machine. Returns its number.
    pub fn deploy(&mut self, machine: MachineId, spec: Workload) -> usize {
        self.api.workloads.push(StatefulSet { spec, bound_to: None, attachment: None });
        let workload = self.api.workloads.len() - 1;
        self.bind(workload, self.machines[machine].slot);
        workload
    }

    pub fn workload(&mut self, number: usize) -> &mut Workload {
        &mut self.api.workloads[number].spec
    }

    pub fn pods_on(&self, machine: MachineId) -> usize {
        self.api.slots[self.machines[machine].slot].pods.len()
    }

    pub(super) fn run_controllers(&mut self) {
        if self.faults.is_api_down() {
            return;
        }
        let every = |seconds: i64| self.now.millis() / 1000 % seconds == 0;
        let (is_cloud_due, is_collecting) = (every(5) && self.setup.has_cloud_controller, every(20));
        for slot in 0..self.api.slots.len() {
            self.monitor_node(slot, is_cloud_due);
            self.evict_pods(slot, is_collecting);
        }
        for workload in 0..self.api.workloads.len() {
            self.place_pod(workload);
            self.move_volume(workload);
        }
    }

    fn monitor_node(&mut self, slot: usize, is_cloud_due: bool) {
        let (own, now) = (&self.api.slots[slot], self.now);
        let Some((node, lease)) = own.node.as_ref().zip(own.lease) else { return };
        if node.object.readiness != Readiness::Unknown && now.since(lease.renewed_at) >= NODE_MONITOR_GRACE {
            self.edit_node(slot, |node| node.set_readiness(Readiness::Unknown, now));
        } else if is_cloud_due
            && node.object.readiness != Readiness::Ready
            && node.object.deletion_began.is_none()
            && self.machines[own.machine].power == Power::Terminated
        {
            self.coverage.count(if node.object.imprint.is_held {
                Reached::CloudControllerHeldOff
            } else {
                Reached::CloudControllerWon
            });
            self.delete_node(slot);
        }
    }

    fn evict_pods(&mut self, slot: usize, is_collecting: bool) {
        if self.faults.has(Fault::PodDeletesRefused) {
            return;
        }
        let own = &mut self.api.slots[slot];
        let is_orphaned = own.node.is_none() && self.now.since(own.deleted_at) >= ORPHAN_QUARANTINE;
        let is_evicting =
            |node: &Node| node.is_tainted || node.object.machine.is_not_ready_for(UNREACHABLE_TOLERATION, self.now);
        if own.node.as_ref().is_some_and(is_evicting) {
            own.pods
                .iter_mut()
                .for_each(|pod| pod.is_terminating |= !self.api.workloads[pod.workload].spec.is_tolerant);
        }
        let is_out_of_service =
            own.node.as_ref().is_some_and(|node| node.is_tainted && node.object.readiness != Readiness::Ready);
        if is_collecting && (is_orphaned || is_out_of_service) {
            for pod in own.pods.clone().into_iter().filter(|pod| is_orphaned || pod.is_terminating) {
                if is_out_of_service {
                    self.check_freed(slot, pod.uid);
                }
                self.force_delete(slot, pod.uid);
            }
        }
    }

    /// The scheduler likes the emptiest Node, and one that has just been fenced is empty.
    fn place_pod(&mut self, workload: usize) {
        let StatefulSet { spec, bound_to: None, .. } = self.api.workloads[workload] else { return };
        let takes_it = |node: &Node| {
            let is_repelling = node.is_tainted || node.object.is_unschedulable || node.object.imprint.has_leaving_signs;
            node.object.room == Room::Open
                && (spec.is_tolerant || node.object.readiness == Readiness::Ready && !is_repelling)
        };
        let open = self.api.slots.iter().enumerate().filter(|(_, slot)| slot.node.as_ref().is_some_and(takes_it));
        if let Some((slot, own)) = open.min_by_key(|(_, slot)| slot.pods.len()) {
            self.coverage
                .add(Reached::PodBoundToFencedNode, own.node.as_ref().is_some_and(|node| node.is_tainted).into());
            self.bind(workload, slot);
        }
    }

    fn bind(&mut self, workload: usize, slot: usize) {
        let uid = self.next_serial();
        self.api.workloads[workload].bound_to = Some(slot);
        self.api.slots[slot].pods.push(Pod {
            uid,
            workload,
            bound_at: self.now,
            is_terminating: false,
            has_run: false,
        });
    }

    fn move_volume(&mut self, workload: usize) {
        let (set, now) = (&mut self.api.workloads[workload], self.now);
        match (&mut set.attachment, set.bound_to) {
            (None, None) => {}
            (None, Some(slot)) => {
                let (uid, machine) = (self.next_serial(), self.api.slots[slot].machine);
                self.api.workloads[workload].attachment =
                    Some(Attachment { uid, slot, machine, needed_at: now, is_deleted: false });
                self.broadcast_attachment(workload, Watched::Changed);
            }
            (Some(attachment), Some(slot)) if attachment.slot == slot && !attachment.is_deleted => {
                attachment.needed_at = now;
            }
            (Some(attachment), _) => {
                let own = &self.api.slots[attachment.slot];
                let machine = &self.machines[own.machine];
                let is_reporting = machine.is_kubelet_up && machine.slot == attachment.slot;
                let is_unmounted = own.node.as_ref().is_some_and(|node| node.is_tainted || is_reporting);
                let may_detach =
                    is_unmounted || attachment.is_deleted || now.since(attachment.needed_at) >= FORCED_DETACH;
                if may_detach && !self.faults.has(Fault::VolumesStuck) {
                    self.broadcast_attachment(workload, Watched::Deleted);
                    self.api.workloads[workload].attachment = None;
                    self.move_volume(workload);
                } else if may_detach {
                    attachment.is_deleted = true;
                    self.broadcast_attachment(workload, Watched::Changed);
                }
            }
        }
    }

    fn broadcast_attachment(
        &mut self,
        workload: usize,
        change: fn(recovery::Attachment) -> Watched<recovery::Attachment>,
    ) {
        if let Some(view) = self.attachment_view(workload).filter(|_| self.setup.agent.policy.levels.fence) {
            self.broadcast(|_| Input::Attachments(change(view.clone())));
        }
    }

    /// Its pod is running on a Node that is heard from. An ailing machine may still run pods.
    pub(super) fn is_ready(&self, workload: usize) -> bool {
        let Some(slot) = self.api.workloads[workload].bound_to.map(|slot| &self.api.slots[slot]) else { return false };
        let is_heard = slot.node.as_ref().is_some_and(|node| node.object.readiness != Readiness::Unknown);
        is_heard && slot.pods.iter().any(|pod| pod.workload == workload && pod.has_run && !pod.is_terminating)
    }

    pub(super) fn can_spare(&self, workload: usize) -> bool {
        self.api.siblings(workload).filter(|&other| other != workload && !self.is_ready(other)).count()
            < self.setup.spare_pods
    }

    /// The machine whose Node a workload's volume is attached to.
    pub fn attached_to(&self, workload: usize) -> Option<MachineId> {
        self.api.workloads[workload].attachment.map(|attachment| self.api.slots[attachment.slot].machine)
    }
}
