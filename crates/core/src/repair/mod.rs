//! Whether the stack may terminate or reboot an instance that a cluster asks it to.
//!
//! The agent knows that a kubelet is silent; the stack knows the fleet. A request must pass
//! [`Policy::check`] and then take its place in the cluster's [`Budget`]. Whatever is in doubt refuses.

mod attempt;
mod budget;
mod ec2;
mod policy;
mod rehearsal;
mod situation;

use crate::open_set::open_set;

pub use attempt::Attempt;
pub use budget::{Budget, Receipt};
pub use ec2::{CallOutcome, Method, Repairer, Target};
pub use policy::{Policy, PolicyError, Surroundings};
pub use situation::{Books, Desk, Sweeps};

open_set! { growing
    /// Why an instance was not repaired.
    pub enum RepairRefusal {
        NotEnabled = "not_enabled",
        UnknownInstance = "unknown_instance",
        OtherCluster = "other_cluster",
        Managed = "managed",
        NoReplacement = "no_replacement",
        Suspended = "suspended",
        NotRunning = "not_running",
        AlreadyLeaving = "already_leaving",
        TooYoung = "too_young",
        ZoneStale = "zone_stale",
        ZoneShifted = "zone_shifted",
        BreakerOpen = "breaker_open",
        Paused = "paused",
        OverBudget = "over_budget",
        WorkloadBusy = "workload_busy",
        Protected = "protected",
        Denied = "denied",
        Ec2Failed = "ec2_failed",
    }
}

impl RepairRefusal {
    /// The reason as a sentence.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::NotEnabled => "The stack's RepairClusters does not name this cluster.",
            Self::UnknownInstance => "EC2 does not know the instance.",
            Self::OtherCluster => "The instance's tags do not give it to this cluster alone.",
            Self::Managed => "AWS manages the instance, as in EKS Auto Mode, and EKS repairs it itself.",
            Self::NoReplacement => "No Auto Scaling group or NodePool would replace the instance.",
            Self::Suspended => "The instance's group has suspended its launches, terminations or health checks.",
            Self::NotRunning => "The instance is not running.",
            Self::AlreadyLeaving => "The instance is already shutting down or terminated.",
            Self::TooYoung => "The instance is not known to have been launched over 10 minutes ago.",
            Self::ZoneStale => "No recent sweep has read the instance's zone.",
            Self::ZoneShifted => "The instance's zone is shifted, or the shifts cannot be read.",
            Self::BreakerOpen => "The breaker is open: many instances are missing from EC2 at once.",
            Self::Paused => "The cluster's repairs are paused.",
            Self::OverBudget => "The cluster has used up its RepairsPerHour, or the pool its perHour.",
            Self::WorkloadBusy => "Another repair, which the caller had not weighed, took one of the same workloads.",
            Self::Protected => "The instance has termination protection, which Rollcall never lifts.",
            Self::Denied => "IAM does not let the stack repair it; see that eks:cluster-name names the cluster.",
            Self::Ec2Failed => "EC2 failed or throttled the call. Asking again is safe.",
            Self::Other(_) => "A later release of Rollcall gave this reason.",
        }
    }
}
