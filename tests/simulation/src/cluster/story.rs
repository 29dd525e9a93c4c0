//! One seed's cluster: a storm in which each machine meets its fate, and then a calm.

use rollcall_core::Span;
use rollcall_recovery::Pools;
use serde_json::json;

use super::{
    Change, Cluster, Fault, Flaw, MachineId, Setup, Traits, Workload,
    machines::{Machine, Power},
};
use crate::{Coverage, LIFETIMES_PER_SEED, Reached, Sabotage, Violation, dice::Dice};

/// Longer than any fate, and the slowest way of undoing it.
const CALM: Span = Span::minutes(45);

const FIRST_CHANGE: Span = Span::seconds(3);

pub(crate) fn play(seed: u64, sabotage: Option<Sabotage>) -> Result<Coverage, Violation> {
    let mut dice = Dice::new(!seed);
    let mut setup = Setup {
        has_cloud_controller: dice.percent(80),
        repairs_per_hour: dice.pick(&[1, 3, 10, 30]),
        ..Setup::default()
    };
    setup.fargate_nodes = dice.pick(&[0, 0, 0, 40]);
    setup.agent.policy.max_fencing = dice.pick(&[1, 3, 10]);
    setup.agent.policy.pools = pools(&mut dice);
    setup.spare_pods = dice.pick(&[1, 1, 2]);
    let skew = dice.pick(&[Span::ZERO, Span::hours(2)]);
    // A cluster of two is slow to get through its lifetimes, so it is rare.
    let size = if dice.percent(2) { 2 } else { dice.pick(&[6, 12, 12, 25]) };
    let mut cluster = Cluster::seeded(setup, dice, sabotage);
    let (sets, has_poison) = (cluster.dice.pick(&[1, 2, 4, size]), size > 6 && cluster.dice.percent(8));
    for number in 0..size {
        let machine = cluster.launch_with_fate(skew);
        let [is_tolerant, has_host_path, is_not_to_be_disrupted] =
            [25, 4, 4].map(|chance| cluster.dice.percent(chance));
        let plain = Workload {
            set: Some(number % sets),
            is_tolerant,
            has_host_path,
            claims_host_path: has_host_path && number % 2 == 1,
            is_not_to_be_disrupted,
            ..Workload::default()
        };
        cluster.deploy(
            machine,
            if has_poison && number == 0 { Workload { is_poison: true, ..Workload::default() } } else { plain },
        );
    }
    while (cluster.machines.len() as u64) < LIFETIMES_PER_SEED && cluster.broken.is_none() {
        if cluster.living.len() < size {
            cluster.launch_with_fate(skew);
        }
        cluster.maybe_inject(skew);
        cluster.tick();
    }
    cluster.calm_down();
    match cluster.broken {
        None => Ok(cluster.coverage),
        Some((check, at, id)) => Err(Violation {
            check,
            at,
            instance: cluster.machines[id].id.clone(),
            answer: Box::new(cluster.facts(id)),
            truth: cluster.machines[id]
                .history
                .iter()
                .map(|(at, change)| format!("{at} {change:?}"))
                .chain(
                    cluster.node(id).map(|node| format!("Its Node is {:?}, with {:?}", node.readiness, node.imprint)),
                )
                .collect(),
            history: Vec::new(),
        }),
    }
}

/// Rules for the smaller of the two pools, or for both.
fn pools(dice: &mut Dice) -> Pools {
    let mut pool = match dice.roll(0..=5) {
        0 => json!({}),
        1 => json!({"actions": []}),
        2 => json!({"actions": ["reboot"], "after": "2m"}),
        3 => json!({"ignore": ["local_data", "do_not_disrupt", "cordoned"], "perHour": 1}),
        _ => json!({"actions": ["reboot", "terminate"], "escalateAfter": "90s"}),
    };
    (pool["name"], pool["selector"]) = (json!("special"), json!(dice.pick(&["pool=pool-1", "pool=pool-1", "pool"])));
    if dice.percent(50) {
        pool["conditions"] = json!([{"type": "Ready", "status": "False", "for": "1m"}]);
    }
    Pools::new(Span::minutes(dice.pick(&[1, 1, 3])), None, &json!([pool])).expect("pools with no mistake")
}

/// The changes that await one machine, each some time after the last.
struct Fate<'a> {
    cluster: &'a mut Cluster,
    machine: MachineId,
    elapsed: Span,
}

impl Fate<'_> {
    fn then(&mut self, seconds: std::ops::RangeInclusive<u32>, change: Change) -> &mut Self {
        self.elapsed = self.elapsed + self.cluster.dice.seconds(seconds);
        self.cluster.schedule(self.elapsed, self.machine, change);
        self
    }

    fn maybe(&mut self, percent: u32, seconds: std::ops::RangeInclusive<u32>, change: Change) -> &mut Self {
        if self.cluster.dice.percent(percent) { self.then(seconds, change) } else { self }
    }

    fn unfold(&mut self, traits: Traits, skew: Span) {
        use Change::{Correct, Deny, Forge, PauseAfterDisproof, Resume, Silence, Stumble, Terminate};
        let roll = if traits.is_never_ready { 999 } else { self.cluster.dice.roll(0..=999) };
        self.cluster.machines[self.machine].is_lied_about = roll < 40;
        match roll {
            0..=1 if skew == Span::ZERO => {
                self.then(0..=9, Deny).then(300..=340, Silence).then(60..=200, Resume).then(0..=20, Correct);
                // A replica that cannot hear Rollcall may go on believing the lie.
                self.then(0..=30, Terminate);
            }
            2..=5 => {
                self.then(0..=9, Forge)
                    .then(150..=180, PauseAfterDisproof)
                    .then(20..=90, Resume)
                    .then(2..=30, Terminate);
            }
            0..40 => {
                self.then(0..=9, Forge).maybe(50, 45..=60, Stumble).then(25..=130, Correct).then(0..=30, Terminate);
            }
            _ => {
                self.trouble(traits);
                self.end(traits);
            }
        }
        if traits.has_other_finalizer {
            self.then(0..=30, Change::RemoveOtherFinalizer);
        }
    }

    /// What it survives, unless it is repaired.
    fn trouble(&mut self, traits: Traits) {
        use Change::{
            AskRepair, BeginStop, FailCheck, GetWell, GoNotReady, Hang, LoseEvents, Reboot, RegisterAgain, Resume,
            Silence, Start, Stop,
        };
        match self.cluster.dice.roll(0..=99) {
            _ if traits.may_forbid_repair() => self.then(0..=20, Silence).then(30..=200, Resume),
            _ if traits.flaw.is_some() => self.then(0..=9, Silence).then(0..=9, AskRepair).then(10..=120, Resume),
            0..=2 => self.then(0..=9, Silence).maybe(40, 0..=90, FailCheck).then(10..=240, Resume),
            3 => self.then(0..=9, Reboot).then(20..=100, Resume),
            4..=6 => self
                .then(0..=9, BeginStop)
                .then(0..=9, Silence)
                .then(0..=20, Stop)
                .maybe(20, 0..=0, AskRepair)
                .then(1..=60, Start)
                .then(15..=30, Resume),
            // It starts again unheard of, and its kubelet comes up just as it is being fenced.
            7..=10 => self
                .then(0..=9, Stop)
                .then(3..=4, LoseEvents(Span::seconds(45)))
                .then(0..=1, Start)
                .then(12..=30, Resume),
            // Rollcall still says `stopped` when its kubelet next falls silent.
            11 => {
                self.then(0..=9, Stop).then(3..=4, LoseEvents(Span::minutes(2))).then(0..=1, Start).then(1..=3, Resume);
                self.then(2..=9, Silence).then(30..=60, Resume)
            }
            13 => self.then(0..=9, Hang).maybe(20, 0..=90, FailCheck).then(200..=400, Change::Announce),
            14 => self.then(0..=9, GoNotReady).then(30..=300, GetWell),
            12 if !traits.has_other_finalizer => {
                self.then(0..=9, Reboot).then(0..=20, RegisterAgain).then(20..=240, Change::Announce)
            }
            _ => return,
        };
        self.elapsed = self.elapsed + self.cluster.dice.seconds(0..=20);
    }

    fn end(&mut self, traits: Traits) {
        use Change::{DeleteNode, Disrupt, Forge, Forget, GoNotReady, ScaleDown, ShutDown, Silence, Stop, Terminate};
        match self.cluster.dice.roll(0..=99) {
            0..=49 if traits.has_other_finalizer => {
                self.then(0..=9, ShutDown).then(0..=3, DeleteNode).then(0..=9, Silence).then(0..=70, Terminate)
            }
            _ if traits.has_other_finalizer => self
                .then(0..=9, Disrupt("Drifted"))
                .then(0..=0, DeleteNode)
                .then(0..=9, ShutDown)
                .then(0..=20, Terminate),
            0..=19 => self.then(0..=9, ShutDown).then(0..=9, Silence).then(0..=70, Terminate),
            // Nothing is heard of its end, and EC2 forgets it at once.
            37 if self.cluster.dice.percent(40) => self.then(0..=9, Change::Deny).then(0..=0, Terminate),
            20..=27 => self.then(0..=9, DeleteNode).then(0..=9, Terminate),
            28..=32 => self.then(0..=9, ScaleDown).then(0..=3, ShutDown).then(0..=20, Terminate),
            33..=34 => self.then(0..=9, Stop).then(0..=60, Terminate),
            35 => self.then(0..=9, Terminate).then(15..=25, Forget).then(10..=90, Change::Correct),
            // Its kubelet is alive although it is not Ready, is said to be terminated, and has lost its Node.
            36 if self.elapsed == FIRST_CHANGE => {
                self.cluster.machines[self.machine].is_lied_about = true;
                self.then(0..=9, GoNotReady).then(10..=14, DeleteNode).then(0..=5, Forge).then(30..=35, Terminate)
            }
            _ => self.then(0..=9, Terminate),
        };
    }
}

impl Cluster {
    /// `skew` is how wrong a replica's clock can be.
    fn launch_with_fate(&mut self, skew: Span) -> MachineId {
        let mut rarely = || self.dice.roll(0..=249) == 0;
        let mut traits = Traits {
            is_never_ready: rarely(),
            is_cordoned: rarely(),
            is_opted_out: rarely() && self.setup.has_cloud_controller,
            is_not_to_be_disrupted: rarely(),
            has_local_volume: rarely(),
            ..Traits::default()
        };
        let flaws = [Flaw::Young, Flaw::OtherClusters, Flaw::InNoGroup, Flaw::GroupSuspended, Flaw::Protected];
        traits.flaw = self.dice.percent(2).then(|| self.dice.pick(&flaws));
        (traits.zone, traits.pool) = (self.dice.percent(40).into(), self.dice.percent(20).into());
        (traits.has_long_lease, traits.hibernates) = (self.dice.percent(10), self.dice.percent(10));
        (traits.has_other_finalizer, traits.is_incurable) = (self.dice.percent(10), self.dice.percent(50));

        // Addresses, and so names, are used again: mostly long after, but sometimes at once.
        let least = Span::seconds(if self.dice.percent(10) { 0 } else { 60 });
        let is_free = |slot: &super::api::Slot| {
            slot.node.is_none()
                && self.machines[slot.machine].power == Power::Terminated
                && self.now.since(slot.deleted_at) >= least
        };
        let slot = self.api.slots.iter().position(is_free);
        self.coverage.add(Reached::NameUsedAgain, slot.is_some().into());
        let machine = self.launch_in(slot.unwrap_or(self.api.slots.len()), traits);
        Fate { cluster: self, machine, elapsed: FIRST_CHANGE }.unfold(traits, skew);
        machine
    }

    fn maybe_inject(&mut self, skew: Span) {
        let (host, roll) = (self.dice.pick(&[0, 1]), self.dice.roll(0..=5999));
        let (fault, seconds) = match roll {
            0..=9 => (Fault::Brownout, 4..=20),
            10..=11 => (Fault::SlowApi(self.dice.seconds(0..=6)), 4..=40),
            12..=21 => (Fault::FlakyApi, 10..=60),
            22 | 58..=60 => return self.cut_off_kubelets(),
            23 => (Fault::NodeDeletesRefused, 10..=200),
            24 => (Fault::PodDeletesRefused, 10..=90),
            25 => (Fault::EventsFail, 10..=90),
            26..=27 => (Fault::VolumesStuck, 10..=120),
            28..=29 => (Fault::RollcallDown, 10..=200),
            30 => (Fault::RollcallRefusing, 10..=200),
            31..=32 => (Fault::SlowRollcall(self.dice.seconds(0..=8)), 10..=90),
            33..=34 => (Fault::FlakyRollcall, 10..=90),
            35 => (Fault::ZonesStale, 30..=300),
            36..=43 => return self.hang_watches(host),
            44..=55 => {
                let (after, skew) = (self.dice.seconds(1..=40), self.dice.pick(&[Span::ZERO, skew]));
                return self.restart(host, after, skew);
            }
            56 => (Fault::ListingEmpty, 30..=200),
            57 => (Fault::ZoneShifted(host), 30..=200),
            _ => return,
        };
        let span = self.dice.seconds(seconds);
        self.inject(fault, span);
        if matches!(fault, Fault::ZonesStale | Fault::ListingEmpty | Fault::ZoneShifted(_)) {
            // Repairs are too rare to meet these by chance.
            let id = self.machines.len() - 1;
            self.put_off(&[id], span);
            self.schedule(span - Span::seconds(5), id, Change::AskRepair);
        }
    }

    /// Two machines, a zone, a pool or the whole cluster go silent, and outlive that unless they are repaired.
    fn cut_off_kubelets(&mut self) {
        let (all, zone_0, zone_1, pool_1) = ((None, None), (Some(0), None), (Some(1), None), (None, Some(1)));
        let ((zone, pool), most) = self.dice.pick(&[
            (all, 99),
            (zone_0, 99),
            (zone_1, 99),
            (pool_1, 99),
            (pool_1, 4),
            (all, 2),
            (all, 2),
            (all, 2),
        ]);
        let span = self.dice.seconds(100..=200);
        let machines = self.living.iter().map(|&id| &self.machines[id]);
        let is_hit = |it: &&Machine| {
            let is_in_scope =
                zone.is_none_or(|zone| it.traits.zone == zone) && pool.is_none_or(|pool| it.traits.pool == pool);
            it.power == Power::Running && is_in_scope && !it.is_lied_about
        };
        let hit: Vec<_> = machines.filter(is_hit).map(|machine| machine.serial).take(most).collect();
        self.put_off(&hit, span);
        for id in hit {
            self.change(id, Change::Silence);
            self.schedule(span, id, Change::Resume);
        }
        self.coverage.count(Reached::ManyWentSilent);
    }

    /// The faults end, and the last machines are spared, so that some Nodes have to be put back in service.
    fn calm_down(&mut self) {
        self.end_faults();
        self.stack.is_forced = true;
        self.api.workloads.iter_mut().for_each(|workload| workload.spec.is_poison = false);
        let is_spared = |machine: &Machine| {
            !matches!(machine.power, Power::ShuttingDown | Power::Terminated) && machine.serial.is_multiple_of(2)
        };
        let is_unharmed = |machine: &Machine| machine.history.iter().all(|(_, change)| !change.is_part_of_end());
        let spared: Vec<_> =
            self.machines.iter().filter(|it| is_spared(it) && is_unharmed(it)).map(|it| it.serial).collect();
        self.agenda.retain(|_, (id, change)| !spared.contains(id) || !change.is_part_of_end());
        for &id in &spared {
            let last = self.agenda.iter().filter(|(_, due)| due.0 == id).map(|(&(at, _), _)| at.since(self.now)).max();
            for change in [Change::Start, Change::Resume, Change::GetWell, Change::Correct] {
                self.schedule(last.unwrap_or(Span::ZERO), id, change);
            }
        }
        let deadline = self.now + CALM;
        while self.broken.is_none() && self.now < deadline && (!self.agenda.is_empty() || self.first_untidy().is_some())
        {
            self.tick();
        }
        self.broken = self.broken.or(self.first_untidy().map(|(check, id)| (check, self.now, id)));
    }
}
