//! What one sweep read from AWS.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Cause, Check, InstanceId, Lifecycle, Membership, Profile, Record, Sighting, State};

#[derive(Debug, Clone, Default)]
pub struct Survey {
    /// What EC2 showed, in its listing or by ID.
    pub instances: BTreeMap<InstanceId, Sighting>,
    /// What else EC2 said of those, unless their records hold it already.
    pub descriptions: BTreeMap<InstanceId, Description>,
    /// How many instances EC2 listed, if the listing ran from its first page to its last.
    pub listed: Option<usize>,
    /// IDs that EC2 was asked for and did not know.
    pub denied: BTreeSet<InstanceId>,
    /// The zones in which EC2 answered for every live record.
    pub zones_read: BTreeSet<String>,
    /// What the groups and their warm pools showed.
    pub members: BTreeMap<InstanceId, Sighting>,
    /// Each group that was listed, and whether its warm pool, if it has one, was read too.
    pub groups: BTreeMap<String, bool>,
    /// The listing of the groups ran from its first page to its last.
    pub groups_listed: bool,
    /// So did that of every warm pool.
    pub groups_complete: bool,
    /// The active shifts, if they could be read.
    pub shifts: Option<Vec<Shift>>,
    /// The instances that fail a status check, if the checks could be read.
    pub failed_checks: Option<BTreeMap<InstanceId, Vec<Check>>>,
}

/// The part of EC2's word on an instance that decides no answer.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Description {
    pub profile: Arc<Profile>,
    /// From its `StateReason`.
    pub cause: Option<Cause>,
    /// The code of its `StateReason`.
    pub state_reason: Option<String>,
}

impl Description {
    pub(super) fn is_all_in(&self, record: &Record) -> bool {
        let has_no_reason = self.cause.is_none() && self.state_reason.is_none() && record.stop_reason().is_none();
        has_no_reason && record.profile() == Some(&self.profile)
    }
}

/// An active manual shift, autoshift or practice run.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Shift {
    /// The zone that traffic is shifted away from.
    pub zone_id: String,
    /// ARC's name for the kind of shift.
    pub kind: String,
}

impl Survey {
    /// Every instance that any listing showed, once each.
    pub fn seen(&self) -> impl Iterator<Item = &InstanceId> {
        self.instances.keys().chain(self.members.keys().filter(|id| !self.instances.contains_key(id)))
    }

    pub fn has_seen(&self, id: &InstanceId) -> bool {
        self.instances.contains_key(id) || self.members.contains_key(id)
    }

    /// Leaves an instance that has no live record to the next sweep.
    pub fn forget(&mut self, id: &InstanceId) {
        self.instances.remove(id);
        self.descriptions.remove(id);
        self.members.remove(id);
    }

    /// Was the whole of the record's group read? A record with no group needs none to be.
    pub(super) fn has_read_group_of(&self, record: &Record) -> bool {
        let is_read = |group| self.groups.get(group).copied().unwrap_or(self.groups_listed);
        self.groups_complete || record.group().is_none_or(is_read)
    }

    /// EC2's word and the groups' word together, or `None` if neither gave a sign of life.
    pub(super) fn sighting(&self, id: &InstanceId, record: &Record) -> Option<Sighting> {
        let member = self.members.get(id);
        let Some(mut sighting) = self.instances.get(id).cloned() else {
            let is_over = |member: &Sighting| {
                member.membership.as_ref().and_then(Membership::lifecycle).is_some_and(Lifecycle::is_over)
            };
            return member.filter(|member| !is_over(member)).cloned();
        };
        // Groups drop the dying, and a tombstone keeps its group.
        let is_dying = [sighting.state.as_ref(), record.state()].into_iter().flatten().any(State::is_irreversible);
        let is_in_no_group = self.groups_complete || self.groups_listed && self.has_read_group_of(record);
        sighting.membership = match member {
            Some(member) => member.membership.clone(),
            None => (is_in_no_group && !is_dying).then_some(Membership::Outside),
        };
        sighting.zone_id = sighting.zone_id.or_else(|| member?.zone_id.clone());
        Some(sighting)
    }

    /// Zone IDs by zone name. Events give only the name, and shifts only the ID.
    pub(super) fn zone_ids(&self) -> BTreeMap<&str, &str> {
        let mut zone_ids = BTreeMap::new();
        zone_ids.extend(self.instances.values().filter_map(|seen| seen.zone.as_deref().zip(seen.zone_id.as_deref())));
        zone_ids
    }
}
