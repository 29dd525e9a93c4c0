//! The places that `--max-fencing` allows.
//!
//! Replicas can claim at the same moment. But a watch shows writes in order, so whoever sees a claim sees every
//! earlier one, and nothing is tainted while there are too many.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Tainted,
    Claimed,
    /// This replica is about to claim it.
    Reserved,
    /// A deleted Node cannot carry a claim, so each replica keeps to the limit for those by itself.
    Clearing,
}

/// Who holds them, by the name of the Node.
#[derive(Debug, Default)]
pub struct Places(BTreeMap<String, Place>);

impl Places {
    /// Returns whether that may have let another Node go on.
    pub fn set(&mut self, node: &str, place: Option<Place>) -> bool {
        let earlier = self.of(node);
        match place {
            _ if place == earlier => {}
            Some(place) => _ = self.0.insert(node.to_owned(), place),
            None => _ = self.0.remove(node),
        }
        earlier.is_some() && place != earlier
    }

    pub fn of(&self, node: &str) -> Option<Place> {
        self.0.get(node).copied()
    }

    /// How many other Nodes have a place of which `counts` is true.
    pub(crate) fn others(&self, node: &str, counts: impl Fn(Place, &str) -> bool) -> usize {
        self.0.iter().filter(|&(name, &place)| name != node && counts(place, name)).count()
    }
}
