//! Each replica's process, and the network between it and the servers.

use std::collections::{BTreeMap, VecDeque};

use rollcall_agent::replica::{
    Config, Input, KubernetesRequest, Output, PASS_INTERVAL, Replica, Reply, RollcallRequest, Ticket, WATCH_TIMEOUT,
    Watched,
};
use rollcall_core::{Span, Time, Uptime};
use rollcall_recovery::{Call, Failure, Now};

use super::{Cluster, Fault, machines::machine_named};
use crate::{Reached, Sabotage};

const LATENCY: Span = Span::MILLISECOND;
/// How long each round of news takes to be followed up, in milliseconds.
const FOLLOW_UP: u32 = 50;

pub(super) struct Host {
    pub replica: Replica,
    started_at: Time,
    /// How far its wall clock is ahead.
    skew: Span,
    next_pass: Time,
    follow_up: Option<Time>,
    watch: Watch,
    /// What its watches have yet to deliver. They all hang and break together.
    changes: VecDeque<Input>,
    /// Replies that come at once, and what takes longer.
    replies: VecDeque<Input>,
    delayed: BTreeMap<(Time, u64), Delayed>,
    pub must_run_until: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watch {
    Open,
    HungUntil(Time),
    ListingAt(Time),
}

enum Delayed {
    Request(Ticket, Box<KubernetesRequest>),
    Reply(Ticket, Result<Reply, Failure>),
}

impl Host {
    pub fn start(config: &Config, sabotage: Option<Sabotage>, skew: Span, at: Time) -> Self {
        let mut config = config.clone();
        if sabotage == Some(Sabotage::IgnoreMaxFencing) {
            config.policy.max_fencing = usize::MAX;
        }
        Self {
            replica: Replica::new(config),
            started_at: at,
            skew,
            next_pass: at,
            follow_up: None,
            watch: Watch::ListingAt(at),
            changes: VecDeque::new(),
            replies: VecDeque::new(),
            delayed: BTreeMap::new(),
            must_run_until: at,
        }
    }

    pub fn is_blind(&self) -> bool {
        self.watch != Watch::Open
    }

    fn clock(&self, now: Time) -> Now {
        Now { wall: now + self.skew, uptime: Uptime::START + now.since(self.started_at) }
    }

    fn take(&mut self, input: Input, now: Time) {
        if self.replica.take(input, self.clock(now)) {
            self.follow_up.get_or_insert(now + LATENCY * FOLLOW_UP);
        }
    }

    fn next_due(&self, now: Time) -> Time {
        let watch = match self.watch {
            _ if !self.changes.is_empty() || !self.replies.is_empty() => now + LATENCY,
            Watch::HungUntil(at) | Watch::ListingAt(at) => at,
            Watch::Open => self.next_pass,
        };
        self.delayed
            .first_key_value()
            .map_or(watch, |(&(at, _), _)| at.min(watch))
            .min(self.follow_up.unwrap_or(self.next_pass))
            .min(self.next_pass)
    }
}

impl Cluster {
    /// Kills a replica, and starts another after a while. What it had sent can still take effect.
    pub fn restart(&mut self, host: usize, after: Span, skew: Span) {
        if self.now < self.hosts[host].must_run_until {
            return;
        }
        let old = std::mem::replace(
            &mut self.hosts[host],
            Host::start(&self.setup.agent, self.sabotage, skew, self.now + after),
        );
        for delayed in old.delayed.into_values() {
            if let Delayed::Request(_, request) = delayed {
                _ = self.answer_kubernetes(*request);
            }
        }
        self.coverage.count(Reached::ReplicaRestarted);
        self.faults.trouble_kubernetes_until(self.now + after);
    }

    pub fn send_sigterm(&mut self, host: usize) {
        let host = &mut self.hosts[host];
        host.replica.stop(host.clock(self.now));
    }

    pub fn hang_watches(&mut self, host: usize) {
        if self.hosts[host].watch == Watch::Open {
            self.hosts[host].watch = Watch::HungUntil(self.now + WATCH_TIMEOUT);
            self.coverage.count(Reached::WatchHung);
            self.faults.trouble_kubernetes_until(self.now + WATCH_TIMEOUT + Span::seconds(2));
        }
    }

    pub(super) fn broadcast(&mut self, input: impl Fn(&Self) -> Input) {
        for host in 0..self.hosts.len() {
            if self.hosts[host].watch == Watch::Open {
                let input = input(self);
                self.hosts[host].changes.push_back(input);
            }
        }
    }

    pub(super) fn run_hosts_until(&mut self, end: Time) {
        while let Some((at, host)) =
            self.hosts.iter().map(|host| host.next_due(self.now)).zip(0..).min().filter(|&(at, _)| at < end)
        {
            self.now = self.now.max(at);
            self.run_host(host);
        }
    }

    fn run_host(&mut self, index: usize) {
        let now = self.now;
        self.tend_watches(index);
        while let Some(due) = self.hosts[index].delayed.first_entry().filter(|entry| entry.key().0 <= now) {
            let (ticket, reply) = match due.remove() {
                Delayed::Request(ticket, request) => (ticket, self.answer_kubernetes(*request)),
                Delayed::Reply(ticket, reply) => (ticket, reply),
            };
            self.hosts[index].replies.push_back(Input::Reply(ticket, reply));
        }
        // A write's reply and its echo on the watch can come in either order.
        let is_watch_first = self.dice.percent(50);
        let host = &mut self.hosts[index];
        while let Some(input) = if is_watch_first { host.changes.pop_front() } else { None }
            .or_else(|| host.replies.pop_front())
            .or_else(|| host.changes.pop_front())
        {
            host.take(input, now);
        }
        if now >= host.next_pass {
            host.replica.pass(host.clock(now));
            host.next_pass = now + PASS_INTERVAL;
        } else if host.follow_up.take_if(|at| now >= *at).is_some() {
            host.replica.follow_up(host.clock(now));
        }
        // Records decide nothing, so their requests are answered at once and draw no dice.
        for output in host.replica.outputs().collect::<Vec<_>>() {
            match output {
                Output::Kubernetes(ticket, request @ KubernetesRequest::Inquire(_)) => {
                    let reply =
                        if self.faults.has(Fault::Brownout) { failed("429") } else { self.answer_kubernetes(request) };
                    self.hosts[index].take(Input::Reply(ticket, reply), now);
                }
                Output::Rollcall(ticket, request @ RollcallRequest::Record(_)) => {
                    let reply = if self.faults.has(Fault::RollcallDown) {
                        failed("504")
                    } else {
                        self.answer_rollcall(request)
                    };
                    self.hosts[index].take(Input::Reply(ticket, reply), now);
                }
                Output::Kubernetes(ticket, request) => self.send_to_kubernetes(index, ticket, request),
                Output::Rollcall(ticket, request) => self.send_to_rollcall(index, ticket, request),
                Output::Happened(happening) => {
                    self.journal.iter_mut().for_each(|journal| journal.happenings.push(happening.clone()));
                }
            }
        }
    }

    fn tend_watches(&mut self, index: usize) {
        let (Watch::HungUntil(at) | Watch::ListingAt(at)) = self.hosts[index].watch else { return };
        if self.now < at {
            return;
        }
        let levels = self.setup.agent.policy.levels;
        let has_broken = matches!(self.hosts[index].watch, Watch::HungUntil(_)) || self.faults.has(Fault::Brownout);
        let attachments = (0..self.api.workloads.len()).filter_map(|workload| self.attachment_view(workload));
        let mut inputs: Vec<_> =
            listing(self.node_views().map(Box::new).collect(), has_broken).map(Input::Nodes).collect();
        inputs.extend(listing(attachments.collect(), has_broken).map(Input::Attachments).filter(|_| levels.fence));
        inputs.extend(listing(Vec::new(), has_broken).map(Input::Removals).filter(|_| levels.autoscaler));
        let host = &mut self.hosts[index];
        host.changes.extend(inputs);
        host.watch = if has_broken { Watch::ListingAt(self.now + Span::seconds(2)) } else { Watch::Open };
    }

    fn send_to_kubernetes(&mut self, host: usize, ticket: Ticket, request: KubernetesRequest) {
        let is_spared = self.is_sabotaged(Sabotage::HideBrownouts);
        let delay = self.faults.api_delay().filter(|_| !is_spared).unwrap_or(Span::ZERO);
        let (delay, delayed) = match self.faults.has(Fault::FlakyApi).then(|| self.dice.roll(0..=19)) {
            _ if self.faults.has(Fault::Brownout) && !is_spared => (Span::ZERO, Delayed::Reply(ticket, failed("429"))),
            Some(0) => (delay, Delayed::Reply(ticket, failed("503"))),
            Some(1) => {
                _ = self.answer_kubernetes(request);
                (self.dice.seconds(0..=10), Delayed::Reply(ticket, failed("the connection was reset")))
            }
            Some(2..=5) if !matches!(request, KubernetesRequest::About(_, Call::ReadLease(_))) => {
                self.coverage.count(Reached::RequestLandedLate);
                (self.dice.seconds(1..=9), Delayed::Request(ticket, request.into()))
            }
            _ => (delay, Delayed::Reply(ticket, self.answer_kubernetes(request))),
        };
        self.deliver(host, delay, delayed);
    }

    fn send_to_rollcall(&mut self, host: usize, ticket: Ticket, request: RollcallRequest) {
        if let RollcallRequest::Repair(repair) = &request
            && !repair.dry_run
        {
            self.check_request(machine_named(&repair.id), repair);
        }
        let reply = if self.faults.has(Fault::RollcallDown) {
            failed("cannot reach Rollcall")
        } else if self.faults.has(Fault::RollcallRefusing) {
            Err(Failure::Refused("403".to_owned()))
        } else {
            let is_lost = self.faults.has(Fault::FlakyRollcall) && self.dice.percent(50);
            self.answer_rollcall(request).and_then(|reply| if is_lost { failed("504") } else { Ok(reply) })
        };
        self.deliver(host, self.faults.rollcall_delay().unwrap_or(Span::ZERO), Delayed::Reply(ticket, reply));
    }

    fn deliver(&mut self, host: usize, delay: Span, delayed: Delayed) {
        let key = (self.now + delay, self.next_serial());
        match delayed {
            Delayed::Reply(ticket, reply) if delay == Span::ZERO => {
                self.hosts[host].replies.push_back(Input::Reply(ticket, reply));
            }
            delayed => _ = self.hosts[host].delayed.insert(key, delayed),
        }
    }
}

fn failed(cause: &str) -> Result<Reply, Failure> {
    Err(Failure::Transient(cause.to_owned()))
}

fn listing<T>(objects: Vec<T>, has_broken: bool) -> impl Iterator<Item = Watched<T>> {
    let whole = [Watched::ListingBegan]
        .into_iter()
        .chain(objects.into_iter().map(Watched::Listed))
        .chain([Watched::ListingEnded]);
    let broke = has_broken.then(|| Watched::Broke(Failure::Transient("timed out".to_owned())));
    whole.filter(move |_| !has_broken).chain(broke)
}
