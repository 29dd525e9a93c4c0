//! The bodies of the routes by which a cluster's agent asks for repairs and sends notes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::RepairRefusal;
use crate::{Cause, InstanceId, Time};

/// Twice the most pods that EKS puts on a Node: each has an owner, and may have a disruption budget.
pub const MAX_WORKLOADS: usize = 500;

/// A namespace, a kind and a name.
pub const MAX_WORKLOAD_CHARS: usize = 400;

pub const MAX_NOTES: usize = 100;

/// Kubernetes' own limit.
pub const MAX_NODE_NAME_CHARS: usize = 253;

/// A field that it does not know is refused, so that a misspelt `dry_run` terminates nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RepairRequest {
    /// An instance ID, a provider ID or an instance ARN. In a dry run it may be empty, which asks only
    /// whether the cluster may ask.
    pub id: String,
    /// Give the same reply, but change nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// The reason for asking. The history keeps its first 300 characters.
    #[serde(default)]
    pub why: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub action: RepairAction,
    /// Let the operating system shut down before it is terminated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub graceful: bool,
    /// Pass the guards and take a place in the budget, but leave the instance as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reserve: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pool: Option<PoolBudget>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub takes: Option<Taking>,
    /// The latest `at` among the `earlier` repairs that the caller has weighed. The request is refused with
    /// `workload_busy` if a later one took any of the same workloads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub weighed_until: Option<Time>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RepairAction {
    #[default]
    Terminate,
    Reboot,
}

/// A tighter budget, shared by the requests that give the same name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolBudget {
    #[schema(max_length = 253)]
    pub name: String,
    pub per_hour: u32,
}

/// What a repair takes down. The stack keeps it for an hour, so that a cluster's agents can take turns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Taking {
    pub troubled_since: Time,
    /// Up to 500 names of workloads, each with how many Nodes in a row have hung under it.
    pub workloads: BTreeMap<String, u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct EarlierRepair {
    pub instance_id: InstanceId,
    pub at: Time,
    pub age_seconds: u32,
    pub took: Taking,
}

impl RepairAction {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Terminate => "terminate",
            Self::Reboot => "reboot",
        }
    }
}

impl RepairRequest {
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// Asks only whether the cluster may ask.
    pub fn probe() -> Self {
        Self { dry_run: true, ..Self::default() }
    }

    pub fn is_probe(&self) -> bool {
        self.dry_run && self.id.is_empty()
    }

    /// Why it is too large to keep in the budget, if it is.
    pub fn excess(&self) -> Option<String> {
        let mut workloads = self.takes.iter().flat_map(|taking| taking.workloads.keys());
        if self.pool.as_ref().is_some_and(|pool| pool.name.len() > MAX_NODE_NAME_CHARS) {
            return Some(format!("pool: its name is over {MAX_NODE_NAME_CHARS} bytes"));
        }
        (workloads.clone().count() > MAX_WORKLOADS || workloads.any(|name| name.len() > MAX_WORKLOAD_CHARS))
            .then(|| format!("takes: name at most {MAX_WORKLOADS} workloads, each in {MAX_WORKLOAD_CHARS} bytes"))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RepairReply {
    /// EC2 accepted the call, or in a dry run would have. The machine may write until its state is `terminated`.
    pub terminated: bool,
    /// Likewise for a reboot. EC2 never says that one has happened.
    #[serde(default)]
    #[schema(required)]
    pub rebooted: bool,
    #[schema(required)]
    pub refused: Option<RepairRefusal>,
    /// For people; its wording may change.
    pub message: String,
    /// With `workload_busy`, the cluster's other repairs of the last hour.
    #[serde(default)]
    #[schema(required)]
    pub earlier: Vec<EarlierRepair>,
}

impl RepairReply {
    pub fn granted(request: &RepairRequest) -> Self {
        let message = match (request.reserve, request.dry_run, request.action) {
            (true, true, _) => "This was a dry run. A place in the budget would be reserved.",
            (true, false, _) => "A place in the budget is reserved.",
            (_, true, RepairAction::Terminate) => "This was a dry run. It would be terminated.",
            (_, true, RepairAction::Reboot) => "This was a dry run. It would be rebooted.",
            (_, _, RepairAction::Terminate) => "EC2 is terminating the instance.",
            (_, _, RepairAction::Reboot) => "EC2 is rebooting the instance.",
        };
        let is = |action| request.action == action && !request.reserve;
        let (terminated, rebooted) = (is(RepairAction::Terminate), is(RepairAction::Reboot));
        Self { terminated, rebooted, message: message.to_owned(), ..Self::default() }
    }

    pub fn refused(refusal: RepairRefusal) -> Self {
        Self { refused: Some(refusal), message: refusal.in_words().to_owned(), ..Self::default() }
    }

    /// The reply to a probe from a cluster that may ask.
    pub fn allowed() -> Self {
        Self { message: "The cluster may ask for repairs.".to_owned(), ..Self::default() }
    }
}

/// What only a cluster knows of an instance. It describes, and never changes `has_instance` or `exists`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Note {
    /// An instance ID, a provider ID or an instance ARN.
    pub id: String,
    #[schema(min_length = 1, max_length = 253)]
    pub node_name: String,
    /// `consolidation`, `drift`, `expiry` or `node_repair`. Any other is ignored.
    pub cause: Option<Cause>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NotesRequest {
    #[schema(max_items = 100)]
    pub notes: Vec<Note>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NotesReply {
    /// How many are now on record. The others name no EC2 instance, or another cluster's.
    pub noted: usize,
}
