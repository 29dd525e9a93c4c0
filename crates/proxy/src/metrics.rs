//! The proxy's metrics. Every label comes from a fixed list.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use rollcall_process::register;

use crate::replies::Miss;

/// The calls that Karpenter makes most. Any other counts as `other`.
const ACTIONS: [&str; 12] = [
    "DescribeSubnets",
    "DescribeSecurityGroups",
    "DescribeInstances",
    "DescribeInstanceStatus",
    "DescribeImages",
    "DescribeInstanceTypes",
    "DescribeInstanceTypeOfferings",
    "DescribeLaunchTemplates",
    "CreateLaunchTemplate",
    "CreateFleet",
    "CreateTags",
    "TerminateInstances",
];

pub(crate) struct Metrics {
    saved: Family<[(&'static str, &'static str); 1], Counter>,
    passed: Family<[(&'static str, &'static str); 2], Counter>,
    pub errors: Counter,
    pub waiting: Gauge,
    pub is_using_rollcall: Gauge,
}

impl Metrics {
    pub fn new() -> (Self, Registry) {
        let mut registry = Registry::with_prefix("rollcall_proxy");
        let metrics = Self {
            saved: register(&mut registry, "saved_calls", "Calls answered without asking EC2", Family::default()),
            passed: register(&mut registry, "passed_calls", "Calls passed on to EC2", Family::default()),
            errors: register(
                &mut registry,
                "errors",
                "Calls that the proxy refused, or could not pass on",
                Counter::default(),
            ),
            waiting: register(&mut registry, "waiting_calls", "Calls that wait for room in memory", Gauge::default()),
            is_using_rollcall: register(
                &mut registry,
                "using_rollcall",
                "Whether Rollcall is usable",
                Gauge::default(),
            ),
        };
        for action in &ACTIONS[..2] {
            metrics.saved.get_or_create(&[("action", action)]).inc_by(0);
            metrics.passed.get_or_create(&[("action", action), ("reason", "first_time")]).inc_by(0);
        }
        (metrics, registry)
    }

    pub fn count_saved(&self, action: &str) {
        self.saved.get_or_create(&[("action", label(action))]).inc();
    }

    /// `None` for a request whose reply is never repeated.
    pub fn count_passed(&self, action: &str, miss: Option<Miss>) {
        let reason = match miss {
            None => "not_repeatable",
            Some(Miss::FirstTime) => "first_time",
            Some(Miss::NoSnapshot) => "no_snapshot",
            Some(Miss::OldSnapshot) => "old_snapshot",
            Some(Miss::Changed) => "changed",
            Some(Miss::Hourly) => "hourly",
        };
        self.passed.get_or_create(&[("action", label(action)), ("reason", reason)]).inc();
    }
}

fn label(action: &str) -> &'static str {
    ACTIONS.into_iter().find(|known| *known == action).unwrap_or("other")
}
