//! What an instance is, as EC2 lists it. None of it decides an answer.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use crate::{Time, open_set::open_set, text::clip};

/// EC2 allows 50 tags, but no real instance is in this many clusters, and an item's size is limited.
const MAX_CLUSTERS: usize = 16;
const MAX_TAG_CHARS: usize = 256;

/// The tags that name a Karpenter NodePool, the first choice first.
pub(crate) const NODE_POOL_TAGS: [&str; 3] =
    ["karpenter.sh/nodepool", "eks:kubernetes-node-pool-name", "karpenter.sh/provisioner-name"];

open_set! { growing
    /// How an instance was bought.
    pub enum Purchase {
        OnDemand = "on_demand",
        Spot = "spot",
        CapacityBlock = "capacity_block",
    }
}

impl Purchase {
    /// From EC2's `InstanceLifecycle`, which an on-demand instance lacks.
    pub fn from_lifecycle(lifecycle: Option<&str>) -> Self {
        lifecycle.map_or(Self::OnDemand, |name| name.replace('-', "_").as_str().into())
    }
}

/// Every sweep reads every live record and pays by the byte, so the stored names are short.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub instance_type: Option<String>,
    #[serde(rename = "buy", skip_serializing_if = "Option::is_none")]
    pub purchase: Option<Purchase>,
    #[serde(rename = "launch", skip_serializing_if = "Option::is_none")]
    pub launched_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    #[serde(rename = "dns", skip_serializing_if = "Option::is_none")]
    pub private_dns_name: Option<String>,
    #[serde(rename = "ip", skip_serializing_if = "Option::is_none")]
    pub private_ip: Option<String>,
    /// The first choice comes first.
    #[serde(rename = "in", skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
    #[serde(rename = "hib", skip_serializing_if = "Option::is_none")]
    pub hibernation: Option<bool>,
    #[serde(rename = "ip6", skip_serializing_if = "Option::is_none")]
    pub ipv6_address: Option<String>,
}

impl Profile {
    /// The part of a profile that tags give.
    pub fn from_tags<'a>(tags: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Self {
        let value_of = |wanted: &&str| tags.clone().find(|(key, value)| key == wanted && !value.is_empty());
        let pool = NODE_POOL_TAGS
            .iter()
            .chain(&["eks:nodegroup-name"])
            .find_map(value_of)
            .map(|(_, name)| clip(name, MAX_TAG_CHARS));

        let mut ranked: Vec<_> = tags.filter_map(cluster_in_tag).collect();
        ranked.sort_unstable();
        let mut clusters = Vec::new();
        for name in ranked.into_iter().map(|(_, name)| clip(name, MAX_TAG_CHARS)) {
            if clusters.len() < MAX_CLUSTERS && !clusters.contains(&name) {
                clusters.push(name);
            }
        }
        Self { pool, clusters, ..Self::default() }
    }

    /// EC2 drops a terminated instance's name and address.
    pub(crate) fn has_name(&self) -> bool {
        self.private_ip.is_some() || self.private_dns_name.is_some() || self.ipv6_address.is_some()
    }
}

/// The cluster that an instance's tags name. Where they disagree, the tag that EKS controls wins.
pub(crate) fn cluster_from_tags<'a>(tags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<&'a str> {
    tags.into_iter().filter_map(cluster_in_tag).min().map(|(_, name)| name)
}

/// The cluster that the tags give an instance to, if they name no other and do more than share it.
pub(crate) fn sole_owner<'a>(tags: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Option<&'a str> {
    let owner = cluster_from_tags(tags.clone().filter(|&(_, value)| value != "shared"))?;
    tags.filter_map(cluster_in_tag).all(|(_, name)| name == owner).then_some(owner)
}

/// The cluster that one tag names, after its rank. The lowest rank is the first choice.
fn cluster_in_tag<'a>((key, value): (&'a str, &'a str)) -> Option<(u8, &'a str)> {
    let shared = u8::from(value != "owned");
    let named = |prefix| key.strip_prefix(prefix);
    let (rank, name) = match key {
        "aws:eks:cluster-name" => (0, value),
        "eks:eks-cluster-name" => (1, value),
        "eks:cluster-name" => (2, value),
        // kOps, and older Rancher and OpenShift.
        "KubernetesCluster" => (5, value),
        _ => named("kubernetes.io/cluster/")
            .map(|name| (3 + shared, name))
            .or_else(|| Some((6 + shared, named("sigs.k8s.io/cluster-api-provider-aws/cluster/")?)))?,
    };
    (!name.is_empty()).then_some((rank, name))
}

/// The address in `10.1.0.1`, `ip-10-1-0-1` or `ip-10-1-0-1.ec2.internal`.
pub fn address_in(name: &str) -> Option<Ipv4Addr> {
    let name = name.trim().to_ascii_lowercase();
    name.parse().ok().or_else(|| first_label(&name).strip_prefix("ip-")?.replace('-', ".").parse().ok())
}

/// The one spelling under which a name or an address is looked up.
pub fn canonical_name(name: &str) -> String {
    let ipv6 = || name.trim().trim_matches(['[', ']']).parse().ok().map(|address: Ipv6Addr| address.to_string());
    let address = address_in(name).map(|address| address.to_string()).or_else(ipv6);
    address.unwrap_or_else(|| name.trim().trim_end_matches('.').to_ascii_lowercase())
}

/// A DNS name without its domain, which a VPC's DHCP options can change.
pub fn first_label(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_authoritative_cluster_tag_wins_in_any_order() {
        let mut tags = vec![
            ("Name", "node"),
            ("kubernetes.io/cluster/a", "shared"),
            ("kubernetes.io/cluster/b", "owned"),
            ("eks:cluster-name", "c"),
            ("eks:eks-cluster-name", "d"),
            ("aws:eks:cluster-name", "e"),
        ];
        for expected in [Some("e"), Some("d"), Some("c"), Some("b"), Some("a"), None] {
            assert_eq!(cluster_from_tags(tags.iter().copied()), expected);
            assert_eq!(cluster_from_tags(tags.iter().copied().rev()), expected);
            tags.pop();
        }
    }

    #[test]
    fn every_convention_names_a_cluster_once() {
        let tags = [
            ("sigs.k8s.io/cluster-api-provider-aws/cluster/capi", "owned"),
            ("KubernetesCluster", "kops"),
            ("kubernetes.io/cluster/kops", "owned"),
            ("kubernetes.io/cluster/c-7xk2q", "owned"),
            ("kubernetes.io/cluster/", "owned"),
            ("eks:nodegroup-name", "system"),
        ];
        let profile = Profile::from_tags(tags.into_iter());
        assert_eq!(profile.clusters, ["c-7xk2q", "kops", "capi"]);
        assert_eq!(profile.pool.as_deref(), Some("system"));
    }

    #[test]
    fn every_spelling_of_a_node_name_gives_its_address() {
        for name in ["10.1.0.1", "ip-10-1-0-1", " IP-10-1-0-1.ec2.internal.", "ip-10-1-0-1.corp.example"] {
            assert_eq!(address_in(name), Some(Ipv4Addr::new(10, 1, 0, 1)), "{name}");
        }
        assert_eq!(["worker-1", "ip-10-1-0", "fargate-ip-10-1-0-1"].map(address_in), [None; 3]);
    }
}
