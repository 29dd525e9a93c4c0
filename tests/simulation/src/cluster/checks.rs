//! Holding what the agent does to the truth, which it cannot see.

use rollcall_agent::{
    FencePhase,
    replica::{Marks, Readiness},
};
use rollcall_core::{Span, Time};

use super::{Cluster, Fault, MachineId, machines::Power};
use crate::{Check, Reached};

/// Two minutes, and time for a failed write's pause to end.
const LONGEST_HOLD: Span = Span::seconds(155);

/// A replica's view can be this old, through a hung watch and a late write.
const BLINDNESS: Span = Span::seconds(60);

/// A read of the Lease can be this old when the stack is asked.
const LAST_WORD: Span = Span::seconds(8);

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
        self.coverage.count(Reached::AttachmentDeleted);
    }

    pub(super) fn check_dead(&mut self, slot: usize) {
        let id = self.api.slots[slot].machine;
        self.require(Check::NoLiveMachineIsFenced, self.machines[id].power == Power::Terminated, id);
    }

    pub(super) fn check_marks(&mut self, slot: usize, to: &Marks) {
        let own = &self.api.slots[slot];
        let Some(node) = &own.node else { return };
        let (id, before, is_opted_out) = (own.machine, node.object.marks.fence.clone(), node.object.is_opted_out);
        match (before, &to.fence) {
            (before, Some(fence)) if before.as_ref() != Some(fence) => {
                self.require(Check::OwnersLeaveIsKept, !is_opted_out, id);
                if !fence.is_for_stop {
                    self.check_dead(slot);
                } else if fence.phase == FencePhase::Claimed {
                    let is_long_stale =
                        self.faults.began(Fault::ZonesStale).is_some_and(|at| self.now.since(at) > BLINDNESS);
                    self.require(Check::DoubtStopsAction, !is_long_stale, id);
                    self.coverage.count(Reached::StoppedMachineFenced);
                }
            }
            (Some(before), None) if before.is_for_stop => {
                self.coverage.count(if before.phase == FencePhase::Done {
                    Reached::StoppedMachineRestored
                } else {
                    Reached::MachineStartedInMidFence
                });
            }
            _ => {}
        }
    }

    pub(super) fn check_repair(&mut self, id: MachineId) {
        let (machine, now) = (&self.machines[id], self.now);
        let traits = machine.traits;
        let is_renewing = now.since(machine.renewed_at) < Span::minutes(1) && now.since(machine.resumed_at) > LAST_WORD;
        self.require(Check::NoRenewingNodeIsRepaired, !is_renewing, id);
        self.require(Check::OwnersLeaveIsKept, !traits.forbids_repair(), id);
        let has_peer =
            self.machines.iter().any(|other| other.serial != id && now.since(other.renewed_at) <= Span::seconds(31));
        self.require(
            Check::DoubtStopsAction,
            has_peer && !self.is_long_outage(None) && !self.is_long_outage(Some(traits.zone)),
            id,
        );
    }

    fn is_long_outage(&self, zone: Option<usize>) -> bool {
        let here = self
            .api
            .slots
            .iter()
            .filter(|slot| zone.is_none_or(|zone| self.machines[slot.machine].traits.zone == zone));
        // Nodes that went lately may still be in a replica's count of the whole.
        let all =
            here.clone().filter(|slot| slot.node.is_some() || self.now.since(slot.deleted_at) < BLINDNESS).count();
        let lately_gone = self
            .machines
            .iter()
            .filter(|it| it.power == Power::Terminated && self.now.since(it.powered_at) < BLINDNESS)
            .count();
        let nodes = here.filter_map(|slot| slot.node.as_ref());
        let silent = nodes
            .filter(|node| {
                node.object.readiness == Readiness::Unknown && node.machine.is_not_ready_for(BLINDNESS, self.now)
            })
            .count();
        silent >= 3 && silent * 5 > all + lately_gone
    }

    pub(super) fn check_budget(&mut self, id: MachineId) {
        let recent = self.stack.terminations.iter().filter(|(at, _)| self.now.since(*at) < Span::hours(1));
        let machines: std::collections::BTreeSet<_> = recent.map(|(_, id)| id).collect();
        self.require(Check::BudgetHolds, machines.len() <= self.setup.repairs_per_hour as usize, id);
    }

    pub(super) fn check_holds(&mut self) {
        let is_overdue = |began: Time| self.now.since(began.max(self.faults.kubernetes_troubled_until)) > LONGEST_HOLD;
        let ghost = self.api.slots.iter().find(|slot| {
            slot.node
                .as_ref()
                .is_some_and(|node| node.object.marks.is_held && node.object.deletion_began.is_some_and(is_overdue))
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
                (node.is_tainted || node.object.marks != Marks::default())
                    .then_some((Check::NoMarkIsLeft, slot.machine))
            }
        })
    }
}
