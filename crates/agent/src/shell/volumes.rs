//! Reading VolumeAttachments, and finding the PersistentVolumes that would be lost with a machine.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    core::v1::{Node, NodeSelectorRequirement, PersistentVolume},
    storage::v1::VolumeAttachment,
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use rollcall_core::Uptime;
use rollcall_recovery::Attachment;

use super::api::list;

const HOSTNAME: &str = "kubernetes.io/hostname";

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

pub(super) async fn find_local(client: Client, names: &[String]) -> kube::Result<Option<String>> {
    let mut nodes = Vec::new();
    for name in names {
        // Observing may list Nodes, but not get one.
        let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
        let listed = Api::<Node>::all(client.clone()).list_metadata(&by_name).await?;
        nodes.push((name, listed.into_iter().next().and_then(|node| node.metadata.labels).unwrap_or_default()));
    }
    let is_local = |volume: &PersistentVolume| nodes.iter().any(|(name, labels)| is_local_to(volume, name, labels));
    let local = list(Api::all(client), ListParams::default(), |volume| is_local(&volume).then(|| volume.name_any()));
    Ok(local.await?.into_iter().next())
}

/// A `local` volume may choose its Node by any label. A CSI driver for local disks names the Node.
pub(super) fn is_local_to(volume: &PersistentVolume, node: &str, labels: &BTreeMap<String, String>) -> bool {
    let Some(spec) = &volume.spec else { return false };
    let is_on_host = spec.local.is_some() || spec.host_path.is_some();
    let names_it = |rule: &NodeSelectorRequirement| {
        rule.operator == "In"
            && rule.values.iter().flatten().any(|value| value == node || Some(value) == labels.get(HOSTNAME))
    };
    let mut terms =
        spec.node_affinity.iter().flat_map(|affinity| &affinity.required).flat_map(|it| &it.node_selector_terms);
    terms.any(|term| {
        let (on_labels, on_name) = (term.match_expressions.iter().flatten(), term.match_fields.iter().flatten());
        let selects_it = on_labels.clone().all(|rule| allows(rule, labels.get(&rule.key).map(String::as_str)))
            && on_name.clone().all(|rule| allows(rule, Some(node)));
        is_on_host && selects_it || on_labels.chain(on_name).any(names_it)
    })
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

    fn is_local(source: &str, key: &str, value: &str) -> bool {
        let terms = json!([{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]);
        let source: (&str, Value) = (source, json!({"path": "/disk", "driver": "d", "volumeHandle": "h"}));
        let spec = json!({source.0: source.1, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
        let labels =
            [(HOSTNAME, "host"), ("zone", "a"), ("disk", "nvme-7")].map(|(key, value)| (key.into(), value.into()));
        is_local_to(&serde_json::from_value(json!({"spec": spec})).unwrap(), "node", &labels.into())
    }

    #[test]
    fn a_volume_is_local_if_it_is_on_a_host_that_it_selects_or_if_it_names_the_node() {
        assert!(is_local("local", HOSTNAME, "host"));
        assert!(is_local("local", "disk", "nvme-7"));
        assert!(is_local("csi", "topology.topolvm.io/node", "node"));
        assert!(!is_local("local", HOSTNAME, "another"));
        assert!(!is_local("csi", "zone", "a"));
    }
}
