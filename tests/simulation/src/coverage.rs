//! How often each situation arose. A check that was never at risk proves nothing.

use std::{collections::BTreeMap, fmt, iter::Sum};

use clap::ValueEnum;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Reached {
    EventDelivered,
    EventLost,
    EventRepeated,
    EventReordered,
    EventFromTheFuture,
    LifeClaimedAfterTermination,
    Marked,
    MarkedAgain,
    MarkLapsed,
    ForeignMarkLapsed,
    LeftWarmPool,
    Sweep,
    SweepForced,
    SweepFromMemory,
    MemoryOutOfDate,
    SweepCrashed,
    SweepWriteLost,
    ListingPartial,
    ListingEmpty,
    ReplyCut,
    TokenRepeated,
    OutOfTime,
    PoolUnreadable,
    ZoneReadDuringOutage,
    FoundOnlyById,
    StateCorrected,
    LiveInstanceDenied,
    LieTakenToTheBound,
    HeldUnconfirmed,
    HeldByGroup,
    HeldByGrace,
    HeldByShift,
    HeldByUnreadableShifts,
    HeldByBreaker,
    Pruned,
    PruneRefused,
    SettledUnaided,
    SettledByForce,
    KubeletDisprovedRollcall,
    AbsentMachineFenced,
    StandInMade,
    KubeletRegisteredAgain,
    PodFreed,
    DeletedNodesPodFreed,
    PodBoundToFencedNode,
    AttachmentDeleted,
    NodeDeletedByAgent,
    CloudControllerHeldOff,
    CloudControllerWon,
    NameUsedAgain,
    StoppedMachineFenced,
    StoppedMachineRestored,
    MachineStartedInMidFence,
    MachineRepaired,
    MachineRebooted,
    RebootEscalated,
    DrainedMachineRepaired,
    RepairWaitedItsTurn,
    WorkloadSuspected,
    HungMachineRepairedInCalm,
    RepairOverBudget,
    RepairRefusedByGuard,
    ManyWentSilent,
    ReplicaRestarted,
    WatchHung,
    RequestLandedLate,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Coverage(BTreeMap<Reached, u64>);

impl Coverage {
    pub fn never_reached(&self) -> Vec<Reached> {
        Reached::value_variants().iter().copied().filter(|reached| !self.0.contains_key(reached)).collect()
    }

    pub(crate) fn count(&mut self, reached: Reached) {
        self.add(reached, 1);
    }

    pub(crate) fn add(&mut self, reached: Reached, times: u64) {
        if times > 0 {
            *self.0.entry(reached).or_default() += times;
        }
    }
}

impl Sum for Coverage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.flat_map(|part| part.0).for_each(|(reached, times)| total.add(reached, times));
        total
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for reached in Reached::value_variants() {
            let name = reached.to_possible_value().ok_or(fmt::Error)?.get_name().replace('-', " ");
            writeln!(f, "{:>12}  {name}", self.0.get(reached).unwrap_or(&0))?;
        }
        Ok(())
    }
}
