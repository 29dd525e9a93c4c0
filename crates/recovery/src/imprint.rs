//! All that the agent puts on a Node. It is stored data: whatever a release wrote, every later one reads.

use std::{collections::BTreeMap, sync::Arc};

use rollcall_core::Time;
use serde::{Deserialize, Serialize};

use crate::levels::Levels;

pub(crate) const FINALIZER: &str = "rollcall/fencing";
pub(crate) const FENCING: &str = "rollcall/fencing";
pub(crate) const STOPPED: &str = "rollcall/stopped";
pub(crate) const CONTENTS: &str = "rollcall/freeing";
pub(crate) const CORDONED: &str = "rollcall/cordoned";
pub(crate) const CONTRADICTED: &str = "rollcall/contradicted";
pub(crate) const DRAINING: &str = "rollcall/draining";
pub(crate) const HOLDS_DATA: &str = "rollcall/holds-data";
pub(crate) const LEAVING: &str = "rollcall/leaving";
/// Somebody else puts this on, and the agent only takes it off.
pub(crate) const URGE: &str = "rollcall/repair";
pub(crate) const STAND_IN: &str = "rollcall/stand-in";
/// Cluster Autoscaler's AWS provider says that a Node with this set to false has no instance.
pub(crate) const AUTOSCALER_ENABLED: &str = "k8s.io/cluster-autoscaler-enabled";

pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// The autoscaler keeps a taint with this prefix when it restarts, and keeps pods off its Node.
pub(crate) const STATUS_TAINT: &str = "status-taint.cluster-autoscaler.kubernetes.io/rollcall-leaving";
/// The value of the agent's taints, by which it tells them from anybody else's.
const OWNER: &str = "rollcall";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Imprint {
    pub fence: Option<Fence>,
    pub draining_since: Option<Time>,
    /// The Node's cordon is the agent's own. It comes off when neither a fence nor a drain is left.
    pub has_cordon: bool,
    /// A pod that kept data on its disk. The data outlasts the pod.
    pub holds_data: Option<String>,
    /// It has the agent's finalizer.
    pub is_held: bool,
    /// Its kubelet outlived Rollcall's word for minutes.
    pub is_disproved: bool,
    pub leaving: Option<Leaving>,
    /// Both the annotation and the taint that go with `leaving` are in place.
    pub has_leaving_signs: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Fence {
    pub phase: Phase,
    /// It began on `stopped`, so the Node is kept.
    pub is_for_stop: bool,
    pub contents: Option<Arc<Contents>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    #[default]
    Claimed,
    Tainted,
    /// Only somebody's finalizer is left, or the Node is kept because its machine may start again.
    Done,
}

/// What a Node held when it was tainted. Whichever replica ends the fence can then say what was freed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// The first few, as `namespace/name`.
    pub pods: Vec<String>,
    pub pod_count: usize,
    /// The volumes' names, by the UIDs of their attachments.
    pub volumes: BTreeMap<String, String>,
}

/// That the autoscaler has been told that the Node is leaving.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaving {
    pub since: Time,
    /// The autoscaler said that it had terminated the instance, at `since`.
    pub was_removed: bool,
}

/// The value of [`LEAVING`].
#[derive(Serialize, Deserialize)]
pub(crate) struct LeavingNote {
    #[serde(flatten)]
    pub leaving: Leaving,
    /// What somebody else had set the autoscaler's annotation to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub effect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<String>,
}

impl Taint {
    pub(crate) fn own(key: &str, effect: &str) -> Self {
        Self { key: key.to_owned(), value: Some(OWNER.to_owned()), effect: effect.to_owned(), time_added: None }
    }

    pub(crate) fn is_own(&self, key: &str) -> bool {
        self.key == key && self.value.as_deref() == Some(OWNER)
    }
}

impl Fence {
    pub(crate) fn is_allowed_by(&self, levels: Levels) -> bool {
        levels.fence && (levels.fence_stopped || !self.is_for_stop)
    }
}

impl Imprint {
    /// Without the parts that belong to the levels that are off.
    pub fn allowed_by(&self, levels: Levels) -> Self {
        Self {
            fence: self.fence.clone().filter(|fence| fence.is_allowed_by(levels)),
            draining_since: self.draining_since.filter(|_| levels.repair),
            has_cordon: self.has_cordon,
            holds_data: self.holds_data.clone().filter(|_| levels.repair),
            is_held: self.is_held && levels.fence,
            is_disproved: self.is_disproved && levels.fence,
            leaving: self.leaving.filter(|_| levels.autoscaler),
            has_leaving_signs: self.has_leaving_signs && levels.autoscaler,
        }
        .without_needless_cordon()
    }

    pub fn phase(&self) -> Option<Phase> {
        self.fence.as_ref().map(|fence| fence.phase)
    }

    pub(crate) fn without_needless_cordon(self) -> Self {
        Self { has_cordon: self.has_cordon && (self.fence.is_some() || self.draining_since.is_some()), ..self }
    }
}
