//! What Rollcall says about an ID.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Facts, IdError, InstanceId, Reason, Time, Uptime,
    entry::Entry,
    profile::{address_in, canonical_name, first_label},
};

/// What Rollcall says about one ID.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Answer {
    /// The ID as it was asked.
    pub id: String,
    #[schema(required)]
    pub instance_id: Option<InstanceId>,
    #[serde(flatten)]
    pub facts: Facts,
    /// When the facts last changed. It only ever increases for one instance.
    #[schema(required)]
    pub changed_at: Option<Time>,
}

impl Answer {
    /// The answer from an instance's entry. One that has expired but is not yet deleted counts as none.
    pub fn new(asked: impl Into<String>, instance_id: InstanceId, entry: Option<&Entry>, now: Time) -> Self {
        let entry = entry.filter(|entry| !entry.is_expired(now));
        Self {
            id: asked.into(),
            instance_id: Some(instance_id),
            facts: entry.map(|entry| entry.record.facts()).unwrap_or_default(),
            changed_at: entry.map(|entry| entry.changed_at),
        }
    }

    /// Is `name` one of its addresses, its Node's name, or its private DNS name under any domain or none?
    pub fn has_name(&self, name: &str) -> bool {
        let is_own_label = |own: &str| first_label(own).eq_ignore_ascii_case(first_label(name.trim()));
        self.facts.private_dns_name.as_deref().is_some_and(is_own_label)
            || self.instance_id.as_ref().is_some_and(|id| is_own_label(id.as_str()))
            || address_in(name).is_some_and(|address| self.facts.address() == Some(address))
            || [&self.facts.node_name, &self.facts.ipv6_address]
                .into_iter()
                .flatten()
                .any(|own| canonical_name(own) == canonical_name(name))
    }

    /// The answer for an instance whose item cannot be read.
    pub fn unreadable(asked: impl Into<String>, instance_id: InstanceId, changed_at: Option<Time>) -> Self {
        let facts = Facts { unreadable: true, ..Facts::default() };
        Self { id: asked.into(), instance_id: Some(instance_id), facts, changed_at }
    }

    /// The answer for text that names no EC2 instance.
    pub fn unanswerable(asked: impl Into<String>, error: IdError) -> Self {
        let reason = match error {
            IdError::Invalid => Reason::InvalidId,
            IdError::Unsupported => Reason::Unsupported,
        };
        Self { id: asked.into(), instance_id: None, facts: Facts { reason, ..Facts::default() }, changed_at: None }
    }
}

/// An answer that a follower of the feed holds, and how far it can be trusted.
#[derive(Debug, Clone, Copy)]
pub struct Heard<'a> {
    pub answer: &'a Answer,
    /// The feed is being followed, and the table or the instance's zone is fresh; or it is `terminated`.
    pub is_current: bool,
    /// The whole table is fresh.
    pub is_table_fresh: bool,
    /// When it was asked for by ID, if that is where this answer came from.
    pub asked_at: Option<Uptime>,
}
