//! The little that is known of a Node, and the patches that change it.

use std::collections::BTreeMap;

use rollcall_core::{InstanceId, Span, Time, node::NodeSummary};
use serde_json::{Value, json};

use crate::imprint::{
    AUTOSCALER_ENABLED, CONTENTS, CONTRADICTED, CORDONED, DRAINING, FENCING, FINALIZER, HOLDS_DATA, Imprint, LEAVING,
    LeavingNote, OUT_OF_SERVICE, Phase, STAND_IN, STATUS_TAINT, STOPPED, Taint, URGE,
};

/// One version of a Node.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about the object")]
pub struct Node {
    pub machine: NodeSummary,
    pub instance: Option<InstanceId>,
    pub uid: String,
    pub version: String,
    pub created_at: Time,
    pub deletion_began: Option<Time>,
    pub readiness: Readiness,
    /// Its NodePool or node group, by its labels.
    pub pool: Option<String>,
    pub is_opted_out: bool,
    /// When `rollcall/repair=now` was put on it, by the API server's clock. In doubt, long ago.
    pub urged_at: Option<Time>,
    pub is_unschedulable: bool,
    /// It has `karpenter.sh/do-not-disrupt`.
    pub is_not_to_be_disrupted: bool,
    /// It has Cluster Autoscaler's own `ToBeDeletedByClusterAutoscaler` taint.
    pub is_to_be_deleted: bool,
    /// It is no machine's: see [`Node::stand_in`].
    pub is_stand_in: bool,
    pub imprint: Imprint,
    pub room: Room,

    // The pools turn the first into the other two.
    pub details: Option<Box<Details>>,
    pub repair_pool: Option<usize>,
    pub ailment: Option<Box<Ailment>>,

    // A patch replaces whole lists, so it must write these back.
    pub taints: Vec<Taint>,
    pub other_finalizers: Vec<String>,
    /// What the autoscaler's annotation would be without the agent.
    pub autoscaler_enabled: Option<String>,

    // These also depend on its earlier versions.
    pub has_been_ready: bool,
    pub was_deleted_while_ready: bool,
    /// It is gone from the API server, and no Node has its name.
    pub is_deleted: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Details {
    pub labels: BTreeMap<String, String>,
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition {
    pub kind: String,
    pub status: String,
    pub message: String,
    pub since: Time,
}

/// A condition for which its pool has it drained and repaired, once it has lasted for `wait`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ailment {
    pub condition: Condition,
    pub wait: Span,
    /// Then its date, which is by the machine's own clock, need not be trusted.
    pub was_seen_to_begin: bool,
}

/// The Ready condition.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Readiness {
    #[default]
    Unreported,
    Ready,
    /// A kubelet wrote this, with this message, so it was alive then.
    NotReady(String),
    /// The control plane has missed its heartbeats.
    Unknown,
}

/// Whether the scheduler may bind pods to the Node. No taint keeps off a pod that tolerates them all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Room {
    #[default]
    Open,
    /// Its allocatable pods are zero. A kubelet puts its own figure back.
    Closed { capacity: u32 },
}

impl Node {
    pub fn name(&self) -> &str {
        &self.machine.name
    }

    pub fn is_ready(&self) -> bool {
        self.readiness == Readiness::Ready && !self.is_deleted
    }

    /// By somebody other than the agent.
    pub fn is_cordoned(&self) -> bool {
        self.is_unschedulable && !self.imprint.has_cordon
    }

    /// Its kubelet is silent, or it has a condition that its pool names.
    pub fn is_troubled(&self) -> bool {
        self.readiness == Readiness::Unknown || self.ailment.is_some()
    }

    pub(crate) fn troubled_since(&self) -> Option<Time> {
        let ailment = self.ailment.as_ref().filter(|_| self.readiness != Readiness::Unknown);
        ailment.map(|ailment| ailment.condition.since).or(self.machine.not_ready_since)
    }

    /// Somebody has begun to remove it from the cluster.
    pub fn is_being_removed(&self) -> bool {
        self.is_deleted || self.deletion_began.is_some() || self.is_to_be_deleted
    }

    /// Carries over what only an earlier version showed.
    pub fn succeed(&mut self, earlier: &Self) {
        let is_deleting = self.is_deleted || self.deletion_began.is_some();
        self.has_been_ready |= earlier.has_been_ready;
        if let Some(ailment) = &mut self.ailment {
            ailment.was_seen_to_begin = earlier.ailment.as_ref().is_none_or(|earlier| earlier.was_seen_to_begin);
        }
        self.was_deleted_while_ready =
            earlier.was_deleted_while_ready || is_deleting && earlier.is_ready() && earlier.imprint.fence.is_none();
    }

    /// A merge patch that changes the agent's imprint and nothing else. It fails if the Node has changed at all.
    pub fn patch(&self, to: &Imprint) -> Value {
        let (from, fence, flag) = (&self.imprint, to.fence.as_ref(), |is_set: bool| is_set.then_some("true"));
        let mut annotations = json!({
            FENCING: to.phase().map(<&str>::from),
            STOPPED: flag(fence.is_some_and(|fence| fence.is_for_stop)),
            CORDONED: flag(to.has_cordon),
            CONTENTS: fence.and_then(|fence| fence.contents.as_ref()).map(|contents| json!(contents).to_string()),
            CONTRADICTED: flag(to.is_disproved),
            DRAINING: to.draining_since,
            HOLDS_DATA: to.holds_data,
        });
        let mut taints = self.taints.clone();
        if to.phase() != Some(Phase::Claimed) {
            set_taint(&mut taints, OUT_OF_SERVICE, "NoExecute", fence.is_some());
        }
        if (to.leaving, to.has_leaving_signs) != (from.leaving, from.has_leaving_signs) {
            let note = to.leaving.map(|leaving| LeavingNote { leaving, replaced: self.autoscaler_enabled.clone() });
            annotations[AUTOSCALER_ENABLED] =
                if note.is_some() { json!("false") } else { json!(self.autoscaler_enabled) };
            set_taint(&mut taints, STATUS_TAINT, "NoSchedule", note.is_some());
            annotations[LEAVING] = json!(note.map(|note| json!(note).to_string()));
        }
        let mut metadata = json!({"uid": self.uid, "resourceVersion": self.version, "annotations": annotations});
        if to.is_held != from.is_held {
            let others = self.other_finalizers.iter().map(String::as_str);
            metadata["finalizers"] = others.chain(to.is_held.then_some(FINALIZER)).collect();
        }
        let is_unschedulable = to.has_cordon || self.is_cordoned();
        json!({"metadata": metadata, "spec": {"taints": taints, "unschedulable": is_unschedulable}})
    }

    /// A merge patch that takes `rollcall/repair` off. It too fails if the Node has changed.
    pub fn without_urge(&self) -> Value {
        json!({"metadata": {"uid": self.uid, "resourceVersion": self.version, "annotations": {URGE: null}}})
    }

    /// A Node to take this deleted one's name for a moment.
    ///
    /// Kubernetes goes on believing a deleted Node's last word on which volumes are mounted, and detaches those
    /// only after minutes. A Node of the same name that has none mounted ends that. It is owned by the Node that
    /// is gone, so Kubernetes deletes it at once, whatever becomes of the agent.
    pub fn stand_in(&self) -> Value {
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": self.name(), "uid": self.uid});
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.name(), "annotations": {STAND_IN: "true"}, "ownerReferences": [owner]},
            "spec": {"unschedulable": true},
        })
    }
}

fn set_taint(taints: &mut Vec<Taint>, key: &str, effect: &str, is_wanted: bool) {
    if !is_wanted {
        taints.retain(|taint| !taint.is_own(key));
    } else if !taints.iter().any(|taint| taint.key == key && taint.effect == effect) {
        taints.push(Taint::own(key, effect));
    }
}
