//! The agent's metrics. Every label but a pool's name comes from a fixed list, and its series exists from the start.

use std::{collections::BTreeMap, time::Duration};

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use rollcall_core::{Cause, NoticeKind, node::Suspicion, silence::SilenceKind};
use rollcall_recovery::{Deed, Reason};
use strum::VariantArray;

use crate::replica::{Happening, Readings};

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(super) struct Metrics {
    ghosts: Gauge,
    contradicted: Gauge,
    fencing: Gauge,
    stuck: Gauge,
    leaving: Gauge,
    needing_attention: Gauge,
    pools: Family<[(&'static str, String); 1], Gauge>,
    silent: Family<Labels<1>, Gauge>,
    suspects: Family<Labels<1>, Gauge>,
    notices: Family<Labels<1>, Gauge>,
    losses: Family<Labels<1>, Counter>,
    actions: Family<Labels<2>, Counter>,
    repairs: Family<Labels<1>, Counter>,
    recoveries: Family<Labels<1>, Counter>,
    open_recoveries: Gauge,
    downtime: Histogram,
    contradictions: Counter,
    time_to_fence: Histogram,
    reachable: Gauge,
    stale: Gauge,
    sweep_age: Gauge,
    open_breakers: Gauge,
}

impl Metrics {
    pub fn new() -> (Self, Registry) {
        let mut registry = Registry::with_prefix("rollcall");
        macro_rules! metric {
            ($name:literal, $help:literal) => {
                metric!($name, $help, Default::default())
            };
            ($name:literal, $help:literal, $metric:expr) => {
                rollcall_process::register(&mut registry, $name, $help, $metric)
            };
        }
        let seconds = [2.0, 5.0, 10.0, 20.0, 30.0, 45.0, 60.0, 120.0, 300.0, 900.0];
        let metrics = Self {
            ghosts: metric!("ghost_nodes", "Nodes whose instance is gone"),
            contradicted: metric!("contradicted_nodes", "Nodes whose kubelet is alive although Rollcall says gone"),
            fencing: metric!("fencing_nodes", "Nodes that are being fenced, by any replica"),
            stuck: metric!("stuck_nodes", "Nodes whose fence cannot end"),
            silent: metric!("silent_nodes", "Nodes whose kubelet is silent although their instance is not gone"),
            leaving: metric!("leaving_nodes", "Nodes that the autoscaler has been told are leaving"),
            needing_attention: metric!("needs_attention_nodes", "Nodes whose repair needs a person"),
            pools: metric!("pool_nodes", "Nodes in each pool of repair.pools"),
            suspects: metric!("suspect_nodes", "Nodes whose instance is probably gone"),
            notices: metric!("notice_nodes", "Nodes whose instance AWS has warned about"),
            losses: metric!("losses", "Nodes whose instance went"),
            actions: metric!("actions", "What this replica has written"),
            repairs: metric!("repairs", "This replica's requests for repair, by what the stack did"),
            recoveries: metric!("recoveries", "Recoveries that have ended"),
            open_recoveries: metric!("open_recoveries", "Recoveries that have not ended"),
            downtime: metric!(
                "pod_downtime_seconds",
                "From a Node's last heartbeat until each of its pods was Ready again",
                Histogram::new([15.0, 30.0, 60.0, 120.0, 180.0, 240.0, 300.0, 450.0, 600.0, 900.0, 1800.0, 3600.0])
            ),
            contradictions: metric!("contradictions", "Reports that a kubelet contradicts Rollcall"),
            time_to_fence: metric!(
                "time_to_fence_seconds",
                "From an instance's end until its pods were freed",
                Histogram::new(seconds)
            ),
            reachable: metric!("reachable", "Whether the latest request to Rollcall succeeded"),
            stale: metric!("table_stale", "Whether Rollcall says that its table is stale"),
            sweep_age: metric!("table_sweep_age_seconds", "The time since Rollcall's last complete sweep"),
            open_breakers: metric!("open_breakers", "The scopes in which Rollcall prunes nothing"),
        };
        for cause in Cause::KNOWN.iter().map(|cause| cause.label()).chain(["unknown"]) {
            metrics.losses.get_or_create(&[("cause", cause)]).inc_by(0);
        }
        for outcome in ["terminated", "rebooted", "refused"] {
            metrics.repairs.get_or_create(&[("outcome", outcome)]).inc_by(0);
        }
        for stage in ["recovered", "returned"] {
            metrics.recoveries.get_or_create(&[("stage", stage)]).inc_by(0);
        }
        for &deed in Deed::VARIANTS.iter().filter(|deed| deed.is_write()) {
            for outcome in ["done", "failed"] {
                metrics.actions.get_or_create(&[("action", deed.into()), ("outcome", outcome)]).inc_by(0);
            }
        }
        metrics.publish(&Readings::default());
        (metrics, registry)
    }

    pub fn publish(&self, readings: &Readings) {
        self.ghosts.set(gauge(readings.nodes.ghosts));
        self.contradicted.set(gauge(readings.nodes.contradicted));
        self.fencing.set(gauge(readings.nodes.fencing));
        self.stuck.set(gauge(readings.nodes.stuck));
        self.leaving.set(gauge(readings.nodes.leaving));
        self.needing_attention.set(gauge(readings.nodes.needing_attention));
        self.open_recoveries.set(gauge(readings.open_recoveries));
        for (name, &count) in &readings.pools {
            self.pools.get_or_create(&[("pool", name.clone())]).set(gauge(count));
        }
        publish_each(&self.suspects, "kind", Suspicion::KNOWN, Suspicion::label, &readings.nodes.suspects);
        publish_each(&self.notices, "kind", NoticeKind::KNOWN, NoticeKind::label, &readings.nodes.notices);
        publish_each(&self.silent, "state", SilenceKind::KNOWN, SilenceKind::label, &readings.nodes.silent);
        self.reachable.set(readings.is_reachable.into());
        self.stale.set(readings.is_table_stale.into());
        self.sweep_age.set(readings.sweep_age.map_or(0, |age| age.millis() / 1000));
        self.open_breakers.set(gauge(readings.open_breakers));
    }

    pub fn count(&self, happening: &Happening) {
        match *happening {
            Happening::Did { deed, ref error, .. } => {
                let outcome = if error.is_none() { "done" } else { "failed" };
                self.actions.get_or_create(&[("action", deed.into()), ("outcome", outcome)]).inc();
            }
            Happening::Reported { reason: Reason::RollcallContradicted, .. } => _ = self.contradictions.inc(),
            Happening::Lost(cause) => {
                _ = self.losses.get_or_create(&[("cause", cause.map_or("unknown", Cause::label))]).inc();
            }
            Happening::Repair(outcome) => _ = self.repairs.get_or_create(&[("outcome", outcome)]).inc(),
            Happening::Ended(ref it) => {
                let stage = if it.stage == "returned" { "returned" } else { "recovered" };
                self.recoveries.get_or_create(&[("stage", stage)]).inc();
                let downed = it.pods.iter().filter(|pod| pod.down_at.is_some());
                downed.filter_map(|pod| pod.down_seconds).for_each(|seconds| self.downtime.observe(seconds.into()));
            }
            Happening::Freed(took) => self.time_to_fence.observe(Duration::from(took).as_secs_f64()),
            _ => {}
        }
    }
}

fn publish_each<K: Copy + Ord>(
    family: &Family<Labels<1>, Gauge>,
    name: &'static str,
    kinds: &[K],
    label: fn(K) -> &'static str,
    counts: &BTreeMap<K, usize>,
) {
    for &kind in kinds {
        family.get_or_create(&[(name, label(kind))]).set(gauge(counts.get(&kind).copied().unwrap_or(0)));
    }
}

fn gauge(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
