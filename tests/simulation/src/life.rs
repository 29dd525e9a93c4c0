//! The truth: what happens to each instance, written out in advance.

use std::ops::RangeInclusive;

use rollcall_core::{InstanceId, Movement, NoticeKind, Observation, Span, Stage, State, Time};

use crate::dice::Dice;

pub const GROUPS: [&str; 2] = ["system", "workers"];
pub const CLUSTERS: [&str; 2] = ["blue", "green"];
pub const ZONES: [Zone; 3] = [
    Zone { name: "us-west-2a", id: "usw2-az2" },
    Zone { name: "us-west-2b", id: "usw2-az1" },
    Zone { name: "us-west-2c", id: "usw2-az3" },
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Zone {
    pub name: &'static str,
    pub id: &'static str,
}

#[derive(Debug, Clone, Copy)]
pub struct Phase {
    pub since: Time,
    pub state: &'static str,
    /// `None` outside any group.
    pub lifecycle: Option<&'static str>,
}

pub struct Life {
    pub id: InstanceId,
    pub serial: u32,
    pub zone: Zone,
    pub cluster: Option<&'static str>,
    pub phases: Vec<Phase>,
    /// When EC2 stops listing it, some time after its death.
    pub forgotten_at: Option<Time>,
}

impl Life {
    /// Returns the life, and what AWS and the controllers say of it, each with the time when it is said.
    /// Nothing new starts after `horizon`.
    pub fn generate(serial: u32, born: Time, horizon: Time, dice: &mut Dice) -> (Self, Vec<(Time, Observation)>) {
        let life = Self {
            id: format!("i-{serial:017x}").parse().expect("17 hex digits"),
            serial,
            zone: dice.pick(&ZONES),
            cluster: dice.percent(90).then(|| dice.pick(&CLUSTERS)),
            phases: Vec::new(),
            forgotten_at: None,
        };
        let mut script = Script { life, said: Vec::new(), now: born, dice };
        script.write(horizon);
        (script.life, script.said)
    }

    /// The group that it is in whenever it is in one.
    pub fn group(&self) -> &'static str {
        GROUPS[usize::from(self.serial % 5 > 1)]
    }

    /// It lives in another region, so this one's APIs and events say nothing of it.
    pub fn is_foreign(&self) -> bool {
        self.phases.is_empty()
    }

    pub fn phase_at(&self, time: Time) -> Option<&Phase> {
        self.phases.iter().rfind(|phase| phase.since <= time)
    }

    pub fn is_dead_at(&self, time: Time) -> bool {
        self.phase_at(time).is_some_and(|phase| phase.state == "terminated")
    }
}

struct Script<'a> {
    life: Life,
    said: Vec<(Time, Observation)>,
    now: Time,
    dice: &'a mut Dice,
}

impl Script<'_> {
    fn write(&mut self, horizon: Time) {
        if self.dice.percent(2) {
            // Another region's node, which a confused controller marks.
            return self.mark();
        }
        self.launch();
        loop {
            self.wait(5..=480);
            if self.now >= horizon || self.life.forgotten_at.is_some() {
                return;
            }
            let Phase { state, lifecycle, .. } = self.phase();
            match (self.dice.roll(0..=19), lifecycle) {
                (3..=6, _) => self.warn(),
                (0..=2, _) | (_, Some("Terminating:Retained")) => self.die(),
                (_, Some("Warmed:Stopped")) => self.join(Movement::LaunchFromWarmPool),
                (7, _) => self.mark(),
                (8..=11, Some(_)) => self.scale_in(),
                (12..=14, Some(_)) => self.return_to_pool(),
                (15, Some(_)) => self.announce(Movement::Detach, None),
                (16, Some("Standby")) => self.move_to(Some("InService")),
                (16, Some(_)) => self.move_to(Some("Standby")),
                (8..=14, None) if state == "stopped" => self.pass_through("pending", "running"),
                (8..=14, None) => self.pass_through("stopping", "stopped"),
                _ => {
                    self.mark();
                    self.die();
                }
            }
        }
    }

    fn launch(&mut self) {
        self.life.phases.push(Phase { since: self.now, state: "pending", lifecycle: None });
        match self.dice.roll(0..=9) {
            0..=3 => self.pass_through("pending", "running"),
            4..=7 => self.join(Movement::Launch),
            _ => {
                self.announce(Movement::LaunchIntoWarmPool(Stage::Hook), Some("Warmed:Pending:Wait"));
                self.pass_through("pending", "running");
                self.settle_in_pool(Movement::LaunchIntoWarmPool);
            }
        }
    }

    fn join(&mut self, movement: fn(Stage) -> Movement) {
        self.announce(movement(Stage::Hook), Some("Pending:Wait"));
        self.pass_through("pending", "running");
        self.announce(movement(Stage::Done), Some("InService"));
    }

    fn return_to_pool(&mut self) {
        self.ask_group_to_terminate();
        self.announce(Movement::ReturnToWarmPool(Stage::Hook), Some("Warmed:Pending:Wait"));
        self.settle_in_pool(Movement::ReturnToWarmPool);
    }

    fn settle_in_pool(&mut self, movement: fn(Stage) -> Movement) {
        self.pass_through("stopping", "stopped");
        self.announce(movement(Stage::Done), Some("Warmed:Stopped"));
    }

    fn scale_in(&mut self) {
        self.ask_group_to_terminate();
        self.announce(Movement::Terminate(Stage::Hook), Some("Terminating:Wait"));
        self.wait(0..=120);
        if self.dice.percent(10) {
            return self.move_to(Some("Terminating:Retained"));
        }
        self.die();
        self.announce(Movement::Terminate(Stage::Done), None);
    }

    fn ask_group_to_terminate(&mut self) {
        self.say(|at| Observation::TerminateCall { at, by: "cloudtrail".to_owned() });
        for _ in 0..self.dice.roll(0..=2) {
            self.mark();
        }
    }

    fn die(&mut self) {
        self.pass_through("shutting-down", "terminated");
        // Far sooner than EC2's hour, so that many deaths have to be proved by absence.
        let listed_for = if self.dice.percent(10) { Span::ZERO } else { self.dice.seconds(0..=900) };
        self.life.forgotten_at = Some(self.now + listed_for);
        self.wait(0..=90);
        self.move_to(None);
    }

    fn warn(&mut self) {
        let kind = self.dice.pick(&[NoticeKind::SpotInterruption, NoticeKind::RebalanceRecommendation]);
        self.say(|at| Observation::Notice { at, kind });
    }

    fn mark(&mut self) {
        self.said.push((self.now, Observation::Mark { at: self.now, by: "autoscaler".to_owned() }));
        self.wait(0..=20);
    }

    fn pass_through(&mut self, first: &'static str, second: &'static str) {
        for state in [first, second] {
            // Some states last under a second, so that their events tie.
            let longest = self.dice.pick(&[1, 30]);
            self.wait(0..=longest);
            self.life.phases.push(Phase { state, ..self.phase() });
            self.say(|at| Observation::State { at, state: State::new(state) });
        }
    }

    fn announce(&mut self, movement: Movement, lifecycle: Option<&'static str>) {
        self.move_to(lifecycle);
        let zone = self.dice.percent(50).then(|| self.life.zone.name.to_owned());
        let group = self.life.group().to_owned();
        self.say(|at| Observation::Group { at, group, movement, zone, cause: None });
    }

    fn move_to(&mut self, lifecycle: Option<&'static str>) {
        self.life.phases.push(Phase { lifecycle, ..self.phase() });
    }

    /// The latest phase, as if it began now.
    fn phase(&self) -> Phase {
        Phase { since: self.now, ..*self.life.phases.last().expect("the launch comes first") }
    }

    fn say(&mut self, event: impl FnOnce(Time) -> Observation) {
        self.said.push((self.now, event(self.now.whole_seconds())));
    }

    fn wait(&mut self, seconds: RangeInclusive<u32>) {
        self.now = self.now + self.dice.seconds(seconds);
    }
}
