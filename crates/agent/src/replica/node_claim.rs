//! Why Karpenter is removing a Node. It records each of its reasons in a different way.

use rollcall_core::{Cause, Span, Time};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NodeClaim {
    pub node: String,
    pub provider_id: String,
    pub created_at: Option<Time>,
    pub deletion_began: Option<Time>,
    /// The reason of its `DisruptionReason` condition, while that is true.
    pub disruption: Option<String>,
    pub expire_after: Option<Span>,
    pub grace_period: Option<Span>,
    /// The annotation `karpenter.sh/nodeclaim-termination-timestamp`.
    pub terminate_by: Option<Time>,
}

impl NodeClaim {
    /// Karpenter can abandon a disruption until it deletes the claim, so nothing counts before that.
    pub fn cause(&self) -> Option<Cause> {
        let deleted = self.deletion_began?;
        // A repair sets the deadline first, to the present. Any other deletion sets it a grace period later.
        let is_repair = self.terminate_by.is_some_and(|at| at <= deleted) && self.grace_period != Some(Span::ZERO);
        let has_expired = self.created_at.zip(self.expire_after).is_some_and(|(at, life)| deleted >= at + life);
        match self.disruption.as_deref() {
            Some("Underutilized" | "Empty") => Some(Cause::Consolidation),
            Some("Drifted") => Some(Cause::Drift),
            _ if is_repair => Some(Cause::NodeRepair),
            _ => has_expired.then_some(Cause::Expiry),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_karpenters_paths_has_its_cause() {
        let hour = |count| Some(Time::from_millis(0) + Span::hours(count));
        let life = Some(Span::hours(9));
        let deleted =
            NodeClaim { created_at: hour(0), deletion_began: hour(5), expire_after: life, ..NodeClaim::default() };
        let disrupted = |reason: &str| NodeClaim { disruption: Some(reason.to_owned()), ..deleted.clone() };
        for (claim, cause) in [
            (disrupted("Empty"), Some(Cause::Consolidation)),
            (disrupted("Underutilized"), Some(Cause::Consolidation)),
            (disrupted("Drifted"), Some(Cause::Drift)),
            (NodeClaim { deletion_began: None, ..disrupted("Drifted") }, None),
            (NodeClaim { deletion_began: hour(9), ..deleted.clone() }, Some(Cause::Expiry)),
            (NodeClaim { terminate_by: hour(5), ..deleted.clone() }, Some(Cause::NodeRepair)),
            (NodeClaim { terminate_by: hour(6), ..deleted.clone() }, None),
            (NodeClaim { terminate_by: hour(5), grace_period: Some(Span::ZERO), ..deleted.clone() }, None),
            (disrupted("SomethingNew"), None),
        ] {
            assert_eq!(claim.cause(), cause, "{claim:?}");
        }
    }
}
