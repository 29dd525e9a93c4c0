//! Reading the little of a pod that the agent needs.

use k8s_openapi::{
    api::core::v1::{self as core, Toleration},
    apimachinery::pkg::apis::meta::v1 as meta,
};
use serde::Deserialize;

use super::patch::OUT_OF_SERVICE;
use crate::replica::{Pod, PodKind};

const NOT_READY: &str = "node.kubernetes.io/not-ready";

#[derive(Debug, Clone, Deserialize, kube::Resource)]
#[resource(inherit = core::Pod)]
pub(super) struct PodResource {
    metadata: meta::ObjectMeta,
    #[serde(default)]
    spec: Spec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    tolerations: Vec<Toleration>,
}

impl From<PodResource> for Pod {
    fn from(PodResource { metadata, spec }: PodResource) -> Self {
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
        Self {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            kind,
            is_terminating: metadata.deletion_timestamp.is_some(),
        }
    }
}
