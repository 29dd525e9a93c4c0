//! Carrying a replica's requests to the API server.

use futures::future::try_join_all;
use k8s_openapi::api::{
    apps::v1::Deployment,
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    core::v1::{self as core, Event},
    storage::v1::VolumeAttachment,
};
use kube::{
    Api, Client,
    api::{DeleteParams, EvictParams, Patch, PatchParams, PostParams, Preconditions},
};
use rollcall_core::Span;
use rollcall_recovery::{Call, Failure, Grace, Node, Outcome, Subject};
use serde_json::json;
use tokio::time::timeout;

use super::{
    api::failure,
    events, leases,
    nodes::NodeResource,
    pods::{self, PodResource},
    volumes, workloads,
};
use crate::replica::{KubernetesRequest, Permission, REQUEST_TIMEOUT, Reply, WATCH_TIMEOUT};

/// Looking for a local volume or reading a workload can take many pages, and no witness ages meanwhile.
const SEARCH_TIMEOUT: Span = Span::minutes(1);

/// A pod may ask for no grace at all, which would make its deletion a forced one.
const GRACE_SECONDS: u32 = 30;

pub(super) struct Kubernetes(pub Client);

impl Kubernetes {
    pub async fn connect() -> kube::Result<Self> {
        let mut config = kube::Config::infer().await.map_err(kube::Error::InferConfig)?;
        // A retry would hide from the replica that the API server was turning kubelets away.
        config.default_retry = false;
        config.read_timeout = Some(WATCH_TIMEOUT.into());
        Client::try_from(config).map(Self)
    }

    pub async fn carry(&self, request: KubernetesRequest) -> Result<Reply, Failure> {
        let is_search = matches!(request, KubernetesRequest::About(_, Call::FindLocalVolumes(_) | Call::ReadWorkloads));
        let patience = if is_search { SEARCH_TIMEOUT } else { REQUEST_TIMEOUT };
        let reply = timeout(patience.into(), Box::pin(self.send(request))).await;
        let reply = reply.map_err(|_| Failure::Transient(format!("the API server did not answer in {patience}")))?;
        reply.map_err(|error| failure(&error))
    }

    async fn send(&self, request: KubernetesRequest) -> kube::Result<Reply> {
        match request {
            KubernetesRequest::Review(permissions) => self.denied(permissions).await.map(Reply::Denied),
            KubernetesRequest::About(node, call) => self.call(&node, call).await.map(Reply::Outcome),
            KubernetesRequest::Inquire(listing) => {
                pods::inquire(&self.0, listing).await.map(Outcome::Pods).map(Reply::Outcome)
            }
            KubernetesRequest::CreateEvent(mut event) => {
                // `kubectl describe` finds an object's Events by its UID.
                if let Subject::Workload(owner) = &mut event.subject
                    && owner.uid.is_none()
                {
                    let deployments = Api::<Deployment>::namespaced(self.0.clone(), &owner.namespace);
                    owner.uid = deployments.get_metadata(&owner.name).await?.metadata.uid;
                }
                let (namespace, event) = events::resource(event);
                Api::<Event>::namespaced(self.0.clone(), &namespace).create(&PostParams::default(), &event).await?;
                Ok(Reply::Outcome(Outcome::Done))
            }
        }
    }

    async fn call(&self, node: &Node, call: Call) -> kube::Result<Outcome> {
        let (client, name, patching) = (self.0.clone(), node.name(), PatchParams::default());
        let nodes = Api::<NodeResource>::all(client.clone());
        match call {
            Call::ReadLease(name) => return leases::read(&client, &name).await.map(Outcome::Lease),
            Call::ReadNode => return Ok(Outcome::Node(nodes.get_opt(name).await?.map(|found| found.node))),
            Call::ListPods => {
                return Ok(Outcome::Pods(pods::on_node(&client, name).await?.into_iter().map(Into::into).collect()));
            }
            Call::ReadWorkloads => return workloads::of_node(&client, name).await.map(Outcome::Workloads),
            Call::Evict(pod) => {
                let eviction = EvictParams { delete_options: Some(exactly(&pod.uid, None)), ..EvictParams::default() };
                Api::<core::Pod>::namespaced(client, &pod.namespace).evict(&pod.name, &eviction).await?;
            }
            Call::FindLocalVolumes(names) => {
                return volumes::find_local(client, &names).await.map(Outcome::LocalVolumes);
            }
            Call::Patch(_, to) => _ = nodes.patch(name, &patching, &Patch::Merge(node.patch(&to))).await?,
            Call::ClearUrge => _ = nodes.patch(name, &patching, &Patch::Merge(node.without_urge())).await?,
            Call::SetRoom(pods) => {
                let status =
                    json!({"metadata": {"uid": node.uid}, "status": {"allocatable": {"pods": pods.to_string()}}});
                nodes.patch_status(name, &patching, &Patch::Merge(status)).await?;
            }
            Call::DeletePod(pod, grace) => {
                let api = Api::<PodResource>::namespaced(client, &pod.namespace);
                if !pod.is_accounted_for {
                    let told = api.patch_status(&pod.name, &patching, &Patch::Strategic(pods::disruption(&pod))).await;
                    // A webhook that refuses this must not keep the pod.
                    told.map(drop)
                        .or_else(|error| if let Failure::Refused(_) = failure(&error) { Ok(()) } else { Err(error) })?;
                }
                let seconds = if grace == Grace::Some { GRACE_SECONDS } else { 0 };
                api.delete(&pod.name, &exactly(&pod.uid, None).grace_period(seconds)).await?;
            }
            Call::CreateStandIn => {
                let stand_in = serde_json::from_value(node.stand_in()).map_err(kube::Error::SerdeError)?;
                Api::<core::Node>::all(client).create(&PostParams::default(), &stand_in).await?;
            }
            // The CSI attacher's finalizer stays on it, so the volume is still detached properly.
            Call::DeleteAttachment(it) => {
                _ = Api::<VolumeAttachment>::all(client).delete(&it.name, &exactly(&it.uid, None)).await?;
            }
            Call::DeleteNode => _ = nodes.delete(name, &exactly(&node.uid, Some(&node.version))).await?,
        }
        Ok(Outcome::Done)
    }

    async fn denied(&self, permissions: Vec<Permission>) -> kube::Result<Vec<Permission>> {
        let api = Api::all(self.0.clone());
        let reviews = permissions.into_iter().map(async |permission| {
            let mut path = permission.resource.split('/').map(str::to_owned);
            let attributes = ResourceAttributes {
                verb: Some(permission.verb.to_owned()),
                group: Some(permission.group.to_owned()),
                resource: path.next(),
                subresource: path.next(),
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

fn exactly(uid: &str, version: Option<&str>) -> DeleteParams {
    let preconditions = Preconditions { resource_version: version.map(str::to_owned), uid: Some(uid.to_owned()) };
    DeleteParams::default().preconditions(preconditions)
}
