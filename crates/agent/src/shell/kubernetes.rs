//! Carrying a replica's requests to the API server.

use futures::future::try_join_all;
use k8s_openapi::{
    api::{
        authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
        coordination::v1::Lease as LeaseResource,
        core::v1::Event,
        storage::v1::VolumeAttachment,
    },
    apimachinery::pkg::apis::meta::v1 as meta,
};
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
};
use rollcall_core::{
    Span, Time,
    text::{clip, error_chain},
};
use serde_json::json;
use tokio::time::timeout;

use super::{events, nodes::NodeResource, patch, pods::PodResource, volumes};
use crate::replica::{
    Failure, Grace, KubernetesRequest, LEASE_NAMESPACE, Lease, NodeView, Permission, REQUEST_TIMEOUT, Reply,
    SEARCH_TIMEOUT, WATCH_TIMEOUT,
};

/// A page of full objects is the most memory that the agent ever needs.
pub(super) const PAGE_SIZE: u32 = 200;

/// A pod may ask for no grace at all, which would make its deletion a forced one.
const GRACE_SECONDS: u32 = 30;

pub(super) struct Kubernetes(Client);

impl Kubernetes {
    pub async fn connect() -> kube::Result<Self> {
        let mut config = kube::Config::infer().await.map_err(kube::Error::InferConfig)?;
        // A retry would hide from the replica that the API server was turning kubelets away.
        config.default_retry = false;
        config.read_timeout = Some(WATCH_TIMEOUT.into());
        Client::try_from(config).map(Self)
    }

    pub fn client(&self) -> &Client {
        &self.0
    }

    pub async fn carry(&self, request: KubernetesRequest) -> Result<Reply, Failure> {
        let is_search = matches!(request, KubernetesRequest::FindLocalVolume { .. });
        let patience = if is_search { SEARCH_TIMEOUT } else { REQUEST_TIMEOUT };
        let reply = timeout(patience.into(), Box::pin(self.send(request))).await;
        let reply = reply.map_err(|_| Failure::Transient(format!("the API server did not answer in {patience}")))?;
        reply.map_err(|error| failure(&error))
    }

    async fn send(&self, request: KubernetesRequest) -> kube::Result<Reply> {
        let (client, patching) = (self.0.clone(), PatchParams::default());
        let nodes = Api::<NodeResource>::all(client.clone());
        match request {
            KubernetesRequest::Review(permissions) => return self.denied(permissions).await.map(Reply::Denied),
            KubernetesRequest::ReadLease { node } => {
                let found = Api::<LeaseResource>::namespaced(client, LEASE_NAMESPACE).get_opt(&node).await?;
                return Ok(Reply::Lease(found.and_then(lease)));
            }
            KubernetesRequest::ReadNode { node } => {
                return Ok(Reply::Node(nodes.get_opt(&node).await?.map(|node| Box::new(NodeView::from(node).object))));
            }
            KubernetesRequest::ListPods { node } => {
                let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
                let pods = Api::<PodResource>::all(client).list(&on_node).await?;
                return Ok(Reply::Pods(pods.into_iter().map(Into::into).collect()));
            }
            KubernetesRequest::FindLocalVolume { node } => {
                return volumes::find_local(client, &node).await.map(Reply::LocalVolume);
            }
            KubernetesRequest::Mark { node, from, to } => {
                nodes.patch(&node, &patching, &Patch::Merge(patch::marking(&from, &to))).await?;
            }
            KubernetesRequest::SetAllocatablePods { node, uid, pods } => {
                let status = json!({"metadata": {"uid": uid}, "status": {"allocatable": {"pods": pods.to_string()}}});
                nodes.patch_status(&node, &patching, &Patch::Merge(status)).await?;
            }
            KubernetesRequest::DeletePod { pod, grace } => {
                let deleting =
                    exactly(pod.uid, None).grace_period(if grace == Grace::Some { GRACE_SECONDS } else { 0 });
                Api::<PodResource>::namespaced(client, &pod.namespace).delete(&pod.name, &deleting).await?;
            }
            // The CSI attacher's finalizer stays on it, so the volume is still detached properly.
            KubernetesRequest::DeleteAttachment(attachment) => {
                Api::<VolumeAttachment>::all(client).delete(&attachment.name, &exactly(attachment.uid, None)).await?;
            }
            KubernetesRequest::DeleteNode { node, uid, version } => {
                nodes.delete(&node, &exactly(uid, Some(version))).await?;
            }
            KubernetesRequest::CreateEvent(event) => {
                let (namespace, event) = events::resource(event);
                Api::<Event>::namespaced(client, &namespace).create(&PostParams::default(), &event).await?;
            }
        }
        Ok(Reply::Done)
    }

    async fn denied(&self, permissions: Vec<Permission>) -> kube::Result<Vec<Permission>> {
        let api = Api::all(self.0.clone());
        let reviews = permissions.into_iter().map(async |permission| {
            let attributes = ResourceAttributes {
                verb: Some(permission.verb.to_owned()),
                group: Some(permission.group.to_owned()),
                resource: Some(permission.resource.to_owned()),
                namespace: permission.namespace.clone(),
                ..ResourceAttributes::default()
            };
            let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
            let review =
                api.create(&PostParams::default(), &SelfSubjectAccessReview { spec, ..Default::default() }).await?;
            Ok::<_, kube::Error>((!review.status.is_some_and(|status| status.allowed)).then_some(permission))
        });
        Ok(try_join_all(reviews).await?.into_iter().flatten().collect())
    }
}

pub(super) fn failure(error: &kube::Error) -> Failure {
    let kube::Error::Api(status) = error else { return Failure::Transient(clip(&error_chain(error), 500)) };
    let cause = clip(&format!("{} ({})", status.message, status.code), 500);
    match status.code {
        404 | 409 => Failure::Overtaken,
        401 | 408 | 410 | 429 | 500.. => Failure::Transient(cause),
        _ => Failure::Refused(cause),
    }
}

pub(super) fn time(time: &meta::Time) -> Time {
    Time::from_millis(time.0.as_millisecond())
}

fn lease(LeaseResource { metadata, spec }: LeaseResource) -> Option<Lease> {
    let spec = spec.unwrap_or_default();
    Some(Lease {
        version: metadata.resource_version?,
        duration: spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).map(Span::seconds),
        renewed_at: spec.renew_time.map(|at| Time::from_millis(at.0.as_millisecond())),
    })
}

fn exactly(uid: String, resource_version: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { resource_version, uid: Some(uid) })
}
