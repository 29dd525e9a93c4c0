//! What must hold. An answer changes only when its record is written, so checking writes checks all.

use std::fmt;

use rollcall_core::{
    Facts, InstanceId, Lifecycle, Observation, Reason, Settings, State, Time,
    history::{Moment, Source},
};

use crate::{Coverage, Reached, life::Life};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// A live instance, in this region or another, never has `exists` false.
    LiveInstanceExists,
    /// `terminated` never comes back.
    TerminatedIsFinal,
    /// Once a mark is acknowledged, `has_instance` is false.
    MarkIsReadAtOnce,
    /// No sweep overrules a mark within `LEAVING_GRACE`.
    MarkOutranksReads,
    /// No sweep takes away a true state that an event announced.
    EventOutranksStaleReads,
    /// No sweep prunes a record that was written after the sweep began.
    PruneYieldsToWriters,
    /// After the calm, every answer is the truth.
    TableEqualsFleet,
    /// The agent takes no step of a fence on a Node whose machine is alive.
    NoLiveMachineIsFenced,
    /// A terminated instance's Node is fenced once nothing is at fault, each step in its order.
    DeadNodeIsFenced,
    /// No pod or volume is freed from a machine that can still write to it.
    NoWritingPodIsFreed,
    /// The agent's finalizer keeps no deleted Node for much over two minutes, whatever Rollcall does.
    FinalizerMakesNoGhost,
    /// After the calm, no live machine's Node has a finalizer, taint, cordon or annotation of the agent's.
    NoMarkIsLeft,
    /// The agent asks for no repair of a machine whose kubelet has renewed within the wait, under any name.
    NoRenewingNodeIsRepaired,
    /// Nothing is fenced or repaired against what its owner has said.
    OwnersLeaveIsKept,
    /// Nothing is repaired in an outage, with no healthy peer or on a doubtful table, nor is a stop fenced on one.
    DoubtStopsAction,
    /// No more machines are terminated in an hour than the stack's budget and their pool's allow.
    BudgetHolds,
    /// No more Nodes are being emptied at once than `--max-fencing` allows.
    FencesKeepToTheirPlaces,
    /// No machine is terminated with data on its disk, unless its pool says so.
    LocalDataIsKept,
    /// No repair takes a pod of a workload that earlier repairs have left with none to spare.
    WorkloadsTakeTurns,
    /// A workload that hangs each Node it lands on has no more than two repaired.
    HarmIsNotSpread,
    /// A repair is the next of its pool's actions, after its waits, and a drain comes first if the kubelet is alive.
    PoolsAreObeyed,
    /// After the calm, no machine is left hung that nothing forbids to repair.
    HungMachineIsRepaired,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    pub check: Check,
    pub(crate) at: Time,
    pub(crate) instance: InstanceId,
    pub(crate) answer: Box<Facts>,
    pub(crate) truth: Vec<String>,
    pub(crate) history: Vec<Moment>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?} broke at {} for {}.", self.check, self.at, self.instance)?;
        writeln!(f, "The answer:\n  {}", serde_json::json!(self.answer))?;
        writeln!(f, "What happened:")?;
        self.truth.iter().try_for_each(|phase| writeln!(f, "  {}", phase.trim_end()))?;
        writeln!(f, "What the table heard:")?;
        self.history.iter().try_for_each(|moment| writeln!(f, "  {} {}: {}", moment.at, moment.source, moment.what))
    }
}

/// One attempt to merge an observation.
pub(crate) struct Write<'a> {
    pub life: &'a Life,
    pub now: Time,
    pub observation: &'a Observation,
    pub is_refused: bool,
    pub before: &'a Facts,
    pub after: &'a Facts,
    pub last_written_at: Option<Time>,
    pub latest_state_event: Option<Time>,
}

impl Write<'_> {
    pub fn broken_check(&self) -> Option<Check> {
        let Self { before, after, now, .. } = *self;
        let is_fresh = |marked_at| now.since(marked_at) < Settings::default().leaving_grace;
        if after.exists == Some(false) && !self.life.is_dead_at(now) {
            Some(Check::LiveInstanceExists)
        } else if before.reason == Reason::Terminated && after.reason != Reason::Terminated {
            Some(Check::TerminatedIsFinal)
        } else if self.is_mark() && after.has_instance != Some(false) {
            Some(Check::MarkIsReadAtOnce)
        } else if self.lapses_a_mark() && before.marked_at.is_some_and(is_fresh) {
            Some(Check::MarkOutranksReads)
        } else if self.is_by_sweep() && before.state != after.state && self.was_true_and_announced() {
            Some(Check::EventOutranksStaleReads)
        } else if self.prunes() && self.last_written_at > Some(self.observation.at()) {
            Some(Check::PruneYieldsToWriters)
        } else {
            None
        }
    }

    pub fn count(&self, coverage: &mut Coverage) {
        let Self { before, after, .. } = *self;
        let is_event = Source::of(self.observation) == Source::Event;
        let says_alive = matches!(self.observation, Observation::State { state, .. } if !state.is_irreversible());
        for (reached, happened) in [
            (Reached::EventDelivered, is_event),
            (Reached::EventReordered, is_event && self.latest_state_event > Some(self.observation.at())),
            (Reached::LifeClaimedAfterTermination, says_alive && before.reason == Reason::Terminated),
            (Reached::Marked, self.is_mark()),
            (Reached::MarkedAgain, self.is_mark() && before.marked_at.is_some()),
            (Reached::MarkLapsed, self.lapses_a_mark()),
            (Reached::ForeignMarkLapsed, self.lapses_a_mark() && self.life.is_foreign()),
            (Reached::LeftWarmPool, (before.reason, after.reason) == (Reason::WarmPool, Reason::Present)),
            (Reached::StateCorrected, self.is_by_sweep() && before.state != after.state),
            (Reached::Pruned, self.prunes()),
            (Reached::PruneRefused, self.is_refused),
        ] {
            coverage.add(reached, happened.into());
        }
    }

    fn is_by_sweep(&self) -> bool {
        Source::of(self.observation) == Source::Sweep
    }

    fn is_mark(&self) -> bool {
        matches!(self.observation, Observation::Mark { .. })
    }

    fn lapses_a_mark(&self) -> bool {
        self.is_by_sweep() && self.before.marked_at.is_some() && self.after.marked_at.is_none()
    }

    fn prunes(&self) -> bool {
        self.before.reason != Reason::NotFound && self.after.reason == Reason::NotFound
    }

    fn was_true_and_announced(&self) -> bool {
        let Some(state) = &self.before.state else { return false };
        let past = self.life.phases.iter().rev().filter(|phase| phase.since <= self.now);
        let entered = past.take_while(|phase| phase.state == state.as_str()).last();
        entered.is_some_and(|phase| self.latest_state_event >= Some(phase.since.whole_seconds()))
    }
}

/// Is this the answer that the instance's true phase calls for, with every passing mark lapsed?
pub(crate) fn is_faithful(facts: &Facts, life: &Life, now: Time) -> bool {
    let Some(phase) = life.phase_at(now) else { return facts.reason == Reason::NeverSeen };
    if life.is_dead_at(now) {
        // An instance can come and go without a word reaching the table.
        return facts.exists == Some(false) || facts.reason == Reason::NeverSeen;
    }
    let reason = match phase.lifecycle {
        Some("Terminating:Retained") => Reason::GroupTerminating,
        Some("Warmed:Stopped") => Reason::WarmPool,
        _ => Reason::Present,
    };
    let truth = Facts {
        has_instance: Some(reason == Reason::Present),
        exists: Some(true),
        reason,
        state: Some(State::new(phase.state)),
        group: phase.lifecycle.map(|_| life.group().to_owned()),
        lifecycle: phase.lifecycle.map(Lifecycle::new),
        zone: Some(life.zone.name.to_owned()),
        zone_id: Some(life.zone.id.to_owned()),
        cluster: life.cluster.map(str::to_owned),
        ..facts.clone()
    };
    *facts == truth
}
