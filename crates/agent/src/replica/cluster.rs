//! The cluster, as the watches show it.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use rollcall_core::{InstanceId, Span, Time, Uptime};
use rollcall_recovery::{Attachment, Node, Pools};

use super::messages::Watched;

/// How long a deleted Node is remembered, in case it left pods or attachments. By then Kubernetes has freed both.
const REMEMBERED_FOR: Span = Span::minutes(10);

type ByNode = BTreeMap<String, Vec<Attachment>>;

#[derive(Default)]
pub(super) struct Cluster {
    pub nodes: BTreeMap<String, Arc<Node>>,
    deleted_at: BTreeMap<String, Uptime>,
    names_by_instance: BTreeMap<InstanceId, Vec<String>>,
    /// A listing under way. It is taken in whole, so that the Nodes are always those of one instant.
    listed_nodes: Vec<Node>,

    /// `None` unless their watch is working. The API server cannot select them by Node.
    attachments: Option<ByNode>,
    listed_attachments: ByNode,

    /// When the autoscaler last said that it had removed a Node of each name.
    pub removals: BTreeMap<String, Time>,
}

/// What became of the Node of one name.
pub(super) struct Change {
    pub node: Arc<Node>,
    /// Nothing that was learned of an earlier Node with this name holds for this one.
    pub is_new: bool,
    /// More than its version has changed.
    pub is_news: bool,
}

pub(super) fn is_same(one: &Node, other: &Node) -> bool {
    (&one.uid, &one.machine.provider_id) == (&other.uid, &other.machine.provider_id)
}

impl Cluster {
    pub fn take_node(&mut self, mut change: Watched<Box<Node>>, pools: &Pools, now: Uptime) -> Vec<Change> {
        if let Watched::Listed(node) | Watched::Changed(node) | Watched::Deleted(node) = &mut change {
            pools.classify(node);
        }
        let mut nodes = Vec::new();
        match change {
            Watched::ListingBegan | Watched::Broke(_) => self.listed_nodes = Vec::new(),
            Watched::Listed(node) | Watched::Changed(node) | Watched::Deleted(node) if node.is_stand_in => {}
            Watched::Listed(node) => self.listed_nodes.push(*node),
            Watched::Changed(node) => nodes.push(*node),
            Watched::Deleted(node) => nodes.push(Node { is_deleted: true, ..*node }),
            Watched::ListingEnded => {
                nodes = mem::take(&mut self.listed_nodes);
                let listed: BTreeSet<_> = nodes.iter().map(Node::name).collect();
                let unlisted = self.present().filter(|node| !listed.contains(node.name()));
                let deleted: Vec<_> = unlisted.map(|node| Node { is_deleted: true, ..Node::clone(node) }).collect();
                nodes.extend(deleted);
            }
        }
        nodes.into_iter().map(|node| self.put(node, now)).collect()
    }

    fn put(&mut self, mut node: Node, now: Uptime) -> Change {
        let name = node.name().to_owned();
        let earlier = self.nodes.get(&name).filter(|earlier| is_same(earlier, &node));
        let (is_new, mut is_news) = (earlier.is_none(), true);
        if let Some(earlier) = earlier {
            node.succeed(earlier);
            let version = mem::replace(&mut node.version, earlier.version.clone());
            is_news = node != **earlier;
            node.version = version;
        } else {
            self.forget(&name);
            node.instance
                .iter()
                .for_each(|id| self.names_by_instance.entry(id.clone()).or_default().push(name.clone()));
        }
        if node.is_deleted {
            self.deleted_at.entry(name.clone()).or_insert(now);
        }
        let node = Arc::new(node);
        self.nodes.insert(name, Arc::clone(&node));
        Change { node, is_new, is_news }
    }

    fn forget(&mut self, name: &str) {
        self.deleted_at.remove(name);
        let Some(id) = self.nodes.remove(name).and_then(|node| node.instance.clone()) else { return };
        let mut names = self.names_by_instance.remove(&id).unwrap_or_default();
        names.retain(|other| other != name);
        self.names_by_instance.extend((!names.is_empty()).then_some((id, names)));
    }

    /// Returns the names that it has forgotten.
    pub fn forget_old(&mut self, now: Uptime) -> Vec<String> {
        let old = self.deleted_at.extract_if(.., |_, at| now.since(*at) >= REMEMBERED_FOR);
        let names: Vec<_> = old.map(|(name, _)| name).collect();
        for name in &names {
            self.forget(name);
        }
        names
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.nodes.get(name)
    }

    /// The Nodes that are still in the cluster.
    pub fn present(&self) -> impl Iterator<Item = &Arc<Node>> + Clone {
        self.nodes.values().filter(|node| !node.is_deleted)
    }

    /// The Nodes that name an instance, the deleted among them.
    pub fn naming(&self, id: Option<&InstanceId>) -> impl Iterator<Item = &Arc<Node>> + use<'_> {
        id.and_then(|id| self.names_by_instance.get(id)).into_iter().flatten().filter_map(|name| self.node(name))
    }

    /// Returns the Node that has lost one, if any.
    pub fn take_attachment(&mut self, change: Watched<Attachment>, now: Uptime) -> Option<String> {
        match (change, &mut self.attachments) {
            (Watched::ListingBegan, _) => self.listed_attachments.clear(),
            (Watched::Listed(attachment), _) => add(&mut self.listed_attachments, attachment, now),
            (Watched::ListingEnded, known) => *known = Some(mem::take(&mut self.listed_attachments)),
            (Watched::Broke(_), known) => *known = None,
            (Watched::Changed(attachment), Some(known)) => add(known, attachment, now),
            (Watched::Deleted(attachment), Some(known)) => {
                let (node, mut left) = known.remove_entry(&attachment.node)?;
                left.retain(|other| other.name != attachment.name);
                known.extend((!left.is_empty()).then_some((node, left)));
                return Some(attachment.node);
            }
            (_, None) => {}
        }
        None
    }

    pub fn attachments_of(&self, node: &str) -> Option<&[Attachment]> {
        Some(self.attachments.as_ref()?.get(node).map_or(&[], Vec::as_slice))
    }
}

fn add(all: &mut ByNode, attachment: Attachment, now: Uptime) {
    let of_node = all.entry(attachment.node.clone()).or_default();
    let seen_at = of_node.iter().find(|other| other.uid == attachment.uid).map_or(now, |earlier| earlier.seen_at);
    of_node.retain(|other| other.name != attachment.name);
    of_node.reserve_exact(1);
    of_node.push(Attachment { seen_at, ..attachment });
}
