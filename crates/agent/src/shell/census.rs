//! Reading a whole cluster once, through the kubeconfig, as the agent would see it. The command uses this.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use clap::Parser;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::ConfigMap,
};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use rollcall_recovery::{Failure, Node, Pod};
use serde_json::json;

use super::{
    api::{failure, list},
    nodes::NodeResource,
    options::Options,
    pods::PodResource,
    volumes::Volumes,
};

pub struct Census {
    client: Client,
    /// The API server's URL.
    pub server: String,
}

/// The agent that a cluster has.
pub struct Installed {
    /// Its Deployment's namespace and name.
    pub name: String,
    pub options: Options,
    pub pools: Option<String>,
}

pub struct Roll {
    pub nodes: Vec<Node>,
    /// By the name of their Node.
    pub pods: BTreeMap<String, Vec<Pod>>,
    pub volumes: Volumes,
}

impl Census {
    pub async fn connect() -> Result<Self> {
        let config =
            Box::pin(Config::infer()).await.context("found no cluster; see `kubectl config current-context`")?;
        Ok(Self { server: config.cluster_url.to_string(), client: config.try_into()? })
    }

    fn all<K: kube::Resource<DynamicType: Default>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub async fn roll(&self) -> Result<Roll> {
        let any = ListParams::default;
        let (nodes, all_pods, volumes) = tokio::try_join!(
            list(self.all(), any(), |found: NodeResource| Some(*found.node)),
            list(self.all(), any(), |found: PodResource| Some(Pod::from(found))),
            Volumes::list(self.client.clone()),
        )
        .with_context(|| format!("cannot read the cluster at {}", self.server))?;
        let mut pods = BTreeMap::<_, Vec<_>>::new();
        for pod in all_pods {
            pods.entry(pod.node.clone()).or_default().push(pod);
        }
        Ok(Roll { nodes, pods, volumes })
    }

    /// The newest Deployment of the agent, in any namespace.
    pub async fn installed(&self) -> Result<Option<Installed>> {
        let agents = list(self.all(), ListParams::default(), |deployment: Deployment| {
            let pod = deployment.spec?.template.spec?;
            let agent = pod
                .containers
                .into_iter()
                .find(|it| it.command.iter().flatten().any(|it| it.ends_with("rollcall-agent")))?;
            let map =
                pod.volumes.into_iter().flatten().find(|volume| volume.name == "pools").and_then(|it| it.config_map);
            Some((deployment.metadata, agent.args.unwrap_or_default(), map))
        });
        let agents =
            agents.await.with_context(|| format!("cannot look for the agent's Deployment at {}", self.server))?;
        let Some((metadata, arguments, map)) = agents.into_iter().max_by_key(|it| it.0.creation_timestamp.clone())
        else {
            return Ok(None);
        };
        let namespace = metadata.namespace.unwrap_or_default();
        let name = format!("{namespace}/{}", metadata.name.unwrap_or_default());
        let options = Options::try_parse_from([name.clone()].into_iter().chain(arguments))
            .with_context(|| format!("cannot read the flags of {name}; is this command older than it?"))?;
        let mut pools = None;
        if let Some(path) = &options.repair_pools {
            let unknown = || format!("cannot find the pools of {name} in a ConfigMap");
            let maps = Api::<ConfigMap>::namespaced(self.client.clone(), &namespace);
            let files = maps.get(&map.with_context(unknown)?.name).await.with_context(unknown)?.data;
            let own = files.into_iter().flatten().find(|(file, _)| path.ends_with(file));
            pools = Some(own.with_context(unknown)?.1);
        }
        Ok(Some(Installed { name, options, pools }))
    }

    /// The Nodes and any NodeClaims, as a stream of JSON objects.
    pub async fn machines(&self) -> Result<String> {
        let objects = async |group, kind| {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
            let text = |object: DynamicObject| {
                let (mut object, kind) = (json!(object), json!(kind));
                (object["kind"], object["status"]["images"]) = (kind, json!(null));
                Some(object.to_string())
            };
            list(Api::all_with(self.client.clone(), &resource), ListParams::default(), text).await
        };
        let claims = async {
            let is_unknown = |error: &kube::Error| failure(error) == Failure::Overtaken;
            objects("karpenter.sh", "NodeClaim")
                .await
                .or_else(|error| if is_unknown(&error) { Ok(Vec::new()) } else { Err(error) })
        };
        let both = tokio::try_join!(objects("", "Node"), claims);
        let (nodes, claims) = both.with_context(|| format!("cannot read the cluster at {}", self.server))?;
        Ok([nodes, claims].concat().join("\n"))
    }

    pub async fn has_daemon_set(&self, name: &str) -> Result<bool> {
        let named =
            list(self.all::<DaemonSet>(), ListParams::default(), |it| it.name_any().ends_with(name).then_some(()));
        Ok(!named.await.with_context(|| format!("cannot list the DaemonSets at {}", self.server))?.is_empty())
    }
}
