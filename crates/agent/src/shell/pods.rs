//! Reading the little of a pod that the agent needs.

use k8s_openapi::{
    api::core::v1::{
        self as core, HostPathVolumeSource, PersistentVolumeClaimVolumeSource, PodCondition, ResourceRequirements,
        Toleration, VolumeMount,
    },
    apimachinery::pkg::apis::meta::v1 as meta,
    jiff::Timestamp,
};
use kube::{Api, Client, api::ListParams};
use rollcall_core::{Span, chronicle::MAX_SELECTOR_CHARS};
use rollcall_recovery::{OUT_OF_SERVICE, Owner, Pod, PodKind, PodPhase, Search};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{api::time, volumes::data_path};
use crate::replica::Listing;

const DISRUPTION_TARGET: &str = "DisruptionTarget";
/// A pod's replacement may have other values of these.
const PASSING_LABELS: [&str; 2] = ["pod-template-hash", "controller-revision-hash"];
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
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    tolerations: Vec<Toleration>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: ResourceRequirements,
    volumes: Vec<Volume>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: ResourceRequirements,
    volume_mounts: Vec<VolumeMount>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: String,
    host_path: Option<HostPathVolumeSource>,
    persistent_volume_claim: Option<PersistentVolumeClaimVolumeSource>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    conditions: Vec<PodCondition>,
}

pub(super) async fn on_node(client: &Client, node: &str) -> kube::Result<Vec<PodResource>> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    Ok(Api::all(client.clone()).list(&on_node).await?.items)
}

pub(super) async fn inquire(client: &Client, listing: Listing) -> kube::Result<Vec<Pod>> {
    let cached = ListParams::default().match_any();
    let (api, which) = match listing {
        Listing::Of(node) => (Api::<PodResource>::all(client.clone()), cached.fields(&format!("spec.nodeName={node}"))),
        Listing::Matching(Search { namespace, selector }) => {
            (Api::namespaced(client.clone(), &namespace), cached.labels(&selector))
        }
    };
    Ok(api.list(&which).await?.into_iter().map(Pod::from).collect())
}

/// Fewer labels only select more pods, which their owner then tells apart.
fn kin(pod: &meta::ObjectMeta) -> String {
    let lasting = pod.labels.iter().flatten().filter(|(key, _)| !PASSING_LABELS.contains(&key.as_str()));
    let mut room = MAX_SELECTOR_CHARS;
    let fits = |term: &String| room.checked_sub(term.len() + 1).map(|left| room = left).is_some();
    lasting.map(|(key, value)| format!("{key}={value}")).filter(fits).collect::<Vec<_>>().join(",")
}

impl Spec {
    fn written_volumes(&self) -> impl Iterator<Item = &Volume> {
        let mounts = || self.containers.iter().chain(&self.init_containers).flat_map(|it| &it.volume_mounts);
        let writes = move |name: &str| mounts().any(|mount| mount.name == name && mount.read_only != Some(true));
        self.volumes.iter().filter(move |volume| writes(&volume.name))
    }

    fn written_host_path(&self) -> Option<String> {
        self.written_volumes().find_map(|volume| data_path(volume.host_path.as_ref()?))
    }

    fn written_claims(&self, namespace: &str) -> Vec<String> {
        let claims = self.written_volumes().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        claims.filter(|it| it.read_only != Some(true)).map(|it| format!("{namespace}/{}", it.claim_name)).collect()
    }

    fn has_memory_limit(&self) -> bool {
        let is_limited = |it: &ResourceRequirements| it.limits.as_ref().is_some_and(|all| all.contains_key("memory"));
        is_limited(&self.resources) || self.containers.iter().all(|container| is_limited(&container.resources))
    }
}

/// A Deployment names each ReplicaSet for itself and the hash that it puts on the pods.
fn owner(pod: &meta::ObjectMeta) -> Option<Owner> {
    let direct = pod.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?.clone();
    let hash =
        pod.labels.as_ref().and_then(|labels| labels.get("pod-template-hash")).filter(|_| direct.kind == "ReplicaSet");
    let (kind, name, uid) = match hash.and_then(|hash| direct.name.strip_suffix(&format!("-{hash}"))) {
        Some(deployment) => ("Deployment".to_owned(), deployment.to_owned(), None),
        None => (direct.kind, direct.name, Some(direct.uid)),
    };
    Some(Owner { api_version: direct.api_version, kind, namespace: pod.namespace.clone()?, name, uid })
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
        let changed_at =
            |kind| status.conditions.iter().find(|it| it.type_ == kind)?.last_transition_time.as_ref().map(time);
        let holds = |kind| status.conditions.iter().any(|it| it.type_ == kind && it.status == "True");
        let annotation = |key| metadata.annotations.as_ref().and_then(|all| all.get(key)).map(String::as_str);
        let phase = match status.phase.as_str() {
            "Succeeded" | "Failed" => PodPhase::Ended,
            "Pending" => PodPhase::Pending,
            _ => PodPhase::Running,
        };
        Self {
            kind,
            phase,
            owner: owner(&metadata),
            created_at: metadata.creation_timestamp.as_ref().map(time).unwrap_or_default(),
            scheduled_at: changed_at("PodScheduled"),
            is_ready: holds("Ready"),
            ready_changed_at: changed_at("Ready"),
            kin: kin(&metadata),
            is_terminating: metadata.deletion_timestamp.is_some(),
            is_accounted_for: phase == PodPhase::Ended || holds(DISRUPTION_TARGET),
            is_not_to_be_disrupted: annotation("karpenter.sh/do-not-disrupt").is_some_and(|value| value != "false")
                || annotation("cluster-autoscaler.kubernetes.io/safe-to-evict") == Some("false"),
            has_memory_limit: spec.has_memory_limit(),
            host_path: spec.written_host_path(),
            claims: spec.written_claims(metadata.namespace.as_deref().unwrap_or_default()),
            grace: Span::seconds(metadata.deletion_grace_period_seconds.unwrap_or(0).try_into().unwrap_or(u32::MAX)),
            node: spec.node_name,
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_path_that_is_written_and_is_no_socket_or_log_holds_data() {
        for (path, kind, is_read_only, holds_data) in [
            ("/var/lib/longhorn", "", false, true),
            ("/var/logistics", "Directory", false, true),
            ("/var/lib/longhorn", "", true, false),
            ("/var/log/pods/", "", false, false),
            ("/run/containerd/containerd.sock", "", false, false),
            ("/run/agent", "Socket", false, false),
        ] {
            let spec = json!({
                "volumes": [{"name": "host", "hostPath": {"path": path, "type": kind}}],
                "containers": [{"volumeMounts": [{"name": "host", "mountPath": "/m", "readOnly": is_read_only}]}],
            });
            assert_eq!(Spec::deserialize(spec).unwrap().written_host_path().is_some(), holds_data, "{path}");
        }
    }

    #[test]
    fn only_a_claim_that_is_written_counts() {
        let claim = |name, read_only| json!({"name": name, "persistentVolumeClaim": {"claimName": name, "readOnly": read_only}});
        let mount = |name, read_only| json!({"name": name, "mountPath": name, "readOnly": read_only});
        let spec = json!({
            "volumes": [claim("rows", false), claim("models", true), claim("maps", false), claim("unused", false)],
            "containers": [{"volumeMounts": [mount("rows", false), mount("models", false), mount("maps", true)]}],
        });
        assert_eq!(Spec::deserialize(spec).unwrap().written_claims("shop"), ["shop/rows"]);
    }
}
