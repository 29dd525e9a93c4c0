//! Holding what the agent does to the truth, which it cannot see.

use rollcall_core::{Reason, Span, Time};
use rollcall_recovery::{Imprint, Phase};

use super::{Cluster, Fault, MachineId, api::Slot, machines::Power};
use crate::{Check, Reached};

/// Two minutes, and time for a failed write's pause to end.
const LONGEST_HOLD: Span = Span::seconds(155);

/// A replica's view can be this old, through a hung watch and a late write.
pub(super) const BLINDNESS: Span = Span::seconds(60);

/// A fence keeps its place for longer than this, even if it makes no progress.
const PLACE_KEPT: Span = Span::seconds(25);

impl Cluster {
    pub(super) fn require(&mut self, check: Check, holds: bool, machine: MachineId) {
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
            } else if self.machines[slot.machine].is_hung {
                self.is_repairable(slot.machine).then_some((Check::HungMachineIsRepaired, slot.machine))
            } else {
                let has_lost_or_gained_cordon =
                    node.object.is_unschedulable != self.machines[slot.machine].traits.is_cordoned;
                // That it holds data stays noted until it is well.
                let holds_data = node.object.imprint.holds_data.clone().filter(|_| !node.object.is_ready());
                (node.is_tainted
                    || has_lost_or_gained_cordon
                    || node.object.imprint != Imprint { holds_data, ..Imprint::default() })
                .then_some((Check::NoMarkIsLeft, slot.machine))
            }
        })
    }
}
