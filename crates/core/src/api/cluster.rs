//! The bodies of the routes by which a cluster's agent asks for repairs and sends notes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::RepairRefusal;
use crate::Cause;

pub const MAX_NOTES: usize = 100;

/// Kubernetes' own limit.
pub const MAX_NODE_NAME_CHARS: usize = 253;

/// A field that it does not know is refused, so that a misspelt `dry_run` terminates nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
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
}

impl RepairRequest {
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), dry_run: false, why: String::new() }
    }

    /// Asks only whether the cluster may ask.
    pub fn probe() -> Self {
        Self { dry_run: true, ..Self::new("") }
    }

    pub fn is_probe(&self) -> bool {
        self.dry_run && self.id.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RepairReply {
    /// EC2 accepted the call, or in a dry run would have. The machine may write until its state is `terminated`.
    pub terminated: bool,
    #[schema(required)]
    pub refused: Option<RepairRefusal>,
    /// For people; its wording may change.
    pub message: String,
}

impl RepairReply {
    pub fn terminated(message: impl Into<String>) -> Self {
        Self { terminated: true, refused: None, message: message.into() }
    }

    pub fn refused(refusal: RepairRefusal) -> Self {
        Self { terminated: false, refused: Some(refusal), message: refusal.in_words().to_owned() }
    }

    /// The reply to a probe from a cluster that may ask.
    pub fn allowed() -> Self {
        Self { terminated: false, refused: None, message: "The cluster may ask for repairs.".to_owned() }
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
