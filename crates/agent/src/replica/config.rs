//! What a replica is asked to do, and the permissions that this takes.

use std::fmt;

use rollcall_core::{Settings, Span};

use crate::Policy;

pub const LEASE_NAMESPACE: &str = "kube-node-lease";
/// Where Kubernetes keeps the Events of objects that have no namespace.
pub const EVENT_NAMESPACE: &str = "default";

#[derive(Debug, Clone)]
pub struct Config {
    pub cluster: String,
    pub levels: Levels,
    pub max_fencing: usize,
    pub repair_after: Span,
    pub autoscaler_namespace: String,
}

/// What is switched on beyond observing.
#[derive(Debug, Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are switches")]
pub struct Levels {
    pub autoscaler: bool,
    pub fence: bool,
    pub fence_unlisted: bool,
    pub fence_stopped: bool,
    pub repair: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Permission {
    pub verb: &'static str,
    pub group: &'static str,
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
    pub(super) fn policy(&self) -> Policy {
        let Levels { autoscaler, fence, fence_unlisted, .. } = self.levels;
        let mark_lifetime = Settings::default().leaving_grace;
        Policy { autoscaler, fence, fence_unlisted, max_fencing: self.max_fencing, mark_lifetime }
    }

    /// Only what the first release's levels needed is required of them, so that an old role keeps working.
    pub(super) fn required_permissions(&self) -> Vec<Permission> {
        let Levels { autoscaler, fence, repair, .. } = self.levels;
        let rules = [
            (true, "list watch", "", "nodes", None),
            (true, "get", "coordination.k8s.io", "leases", Some(LEASE_NAMESPACE)),
            (true, "create", "", "events", Some(EVENT_NAMESPACE)),
            (autoscaler || fence, "patch", "", "nodes", None),
            (autoscaler, "list watch", "", "events", Some(self.autoscaler_namespace.as_str())),
            (fence, "get delete", "", "nodes", None),
            (fence, "list delete", "", "pods", None),
            (fence, "list watch delete", "storage.k8s.io", "volumeattachments", None),
            (repair, "list", "", "persistentvolumes", None),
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
