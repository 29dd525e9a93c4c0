//! A pass: the Nodes get their turns, and then the requests that are due go out.

use std::collections::BTreeSet;

use rollcall_core::Span;

use super::{
    Readings, Replica, Topic,
    survey::Places,
    tracked::Attention,
    turn::{Pass, Turn},
};
use crate::Now;

const TIDY_INTERVAL: Span = Span::seconds(30);

/// Events expire after an hour, so whatever still holds is said again.
const REPORT_INTERVAL: Span = Span::minutes(30);

/// How many Ready Nodes' Leases are read to see that kubelets can renew.
const PEERS: usize = 3;

impl Replica {
    /// Gives a turn to every Node that is not at rest.
    pub fn pass(&mut self, now: Now) {
        self.tidy(now);
        self.outages.survey(&self.nodes, &self.link, now);
        self.is_awaiting_an_end = false;
        let peers_wanted = if std::mem::take(&mut self.wants_peers) { PEERS } else { 0 };
        let readings = self.give_turns(Attention::Regular, peers_wanted, now);
        self.health.report(Topic::Leases, self.pulse.problem(now.instant()));

        let freshness = self.link.follower.freshness();
        self.readings = Readings {
            is_reachable: self.link.is_reachable,
            is_table_stale: freshness.is_some_and(|freshness| freshness.stale),
            sweep_age: freshness.and_then(|freshness| freshness.swept_at).map(|at| now.wall.since(at)),
            open_breakers: self.link.status().map_or(0, |status| status.breaker.len()),
            ..readings
        };
    }

    /// Gives a turn only to the Nodes that there has been news of.
    pub fn follow_up(&mut self, now: Now) {
        self.give_turns(Attention::Prompt, 0, now);
    }

    fn give_turns(&mut self, least: Attention, peers_wanted: usize, now: Now) -> Readings {
        let mut pass = Pass {
            now,
            may_act: self.link.is_usable() && !self.health.is_cut_off() && !self.health.has(Topic::Stack),
            knows_other_nodes: self.link.follower.known().any(|answer| answer.facts.exists.is_some()),
            places: Places::count(&self.nodes, now.instant()),
            peers_wanted,
            is_awaiting_an_end: false,
            readings: Readings::default(),
        };
        let least =
            if pass.places.are_all_taken(self.config.max_fencing) { least } else { least.min(Attention::Queueing) };
        let mut nodes = std::mem::take(&mut self.nodes.by_name);
        for tracked in nodes.values_mut() {
            if tracked.attention >= least || pass.peers_wanted > 0 || self.is_stopping {
                Turn { replica: self, pass: &mut pass, tracked }.take();
            }
        }
        self.nodes.by_name = nodes;
        self.is_awaiting_an_end |= pass.is_awaiting_an_end;

        if !self.is_stopping {
            self.health.review_if_due(&mut self.requests, now.instant());
            self.link.send_due(&self.nodes, self.is_awaiting_an_end, &mut self.requests, now);
            if self.link.is_usable() {
                self.notes.send_due(&mut self.requests, now.instant());
                self.probe.send_due(&mut self.requests, now.instant());
            }
        }
        self.outbox.send_due(&mut self.requests, now.instant());
        pass.readings
    }

    fn tidy(&mut self, now: Now) {
        if now.instant().since(self.tidied_at) < TIDY_INTERVAL {
            return;
        }
        self.tidied_at = now.instant();
        self.removals.retain(|_, at| now.wall.since(*at) <= self.policy.mark_lifetime);
        self.nodes.forget_old(now.instant());
        self.nodes.wake(|_| true);
        let wanted: BTreeSet<_> = self.nodes.by_name.values().filter_map(|tracked| tracked.id.as_ref()).collect();
        self.link.follower.retain(|id| wanted.contains(id));
        if now.instant().since(self.reports_reset_at) >= REPORT_INTERVAL {
            self.reports_reset_at = now.instant();
            let present = self.nodes.by_name.values_mut().filter(|tracked| !tracked.node.is_deleted);
            present.for_each(|tracked| tracked.reported.clear());
        }
    }
}
