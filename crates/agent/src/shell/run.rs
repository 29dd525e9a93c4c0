//! The process: its connections, its loop, and its health routes.

use std::{
    pin::pin,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use futures::{
    FutureExt, StreamExt,
    future::{LocalBoxFuture, OptionFuture},
    stream::FuturesUnordered,
};
use rollcall_client::{AwsOptions, Client};
use rollcall_core::{Time, Uptime, text::error_chain};
use rollcall_process::{Problems, monitoring_routes, termination};
use rollcall_recovery::Now;
use strum::VariantArray;
use tokio::{
    net::TcpListener,
    time::{Instant, MissedTickBehavior, interval, sleep_until},
};

use super::{clean_up, events, kubernetes::Kubernetes, metrics::Metrics, options::Options, rollcall, watches};
use crate::replica::{Input, Output, PASS_INTERVAL, Problem, REQUEST_TIMEOUT, Replica, Topic};

/// News that comes together is followed up together.
const FOLLOW_UP: Duration = Duration::from_millis(10);

/// How long a replica that has been told to stop may take to let go of its Nodes.
const FAREWELL: Duration = Duration::from_secs(5);

pub async fn run(options: Options) -> Result<()> {
    let mut stop = pin!(termination()?);
    if options.clean_up {
        return tokio::select! {
            cleaned = Box::pin(clean_up::run(options.levels())) => cleaned,
            () = stop => anyhow::bail!("stopped before the Nodes were clean"),
        };
    }
    let config = options.config()?;
    let problems = Problems::awaiting(&[Topic::Kubernetes, Topic::Nodes, Topic::Rollcall].map(Into::into));
    let (metrics, registry) = Metrics::new();
    let listener =
        TcpListener::bind(options.listen).await.with_context(|| format!("cannot listen on {}", options.listen))?;
    let Options { autoscaler, fence, fence_unlisted, fence_stopped, repair, .. } = options;
    let address = listener.local_addr()?;
    tracing::info!(%address, autoscaler, fence, fence_unlisted, fence_stopped, repair, "listening");
    let serving = axum::serve(listener, monitoring_routes(registry, problems.clone()));

    let working = async {
        let clients = tokio::select! {
            clients = Box::pin(connect(&options, &problems)) => clients,
            () = &mut stop => return,
        };
        match clients {
            Some((kubernetes, rollcall)) => {
                let shell = Shell { kubernetes, rollcall, options: &options, metrics, problems: &problems };
                Box::pin(shell.carry(Replica::new(config), stop)).await;
            }
            // Bad configuration leaves the pod running and unready, where its log can be read.
            None => stop.await,
        }
    };
    tokio::select! {
        served = serving.into_future() => Ok(served?),
        () = Box::pin(working) => Ok(()),
    }
}

/// Without a client of Rollcall the replica still runs, so that it can take back its imprint.
async fn connect(options: &Options, problems: &Problems) -> Option<(Kubernetes, Result<Client, String>)> {
    let kubernetes = Kubernetes::connect().await.inspect_err(|error| {
        problems.report(Topic::Kubernetes.into(), Some(format!("found no cluster to work on: {}", error_chain(error))));
    });
    let rollcall = Client::connect(&options.endpoint, AwsOptions::default()).await;
    let rollcall =
        rollcall.map(|client| client.with_timeout(REQUEST_TIMEOUT.into())).map_err(|error| error.explained());
    Some((kubernetes.ok()?, rollcall))
}

struct Shell<'a> {
    kubernetes: Kubernetes,
    rollcall: Result<Client, String>,
    options: &'a Options,
    metrics: Metrics,
    problems: &'a Problems,
}

impl Shell<'_> {
    async fn carry(&self, mut replica: Replica, stop: impl Future<Output = ()>) {
        let started = Instant::now();
        let now = || {
            let wall = Time::from_millis(0) + UNIX_EPOCH.elapsed().unwrap_or_default().into();
            Now { wall, uptime: Uptime::START + started.elapsed().into() }
        };
        let mut watches = watches::all(&self.kubernetes.0, self.options);
        let mut running = FuturesUnordered::new();
        let (mut stop, mut deadline) = (pin!(stop.fuse()), None);
        let mut passes = interval(PASS_INTERVAL.into());
        passes.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut follow_up = None;
        while deadline.is_none_or(|at| Instant::now() < at && !replica.has_stopped(now())) {
            let is_news = tokio::select! {
                Some(input) = watches.next() => replica.take(input, now()),
                Some(input) = running.next() => replica.take(input, now()),
                () = &mut stop => {
                    replica.stop(now());
                    deadline = Some(Instant::now() + FAREWELL);
                    true
                }
                _ = passes.tick() => {
                    replica.pass(now());
                    self.publish(&replica);
                    false
                }
                Some(()) = OptionFuture::from(follow_up.map(sleep_until)) => {
                    replica.follow_up(now());
                    follow_up = None;
                    false
                }
            };
            if is_news {
                follow_up.get_or_insert(Instant::now() + FOLLOW_UP);
            }
            running.extend(replica.outputs().filter_map(|output| self.start(output)));
        }
    }

    fn start(&self, output: Output) -> Option<LocalBoxFuture<'_, Input>> {
        let (ticket, reply) = match output {
            Output::Kubernetes(ticket, request) => (ticket, self.kubernetes.carry(request).boxed_local()),
            Output::Rollcall(ticket, request) => {
                (ticket, rollcall::carry(self.rollcall.as_ref(), &self.options.cluster, request).boxed_local())
            }
            Output::Happened(happening) => {
                self.metrics.count(&happening);
                events::log(&happening);
                return None;
            }
        };
        Some(reply.map(|reply| Input::Reply(ticket, reply)).boxed_local())
    }

    fn publish(&self, replica: &Replica) {
        self.metrics.publish(replica.readings());
        for &topic in Topic::VARIANTS {
            match replica.problems().get(&topic) {
                Some(Problem::NotCheckedYet) => self.problems.await_check(topic.into()),
                Some(Problem::Found(problem)) => self.problems.report(topic.into(), Some(problem.clone())),
                None => self.problems.report(topic.into(), None),
            }
        }
    }
}
