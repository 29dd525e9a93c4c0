//! Reading the little of Karpenter's NodeClaim that says why it is being deleted.

use k8s_openapi::{ClusterResourceScope, apimachinery::pkg::apis::meta::v1 as meta};
use serde::Deserialize;

use super::api::time;
use crate::replica::NodeClaim;

const TERMINATE_BY: &str = "karpenter.sh/nodeclaim-termination-timestamp";

#[derive(Debug, Clone, Deserialize)]
pub(super) struct NodeClaimResource {
    metadata: meta::ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    /// A duration, or `Never`.
    expire_after: Option<String>,
    termination_grace_period: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    node_name: String,
    #[serde(rename = "providerID")]
    provider_id: String,
    conditions: Vec<Condition>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

impl k8s_openapi::Resource for NodeClaimResource {
    const API_VERSION: &str = "karpenter.sh/v1";
    const GROUP: &str = "karpenter.sh";
    const KIND: &str = "NodeClaim";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "nodeclaims";
    type Scope = ClusterResourceScope;
}

impl k8s_openapi::Metadata for NodeClaimResource {
    type Ty = meta::ObjectMeta;

    fn metadata(&self) -> &Self::Ty {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut Self::Ty {
        &mut self.metadata
    }
}

pub(super) fn node_claim(NodeClaimResource { metadata, spec, status }: NodeClaimResource) -> NodeClaim {
    let disruption = status.conditions.into_iter().find(|it| it.r#type == "DisruptionReason" && it.status == "True");
    NodeClaim {
        node: status.node_name,
        provider_id: status.provider_id,
        created_at: metadata.creation_timestamp.as_ref().map(time),
        deletion_began: metadata.deletion_timestamp.as_ref().map(time),
        disruption: disruption.map(|condition| condition.reason),
        expire_after: spec.expire_after.and_then(|text| text.parse().ok()),
        grace_period: spec.termination_grace_period.and_then(|text| text.parse().ok()),
        terminate_by: metadata.annotations.and_then(|annotations| annotations.get(TERMINATE_BY)?.parse().ok()),
    }
}
