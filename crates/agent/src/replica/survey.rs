//! What each Node's decision needs to know of the others.

use std::collections::{BTreeMap, BTreeSet};

use rollcall_core::{InstanceId, Span, State};

use super::{
    Readiness,
    link::Link,
    nodes::Nodes,
    tracked::{Attention, Tracked},
};
use crate::{FencePhase, Now, Slots, uptime::Uptime};

/// The last Nodes to return from an outage get this long before they count as single faults.
const AFTER_OUTAGE: Span = Span::minutes(1);

/// How recent another Node's renewal must be.
const PEER_WINDOW: Span = Span::seconds(30);

/// `--max-fencing`'s places.
pub(super) struct Places {
    /// The serials of the Nodes that hold one, the best claim first.
    holders: Vec<u64>,
    has_no_claims: bool,
    pub reserved: usize,
    /// A deleted Node cannot carry a claim, so each replica keeps to the limit for those by itself.
    pub clearing: usize,
}

impl Places {
    pub fn count(nodes: &Nodes, now: Uptime) -> Self {
        let (mut holders, mut reserved, mut clearing) = (Vec::new(), 0, 0);
        for tracked in nodes.by_name.values().filter(|tracked| tracked.attention > Attention::AtRest) {
            holders.extend(tracked.holds_place(now).then_some(tracked));
            clearing += usize::from(tracked.is_being_cleared(now));
            reserved += usize::from(tracked.is_taking_place(now));
        }
        holders.sort_by_key(|tracked| tracked.node.fence == Some(FencePhase::Claimed));
        let has_no_claims = holders.iter().all(|tracked| tracked.node.fence != Some(FencePhase::Claimed));
        Self { has_no_claims, holders: holders.iter().map(|tracked| tracked.serial).collect(), reserved, clearing }
    }

    /// Each is held by a Node that is tainted already, so no Node in the queue has a step to take.
    pub fn are_all_taken(&self, limit: usize) -> bool {
        self.holders.len() + self.reserved == limit && self.has_no_claims
    }

    pub fn as_seen_by(&self, tracked: &Tracked) -> Slots {
        let (taken, reserved) = (self.holders.len(), self.reserved);
        match tracked.node.fence.and_then(|_| self.holders.iter().position(|&serial| serial == tracked.serial)) {
            Some(ahead) => Slots { taken, reserved, ahead },
            // A claim that has given up its place needs a free one to be tried again.
            None if tracked.node.fence.is_some() => Slots { taken: taken + reserved + 1, reserved: 0, ahead: 0 },
            None => Slots { taken, reserved, ahead: 0 },
        }
    }
}

#[derive(Default, Clone, Copy)]
struct Tally {
    silent: usize,
    all: usize,
}

impl Tally {
    /// One silent Node of two is a fault of its own.
    fn is_outage(self) -> bool {
        self.silent >= 3 && self.silent * 5 > self.all
    }
}

/// Whether silence is the rule rather than the exception.
#[derive(Default)]
pub(super) struct Outages {
    /// The Nodes, by serial, that were lately in one, and when.
    affected: BTreeMap<u64, Uptime>,
    in_zones: BTreeSet<String>,
    /// The instances that several Nodes name.
    shared: BTreeSet<InstanceId>,
    peer_renewed_after: Option<Uptime>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Scope<'a> {
    Cluster,
    Zone(&'a str),
    Pool(&'a str),
    Group(&'a str),
}

impl Outages {
    pub fn survey(&mut self, nodes: &Nodes, link: &Link, now: Now) {
        self.affected.retain(|_, at| now.instant().since(*at) < AFTER_OUTAGE);
        self.in_zones.clear();
        let is_silent = |tracked: &Tracked| tracked.object.readiness == Readiness::Unknown;
        if !nodes.present().any(is_silent) {
            return;
        }
        let mut named = BTreeSet::new();
        self.shared = nodes.present().filter_map(|it| it.id.clone()).filter(|id| !named.insert(id.clone())).collect();

        let mut tallies = BTreeMap::<_, (Tally, Vec<u64>)>::new();
        for tracked in nodes.present() {
            let Some(facts) = tracked.id.as_ref().and_then(|id| Some(&link.heard(id, now)?.answer.facts)) else {
                continue;
            };
            if !facts.state.as_ref().map_or(tracked.is_ready(), State::is_running) {
                continue;
            }
            let (zone, pool, group) = (tracked.node.machine.zone(), facts.pool.as_deref(), facts.group.as_deref());
            let scopes = [Some(Scope::Cluster), zone.map(Scope::Zone), pool.map(Scope::Pool), group.map(Scope::Group)];
            for scope in scopes.into_iter().flatten() {
                let (tally, members) = tallies.entry(scope).or_default();
                tally.all += 1;
                tally.silent += usize::from(is_silent(tracked));
                members.push(tracked.serial);
            }
        }
        for (scope, (_, members)) in tallies.into_iter().filter(|(_, (tally, _))| tally.is_outage()) {
            self.affected.extend(members.into_iter().map(|serial| (serial, now.instant())));
            self.in_zones.extend(if let Scope::Zone(zone) = scope { Some(zone.to_owned()) } else { None });
        }
    }

    pub fn is_in_zone_of(&self, tracked: &Tracked) -> bool {
        tracked.node.machine.zone().is_some_and(|zone| self.in_zones.contains(zone))
    }

    pub fn is_around(&self, tracked: &Tracked) -> bool {
        self.affected.contains_key(&tracked.serial)
    }

    pub fn has_twin(&self, tracked: &Tracked) -> bool {
        tracked.id.as_ref().is_some_and(|id| self.shared.contains(id))
    }

    pub fn note_renewal(&mut self, after: Option<Uptime>) {
        self.peer_renewed_after = self.peer_renewed_after.max(after);
    }

    /// A Node that is up for repair has been silent for longer than this looks back, so the renewal is another's.
    pub fn is_peer_renewing(&self, now: Uptime) -> bool {
        self.peer_renewed_after.is_some_and(|at| now.since(at) <= PEER_WINDOW)
    }
}
