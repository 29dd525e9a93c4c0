//! The owner's leave, and the guards that hold even with it.

use std::collections::BTreeMap;

use super::{Budget, RepairRefusal, Target};
use crate::{
    Span, Time,
    api::{RepairAction, RepairReply, RepairRequest, RepairStatus},
    text::clip,
};

/// A younger machine may still be booting, and its replacement would likely hang in the same way.
const YOUNGEST: Span = Span::minutes(10);

/// Some types take 5 minutes to shut down in good order.
const STUCK_AFTER: Span = Span::minutes(5);

/// An owner who has suspended one of these wants the group's machines kept, or would get no other.
const NEEDED_PROCESSES: [&str; 4] = ["Launch", "Terminate", "HealthCheck", "ReplaceUnhealthy"];

const DEFAULT_PER_HOUR: u32 = 3;

/// A cluster's budget is one item, which this keeps small.
const MAX_PER_HOUR: u32 = 1000;

const CLUSTERS: &str = "REPAIR_CLUSTERS";
const PER_HOUR: &str = "REPAIRS_PER_HOUR";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Policy {
    /// The clusters whose instances may be terminated.
    pub clusters: Vec<String>,
    /// For each cluster.
    pub per_hour: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("{PER_HOUR}: {0:?} is not a whole number from 1 to {MAX_PER_HOUR}")]
pub struct PolicyError(String);

/// What the stack knows beyond the instance itself. The default refuses.
#[derive(Debug, Clone, Default)]
pub struct Surroundings {
    pub is_zone_fresh: bool,
    /// Also true if the shifts could not be read.
    pub is_zone_shifted: bool,
    pub is_breaker_open: bool,
    /// When the table first had the instance as `shutting-down`.
    pub shutting_down_since: Option<Time>,
}

impl Default for Policy {
    fn default() -> Self {
        Self::new(Vec::new(), DEFAULT_PER_HOUR)
    }
}

impl Policy {
    pub fn new(clusters: Vec<String>, per_hour: u32) -> Self {
        Self { clusters, per_hour }
    }

    /// Reads each setting by name. One that `lookup` lacks takes its default.
    pub fn read(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, PolicyError> {
        let names = lookup(CLUSTERS).unwrap_or_default();
        let clusters = names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned);
        let per_hour = lookup(PER_HOUR).map_or(Ok(DEFAULT_PER_HOUR), |text| {
            let count = text.trim().parse().ok().filter(|count| (1..=MAX_PER_HOUR).contains(count));
            count.ok_or_else(|| PolicyError(clip(&text, 64)))
        })?;
        Ok(Self::new(clusters.collect(), per_hour))
    }

    /// Each setting by name, written so that [`Policy::read`] reads it back.
    pub fn describe(&self) -> BTreeMap<String, String> {
        [(CLUSTERS.to_owned(), self.clusters.join(",")), (PER_HOUR.to_owned(), self.per_hour.to_string())].into()
    }

    pub fn covers(&self, cluster: &str) -> bool {
        self.clusters.iter().any(|name| name == cluster)
    }

    /// The reply to a request that needs no look at an instance.
    pub fn answer_at_once(&self, cluster: &str, request: &RepairRequest) -> Option<RepairReply> {
        if self.covers(cluster) {
            return request.is_probe().then(RepairReply::allowed);
        }
        let mut reply = RepairReply::refused(RepairRefusal::NotEnabled);
        if !self.clusters.is_empty() {
            let named = clip(&self.clusters.join(","), 300);
            reply.message = format!("{} It is {named}, and each deploy replaces the whole list.", reply.message);
        }
        Some(reply)
    }

    pub fn status(&self, cluster: &str, budget: &Budget, now: Time) -> RepairStatus {
        let (enabled, per_hour, pause) = (self.covers(cluster), self.per_hour, budget.pause(now).cloned());
        RepairStatus { cluster: cluster.to_owned(), enabled, used: budget.used(per_hour, now), per_hour, pause }
    }

    /// Every guard but the budget. `target` is `None` if EC2 does not know the instance.
    pub fn check(
        &self,
        cluster: &str,
        action: RepairAction,
        target: Option<&Target>,
        around: &Surroundings,
        now: Time,
    ) -> Result<(), RepairRefusal> {
        use RepairRefusal as Refusal;
        let require = |holds: bool, refusal| if holds { Ok(()) } else { Err(refusal) };
        let has_lasted = |since: Option<Time>, span| since.is_some_and(|since| now.since(since) > span);

        require(self.covers(cluster), Refusal::NotEnabled)?;
        let target = target.ok_or(Refusal::UnknownInstance)?;
        // Before the tags, which a terminated instance soon loses.
        require(!target.state.is_terminated(), Refusal::AlreadyLeaving)?;
        require(target.owner.as_deref() == Some(cluster), Refusal::OtherCluster)?;
        require(!target.is_managed, Refusal::Managed)?;
        let is_reboot = action == RepairAction::Reboot;
        if target.state.is_irreversible() {
            require(!is_reboot && has_lasted(around.shutting_down_since, STUCK_AFTER), Refusal::AlreadyLeaving)?;
        } else {
            require(target.state.is_running(), Refusal::NotRunning)?;
        }
        require(target.has_replacement || is_reboot, Refusal::NoReplacement)?;
        require(!target.suspended.iter().any(|process| NEEDED_PROCESSES.contains(&&**process)), Refusal::Suspended)?;
        require(has_lasted(target.launched_at, YOUNGEST), Refusal::TooYoung)?;
        require(around.is_zone_fresh, Refusal::ZoneStale)?;
        require(!around.is_zone_shifted, Refusal::ZoneShifted)?;
        require(!around.is_breaker_open, Refusal::BreakerOpen)
    }
}
