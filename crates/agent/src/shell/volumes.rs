//! Reading VolumeAttachments, and finding the PersistentVolumes that would be lost with a machine.

use std::{collections::BTreeMap, path::Path};

use k8s_openapi::api::{
    core::v1::{HostPathVolumeSource, Node, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume},
    storage::v1::VolumeAttachment,
};
use kube::{Api, Client, api::ListParams};
use rollcall_core::Uptime;
use rollcall_recovery::{Attachment, LocalVolumes};

use super::api::for_each;

const HOSTNAME: &str = "kubernetes.io/hostname";

type Labels = BTreeMap<String, String>;

pub(super) fn attachment(VolumeAttachment { metadata, spec, .. }: VolumeAttachment) -> Attachment {
    let name = metadata.name.unwrap_or_default();
    let volume = spec.source.persistent_volume_name.unwrap_or_else(|| name.clone());
    Attachment {
        name,
        uid: metadata.uid.unwrap_or_default(),
        node: spec.node_name,
        volume,
        is_detaching: metadata.deletion_timestamp.is_some(),
        seen_at: Uptime::START,
    }
}

/// A socket and the logs are the machine's own, and no data of a pod's.
pub(super) fn data_path(HostPathVolumeSource { path, type_ }: &HostPathVolumeSource) -> Option<String> {
    let is_socket = type_.as_deref() == Some("Socket") || Path::new(path).extension().is_some_and(|it| it == "sock");
    (!is_socket && !Path::new(path).starts_with("/var/log")).then(|| path.clone())
}

pub(super) async fn find_local(client: Client, names: &[String]) -> kube::Result<LocalVolumes> {
    let mut nodes = Vec::new();
    for name in names {
        // Observing may list Nodes, but not get one.
        let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
        let listed = Api::<Node>::all(client.clone()).list_metadata(&by_name).await?;
        nodes.push((name, listed.into_iter().next().and_then(|node| node.metadata.labels).unwrap_or_default()));
    }
    Ok(Volumes::list(client).await?.local_to(nodes.iter().map(|(name, labels)| (name.as_str(), labels))))
}

/// Where a cluster's PersistentVolumes are, as far as any can be on one machine.
#[derive(Default)]
pub struct Volumes {
    /// By each value that their affinity lists. A CSI driver for local disks names the Node, under a key of its own.
    by_value: BTreeMap<String, String>,
    /// A volume on a host may also choose its Node by any other label.
    selective: Vec<(String, NodeSelectorTerm)>,
    host_paths: BTreeMap<String, String>,
}

impl Volumes {
    pub(super) async fn list(client: Client) -> kube::Result<Self> {
        let mut volumes = Self::default();
        for_each(Api::all(client), ListParams::default(), |volume| volumes.add(volume)).await?;
        Ok(volumes)
    }

    fn add(&mut self, PersistentVolume { metadata, spec, .. }: PersistentVolume) {
        let (name, spec) = (metadata.name.unwrap_or_default(), spec.unwrap_or_default());
        let Some(affinity) = spec.node_affinity.and_then(|affinity| affinity.required) else {
            let claim = spec.claim_ref.and_then(|claim| Some(format!("{}/{}", claim.namespace?, claim.name?)));
            return self.host_paths.extend(claim.zip(spec.host_path.as_ref().and_then(data_path)));
        };
        for term in affinity.node_selector_terms {
            let lists =
                || term.match_expressions.iter().chain(&term.match_fields).flatten().filter(|it| it.operator == "In");
            self.by_value
                .extend(lists().flat_map(|rule| rule.values.iter().flatten()).map(|it| (it.clone(), name.clone())));
            if (spec.local.is_some() || spec.host_path.is_some()) && !lists().any(|rule| rule.key == HOSTNAME) {
                self.selective.push((name.clone(), term));
            }
        }
    }

    /// For one machine, by the name and the labels of each of its Nodes.
    pub fn local_to<'a>(&self, nodes: impl IntoIterator<Item = (&'a str, &'a Labels)>) -> LocalVolumes {
        let pinned = nodes.into_iter().find_map(|(node, labels)| {
            let named = self.by_value.get(node).or_else(|| self.by_value.get(labels.get(HOSTNAME)?));
            named.or_else(|| self.selective.iter().find(|(_, term)| selects(term, node, labels)).map(|(name, _)| name))
        });
        LocalVolumes { pinned: pinned.cloned(), host_paths: self.host_paths.clone() }
    }
}

fn selects(term: &NodeSelectorTerm, node: &str, labels: &Labels) -> bool {
    term.match_expressions.iter().flatten().all(|rule| allows(rule, labels.get(&rule.key).map(String::as_str)))
        && term.match_fields.iter().flatten().all(|rule| allows(rule, Some(node)))
}

fn allows(rule: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let is_listed = rule.values.iter().flatten().any(|listed| Some(listed.as_str()) == value);
    match rule.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "DoesNotExist" => value.is_none(),
        // In doubt, the volume is there.
        _ => value.is_some(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn local_to_a_node(spec: &Value) -> LocalVolumes {
        let mut volumes = Volumes::default();
        volumes.add(serde_json::from_value(json!({"metadata": {"name": "disk"}, "spec": spec})).unwrap());
        let labels =
            [(HOSTNAME, "host"), ("zone", "a"), ("disk", "nvme-7")].map(|(key, value)| (key.into(), value.into()));
        volumes.local_to([("node", &labels.into())])
    }

    fn is_local(source: &str, key: &str, value: &str) -> bool {
        let terms = json!([{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]);
        let place = json!({"path": "/disk", "driver": "d", "volumeHandle": "h"});
        let spec = json!({source: place, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
        local_to_a_node(&spec).pinned.is_some()
    }

    #[test]
    fn a_host_path_that_names_no_node_is_known_by_its_claim() {
        let at = |path| {
            local_to_a_node(&json!({"hostPath": {"path": path}, "claimRef": {"namespace": "shop", "name": "rows"}}))
        };
        assert_eq!(at("/mnt"), LocalVolumes { pinned: None, host_paths: [("shop/rows".into(), "/mnt".into())].into() });
        assert_eq!(at("/var/log/shop"), LocalVolumes::default());
    }

    #[test]
    fn a_volume_is_local_if_it_is_on_a_host_that_it_selects_or_if_it_names_the_node() {
        assert!(is_local("local", HOSTNAME, "host"));
        assert!(is_local("local", "disk", "nvme-7"));
        assert!(is_local("csi", "topology.topolvm.io/node", "node"));
        assert!(!is_local("local", HOSTNAME, "another"));
        assert!(!is_local("local", "disk", "nvme-8"));
        assert!(!is_local("csi", "zone", "a"));
    }
}
