//! Why an instance went, and who did it. None of it decides an answer.
//!
//! Several sources each give a [`Clue`], so one lost event does not lose the cause. A record keeps the
//! clues, and the cause is chosen among them when the record is read, so their order cannot matter.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{NoticeKind, Span, Time, open_set::open_set, source::Source};

/// A warning or a call that the instance outlived by longer than this does not explain its end.
pub(crate) const RELEVANT_FOR: Span = Span::minutes(30);

/// How long after its end a call may be dated, by another clock, and still have caused it.
const LATEST_CALL: Span = Span::minutes(1);

const CLUES_PER_SOURCE: usize = 8;

const LAUNCH_ERRORS: [&str; 5] = [".Insufficient", ".InternalError", ".Invalid", ".Unsupported", "LimitExceeded"];

open_set! { growing
    /// Why an instance is leaving or gone. Of several causes, the one listed first is the root.
    pub enum Cause {
        SpotInterruption = "spot_interruption",
        CapacityReservationInterruption = "capacity_reservation_interruption",
        ScheduledChange = "scheduled_change",
        LaunchFailure = "launch_failure",
        InstanceShutdown = "instance_shutdown",
        /// Rollcall terminated it, because its kubelet was silent.
        Repair = "repair",
        HealthCheck = "health_check",
        InstanceRefresh = "instance_refresh",
        MaxLifetime = "max_lifetime",
        Rebalance = "rebalance",
        ScaleIn = "scale_in",
        /// It was stopped or hibernated by a call, and never ran again. A group's own reasons come first,
        /// because a group stops the instances of its warm pool.
        StopCall = "stop_call",
        /// Karpenter's own repair.
        NodeRepair = "node_repair",
        Consolidation = "consolidation",
        Drift = "drift",
        Expiry = "expiry",
        TerminateCall = "terminate_call",
    }
}

impl Cause {
    /// The cause as a noun phrase, for sentences such as "It went because of …".
    pub fn in_words(&self) -> &str {
        match self {
            Self::SpotInterruption => "a spot interruption",
            Self::CapacityReservationInterruption => "the end of its capacity reservation",
            Self::ScheduledChange => "maintenance that AWS scheduled",
            Self::LaunchFailure => "a failed launch",
            Self::InstanceShutdown => "a shutdown from its own operating system",
            Self::HealthCheck => "a failed health check",
            Self::InstanceRefresh => "an instance refresh",
            Self::MaxLifetime => "its group's maximum instance lifetime",
            Self::Rebalance => "its group's rebalancing",
            Self::ScaleIn => "a scale-in",
            Self::Repair => "Rollcall's repair of its silent Node",
            Self::NodeRepair => "Karpenter's node repair",
            Self::Consolidation => "Karpenter's consolidation",
            Self::Drift => "drift from its NodePool or EC2NodeClass",
            Self::Expiry => "its NodeClaim's expiry",
            Self::StopCall => "a stop call",
            Self::TerminateCall => "a terminate call",
            Self::Other(name) => name.as_str(),
        }
    }

    /// From the code of the `StateReason` that EC2 lists for an instance that is shutting down or terminated.
    pub fn from_state_reason(code: &str) -> Option<Self> {
        Some(match code {
            "Server.SpotInstanceTermination" | "Server.SpotInstanceShutdown" => Self::SpotInterruption,
            "Server.ScheduledStop" => Self::ScheduledChange,
            "Client.InstanceInitiatedShutdown" => Self::InstanceShutdown,
            "Client.UserInitiatedShutdown" => Self::TerminateCall,
            "Client.UserInitiatedHibernate" => Self::StopCall,
            // EC2 passes on the error of whatever the launch needed, such as `Client.InvalidKMSKey.InvalidState`.
            _ if LAUNCH_ERRORS.iter().any(|part| code.contains(part)) => Self::LaunchFailure,
            _ => return None,
        })
    }

    /// From the same code, for an instance that is stopping or stopped.
    pub(crate) fn from_stop_reason(code: &str) -> Option<Self> {
        Self::from_state_reason(code).map(|cause| if cause == Self::TerminateCall { Self::StopCall } else { cause })
    }

    /// Can a note give it? The others rest on AWS's word, or the stack's own.
    pub fn is_karpenters(self) -> bool {
        matches!(self, Self::NodeRepair | Self::Consolidation | Self::Drift | Self::Expiry)
    }

    /// From the `Cause` of an Auto Scaling activity, which is prose. AWS publishes no list of these, so the
    /// history keeps the text too.
    pub(crate) fn from_activity(text: &str) -> Option<Self> {
        const PHRASES: [(&str, Option<Cause>); 19] = [
            // The group only noticed that something else had ended the instance.
            ("been terminated or stopped", None),
            ("capacity block", Some(Cause::CapacityReservationInterruption)),
            ("capacity reservation", Some(Cause::CapacityReservationInterruption)),
            ("launch failure", Some(Cause::LaunchFailure)),
            ("max instance lifetime", Some(Cause::MaxLifetime)),
            ("warm pool size", Some(Cause::ScaleIn)),
            ("interruption notice", Some(Cause::SpotInterruption)),
            ("rebalance recommendation", Some(Cause::Rebalance)),
            ("balanc", Some(Cause::Rebalance)),
            ("instance refresh", Some(Cause::InstanceRefresh)),
            ("maximum instance lifetime", Some(Cause::MaxLifetime)),
            ("scheduled event", Some(Cause::ScheduledChange)),
            ("ec2 scheduled", Some(Cause::ScheduledChange)),
            ("health check", Some(Cause::HealthCheck)),
            ("health-check", Some(Cause::HealthCheck)),
            ("status check", Some(Cause::HealthCheck)),
            ("shrinking the capacity", Some(Cause::ScaleIn)),
            ("difference between desired and actual capacity", Some(Cause::ScaleIn)),
            ("user request", Some(Cause::TerminateCall)),
        ];
        // What comes earlier can quote the names of users' alarms and policies.
        let (earlier, reason) = text.rsplit_once("taken out of service")?;
        let reason = reason.to_ascii_lowercase();
        match PHRASES.iter().find(|(phrase, _)| reason.contains(phrase))?.1 {
            // A group rebalances by launching first, and then shrinking to its desired size.
            Some(Self::ScaleIn) if earlier.contains("were launched to balance instances") => Some(Self::Rebalance),
            cause => cause,
        }
    }

    /// The cause that a warning foretells. A rebalance recommendation foretells none.
    pub(crate) fn from_notice(kind: NoticeKind) -> Option<Self> {
        match kind {
            NoticeKind::SpotInterruption => Some(Self::SpotInterruption),
            NoticeKind::CapacityReservationInterruption => Some(Self::CapacityReservationInterruption),
            NoticeKind::ScheduledChange => Some(Self::ScheduledChange),
            NoticeKind::RebalanceRecommendation | NoticeKind::Other(_) => None,
        }
    }
}

/// One source's word on why an instance is going, or on who asked for it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Clue {
    pub at: Time,
    pub source: Source,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// As CloudTrail or API Gateway authenticated it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
}

/// The latest few clues from each source.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Clues(pub BTreeSet<Clue>);

impl Clues {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// However often a mark is repeated, the clue of the first stays.
    pub fn insert(&mut self, clue: Clue, first_marked_at: Option<Time>) {
        let source = clue.source;
        self.0.insert(clue);
        let may_go = |clue: &&Clue| source != Source::Mark || Some(clue.at) != first_marked_at;
        let oldest = self.of(source).filter(may_go).rev().nth(CLUES_PER_SOURCE).cloned();
        if let Some(oldest) = oldest {
            self.0.remove(&oldest);
        }
    }

    /// Without the calls that came too late to have ended it, and the marks that are void.
    pub fn that_count(
        &self,
        ended_at: Option<Time>,
        marks_count_from: Option<Time>,
    ) -> impl Iterator<Item = &Clue> + Clone {
        self.0.iter().filter(move |clue| {
            let is_call = clue.caller.is_some() || clue.cause == Some(Cause::Repair);
            let is_late = is_call && ended_at.is_some_and(|at| clue.at > at + LATEST_CALL);
            let is_void = clue.source == Source::Mark && Some(clue.at) < marks_count_from;
            !is_late && !is_void
        })
    }

    /// Oldest first.
    pub fn of(&self, source: Source) -> impl DoubleEndedIterator<Item = &Clue> {
        self.0.iter().filter(move |clue| clue.source == source)
    }
}

/// The root cause among the clues dated `since` or later, and the `others` that the record gives.
///
/// A retirement is announced weeks ahead. While it is pending it explains an end that is otherwise
/// only a call or a failed check, but not a scale-in that happened to come first.
pub(crate) fn root_cause<'a>(
    mut clues: impl Iterator<Item = &'a Clue> + Clone,
    since: Time,
    others: impl Iterator<Item = Cause>,
    may_retire: bool,
) -> Option<Cause> {
    let recent = clues.clone().filter(|clue| clue.at >= since).filter_map(|clue| clue.cause);
    let is_retiring = may_retire && clues.any(|clue| clue.cause == Some(Cause::ScheduledChange));
    match recent.chain(others).min() {
        None | Some(Cause::TerminateCall | Cause::StopCall | Cause::HealthCheck) if is_retiring => {
            Some(Cause::ScheduledChange)
        }
        root => root,
    }
}

/// Who asked for a repair since then, or else the first caller that CloudTrail named, or else the first that
/// made a mark. Later calls are consequences: a group or the stack terminates what somebody else asked it to.
pub(crate) fn first_caller<'a>(clues: impl Iterator<Item = &'a Clue>, since: Time) -> Option<&'a str> {
    let callers = clues.filter(|clue| clue.at >= since).filter_map(|clue| Some((clue.caller.as_deref()?, clue)));
    let first = callers.min_by_key(|&(caller, clue)| {
        let is_group = caller.contains("/AWSServiceRoleForAutoScaling");
        (clue.cause != Some(Cause::Repair), is_group, clue.source == Source::Mark)
    });
    first.map(|(caller, _)| caller)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_activity_is_explained_by_why_its_instance_was_taken_out_of_service() {
        for (reason, expected) in [
            ("a difference between desired and actual capacity, shrinking the capacity from 6 to 5", Some("scale_in")),
            ("a user request, shrinking the capacity from 3 to 2", Some("scale_in")),
            ("a user request", Some("terminate_call")),
            ("an instance refresh", Some("instance_refresh")),
            ("an ELB system health check failure", Some("health_check")),
            ("a user health-check", Some("health_check")),
            ("an EC2 instance status checks failure", Some("health_check")),
            ("an EC2 Spot Instance interruption notice", Some("spot_interruption")),
            ("an EC2 instance rebalance recommendation", Some("rebalance")),
            ("an EC2 health check indicating it has been terminated or stopped", None),
            ("an EC2 scheduled reboot", Some("scheduled_change")),
            ("an EBS volume health check failure", Some("health_check")),
            ("a launch failure", Some("launch_failure")),
            ("a Capacity Reservation interruption notice", Some("capacity_reservation_interruption")),
            ("a difference between desired and actual warm pool size", Some("scale_in")),
            ("something new", None),
        ] {
            let text =
                format!("Alarm instance refresh fired. An instance was taken out of service in response to {reason}.");
            assert_eq!(Cause::from_activity(&text), expected.map(Cause::from), "{reason}");
        }
        assert_eq!(Cause::from_activity("An instance was started in response to an instance refresh."), None);
        let rebalanced = "At 02:00 instances were launched to balance instances in zones a with other zones. At 02:01 \
                          an instance was taken out of service in response to a difference between desired and actual capacity.";
        assert_eq!(Cause::from_activity(rebalanced), Some(Cause::Rebalance));
    }
}
