//! The cluster's Nodes, as the watch shows them.

use std::collections::{BTreeMap, BTreeSet};

use rollcall_core::Span;

use super::{NodeView, Watched, requests::NodeKey, tracked::Tracked};
use crate::uptime::Uptime;

/// How long a deleted Node is remembered, in case it left pods or attachments. By then Kubernetes has freed both.
const REMEMBERED_FOR: Span = Span::minutes(10);

#[derive(Default)]
pub(super) struct Nodes {
    pub by_name: BTreeMap<String, Box<Tracked>>,
    /// A listing under way. It is taken in whole, so that the Nodes are always those of one instant.
    listing: Vec<NodeView>,
    serial: u64,
}

impl Nodes {
    /// Returns whether anything changed that could change a decision.
    pub fn take(&mut self, change: Watched<Box<NodeView>>, now: Uptime) -> bool {
        match change {
            Watched::Changed(view) => return self.apply(*view, now),
            Watched::Deleted(view) => {
                let name = view.machine.name.clone();
                self.apply(*view, now);
                self.by_name.entry(name).and_modify(|tracked| tracked.note_deletion(now));
            }
            Watched::ListingBegan | Watched::Broke(_) => self.listing = Vec::new(),
            Watched::Listed(view) => {
                self.listing.push(*view);
                return false;
            }
            Watched::ListingEnded => {
                let listed: BTreeSet<&str> = self.listing.iter().map(|view| view.machine.name.as_str()).collect();
                let unlisted = self.by_name.values_mut().filter(|tracked| !listed.contains(tracked.name()));
                unlisted.for_each(|tracked| tracked.note_deletion(now));
                for view in std::mem::take(&mut self.listing) {
                    self.apply(view, now);
                }
            }
        }
        true
    }

    fn apply(&mut self, view: NodeView, now: Uptime) -> bool {
        if let Some(tracked) = self.by_name.get_mut(&view.machine.name).filter(|tracked| tracked.is_version_of(&view)) {
            return tracked.update(view, now);
        }
        // Nothing that was learned of an earlier Node with this name holds for this one.
        self.serial += 1;
        self.by_name.insert(view.machine.name.clone(), Box::new(Tracked::new(view, self.serial, now)));
        true
    }

    pub fn wake(&mut self, is_chosen: impl Fn(&Tracked) -> bool) {
        self.by_name.values_mut().filter(|tracked| is_chosen(tracked)).for_each(|tracked| tracked.wake());
    }

    pub fn forget_old(&mut self, now: Uptime) {
        self.by_name.retain(|_, tracked| tracked.deleted_at.is_none_or(|at| now.since(at) < REMEMBERED_FOR));
    }

    pub fn get(&mut self, key: &NodeKey) -> Option<&mut Tracked> {
        self.by_name.get_mut(&key.name).map(Box::as_mut).filter(|tracked| tracked.serial == key.serial)
    }

    /// The Nodes that are still in the cluster.
    pub fn present(&self) -> impl Iterator<Item = &Tracked> {
        self.by_name.values().map(Box::as_ref).filter(|tracked| !tracked.node.is_deleted)
    }
}
