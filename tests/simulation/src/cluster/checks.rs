//! Holding what the agent does to the truth, which it cannot see.

use std::collections::BTreeSet;

use rollcall_core::{Reason, Span, Time};
use rollcall_recovery::{Imprint, Phase, Readiness};

use super::{
    Cluster, Fault, MachineId,
    api::Slot,
    machines::{Flaw, Machine, Power},
};
use crate::{Check, Reached};

/// Two minutes, and time for a failed write's pause to end.
const LONGEST_HOLD: Span = Span::seconds(155);

/// A replica's view can be this old, through a hung watch and a late write.
const BLINDNESS: Span = Span::seconds(60);

/// A read of the Lease can be this old when the stack is asked.
const LAST_WORD: Span = Span::seconds(8);

/// A fence keeps its place for longer than this, even if it makes no progress.
const PLACE_KEPT: Span = Span::seconds(25);

impl Cluster {
    fn require(&mut self, check: Check, holds: bool, machine: MachineId) {
        if !holds {
            self.broken.get_or_insert((check, self.now, machine));
        }
    }

    pub(super) fn check_freed(&mut self, slot: usize, pod: u64) {
        let id = self.api.slots[slot].machine;
        let is_writing = self.machines[id].writers.iter().any(|&(uid, _)| uid == pod);
        self.require(Check::NoWritingPodIsFreed, !is_writing || self.machines[id].went_unseen, id);
        self.coverage.count(if self.api.slots[slot].node.is_some() {
            Reached::PodFreed
        } else {
            Reached::DeletedNodesPodFreed
        });
    }

    pub(super) fn check_detach(&mut self, slot: usize, workload: usize) {
        let machine = &self.machines[self.api.slots[slot].machine];
        let is_writing = machine.writers.iter().any(|&(_, own)| own == workload);
        self.require(Check::NoWritingPodIsFreed, !is_writing || machine.is_abandoned, machine.serial);
    }

    pub(super) fn check_dead(&mut self, slot: usize) {
        let id = self.api.slots[slot].machine;
        self.require(Check::NoLiveMachineIsFenced, self.machines[id].power == Power::Terminated, id);
    }

    pub(super) fn check_patch(&mut self, slot: usize, to: &Imprint) {
        let own = &self.api.slots[slot];
        let Some(node) = &own.node else { return };
        let (id, before, is_opted_out) = (own.machine, node.object.imprint.fence.clone(), node.object.is_opted_out);
        if (node.object.imprint.phase(), to.phase()) == (Some(Phase::Claimed), Some(Phase::Tainted)) {
            self.check_places(slot);
        }
        match (before, &to.fence) {
            (before, Some(fence)) if before.as_ref() != Some(fence) => {
                self.require(Check::OwnersLeaveIsKept, !is_opted_out, id);
                if !fence.is_for_stop {
                    self.check_dead(slot);
                    let is_absent = self.machines[id].is_denied && self.facts(id).reason == Reason::NotFound;
                    self.coverage.add(Reached::AbsentMachineFenced, is_absent.into());
                } else if fence.phase == Phase::Claimed {
                    let is_long_stale =
                        self.faults.began(Fault::ZonesStale).is_some_and(|at| self.now.since(at) > BLINDNESS);
                    self.require(Check::DoubtStopsAction, !is_long_stale, id);
                    self.coverage.count(Reached::StoppedMachineFenced);
                }
            }
            (Some(before), None) if before.is_for_stop => {
                self.coverage.count(if before.phase == Phase::Done {
                    Reached::StoppedMachineRestored
                } else {
                    Reached::MachineStartedInMidFence
                });
            }
            _ => {}
        }
    }

    /// For a Node that is about to be tainted.
    fn check_places(&mut self, slot: usize) {
        let is_being_emptied = |other: &&Slot| {
            let Some(node) = &other.node else { return false };
            node.object.imprint.phase() == Some(Phase::Tainted)
                && self.now.since(node.claimed_at) < PLACE_KEPT
                && other.pods.iter().any(|pod| pod.bound_at < node.claimed_at)
        };
        let others = self.api.slots.iter().filter(is_being_emptied).count();
        let has_place = others < self.setup.agent.policy.max_fencing;
        self.require(Check::FencesKeepToTheirPlaces, has_place, self.api.slots[slot].machine);
    }

    /// For the agent's request.
    pub(super) fn check_repair(&mut self, id: MachineId) {
        let (machine, now) = (&self.machines[id], self.now);
        let traits = machine.traits;
        let wait = if machine.has_failed_check { Span::minutes(1) } else { self.setup.agent.policy.repair_after };
        let is_renewing = now.since(machine.renewed_at) < wait && now.since(machine.resumed_at) > LAST_WORD;
        self.require(Check::NoRenewingNodeIsRepaired, !is_renewing, id);
        self.require(Check::OwnersLeaveIsKept, !traits.forbids_repair(), id);
        let has_peer =
            self.machines.iter().any(|other| other.serial != id && now.since(other.renewed_at) <= Span::seconds(31));
        let is_outage = self.is_long_outage(|_| true)
            || self.is_long_outage(|it| it.traits.zone == traits.zone)
            || self.is_long_outage(|it| it.traits.pool == traits.pool);
        self.require(Check::DoubtStopsAction, has_peer && !is_outage, id);
    }

    fn is_long_outage(&self, is_in_scope: impl Fn(&Machine) -> bool) -> bool {
        let here = || self.machines.iter().filter(|it| is_in_scope(it));
        let is_lately = |at: Time| self.now.since(at) < BLINDNESS;
        // Machines that went lately may still be in a replica's count of the whole.
        let all = here().filter(|it| it.power != Power::Terminated || is_lately(it.powered_at.max(it.unheard_until)));
        let is_silent = |it: &&Machine| {
            let is_known_on = it.power == Power::Running && !is_lately(it.powered_at.max(it.unheard_until));
            self.api.node_of(it).filter(|_| is_known_on && !it.is_lied_about).is_some_and(|node| {
                node.object.readiness == Readiness::Unknown && node.object.machine.is_not_ready_for(BLINDNESS, self.now)
            })
        };
        let silent = here().filter(is_silent).count();
        silent >= 3 && silent * 5 > all.count()
    }

    /// For the stack's call to EC2, whoever asked for it.
    pub(super) fn check_termination(&mut self, id: MachineId) {
        let Machine { traits, power, launched_at, .. } = self.machines[id];
        let is_stopped = matches!(power, Power::Stopping | Power::Stopped);
        let is_young = self.now.since(launched_at) <= Span::minutes(10);
        let has_flaw = traits.flaw.is_some_and(|flaw| flaw != Flaw::Young);
        self.require(Check::OwnersLeaveIsKept, !is_stopped && !is_young && !has_flaw, id);
        let is_doubtful =
            [Fault::ZonesStale, Fault::ZoneShifted(traits.zone)].into_iter().any(|it| self.faults.has(it));
        self.require(Check::DoubtStopsAction, !is_doubtful && self.stack.ledger.breaker.is_empty(), id);

        let recent = self.stack.terminations.iter().filter(|(at, _)| self.now.since(*at) < Span::hours(1));
        let machines: BTreeSet<_> = recent.map(|(_, id)| id).collect();
        self.require(Check::BudgetHolds, machines.len() <= self.setup.repairs_per_hour as usize, id);
    }

    pub(super) fn check_holds(&mut self) {
        let is_overdue = |began: Time| self.now.since(began.max(self.faults.kubernetes_troubled_until)) > LONGEST_HOLD;
        let ghost = self.api.slots.iter().find(|slot| {
            slot.node
                .as_ref()
                .is_some_and(|node| node.object.imprint.is_held && node.object.deletion_began.is_some_and(is_overdue))
        });
        if let Some(slot) = ghost {
            self.require(Check::FinalizerMakesNoGhost, false, slot.machine);
        }
    }

    /// The first machine whose Node is not as it should be once all is calm, and the check that this breaks.
    pub(super) fn first_untidy(&self) -> Option<(Check, MachineId)> {
        self.api.slots.iter().find_map(|slot| {
            let node = slot.node.as_ref()?;
            if self.machines[slot.machine].power == Power::Terminated {
                (!node.object.is_opted_out).then_some((Check::DeadNodeIsFenced, slot.machine))
            } else {
                let has_lost_or_gained_cordon =
                    node.object.is_unschedulable != self.machines[slot.machine].traits.is_cordoned;
                (node.is_tainted || has_lost_or_gained_cordon || node.object.imprint != Imprint::default())
                    .then_some((Check::NoMarkIsLeft, slot.machine))
            }
        })
    }
}
