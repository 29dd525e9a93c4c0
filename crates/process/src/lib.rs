//! What the programs share: reading files and, for those that run as pods, JSON logs, SIGTERM, health routes and metrics.

pub mod input;

use std::{
    collections::BTreeMap,
    process::ExitCode,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use prometheus_client::{
    encoding::text::encode,
    registry::{Metric, Registry},
};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

/// Runs a program with its logging set up. An error is its last log line.
pub async fn run(program: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    init_logging();
    match Box::pin(program).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::from(2)
        }
    }
}

/// Logs Rollcall's own messages as JSON lines. The libraries' are left out: they repeat what Rollcall
/// reports once, and some would quote requests.
fn init_logging() {
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_target(false);
    tracing_subscriber::registry().with(json).with(Targets::new().with_target("rollcall", Level::INFO)).init();
}

/// Listens from now on for SIGTERM and SIGINT. The future ends at the first.
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    })
}

/// What is wrong now, by topic. A problem is logged when it begins and when it ends, not at each retry.
#[derive(Debug, Clone, Default)]
pub struct Problems(Arc<Mutex<BTreeMap<&'static str, Problem>>>);

#[derive(Debug)]
enum Problem {
    NotCheckedYet,
    Found(String),
}

impl Problems {
    /// Each of `topics` counts as a problem, silently, until it is first reported.
    pub fn awaiting(topics: &[&'static str]) -> Self {
        Self(Arc::new(Mutex::new(topics.iter().map(|&topic| (topic, Problem::NotCheckedYet)).collect())))
    }

    /// Counts `topic` as a problem, silently, until it is next reported.
    pub fn await_check(&self, topic: &'static str) {
        self.lock().entry(topic).or_insert(Problem::NotCheckedYet);
    }

    pub fn report(&self, topic: &'static str, problem: Option<String>) {
        let mut problems = self.lock();
        let was_found = matches!(problems.remove(topic), Some(Problem::Found(_)));
        match &problem {
            Some(problem) if !was_found => tracing::error!(topic, "{problem}"),
            None if was_found => tracing::info!(topic, "working again"),
            _ => {}
        }
        problems.extend(problem.map(|problem| (topic, Problem::Found(problem))));
    }

    pub fn has(&self, topic: &str) -> bool {
        self.lock().contains_key(topic)
    }

    fn describe(&self) -> String {
        let line = |(topic, problem): (&&str, &Problem)| match problem {
            Problem::NotCheckedYet => format!("{topic}: not checked yet\n"),
            Problem::Found(problem) => format!("{topic}: {}\n", problem.escape_debug()),
        };
        self.lock().iter().map(line).collect()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<&'static str, Problem>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Registers a metric, and returns it.
pub fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// `/metrics`, `/healthz` and `/readyz`. Liveness depends on nothing outside, so no outage restarts the pod.
pub fn monitoring_routes(registry: Registry, problems: Problems) -> Router {
    let registry = Arc::new(registry);
    let metrics = async move || {
        let mut text = String::new();
        encode(&mut text, &registry).expect("writing to a string cannot fail");
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
    };
    let ready = async move || match problems.describe() {
        none if none.is_empty() => (StatusCode::OK, "ok\n".to_owned()),
        problems => (StatusCode::SERVICE_UNAVAILABLE, problems),
    };
    Router::new().route("/metrics", get(metrics)).route("/healthz", get("ok\n")).route("/readyz", get(ready))
}
