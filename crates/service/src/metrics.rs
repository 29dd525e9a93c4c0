//! Metrics in CloudWatch's embedded format: a log line each time, and no API call.

use std::sync::Arc;

use rollcall_core::Time;
use serde_json::{Value, json};

/// The embedded format's limit on values in one line.
const MAX_SAMPLES: usize = 100;

/// Every metric that Rollcall emits. All have the dimension `Stack`.
#[derive(Debug, Clone, Copy)]
pub enum Metric {
    /// Also has the dimension `Outcome`, which is one of a fixed few.
    Events(&'static str),
    EventLag,
    QueryErrors,
    Stale,
    SweepAge,
    Drift,
    HeldRecords,
    OverdueRecords,
    RefreshFailures,
    UnreadableItems,
    StaleZones,
    /// Also has the dimension `Cause`, which is one of a fixed few.
    Losses(&'static str),
    /// Also has the dimension `Outcome`: `terminated`, `rebooted`, `refused` or `failed`.
    Repairs(&'static str),
}

impl Metric {
    fn name_and_unit(self) -> (&'static str, &'static str) {
        match self {
            Self::Events(_) => ("Events", "Count"),
            Self::EventLag => ("EventLag", "Milliseconds"),
            Self::QueryErrors => ("QueryErrors", "Count"),
            Self::Stale => ("Stale", "Count"),
            Self::SweepAge => ("SweepAge", "Seconds"),
            Self::Drift => ("Drift", "Count"),
            Self::HeldRecords => ("HeldRecords", "Count"),
            Self::OverdueRecords => ("OverdueRecords", "Count"),
            Self::RefreshFailures => ("RefreshFailures", "Count"),
            Self::UnreadableItems => ("UnreadableItems", "Count"),
            Self::StaleZones => ("StaleZones", "Count"),
            Self::Losses(_) => ("Losses", "Count"),
            Self::Repairs(_) => ("Repairs", "Count"),
        }
    }

    /// A metric is charged for each hour in which it has data, so a zero is sent only where an alarm clears on it.
    fn needs_zeros(self) -> bool {
        !matches!(self, Self::Drift | Self::HeldRecords | Self::StaleZones)
    }

    fn dimension(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Events(outcome) | Self::Repairs(outcome) => Some(("Outcome", outcome)),
            Self::Losses(cause) => Some(("Cause", cause)),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct Metrics {
    stack: Arc<str>,
    write: Arc<dyn Fn(Value) + Send + Sync>,
}

impl Metrics {
    pub fn new(stack: impl Into<Arc<str>>, write: impl Fn(Value) + Send + Sync + 'static) -> Self {
        Self { stack: stack.into(), write: Arc::new(write) }
    }

    pub fn discarded() -> Self {
        Self::new("", drop)
    }

    pub(crate) fn emit(&self, now: Time, metric: Metric, samples: &[i64]) {
        let (name, unit) = metric.name_and_unit();
        for samples in samples.chunks(MAX_SAMPLES).filter(|&samples| samples != [0] || metric.needs_zeros()) {
            let mut line = json!({ "Stack": self.stack, name: samples });
            let mut dimensions = vec!["Stack"];
            if let Some((dimension, value)) = metric.dimension() {
                line[dimension] = value.into();
                dimensions.push(dimension);
            }
            line["_aws"] = json!({
                "Timestamp": now.millis(),
                "CloudWatchMetrics": [{
                    "Namespace": "Rollcall",
                    "Dimensions": [dimensions],
                    "Metrics": [{ "Name": name, "Unit": unit }],
                }],
            });
            (self.write)(line);
        }
    }
}
