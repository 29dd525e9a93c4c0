//! Giving the Nodes their turns, and sending what is due.

use std::{collections::BTreeMap, mem, sync::Arc};

use rollcall_core::{
    InstanceId, Span, Uptime,
    api::{NotesRequest, RepairRequest},
};
use rollcall_recovery::{Awaited, Call, Deed, Gauges, Imprint, Node, Now, Outages, Tallies, Troubled};

use super::{
    case::Case,
    config::Config,
    health::{Health, Problem, Topic},
    link::Link,
    messages::{Happening, KubernetesRequest, RollcallRequest},
    port::{Output, Purpose},
    turn::Shared,
};

pub const PASS_INTERVAL: Span = Span::seconds(1);

const TIDY_INTERVAL: Span = Span::seconds(30);

/// Events expire after an hour, so whatever still holds is said again.
const REPORT_INTERVAL: Span = Span::minutes(30);

/// How many healthy Nodes' Leases are read to see that kubelets can renew.
const PEERS: usize = 3;

/// The Nodes in each condition, and the state of Rollcall, as of the latest pass.
#[derive(Debug, Clone, Default)]
pub struct Readings {
    pub nodes: Gauges,
    /// How many Nodes each pool has, by its name.
    pub pools: BTreeMap<String, usize>,
    pub open_recoveries: usize,
    pub is_reachable: bool,
    pub is_table_stale: bool,
    pub sweep_age: Option<Span>,
    pub open_breakers: usize,
}

pub struct Replica {
    pub(super) shared: Shared,
    /// By the name of their Node. A healthy Node, as nearly all are, has none.
    pub(super) cases: BTreeMap<String, Box<Case>>,
    readings: Readings,
    /// Some Node that waits for a place may now have one.
    pub(super) have_places_moved: bool,
    tidied_at: Uptime,
    reports_reset_at: Uptime,
    /// The warnings that stand, so that each is logged once.
    pub(super) cluster_warning: Option<String>,
    pub(super) is_without_node_claims: bool,
    stopping_since: Option<Uptime>,
}

impl Replica {
    pub fn new(config: Config) -> Self {
        let shared = Shared {
            cluster: <_>::default(),
            link: Link::new(&config),
            health: Health::new(&config),
            pulse: <_>::default(),
            outages: <_>::default(),
            places: <_>::default(),
            troubled: <_>::default(),
            notes: <_>::default(),
            records: <_>::default(),
            outbox: <_>::default(),
            port: <_>::default(),
            living: <_>::default(),
            is_awaiting_an_end: false,
            config,
        };
        Self {
            shared,
            cases: BTreeMap::new(),
            readings: Readings::default(),
            have_places_moved: false,
            tidied_at: Uptime::START,
            reports_reset_at: Uptime::START,
            cluster_warning: None,
            is_without_node_claims: false,
            stopping_since: None,
        }
    }

    /// Gives a turn to every Node that is not at rest.
    pub fn pass(&mut self, now: Now) {
        self.tidy(now);
        self.survey(now.uptime);
        let Shared { health, pulse, is_awaiting_an_end, .. } = &mut self.shared;
        health.report(Topic::Leases, pulse.problem(now.uptime));
        *is_awaiting_an_end = false;
        let nodes = self.give_turns(|case, node| !case.is_resting(node), now);
        self.keep_records(now);
        self.follow_up(now);

        let (link, freshness) = (&self.shared.link, self.shared.link.follower.freshness());
        self.readings = Readings {
            nodes,
            pools: mem::take(&mut self.readings.pools),
            open_recoveries: self.shared.records.open_count(),
            is_reachable: link.is_reachable,
            is_table_stale: freshness.is_some_and(|freshness| freshness.stale),
            sweep_age: freshness.and_then(|freshness| freshness.swept_at).map(|at| now.wall.since(at)),
            open_breakers: link.status().map_or(0, |status| status.breaker.len()),
        };
    }

    /// Gives a turn only to the Nodes that there has been news of.
    pub fn follow_up(&mut self, now: Now) {
        loop {
            let may_have_place = mem::take(&mut self.have_places_moved);
            self.give_turns(|case, _| may_have_place && case.wait.awaited == Awaited::Place, now);
            if !self.have_places_moved {
                return self.send_due(now);
            }
        }
    }

    fn give_turns(&mut self, is_chosen: impl Fn(&Case, &Node) -> bool, now: Now) -> Gauges {
        let (shared, mut gauges) = (&mut self.shared, Gauges::default());
        self.cases.retain(|name, case| {
            let Some(node) = shared.cluster.node(name) else { return false };
            if !mem::take(&mut case.is_awake) && !is_chosen(case, node) {
                return true;
            }
            let node = Arc::clone(node);
            if let Some(since) = self.stopping_since {
                if node.imprint.is_held && case.evidence.may_be_held(&node, since, now.uptime) {
                    let release = Call::Patch(Deed::Release, Imprint { is_held: false, ..node.imprint.clone() });
                    shared.send(&node, case, &release.into(), true, now.uptime);
                }
                return true;
            }
            let is_needed = shared.turn(&node, case, &mut gauges, now);
            self.have_places_moved |= shared.places.set(name, case.place(&node, now.uptime));
            is_needed
        });
        gauges
    }

    fn keep_records(&mut self, now: Now) {
        let Shared { cluster, health, link, port, records, .. } = &mut self.shared;
        if health.forbids_action() || !link.is_usable() {
            return;
        }
        port.tell(records.pass(cluster, now));
        for (inquiry, request) in records.inquiries(now) {
            port.kubernetes(Purpose::Inquiry(inquiry), request, now.uptime);
        }
        if let Some(request) = records.next(now.uptime) {
            port.rollcall(Purpose::Records(request.recoveries.clone()), RollcallRequest::Record(request), now.uptime);
        }
    }

    /// Looks at the other Nodes, while any may come up for repair.
    fn survey(&mut self, now: Uptime) {
        let Shared { cluster, link, outages, pulse, port, troubled, .. } = &mut self.shared;
        troubled.clear();
        for (name, case) in self.cases.iter().filter(|(_, case)| case.recovery.is_troubled()) {
            let instance = cluster.node(name).and_then(|node| node.instance.clone());
            troubled.insert(name.clone(), Troubled { instance, is_in_line: case.recovery.is_in_line(&case.wait) });
        }
        let facts = |node: &Node| link.heard(node.instance.as_ref(), now).map(|heard| &heard.answer.facts);
        let nodes = cluster.present().map(|node| (&**node, facts(node)));
        *outages = if troubled.len() > 1 { Tallies::survey(nodes).outages() } else { Outages::default() };

        let peers = cluster.present().filter(|node| node.is_ready() && node.instance.is_some());
        let is_untroubled = |node: &&Arc<Node>| !self.cases.contains_key(node.name());
        let peers = peers.clone().filter(is_untroubled).chain(peers.filter(|node| !is_untroubled(node)));
        let peers: Vec<_> = peers.take(if troubled.is_empty() { 0 } else { PEERS }).collect();
        pulse.keep_peers(|name| peers.iter().any(|peer| peer.name() == name));
        for peer in peers.into_iter().filter(|peer| pulse.begins_peer_read(peer.name(), now)) {
            let request = KubernetesRequest::About(Arc::clone(peer), Call::ReadLease(peer.name().to_owned()));
            port.kubernetes(Purpose::Peer(peer.name().to_owned()), request, now);
        }
    }

    fn send_due(&mut self, now: Now) {
        let (Shared { health, link, notes, outbox, port, is_awaiting_an_end, .. }, at) = (&mut self.shared, now.uptime);
        while let Some(letter) = outbox.next(at) {
            let request = KubernetesRequest::CreateEvent(letter.event.clone());
            port.kubernetes(Purpose::Event(letter), request, at);
        }
        if self.stopping_since.is_some() {
            return;
        }
        if let Some(permissions) = health.next_review(at) {
            port.kubernetes(Purpose::Review, KubernetesRequest::Review(permissions), at);
        }
        if let Some((errand, request)) = link.next(*is_awaiting_an_end, now) {
            port.rollcall(Purpose::Link(errand), request, at);
        }
        if let Some(notes) = link.is_usable().then(|| notes.next(at)).flatten() {
            port.rollcall(Purpose::Notes(notes.clone()), RollcallRequest::Notes(NotesRequest { notes }), at);
        }
        if link.is_usable() && health.begins_repair_probe(at) {
            port.rollcall(Purpose::RepairProbe, RollcallRequest::Repair(RepairRequest::probe()), at);
        }
    }

    /// A pool with no Node may have a mistake in its selector, which leaves its Nodes to other rules.
    fn count_pools(&mut self) {
        let Shared { cluster, config, health, port, .. } = &mut self.shared;
        for (index, pool) in config.policy.pools.listed.iter().enumerate().filter(|_| !health.has(Topic::Nodes)) {
            let count = cluster.present().filter(|node| node.repair_pool == Some(index)).count();
            if self.readings.pools.insert(pool.name.clone(), count) != Some(0) && count == 0 {
                port.tell([Happening::Warning(format!(
                    "pool {:?} matches no Node that an earlier pool does not",
                    pool.name
                ))]);
            }
        }
    }

    fn tidy(&mut self, now: Now) {
        if now.uptime.since(self.tidied_at) < TIDY_INTERVAL {
            return;
        }
        self.tidied_at = now.uptime;
        self.count_pools();
        let Shared { cluster, link, living, places, .. } = &mut self.shared;
        cluster.removals.retain(|_, at| now.wall.since(*at) <= link.mark_lifetime);
        for name in cluster.forget_old(now.uptime) {
            places.set(&name, None);
        }
        let is_named = |id: &InstanceId| cluster.naming(Some(id)).next().is_some();
        link.follower.retain(is_named);
        living.retain(is_named);
        if now.uptime.since(self.reports_reset_at) >= REPORT_INTERVAL {
            self.reports_reset_at = now.uptime;
            let is_present = |name: &str| cluster.node(name).is_some_and(|node| !node.is_deleted);
            self.cases.iter_mut().filter(|(name, _)| is_present(name)).for_each(|(_, case)| case.reported.clear());
        }
    }

    /// From now on it only takes the finalizer off, since it cannot know that another replica will be left to.
    pub fn stop(&mut self, now: Now) {
        self.stopping_since = Some(now.uptime);
        self.cases.values_mut().for_each(|case| case.is_awake = true);
    }

    pub fn has_stopped(&self, now: Now) -> bool {
        let Some(since) = self.stopping_since else { return false };
        let may_be_held = |node: &Node| {
            self.cases.get(node.name()).is_some_and(|it| it.evidence.may_be_held(node, since, now.uptime))
        };
        self.shared.outbox.is_empty()
            && self.shared.records.is_flushed()
            && !self.shared.cluster.present().any(|node| may_be_held(node))
    }

    pub fn outputs(&mut self) -> impl Iterator<Item = Output> {
        self.shared.port.outputs.drain(..)
    }

    pub fn readings(&self) -> &Readings {
        &self.readings
    }

    /// The replica is ready when there are none.
    pub fn problems(&self) -> &BTreeMap<Topic, Problem> {
        &self.shared.health.problems
    }
}
