//! Reading the little of a Node that the agent needs.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::{Node, NodeAddress},
    apimachinery::pkg::apis::meta::v1 as meta,
};
use rollcall_core::{Time, node};
use serde::Deserialize;

use super::{
    kubernetes::time,
    patch::{
        AUTOSCALER_ENABLED, CONTENTS, CONTRADICTED, FENCING, FINALIZER, LEAVING, LeavingNote, OUT_OF_SERVICE,
        STATUS_TAINT, STOPPED, is_own,
    },
};
use crate::{
    FencePhase,
    replica::{Fence, Kept, Marks, NodeObject, NodeView, Readiness, Room, Taint},
};

const OPT_OUT: &str = "rollcall/skip-fencing";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const INITIALIZED: &str = "karpenter.sh/initialized";
const TO_BE_DELETED: &str = "ToBeDeletedByClusterAutoscaler";

/// Most of a real Node is its list of images, which this skips.
#[derive(Debug, Clone, Deserialize, kube::Resource)]
#[resource(inherit = Node)]
pub(super) struct NodeResource {
    metadata: meta::ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    addresses: Vec<NodeAddress>,
    conditions: Vec<Condition>,
    allocatable: Resources,
    capacity: Resources,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Resources {
    pods: String,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Time>,
}

impl From<NodeResource> for NodeView {
    fn from(NodeResource { metadata, spec, status }: NodeResource) -> Self {
        let (annotations, finalizers) =
            (metadata.annotations.unwrap_or_default(), metadata.finalizers.unwrap_or_default());
        // In doubt, the owner has said no.
        let labels = metadata.labels.unwrap_or_default();
        let is_set = |key| [&annotations, &labels].iter().any(|map| map.get(key).is_some_and(|value| value != "false"));
        let created_at = metadata.creation_timestamp.as_ref().map_or(Time::from_millis(0), time);
        let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let readiness = match ready.map(|ready| ready.status.as_str()) {
            Some("True") => Readiness::Ready,
            Some("Unknown") => Readiness::Unknown,
            _ => Readiness::NotReady,
        };
        let changed_at = ready.and_then(|ready| ready.last_transition_time).unwrap_or(created_at);
        let addresses = status.addresses.into_iter().filter(|address| address.type_.starts_with("Internal"));
        let machine = node::NodeSummary {
            name: metadata.name.unwrap_or_default(),
            provider_id: spec.provider_id,
            addresses: addresses.map(|address| address.address).collect(),
            not_ready_since: (readiness != Readiness::Ready).then_some(changed_at),
        };

        let note: Option<LeavingNote> = annotations.get(LEAVING).and_then(|note| serde_json::from_str(note).ok());
        let autoscaler_enabled = annotations.get(AUTOSCALER_ENABLED);
        let is_disabled = autoscaler_enabled.is_some_and(|value| value == "false");
        let has_taint = |key| spec.taints.iter().any(|taint| taint.key == key);
        let marks = Marks {
            fence: fence(&annotations, &spec.taints),
            is_held: finalizers.iter().any(|finalizer| finalizer == FINALIZER),
            is_disproved: annotations.contains_key(CONTRADICTED),
            leaving: note.as_ref().map(|note| note.leaving),
            has_leaving_signs: note.is_some() && is_disabled && has_taint(STATUS_TAINT),
        };
        let room = match status.capacity.pods.parse() {
            Ok(capacity @ 1..) if status.allocatable.pods == "0" && marks.fence.is_some() => Room::Closed { capacity },
            _ => Room::Open,
        };
        let object = NodeObject {
            uid: metadata.uid.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            created_at,
            deletion_began: metadata.deletion_timestamp.as_ref().map(time),
            readiness,
            is_opted_out: is_set(OPT_OUT),
            is_cordoned: spec.unschedulable,
            is_not_to_be_disrupted: is_set(DO_NOT_DISRUPT),
            is_to_be_deleted: has_taint(TO_BE_DELETED),
            is_initialized: labels.contains_key(INITIALIZED),
            marks,
            room,
            kept: Kept {
                autoscaler_enabled: note
                    .filter(|_| is_disabled)
                    .map_or(autoscaler_enabled.cloned(), |note| note.replaced),
                taints: spec.taints,
                finalizers,
            },
        };
        Self { machine, object }
    }
}

/// Any trace of a fence counts as one, so that it is either carried on or taken off.
fn fence(annotations: &BTreeMap<String, String>, taints: &[Taint]) -> Option<Fence> {
    let mut out_of_service = taints.iter().filter(|taint| taint.key == OUT_OF_SERVICE);
    let has_trace = [FENCING, STOPPED, CONTENTS].iter().any(|&key| annotations.contains_key(key))
        || out_of_service.clone().any(is_own);
    // If somebody has taken the taint off, the fence is back at the step that adds it.
    let phase = out_of_service.next().and_then(|_| annotations.get(FENCING)?.parse().ok());
    has_trace.then(|| Fence {
        phase: phase.unwrap_or(FencePhase::Claimed),
        is_for_stop: annotations.contains_key(STOPPED),
        contents: annotations.get(CONTENTS).and_then(|json| serde_json::from_str(json).ok()).map(Arc::new),
    })
}
