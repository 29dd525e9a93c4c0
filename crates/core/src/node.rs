//! Judging a Kubernetes Node by what Rollcall says. `ghosts` and the agent share this rule.

use crate::{Answer, Facts, IdError, InstanceId, Reason, Span, Time, api::StatusReply, home, open_set::open_set};

/// How long a Node must have been not Ready to be a suspect.
pub const SUSPECT_AFTER: Span = Span::hours(1);

/// The part of a Node that the rule looks at.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeSummary {
    pub name: String,
    /// Empty until the cloud provider has set it.
    pub provider_id: String,
    /// Its internal addresses and DNS names.
    pub addresses: Vec<String>,
    /// `None` while it is Ready.
    pub not_ready_since: Option<Time>,
}

open_set! { growing
    /// The weaker evidence on which a Node's instance is thought to be gone.
    pub enum Suspicion {
        /// It should be in this table, and sweeps that saw everything have never listed it.
        Unlisted = "unlisted",
        /// It names no instance, but its name or address was a gone instance's, and is no live one's.
        Name = "name",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Alive,
    /// Its instance is terminated, or proved absent.
    Ghost,
    Suspect(Suspicion),
    Unknown,
}

/// What is known beyond the Node's own answer.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    pub status: Option<&'a StatusReply>,
    /// The table knows the instance of some other Node of the cluster.
    pub knows_other_nodes: bool,
    /// The instances, live or gone, that have had one of [`NodeSummary::names`].
    pub namesakes: &'a [Answer],
    pub now: Time,
}

impl NodeSummary {
    pub fn instance_id(&self) -> Option<InstanceId> {
        self.provider_id.parse().ok()
    }

    pub fn zone(&self) -> Option<&str> {
        home::zone_in(&self.provider_id)
    }

    pub fn is_in_region(&self, region: &str) -> bool {
        self.zone().is_some_and(|zone| home::is_zone_of(region, zone))
    }

    /// Could it be an EC2 instance although it has no AWS provider ID? Then only a name can find it.
    pub fn is_known_by_name_only(&self) -> bool {
        let is_elsewhere = ["aws:", "eks-hybrid:"].iter().any(|scheme| self.provider_id.starts_with(scheme));
        !is_elsewhere
            && !self.name.starts_with("fargate-")
            && self
                .provider_id
                .parse::<InstanceId>()
                .is_err_and(|error| self.provider_id.is_empty() || error == IdError::Unsupported)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.addresses).map(String::as_str)
    }

    /// Has this instance had one of the Node's names?
    pub fn is_named_like(&self, answer: &Answer) -> bool {
        self.names().any(|name| answer.has_name(name))
    }

    pub fn is_not_ready_for(&self, span: Span, now: Time) -> bool {
        self.not_ready_since.is_some_and(|since| now.since(since) >= span)
    }

    /// `facts` are those of the instance that its provider ID names.
    pub fn judge(&self, facts: &Facts, context: Context<'_>) -> Verdict {
        match (facts.exists, facts.reason) {
            (Some(true), _) => Verdict::Alive,
            (Some(false), _) => Verdict::Ghost,
            _ if !self.is_not_ready_for(SUSPECT_AFTER, context.now) => Verdict::Unknown,
            (None, Reason::NeverSeen) if !facts.unreadable && self.should_be_listed(context) => {
                Verdict::Suspect(Suspicion::Unlisted)
            }
            _ if self.is_known_by_name_only() && are_all_gone(context.namesakes) => Verdict::Suspect(Suspicion::Name),
            _ => Verdict::Unknown,
        }
    }

    fn should_be_listed(&self, context: Context<'_>) -> bool {
        let Some(status) = context.status else { return false };
        let clear_for = status.clear_since.zip(status.freshness.swept_at).map(|(since, until)| until.since(since));
        context.knows_other_nodes
            && !status.freshness.stale
            && status.region.as_deref().is_some_and(|region| self.is_in_region(region))
            && clear_for >= Some(status.parsed_settings().absence_grace)
    }
}

fn are_all_gone(instances: &[Answer]) -> bool {
    !instances.is_empty() && instances.iter().all(|answer| answer.facts.exists == Some(false))
}
