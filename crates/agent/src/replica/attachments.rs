//! The VolumeAttachments, by Node. The API server cannot select them by Node, so they are watched.

use std::collections::BTreeMap;

use super::{Attachment, Watched};

type ByNode = BTreeMap<String, Vec<Attachment>>;

#[derive(Default)]
pub(super) struct Attachments {
    /// `None` unless the watch is working.
    known: Option<ByNode>,
    listing: ByNode,
}

impl Attachments {
    pub fn take(&mut self, change: Watched<Attachment>) {
        match (change, &mut self.known) {
            (Watched::ListingBegan, _) => self.listing.clear(),
            (Watched::Listed(attachment), _) => add(&mut self.listing, attachment),
            (Watched::ListingEnded, known) => *known = Some(std::mem::take(&mut self.listing)),
            (Watched::Broke(_), known) => *known = None,
            (Watched::Changed(attachment), Some(known)) => add(known, attachment),
            (Watched::Deleted(attachment), Some(known)) => {
                let Some(left) = known.get_mut(&attachment.node) else { return };
                left.retain(|other| other.name != attachment.name);
                if left.is_empty() {
                    known.remove(&attachment.node);
                }
            }
            (_, None) => {}
        }
    }

    pub fn of(&self, node: &str) -> Option<&[Attachment]> {
        Some(self.known.as_ref()?.get(node).map_or(&[], Vec::as_slice))
    }
}

fn add(all: &mut ByNode, attachment: Attachment) {
    let of_node = all.entry(attachment.node.clone()).or_default();
    of_node.retain(|other| other.name != attachment.name);
    of_node.reserve_exact(1);
    of_node.push(attachment);
}
