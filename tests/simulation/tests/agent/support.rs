use std::ops::{Deref, DerefMut};

use rollcall_agent::replica::Happening;
use rollcall_core::Span;
use rollcall_recovery::{Deed, Event, Imprint, Levels, Phase, Pools, Reason};
use rollcall_simulation::cluster::{Change, Cluster, MachineId, Setup, Traits, Workload};

/// The machine that things happen to, and the StatefulSet that writes on it.
pub const VICTIM: MachineId = 0;
pub const DATABASE: usize = 0;

pub const FOR_EVER: Span = Span::hours(100);

pub fn seconds(count: u32) -> Span {
    Span::seconds(count)
}

pub fn minutes(count: u32) -> Span {
    Span::minutes(count)
}

pub fn with_levels(levels: Levels) -> Setup {
    let mut setup = Setup::default();
    setup.agent.policy.levels = levels;
    setup
}

/// Every Node is in one pool, with these fields.
pub fn with_pool(mut pool: serde_json::Value) -> Setup {
    (pool["name"], pool["selector"]) = ("special".into(), "pool=pool-0".into());
    let mut setup = Setup { repairs_per_hour: 10, ..Setup::default() };
    setup.agent.policy.pools = Pools::new(minutes(3), None, &vec![pool].into()).unwrap();
    setup
}

pub struct Scene(Cluster);

impl Scene {
    pub fn new() -> Self {
        Self::of(Setup::default(), Traits::default(), Workload::default())
    }

    pub fn with_setup(setup: Setup) -> Self {
        Self::of(setup, Traits::default(), Workload::default())
    }

    pub fn with_victim(traits: Traits) -> Self {
        Self::of(Setup::default(), traits, Workload::default())
    }

    /// The victim and one spare machine, watched for long enough that all is quiet.
    pub fn of(setup: Setup, victim: Traits, database: Workload) -> Self {
        let mut cluster = Cluster::new(setup);
        cluster.launch(victim);
        cluster.deploy(VICTIM, database);
        let mut scene = Self(cluster);
        scene.add(1, Traits::default());
        scene
    }

    /// Launches machines that each run a StatefulSet of their own.
    pub fn add(&mut self, count: usize, traits: Traits) -> Vec<MachineId> {
        let machines: Vec<_> = (0..count).map(|_| self.launch(traits)).collect();
        for &machine in &machines {
            self.deploy(machine, Workload::default());
        }
        self.run(seconds(12));
        machines
    }

    pub fn change_all(&mut self, machines: &[MachineId], change: Change) {
        for &machine in machines {
            self.change(machine, change);
        }
    }

    #[track_caller]
    pub fn time_to_move(&mut self) -> Span {
        self.time_until(|cluster| cluster.attached_to(DATABASE).is_some_and(|machine| machine != VICTIM), minutes(10))
    }

    #[track_caller]
    pub fn time_to_taint(&mut self) -> Span {
        self.time_until(|cluster| imprint(cluster, VICTIM).phase() >= Some(Phase::Tainted), minutes(2))
    }

    #[track_caller]
    pub fn time_to_go(&mut self, machine: MachineId) -> Span {
        self.time_until(|cluster| cluster.node(machine).is_none(), minutes(10))
    }

    #[track_caller]
    pub fn time_to_repair(&mut self, count: usize) -> Span {
        self.time_until(|cluster| cluster.repaired().len() >= count, minutes(40))
    }

    /// Waits for an Event that has these words.
    #[track_caller]
    pub fn await_words(&mut self, machine: MachineId, words: &str) -> Span {
        self.time_until(|cluster| cluster.events(machine).any(|event| event.message.contains(words)), minutes(40))
    }

    pub fn reasons(&self, machine: MachineId) -> Vec<Reason> {
        self.events(machine).map(|event| event.reason).collect()
    }

    /// Waits for an Event.
    #[track_caller]
    pub fn event(&mut self, machine: MachineId, reason: Reason) -> Event {
        let find = |cluster: &Cluster| cluster.events(machine).find(|event| event.reason == reason).cloned();
        self.time_until(|cluster| find(cluster).is_some(), minutes(10));
        find(self).unwrap()
    }

    pub fn warnings(&self) -> Vec<&str> {
        self.happenings()
            .iter()
            .filter_map(|it| if let Happening::Warning(text) = it { Some(&**text) } else { None })
            .collect()
    }

    pub fn deeds(&self) -> impl Iterator<Item = Deed> {
        self.happenings().iter().filter_map(|it| if let Happening::Did { deed, .. } = it { Some(*deed) } else { None })
    }

    pub fn is_ready(&self) -> bool {
        self.replicas().all(|replica| replica.problems().is_empty())
    }

    pub fn restart_both(&mut self) {
        for host in 0..2 {
            self.restart(host, seconds(1), Span::ZERO);
        }
    }
}

pub fn imprint(cluster: &Cluster, machine: MachineId) -> Imprint {
    cluster.node(machine).map(|node| node.imprint.clone()).unwrap_or_default()
}

impl Deref for Scene {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.0
    }
}

#[track_caller]
pub fn assert_left_running(mut scene: Scene, why: &str) {
    let refusal = scene.event(VICTIM, Reason::NotRepaired);
    assert!(refusal.message.contains(why), "{refusal:?}");
    scene.run(minutes(10));
    assert!(scene.repaired().is_empty());
}
