//! Finding the Nodes and NodeClaims in kubectl's output.

use anyhow::{Result, anyhow, ensure};
use rollcall_core::{node::NodeSummary, text::clip};
use rollcall_recovery::{
    Readiness,
    manifest::{AtMost, Manifest, Name},
};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::output;

/// Ten times the Nodes and NodeClaims of the largest cluster that Kubernetes supports.
const MAX_OBJECTS: usize = 100_000;

/// More than the addresses that any instance can have.
const MAX_ROWS: usize = 2000;

/// An object, or a list of them.
type Document = Manifest<MAX_ROWS, AtMost<Object, MAX_OBJECTS>>;

/// An alias can stand for the whole file, so their number times its size bounds the work.
const MAX_ALIASED_BYTES: usize = 1 << 30;

/// Keys, values, lists and maps. A Node has several hundred.
const MAX_YAML_VALUES: usize = 10_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Kind {
    Node,
    NodeClaim,
}

/// A Node or a NodeClaim. Only a Node is ever not Ready.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Machine {
    pub kind: Kind,
    /// It says since when it has not been Ready only if the input does.
    pub node: NodeSummary,
    pub is_not_ready: bool,
    /// What its kubelet says, if it was the kubelet that called it not Ready.
    pub complaint: Option<String>,
    /// The Node that a NodeClaim says it has.
    pub claimed_node: Option<String>,
}

/// The little that is kept of one object, read both as a Node and as a NodeClaim, since its list may give its kind.
#[derive(Deserialize)]
#[serde(from = "Manifest<MAX_ROWS, IgnoredAny>")]
struct Object {
    kind: Option<Name>,
    as_node: Box<Machine>,
    claimed: (String, String),
}

impl<Items> From<Manifest<MAX_ROWS, Items>> for Object {
    fn from(mut manifest: Manifest<MAX_ROWS, Items>) -> Self {
        let (kind, (provider_id, node_name)) = (manifest.kind.take(), manifest.node_claim());
        let (claimed, node) = ((provider_id.to_owned(), node_name.to_owned()), manifest.into_node());
        let is_not_ready = matches!(node.readiness, Readiness::NotReady(_) | Readiness::Unknown);
        let complaint = if let Readiness::NotReady(message) = node.readiness { Some(message) } else { None };
        let as_node = Machine { kind: Kind::Node, node: node.machine, is_not_ready, complaint, claimed_node: None };
        Self { kind, as_node: Box::new(as_node), claimed }
    }
}

#[derive(Default)]
struct Found {
    machines: Vec<Machine>,
    /// What each of the other objects is.
    others: Vec<String>,
}

/// Reads a list, a single object, an array or a stream of objects, in JSON or YAML.
pub fn machines(text: &str) -> Result<Vec<Machine>> {
    let mut found = Found::default();
    found.read(text.trim_start())?;
    let Found { mut machines, others } = found;
    if let Some(other) = others.first() {
        ensure!(!machines.is_empty(), "it holds {other}, and no Node or NodeClaim");
        output::warn(format!("left out {} that are neither Nodes nor NodeClaims, such as {other}", others.len()));
    }
    // A kubectl that fails prints nothing or an empty list, and that must not read as "no ghosts".
    ensure!(!machines.is_empty(), "it is empty; check that `kubectl get nodes,nodeclaims -o json` succeeds");
    machines.sort();
    machines.dedup();
    Ok(machines)
}

impl Found {
    fn read(&mut self, text: &str) -> Result<()> {
        if text.starts_with('[') {
            const ARRAY: &str = "a JSON array of Kubernetes objects";
            let AtMost::<&RawValue, MAX_OBJECTS>(items) =
                serde_json::from_str(text).map_err(|error| not(ARRAY, &error))?;
            return self.add_json(ARRAY, items.into_iter().map(|item| serde_json::from_str(item.get())));
        }
        if text.starts_with('{') {
            return self.add_json("kubectl's JSON", serde_json::Deserializer::from_str(text).into_iter());
        }
        ensure!(!text.starts_with("NAME ") && !text.starts_with("node/"), "it is kubectl's table; add -o json");
        // A large cluster's output is over the parser's own limits.
        let budget = serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: MAX_YAML_VALUES,
            max_total_scalar_bytes: usize::MAX,
            max_documents: MAX_OBJECTS,
            max_aliases: MAX_ALIASED_BYTES / text.len().max(1),
        };
        let options = serde_saphyr::options! { budget: budget, with_snippet: false };
        let documents = serde_saphyr::from_multiple_with_options(text, options)
            .map_err(|error| not("the output of kubectl with -o json or -o yaml", &error))?;
        documents.into_iter().try_for_each(|document| self.add_document(document))
    }

    fn add_json(
        &mut self,
        what: &str,
        mut documents: impl Iterator<Item = serde_json::Result<Document>>,
    ) -> Result<()> {
        documents.try_for_each(|document| self.add_document(document.map_err(|error| not(what, &error))?))
    }

    fn add_document(&mut self, mut document: Document) -> Result<()> {
        match document.items.take() {
            None => self.add(document.into(), None),
            Some(AtMost(items)) => {
                // The API server names the kind only on the list, as in NodeList.
                let implied =
                    document.kind.as_ref().and_then(|kind| kind.0.strip_suffix("List")).filter(|kind| !kind.is_empty());
                for item in items {
                    self.add(item, implied);
                }
            }
        }
        ensure!(
            self.machines.len() + self.others.len() <= MAX_OBJECTS,
            "it is over the limit of {MAX_OBJECTS} objects"
        );
        Ok(())
    }

    fn add(&mut self, Object { kind, as_node, claimed: (provider_id, node_name) }: Object, implied_kind: Option<&str>) {
        match kind.as_ref().map(|kind| kind.0.as_str()).or(implied_kind) {
            Some(kind) if kind.eq_ignore_ascii_case("Node") => self.machines.push(*as_node),
            Some(kind) if kind.eq_ignore_ascii_case("NodeClaim") => self.machines.push(Machine {
                kind: Kind::NodeClaim,
                node: NodeSummary { name: as_node.node.name, provider_id, ..NodeSummary::default() },
                is_not_ready: false,
                complaint: None,
                claimed_node: Some(node_name).filter(|name| !name.is_empty()),
            }),
            Some(other) => self.others.push(format!("a {other}")),
            None => self.others.push("an object with no kind".to_owned()),
        }
    }
}

/// A parser's message can quote the whole input.
fn not(what: &str, error: &dyn std::error::Error) -> anyhow::Error {
    anyhow!("not {what}: {}", clip(&error.to_string(), 200))
}
