//! The truth: each machine's power, its kubelet, and the pods that it is running.

use rollcall_agent::replica::{Input, NodeClaim, Removal, Watched};
use rollcall_core::{InstanceId, Span, Time};
use rollcall_recovery::{Readiness, Room};

use super::{
    Cluster, MachineId,
    api::{self, Lease},
    hosts::Host,
};
use crate::Reached;

pub(super) const ZONES: [&str; 2] = ["us-east-1a", "us-east-1b"];

#[derive(Debug, Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Traits {
    pub zone: usize,
    pub pool: usize,
    pub flaw: Option<Flaw>,
    /// Its kubelet renews every 30 seconds, not every 10.
    pub has_long_lease: bool,
    pub hibernates: bool,
    /// No reboot ends its trouble.
    pub is_incurable: bool,
    pub is_never_ready: bool,
    pub is_cordoned: bool,
    pub is_opted_out: bool,
    pub is_not_to_be_disrupted: bool,
    pub has_local_volume: bool,
    /// Another controller's finalizer keeps its Node until it is told to let go.
    pub has_other_finalizer: bool,
}

/// Why the stack must not terminate a machine. The agent cannot see it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    Young,
    OtherClusters,
    InNoGroup,
    GroupSuspended,
    Protected,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Power {
    Running,
    Stopping,
    Stopped,
    ShuttingDown,
    Terminated,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// The kubelet hangs, or is cut off. Its pods go on writing.
    Silence,
    /// It renews at once, and starts its pods a second later.
    Resume,
    /// The kubelet misses one renewal.
    Stumble,
    /// It hangs, but only if it has disproved Rollcall, and a replica restarts.
    PauseAfterDisproof,
    /// It comes up under a new name, and its old Node stays.
    RegisterAgain,
    /// It hangs until it is rebooted.
    Hang,
    GoNotReady,
    GetWell,
    Reboot,
    ShutDown,
    Terminate,
    BeginStop,
    Stop,
    Start,
    FailCheck,
    /// Rollcall hears the truth as it now is.
    Announce,
    /// Rollcall hears nothing of it for a while.
    LoseEvents(Span),
    /// Rollcall gets an event that wrongly says `terminated`.
    Forge,
    /// EC2 and its group deny it.
    Deny,
    /// They do, and the table has no record of it.
    Forget,
    /// AWS tells the truth again, and the table is restored from a backup.
    Correct,
    /// Somebody other than the agent asks the stack to terminate it.
    AskRepair,
    Cordon,
    /// A local PersistentVolume is made on it.
    AddLocalVolume,
    /// Somebody other than the agent deletes its Node.
    DeleteNode,
    RemoveOtherFinalizer,
    OptOut,
    /// Cluster Autoscaler says that it has removed its Node.
    ScaleDown,
    /// Karpenter deletes its NodeClaim for this reason.
    Disrupt(&'static str),
}

impl Traits {
    pub(super) fn may_forbid_repair(self) -> bool {
        self.is_cordoned
            || self.is_opted_out
            || self.is_not_to_be_disrupted
            || self.has_local_volume
            || self.is_never_ready
    }
}

impl Change {
    pub(super) fn is_part_of_end(self) -> bool {
        use Change::{DeleteNode, Deny, Disrupt, Forget, GoNotReady, ScaleDown, ShutDown, Terminate};
        matches!(self, ShutDown | Terminate | DeleteNode | ScaleDown | Disrupt(_) | GoNotReady | Deny | Forget)
    }
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(super) struct Machine {
    pub serial: MachineId,
    pub id: InstanceId,
    /// Which Node name it has. A later machine can have it too.
    pub slot: usize,
    pub traits: Traits,
    pub power: Power,
    pub powered_at: Time,
    pub is_kubelet_up: bool,
    pub is_well: bool,
    pub is_hung: bool,
    pub has_failed_check: bool,
    pub has_second_name: bool,
    pub launched_at: Time,
    pub is_denied: bool,
    /// Its events are held up until then.
    pub unheard_until: Time,
    pub resumed_at: Time,
    pub renewed_at: Time,
    next_renewal: Time,
    /// The pods that it runs, or would on waking, as their UIDs and workloads.
    pub writers: Vec<(u64, usize)>,
    /// Somebody deleted its Node, which the agent takes as leave to detach its volumes.
    pub is_abandoned: bool,
    /// That was while a replica's watch was hung or broken.
    pub went_unseen: bool,
    /// Rollcall will wrongly call it terminated, so nothing may silence its kubelet.
    pub is_lied_about: bool,
    pub history: Vec<(Time, Change)>,
}

impl Machine {
    pub fn lease_duration(&self) -> Span {
        Span::seconds(if self.traits.has_long_lease { 120 } else { 40 })
    }

    pub fn provider_id(&self) -> String {
        format!("aws:///{}/{}", ZONES[self.traits.zone], self.id)
    }

    fn set_power(&mut self, power: Power, now: Time) {
        (self.power, self.powered_at) = (power, now);
        if matches!(power, Power::Stopped | Power::Terminated) {
            self.is_kubelet_up = false;
            if power == Power::Terminated || !self.traits.hibernates {
                self.writers.clear();
            }
        }
    }
}

pub(super) fn machine_named(id: &str) -> MachineId {
    usize::from_str_radix(id.trim_start_matches("i-"), 16).expect("the agent names only the cluster's instances")
}

impl Cluster {
    /// Launches a machine and registers its Node.
    pub fn launch(&mut self, traits: Traits) -> MachineId {
        self.launch_in(self.api.slots.len(), traits)
    }

    pub(super) fn launch_in(&mut self, slot: usize, traits: Traits) -> MachineId {
        let (serial, now) = (self.machines.len(), self.now);
        self.machines.push(Machine {
            serial,
            id: format!("i-{serial:017x}").parse().expect("a valid ID"),
            slot,
            traits,
            power: Power::Running,
            powered_at: now,
            is_kubelet_up: true,
            is_well: !traits.is_never_ready,
            is_hung: false,
            has_failed_check: false,
            has_second_name: false,
            // Lifetimes are short, so most machines are taken to have been running before they join.
            launched_at: if traits.flaw == Some(Flaw::Young) { now } else { now - Span::hours(1) },
            is_denied: false,
            unheard_until: now,
            resumed_at: now,
            renewed_at: now,
            next_renewal: now,
            writers: Vec::new(),
            is_abandoned: false,
            went_unseen: false,
            is_lied_about: false,
            history: Vec::new(),
        });
        self.living.push(serial);
        self.introduce(serial);
        self.register(serial);
        serial
    }

    pub fn change(&mut self, id: MachineId, change: Change) {
        let (now, machine) = (self.now, &mut self.machines[id]);
        machine.history.push((now, change));
        let (slot, before) = (machine.slot, machine.power);
        let is_doomed = matches!(machine.power, Power::ShuttingDown | Power::Terminated);
        match change {
            Change::Silence => machine.is_kubelet_up = false,
            Change::Resume if machine.power == Power::Running && !machine.is_kubelet_up && !machine.is_hung => {
                (machine.is_kubelet_up, machine.resumed_at, machine.next_renewal) = (true, now, now);
            }
            Change::Stumble => self.stumble(id),
            Change::PauseAfterDisproof
                if self.api.node_of(machine).is_some_and(|it| it.object.imprint.is_disproved) =>
            {
                machine.is_kubelet_up = false;
                self.coverage.count(Reached::KubeletDisprovedRollcall);
                self.restart(0, Span::seconds(1), Span::ZERO);
            }
            Change::RegisterAgain if machine.power == Power::Running => {
                (machine.slot, machine.has_second_name, machine.writers) = (self.api.slots.len(), true, Vec::new());
                self.coverage.count(Reached::KubeletRegisteredAgain);
                self.register(id);
                self.change(id, Change::Resume);
            }
            Change::Hang => (machine.is_hung, machine.is_kubelet_up) = (true, false),
            Change::GetWell => machine.is_well = !machine.traits.is_never_ready,
            Change::GoNotReady => machine.is_well = false,
            Change::Reboot => (machine.is_kubelet_up, machine.writers) = (false, Vec::new()),
            Change::Terminate if machine.power != Power::Terminated => {
                machine.set_power(Power::Terminated, now);
                self.living.retain(|&living| living != id);
            }
            Change::ShutDown if !is_doomed => machine.set_power(Power::ShuttingDown, now),
            Change::BeginStop if !is_doomed => machine.set_power(Power::Stopping, now),
            Change::Stop if !is_doomed => machine.set_power(Power::Stopped, now),
            Change::Start if machine.power == Power::Stopped => {
                machine.set_power(Power::Running, now);
                machine.launched_at = now;
            }
            Change::FailCheck => machine.has_failed_check = true,
            Change::AddLocalVolume => machine.traits.has_local_volume = true,
            Change::Announce if now >= machine.unheard_until => self.announce(id),
            Change::LoseEvents(span) => {
                machine.unheard_until = now + span;
                self.schedule(span, id, Change::Announce);
            }
            Change::Forge => self.send_event(id, Power::Terminated, now),
            Change::Deny => machine.is_denied = true,
            Change::Forget => self.forget(id),
            Change::Correct => self.correct(id),
            Change::AskRepair => self.ask_repair_by_hand(id),
            Change::Cordon => self.edit_node_of(id, |node| node.object.is_unschedulable = true),
            Change::DeleteNode if self.api.node_of(machine).is_some() => {
                (machine.is_abandoned, machine.went_unseen) = (true, self.hosts.iter().any(Host::is_blind));
                self.delete_node(slot);
            }
            Change::RemoveOtherFinalizer => self.edit_node_of(id, |node| node.object.other_finalizers.clear()),
            Change::OptOut => self.edit_node_of(id, |node| node.object.is_opted_out = true),
            Change::ScaleDown => {
                self.edit_node_of(id, |node| node.object.is_to_be_deleted = true);
                let removal = Removal { node: self.api.slots[slot].name.clone(), at: now };
                self.broadcast(|_| Input::Removals(Watched::Changed(Some(removal.clone()))));
            }
            Change::Disrupt(reason) => {
                let (node, provider_id) = (self.api.slots[slot].name.clone(), machine.provider_id());
                let disruption = Some(reason.to_owned());
                let claim =
                    NodeClaim { node, provider_id, deletion_began: Some(now), disruption, ..NodeClaim::default() };
                self.broadcast(|_| Input::NodeClaims(Watched::Changed(claim.clone())));
            }
            // Something else, such as a repair, got there first.
            _ => {}
        }
        if before != self.machines[id].power {
            let lag = self.dice.seconds(0..=1);
            self.schedule(lag, id, Change::Announce);
        }
    }

    /// Delays what is in store for these machines.
    pub(super) fn put_off(&mut self, machines: &[MachineId], span: Span) {
        let is_own = |(id, change): &mut (MachineId, Change)| machines.contains(id) && *change != Change::Announce;
        let put_off: Vec<_> = self.agenda.extract_if(.., |_, due| is_own(due)).collect();
        for ((at, _), (id, change)) in put_off {
            self.schedule(at.since(self.now) + span, id, change);
        }
    }

    /// Both witnesses are then wrong. That is survived only by replicas that have seen the kubelet renew.
    fn stumble(&mut self, id: MachineId) {
        let troubled_until = self.faults.kubernetes_troubled_until.max(self.faults.rollcall_troubled_until);
        let machine = &mut self.machines[id];
        if self.now.since(troubled_until) > Span::seconds(45) && !machine.traits.has_long_lease {
            machine.next_renewal = machine.next_renewal + Span::seconds(12);
            self.hosts.iter_mut().for_each(|host| host.must_run_until = self.now + Span::seconds(45));
        }
    }

    pub(super) fn run_kubelets(&mut self) {
        self.faults.expire(self.now);
        let can_reach = !self.faults.is_api_down();
        for index in 0..self.living.len() {
            let (id, now) = (self.living[index], self.now);
            let machine = &mut self.machines[id];
            let is_due = now >= machine.next_renewal;
            if is_due {
                machine.next_renewal = now + machine.lease_duration() / 4;
            }
            if !machine.is_kubelet_up || !can_reach || self.api.node_of(machine).is_none() {
                continue;
            }
            // It gets no pods before it has been able to renew.
            if machine.renewed_at >= machine.resumed_at {
                self.sync_pods(id);
            }
            if is_due {
                self.renew(id);
            }
        }
    }

    fn renew(&mut self, id: MachineId) {
        let (version, now) = (self.next_serial(), self.now);
        let machine = &mut self.machines[id];
        if now.since(machine.renewed_at) > machine.lease_duration() {
            machine.resumed_at = now;
        }
        machine.renewed_at = now;
        let slot = &mut self.api.slots[machine.slot];
        slot.lease = Some(Lease { version, renewed_at: now, duration: machine.lease_duration() });
        let readiness = if machine.is_well { Readiness::Ready } else { api::not_ready() };
        if slot.node.as_ref().is_some_and(|node| node.object.readiness != readiness || node.object.room != Room::Open) {
            self.edit_node_of(id, |node| {
                node.set_readiness(readiness, now);
                node.object.room = Room::Open;
            });
        }
    }

    fn sync_pods(&mut self, id: MachineId) {
        let machine = &mut self.machines[id];
        let slot = &mut self.api.slots[machine.slot];
        let is_tainted = slot.node.as_ref().is_some_and(|node| node.is_tainted);
        machine.writers.retain(|&(uid, _)| slot.pods.iter().any(|pod| pod.uid == uid && !pod.is_terminating));
        let workloads = &mut self.api.workloads;
        slot.pods.retain(|pod| !pod.is_terminating || !workloads[pod.workload].release_pod());
        let mut is_poisoned = false;
        for pod in slot.pods.iter_mut().filter(|pod| !pod.is_terminating) {
            let workload = &workloads[pod.workload];
            let is_attached = workload.attachment.is_some_and(|attachment| attachment.machine == id);
            if is_attached
                && (!is_tainted || workload.spec.is_tolerant)
                && !machine.writers.contains(&(pod.uid, pod.workload))
            {
                machine.writers.push((pod.uid, pod.workload));
                pod.has_run = true;
                is_poisoned |= workload.spec.is_poison && machine.power == Power::Running && !machine.is_lied_about;
            }
        }
        if is_poisoned {
            self.put_off(&[id], Span::minutes(7));
            self.schedule(Span::seconds(20), id, Change::Hang);
        }
    }

    /// The machine that a workload is writing from.
    pub fn writer(&self, workload: usize) -> Option<MachineId> {
        self.living.iter().copied().find(|&id| self.machines[id].writers.iter().any(|&(_, own)| own == workload))
    }
}
