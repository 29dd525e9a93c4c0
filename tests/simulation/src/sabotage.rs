//! Taking one safeguard away. The core has no switches: each of these falsifies what it is given.

use clap::ValueEnum;
use rollcall_core::{
    Observation, Settings, Span, Time,
    entry::{Guard, Proposal},
    sweep::{Plan, Survey, Sweep},
};

use crate::{Entries, Part, aws::Replies};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Sabotage {
    /// Call a listing complete although a page of it failed.
    TrustPartialListings,
    /// Take absence from the listing as a denial.
    SkipLookUps,
    /// Disregard a group's word for an instance that EC2 denies.
    IgnoreGroups,
    /// Prune at the first denial.
    ZeroAbsenceGrace,
    /// Let absence clocks run through gaps in the sweeps.
    HideGaps,
    /// Report a write that would have stopped an absence clock as done, although it failed.
    HideLostWrites,
    /// Report that no zone is shifted.
    HideShifts,
    /// Take unreadable shifts for none.
    AssumeNoShifts,
    /// Force every sweep past the breaker.
    AlwaysForce,
    /// Keep each sweep from knowing which scopes the last left open.
    ForgetBreaker,
    /// Write a prune whatever the record's version.
    DropVersionGuard,
    /// Keep the plan from knowing when records were written.
    HideWriteTimes,
    /// Take every read as current.
    ZeroReadLag,
    /// Let any read overrule a mark.
    ZeroLeavingGrace,
    /// Keep no tombstones.
    ZeroTombstoneTtl,
    /// Acknowledge a mark that failed to be written.
    DropMarks,
    /// Leave an open breaker to itself after the calm.
    NeverForce,
    /// Let AWS lie for a minute longer than the bound allows.
    LieLonger,
    /// Take what is left of a cut reply for all of it.
    AcceptCutReplies,
    /// Take a page token that repeats for the end of the listing.
    EndAtRepeatedToken,
    /// Take a warm pool that cannot be read for an empty one.
    TakeUnreadPoolsForEmpty,
    /// Let an absence clock run on through a sweep that could not ask for its instance.
    KeepUnconfirmedClocks,
    /// Sweep from memory although another process has started absence clocks.
    RecallWhileClocksRun,
    /// Believe an event that is dated after its arrival.
    TrustFutureDates,

    // The rest act on the cluster.
    /// Tell the agent that every instance is terminated.
    DropFirstWitness,
    /// Tell the agent that no Lease ever changes.
    DropSecondWitness,
    /// Have the agent forget that a kubelet disproved Rollcall.
    ForgetDisproofs,
    /// Keep the agent from hearing that EC2 has said `terminated` again.
    HideSecondTerminations,
    /// Show every Node that is not Ready as having been so for long.
    BackdateNotReady,
    /// Show every Lease as long unrenewed.
    BackdateLeases,
    /// Hide which instance a kubelet's second Node names.
    HideTwins,
    /// Show Fargate Nodes as EC2 machines.
    CountFargate,
    /// Show every machine as of one pool and one group.
    HidePools,
    /// Give the agent more places than `--max-fencing`.
    IgnoreMaxFencing,
    /// Answer the agent while the API server turns kubelets away, as a client's silent retries seem to.
    HideBrownouts,
    /// Show every Lease with the usual duration.
    HideLongLeases,
    /// Wait no longer for a kubelet that has contradicted Rollcall than for any other.
    ShortenUsualLeases,
    /// Show a Ready condition of `False` as `Unknown`.
    TakeNotReadyForSilent,
    /// Keep the agent from seeing that a Node's deletion has begun.
    HideDeletions,
    /// Say that no instance can hibernate.
    HideHibernation,
    /// Date every renewal before every stop.
    HideRenewalDates,
    /// Show every pod as terminating already.
    SkipGracefulDeletes,
    /// Say that the table is fresh when it is not.
    ClaimFreshZones,
    /// Show one healthy Node as silent.
    FreezeALease,
    HideCordons,
    HideOptOuts,
    HideDoNotDisrupt,
    HideLocalVolumes,
    /// Show every Node as having been Ready.
    ClaimReadiness,
    /// Show all but two silent Nodes as merely not Ready.
    HideOutages,
    /// Show a Node that does not exist, and always renews.
    InventAPeer,
    /// Have the stack forget its earlier repairs.
    ForgetBudget,
    /// Show the stack every instance as the asking cluster's.
    ClaimOwnership,
    ClaimReplacements,
    HideSuspensions,
    /// Show the stack every instance as launched long ago.
    BackdateLaunches,
    /// Show the stack a stopped instance as running.
    HideStops,
    /// Keep a repair from seeing the shifts.
    RepairInShifts,
    /// Keep a repair from seeing the breaker.
    RepairPastBreaker,
    /// Keep a repair from seeing that the table is stale.
    RepairWhileStale,
    HideHostPaths,
    HidePodsDoNotDisrupt,
    /// Show every workload as able to spare all its pods.
    HideDisruptionBudgets,
    /// Keep the stack from knowing what a repair takes, so that replicas race.
    DropTakings,
    /// Show every pod as having no owner.
    HideOwners,
    /// Show every Node without its labels.
    HideLabels,
    /// Keep the stack from knowing a pool's budget.
    DropPoolBudgets,
    /// Show every reboot as half an hour old.
    BackdateReboots,
    /// Show every pod of a Node that is being drained as evicted.
    SkipEvictions,
    /// Show a local volume on every Node.
    InventLocalVolumes,
}

impl Sabotage {
    pub(crate) fn part(self) -> Part {
        if self as u8 >= Self::DropFirstWitness as u8 { Part::Cluster } else { Part::Table }
    }

    pub(crate) fn falsify_settings(self, settings: &mut Settings) {
        match self {
            Self::ZeroAbsenceGrace => settings.absence_grace = Span::ZERO,
            Self::ZeroReadLag => settings.read_lag = Span::ZERO,
            Self::ZeroLeavingGrace => settings.leaving_grace = Span::ZERO,
            Self::ZeroTombstoneTtl => settings.tombstone_ttl = Span::ZERO,
            _ => {}
        }
    }

    pub(crate) fn falsify_plan_inputs(
        self,
        sweep: &mut Sweep,
        entries: &mut Entries,
        survey: &mut Survey,
        replies: &Replies,
    ) {
        let long_ago = Time::from_millis(0);
        match self {
            Self::TrustPartialListings => {
                survey.listed = Some(survey.instances.len());
                survey.denied.extend(entries.keys().filter(|id| !survey.instances.contains_key(id)).cloned());
            }
            Self::SkipLookUps => {
                survey.instances.retain(|id, _| !replies.found_by_id.contains(id));
                survey.denied.extend(replies.found_by_id.iter().cloned());
            }
            Self::IgnoreGroups => survey.members.retain(|id, _| survey.instances.contains_key(id)),
            Self::HideGaps => sweep.watched_since = long_ago,
            Self::HideShifts => survey.shifts.iter_mut().for_each(Vec::clear),
            Self::AssumeNoShifts => survey.shifts = survey.shifts.take().or(Some(Vec::new())),
            Self::AlwaysForce => sweep.force = true,
            Self::ForgetBreaker => sweep.breaker.clear(),
            Self::HideWriteTimes => entries.values_mut().for_each(|entry| entry.written_at = long_ago),
            _ => {}
        }
    }

    pub(crate) fn falsify_plan(self, plan: &mut Plan, survey: &Survey) {
        if self == Self::KeepUnconfirmedClocks {
            plan.urgent.retain(|(id, step)| {
                !matches!(step.observation, Observation::Held { .. }) || survey.denied.contains(id)
            });
        }
    }

    pub(crate) fn falsify_proposal(self, proposal: &mut Proposal) {
        match (self, &proposal.observation) {
            (Self::DropVersionGuard, _) => proposal.guard = None,
            (Self::DropMarks, Observation::Mark { .. }) => proposal.guard = Some(Guard::Version(u64::MAX)),
            _ => {}
        }
    }
}
