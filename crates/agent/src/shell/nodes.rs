//! A Node, in the form that kube's client and watcher take.

use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use rollcall_recovery::{Node, manifest::Manifest};
use serde::Deserialize;

/// The API server bounds an object's size, and one odd Node must not stop the watch of all the others.
type Unbounded = Manifest<{ usize::MAX }>;

#[derive(Debug, Clone, Deserialize, kube::Resource)]
#[resource(inherit = core::Node)]
#[serde(from = "Unbounded")]
pub(super) struct NodeResource {
    metadata: ObjectMeta,
    pub node: Box<Node>,
}

impl From<Unbounded> for NodeResource {
    fn from(manifest: Unbounded) -> Self {
        let node = Box::new(manifest.into_node());
        Self { metadata: ObjectMeta { resource_version: Some(node.version.clone()), ..ObjectMeta::default() }, node }
    }
}
