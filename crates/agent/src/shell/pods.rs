//! Reading the little of a pod that the agent needs.

use k8s_openapi::{
    api::core::v1::{self as core, PodCondition, Toleration},
    apimachinery::pkg::apis::meta::v1 as meta,
    jiff::Timestamp,
};
use rollcall_recovery::{OUT_OF_SERVICE, Pod, PodKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::time;

const DISRUPTION_TARGET: &str = "DisruptionTarget";
const NOT_READY: &str = "node.kubernetes.io/not-ready";

#[derive(Debug, Clone, Deserialize, kube::Resource)]
#[resource(inherit = core::Pod)]
pub(super) struct PodResource {
    metadata: meta::ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    tolerations: Vec<Toleration>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    conditions: Vec<PodCondition>,
}

impl From<PodResource> for Pod {
    fn from(PodResource { metadata, spec, status }: PodResource) -> Self {
        let tolerates = |key, effect| {
            let covers =
                |own: &Option<String>, wanted| own.as_deref().is_none_or(|own| own.is_empty() || own == wanted);
            spec.tolerations.iter().any(|toleration| covers(&toleration.key, key) && covers(&toleration.effect, effect))
        };
        // A static pod's mirror is owned by its Node.
        let mut owners = metadata.owner_references.iter().flatten();
        let kind = if owners.any(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node")) {
            PodKind::Resident
        } else if tolerates(OUT_OF_SERVICE, "NoExecute") || tolerates(NOT_READY, "NoSchedule") {
            PodKind::Tolerant
        } else {
            PodKind::Ordinary
        };
        let scheduled = status.conditions.iter().find(|condition| condition.type_ == "PodScheduled");
        Self {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            kind,
            scheduled_at: scheduled.and_then(|condition| condition.last_transition_time.as_ref()).map(time),
            is_terminating: metadata.deletion_timestamp.is_some(),
            is_accounted_for: matches!(status.phase.as_str(), "Succeeded" | "Failed")
                || status.conditions.iter().any(|it| it.type_ == DISRUPTION_TARGET && it.status == "True"),
        }
    }
}

/// The patch by which a Job's failure policy knows that the pod's end was not its own fault.
pub(super) fn disruption(pod: &Pod) -> Value {
    let condition = json!({
        "type": DISRUPTION_TARGET,
        "status": "True",
        "reason": "DeletionByRollcall",
        "message": "The machine of its Node is off",
        "lastTransitionTime": meta::Time(Timestamp::now()),
    });
    json!({"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}})
}
