//! What a replica is asked to do, and the permissions that this takes.

use std::fmt;

use rollcall_recovery::{Levels, Policy};

pub const LEASE_NAMESPACE: &str = "kube-node-lease";
/// Where Kubernetes keeps the Events of objects that have no namespace.
pub const EVENT_NAMESPACE: &str = "default";

#[derive(Debug, Clone)]
pub struct Config {
    pub cluster: String,
    pub policy: Policy,
    pub autoscaler_namespace: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Permission {
    pub verb: &'static str,
    pub group: &'static str,
    /// With any subresource, after a slash.
    pub resource: &'static str,
    pub namespace: Option<String>,
}

impl Permission {
    /// Observing does without it, but with it takes back what an earlier level left.
    pub(super) const PATCH_NODES: Self = Self { verb: "patch", group: "", resource: "nodes", namespace: None };
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))
    }
}

impl Config {
    /// All that its levels use, so that no replica is ready and then fails halfway.
    pub(super) fn required_permissions(&self) -> Vec<Permission> {
        let Levels { autoscaler, fence, repair, .. } = self.policy.levels;
        let rules = [
            (true, "list watch", "", "nodes", None),
            (true, "get", "coordination.k8s.io", "leases", Some(LEASE_NAMESPACE)),
            (true, "list", "", "persistentvolumes", None),
            (true, "list", "", "pods", None),
            (true, "list", "policy", "poddisruptionbudgets", None),
            (true, "get", "apps", "statefulsets", None),
            (autoscaler || fence, "patch", "", "nodes", None),
            (autoscaler, "list watch", "", "events", Some(self.autoscaler_namespace.as_str())),
            (fence, "get create delete", "", "nodes", None),
            (fence, "patch", "", "nodes/status", None),
            (fence, "delete", "", "pods", None),
            (fence, "patch", "", "pods/status", None),
            (fence, "list watch delete", "storage.k8s.io", "volumeattachments", None),
            (repair, "get", "apps", "deployments", None),
            (repair && self.policy.pools.has_conditions(), "create", "", "pods/eviction", None),
            (true, "create", "", "events", Some(EVENT_NAMESPACE).filter(|_| !fence)),
        ];
        let required = rules.into_iter().filter(|rule| rule.0).flat_map(|(_, verbs, group, resource, namespace)| {
            verbs.split(' ').map(move |verb| Permission {
                verb,
                group,
                resource,
                namespace: namespace.map(str::to_owned),
            })
        });
        required.collect()
    }
}
