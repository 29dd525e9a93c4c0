//! A small cluster around real replicas of the agent.
//!
//! It has machines and their kubelets, EC2, an API server, Kubernetes' own controllers, a cloud controller, and
//! StatefulSets that write to volumes. The stack is the real merge, sweep plan, answers and repair over a table
//! in memory. [`story`] plays a seed on it, and tests script it step by step.
//!
//! # How far the world may lie
//!
//! Mostly one witness at a time is wrong: Rollcall calls a machine gone while its kubelet is well, or a kubelet
//! is silent while Rollcall is right or merely late. Both are wrong only after a kubelet has contradicted Rollcall,
//! or for under five minutes while Rollcall says `not_found` and the replicas' clocks are right. The API server may
//! fail at any time, but when it turns kubelets away it turns the agent away too, for at least 4 seconds.
//!
//! One case is let pass. A live machine takes a dead Node's name, and somebody deletes its Node too, all
//! while a replica's watch is hung or broken. Its pods then look like the dead one's. Kubernetes itself
//! frees the pods of a deleted Node after 40 seconds.

mod api;
mod checks;
mod controllers;
mod ec2;
mod faults;
mod hosts;
mod machines;
mod repair_checks;
mod repairs;
mod stack;
pub(crate) mod story;
mod views;

use std::collections::BTreeMap;

use rollcall_agent::replica::{Config, Happening, Replica};
use rollcall_core::{Span, Time, api::Note};
use rollcall_recovery::{Event, Levels, Node, Policy, Pools, Subject};

pub use api::Workload;
pub use faults::Fault;
pub use machines::{Change, Flaw, Traits};

use crate::{Check, Coverage, Sabotage, dice::Dice};
use api::Api;
use faults::Faults;
use hosts::Host;
use machines::Machine;
use repair_checks::Taking;
use stack::Stack;

pub const CLUSTER: &str = "prod";
const TICK: Span = Span::seconds(1);

#[derive(Debug, Clone)]
pub struct Setup {
    pub agent: Config,
    pub replicas: usize,
    pub has_cloud_controller: bool,
    pub fargate_nodes: usize,
    pub repairs_per_hour: u32,
    /// How many pods each StatefulSet's disruption budget can spare.
    pub spare_pods: usize,
}

impl Default for Setup {
    /// Every level is on.
    fn default() -> Self {
        let levels = Levels { autoscaler: true, fence: true, fence_unlisted: true, fence_stopped: true, repair: true };
        let agent = Config {
            cluster: CLUSTER.to_owned(),
            policy: Policy { levels, max_fencing: 10, pools: Pools::none(Span::minutes(3)) },
            autoscaler_namespace: "kube-system".to_owned(),
        };
        Self { agent, replicas: 2, has_cloud_controller: true, fargate_nodes: 0, repairs_per_hour: 3, spare_pods: 1 }
    }
}

/// A machine, by the order of its launch.
pub type MachineId = usize;

pub struct Cluster {
    pub setup: Setup,
    now: Time,
    dice: Dice,
    sabotage: Option<Sabotage>,
    coverage: Coverage,
    /// The first check that broke, and the machine that it broke for.
    broken: Option<(Check, Time, MachineId)>,
    machines: Vec<Machine>,
    /// Those that have not been terminated.
    living: Vec<MachineId>,
    agenda: BTreeMap<(Time, u64), (MachineId, Change)>,
    serial: u64,
    api: Api,
    stack: Stack,
    /// What the agent's repairs have taken down, oldest first.
    takings: Vec<Taking>,
    faults: Faults,
    hosts: Vec<Host>,
    /// Kept only for tests that read them.
    journal: Option<Journal>,
}

#[derive(Default)]
struct Journal {
    events: Vec<Event>,
    happenings: Vec<Happening>,
    notes: Vec<Note>,
}

impl Cluster {
    pub fn new(setup: Setup) -> Self {
        Self { journal: Some(Journal::default()), ..Self::seeded(setup, Dice::new(0), None) }
    }

    fn seeded(setup: Setup, mut dice: Dice, sabotage: Option<Sabotage>) -> Self {
        let now = Time::from_millis(1_780_000_000_000);
        Self {
            hosts: (0..setup.replicas)
                .map(|_| Host::start(&setup.agent, sabotage, Span::ZERO, now + dice.seconds(0..=1)))
                .collect(),
            stack: Stack::new(setup.repairs_per_hour, now),
            takings: Vec::new(),
            setup,
            now,
            dice,
            sabotage,
            coverage: Coverage::default(),
            broken: None,
            machines: Vec::new(),
            living: Vec::new(),
            agenda: BTreeMap::new(),
            serial: 0,
            api: Api::default(),
            faults: Faults::new(now),
            journal: None,
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Has the change happen after a while.
    pub fn schedule(&mut self, after: Span, machine: MachineId, change: Change) {
        let key = (self.now + after, self.next_serial());
        self.agenda.insert(key, (machine, change));
    }

    fn tick(&mut self) {
        let end = self.now + TICK;
        self.run_hosts_until(end);
        self.now = end;
        while let Some(due) = self.agenda.first_entry().filter(|entry| entry.key().0 <= end) {
            let (machine, change) = due.remove();
            self.change(machine, change);
        }
        self.run_sweeps();
        self.run_kubelets();
        self.run_controllers();
        self.note_replacements();
        self.check_holds();
    }

    /// Panics if a check breaks.
    pub fn run(&mut self, span: Span) {
        let end = self.now + span;
        self.time_until(|cluster| cluster.now >= end, span + TICK);
    }

    /// How long it took for `is_done` to hold. Panics if a check breaks, or at the limit.
    #[track_caller]
    pub fn time_until(&mut self, is_done: impl Fn(&Self) -> bool, limit: Span) -> Span {
        let began = self.now;
        while !is_done(self) {
            assert!(self.now.since(began) < limit, "not within {limit}: {:#?}", self.journal().happenings);
            self.tick();
            assert_eq!(self.broken, None);
        }
        self.now.since(began)
    }

    /// Takes a safeguard away from now on.
    pub fn sabotage(&mut self, sabotage: Sabotage) {
        self.sabotage = Some(sabotage);
    }

    /// Runs until a check breaks, or for `limit`.
    pub fn first_broken_check(&mut self, limit: Span) -> Option<Check> {
        let end = self.now + limit;
        while self.broken.is_none() && self.now < end {
            self.tick();
        }
        self.broken.map(|(check, ..)| check)
    }

    fn journal(&self) -> &Journal {
        self.journal.as_ref().expect("a scripted cluster keeps a journal")
    }

    pub fn node(&self, machine: MachineId) -> Option<&Node> {
        self.api.node_of(&self.machines[machine]).map(|node| &node.object)
    }

    /// The Events about a machine's first Node, oldest first.
    pub fn events(&self, machine: MachineId) -> impl Iterator<Item = &Event> {
        let own = machine.to_string();
        self.journal()
            .events
            .iter()
            .filter(move |event| matches!(&event.subject, Subject::Node { uid, .. } if *uid == own))
    }

    /// The Events about pods and their owners.
    pub fn pod_events(&self) -> impl Iterator<Item = &Event> {
        self.journal().events.iter().filter(|event| !matches!(event.subject, Subject::Node { .. }))
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn happenings(&self) -> &[Happening] {
        &self.journal().happenings
    }

    pub fn notes(&self) -> &[Note] {
        &self.journal().notes
    }

    pub fn replicas(&self) -> impl Iterator<Item = &Replica> {
        self.hosts.iter().map(|host| &host.replica)
    }
}
