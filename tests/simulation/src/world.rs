//! One seed's account: a storm, a calm, and the sweeps that run through both.

use std::ops::RangeInclusive;

use futures::FutureExt;
use rollcall_core::{
    InstanceId, Settings, Span, Time,
    entry::Proposal,
    schedule::{Schedule, TICK},
    sweep::{
        self, Ledger, Plan, Progress, Step, Sweep,
        reader::{self, Bookmarks},
    },
};

use crate::{
    Coverage, Entries, LIFETIMES_PER_SEED, Reached, Sabotage, Violation,
    aws::Replies,
    bound::Bound,
    dice::Dice,
    inbox::{Inbox, Message},
    life::Life,
    process::Process,
    table::Table,
    weather::{Fault, Weather},
    wire::Wire,
};

/// A crashed sweep's lease: a function's timeout and a margin.
const LONGEST_LEASE_SECONDS: u32 = 330;

/// Three quarters of the function's default timeout.
const TIME_TO_READ: Span = Span::seconds(135);

pub struct World {
    dice: Dice,
    now: Time,
    /// When the last fault has ended, the last event has arrived and the fleet stands still.
    calm: Time,
    weather: Weather,
    inbox: Inbox,
    bound: Bound,
    table: Table,
    /// The first is the one that Lambda invokes.
    processes: [Process; 2],
    ledger: Ledger,
    resume: Option<String>,
    bookmarks: Bookmarks,
    settings: Settings,
    sabotage: Option<Sabotage>,
    coverage: Coverage,
}

/// Why a sweep did not reach its end.
enum Halt {
    Crashed,
    Violated(Violation),
}

impl From<Violation> for Halt {
    fn from(violation: Violation) -> Self {
        Self::Violated(violation)
    }
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let (mut dice, mut coverage) = (Dice::new(seed), Coverage::default());
        let start: Time = "2026-06-09T00:00:00Z".parse().expect("a valid time");
        // The same launches over a longer storm make a smaller fleet, which the breaker protects less.
        let storm_seconds = dice.pick(&[3600, 7200, 7200, 21_600]);
        let horizon = start + Span::seconds(storm_seconds);

        let (mut fleet, mut sent) = (Vec::new(), Vec::new());
        for serial in (0..).take_while(|&serial| u64::from(serial) < LIFETIMES_PER_SEED) {
            let born = start + dice.seconds(0..=storm_seconds);
            let (life, said) = Life::generate(serial, born, horizon, &mut dice);
            sent.extend(said.into_iter().map(|(due, observation)| Message { due, id: life.id.clone(), observation }));
            fleet.push(life);
        }
        let last_changes = fleet.iter().filter_map(|life| Some(life.phases.last()?.since));
        let calm = sent.iter().map(|message| message.due).chain(last_changes).fold(horizon, Time::max);

        let mut settings = Settings::default();
        let overrun = if sabotage == Some(Sabotage::LieLonger) { TICK } else { Span::ZERO };
        if let Some(sabotage) = sabotage {
            sabotage.falsify_settings(&mut settings);
        }
        Self {
            weather: Weather::generate(&(start..calm), &mut dice),
            inbox: Inbox::scramble(sent, calm, &mut dice, &mut coverage),
            table: Table::new(fleet, settings.tombstone_ttl, sabotage),
            processes: Default::default(),
            ledger: Ledger::default(),
            resume: None,
            bookmarks: Bookmarks::default(),
            now: start,
            dice,
            calm,
            bound: Bound::new(overrun),
            settings,
            sabotage,
            coverage,
        }
    }

    pub fn run(mut self) -> Result<Coverage, Violation> {
        let Settings { leaving_grace, read_lag, reconcile_interval, .. } = Settings::default();
        let settled = self.calm + leaving_grace + read_lag + reconcile_interval * 2;
        let mut schedule = Schedule::default();
        let mut tick = self.now;
        // The last sweep must also end by the time that is promised.
        while tick + Span::seconds(30) <= settled {
            let fired = tick + self.dice.seconds(0..=5);
            tick = tick + TICK;
            let is_leased = fired < self.now;
            if is_leased || self.weather.at(fired).include(Fault::TicksMissed) {
                continue;
            }
            self.advance_to(fired)?;
            if let Some(claimed) = schedule.claim(fired, reconcile_interval) {
                schedule = claimed;
                let force = self.chance_in_storm(2);
                self.sweep(force)?;
            }
        }
        self.audit().map(|()| self.coverage)
    }

    /// Only the dead may need a forced sweep, and only behind an open breaker.
    fn audit(&mut self) -> Result<(), Violation> {
        let now = self.now;
        self.table.audit(now, |life| !life.is_dead_at(now))?;
        if self.table.audit(now, |_| true).is_ok() {
            self.coverage.count(Reached::SettledUnaided);
        } else if !self.ledger.breaker.is_empty() && self.sabotage != Some(Sabotage::NeverForce) {
            self.coverage.count(Reached::SettledByForce);
            self.sweep(true)?;
        }
        self.table.audit(self.now, |_| true)
    }

    fn sweep(&mut self, force: bool) -> Result<(), Violation> {
        self.coverage.count(Reached::Sweep);
        self.coverage.add(Reached::SweepForced, force.into());
        match self.try_sweep(force) {
            Ok(()) => Ok(()),
            Err(Halt::Violated(violation)) => Err(violation),
            Err(Halt::Crashed) => {
                self.coverage.count(Reached::SweepCrashed);
                self.wait(30..=LONGEST_LEASE_SECONDS)
            }
        }
    }

    /// The service's own order of work. Events go on arriving between any two steps.
    fn try_sweep(&mut self, force: bool) -> Result<(), Halt> {
        let mut sweep = self.ledger.begin(self.now, self.settings.reconcile_interval, force);
        self.bound.sweep_began(self.now);
        let (to_read_table, to_read_aws) = if self.chance_in_storm(20) { (90, 90) } else { (5, 10) };
        self.work(0..=to_read_table)?;
        if self.dice.percent(25) {
            self.processes.reverse();
        }
        let live = self.processes[0].read_live(&sweep, &self.table, self.sabotage, &mut self.coverage);
        self.work(0..=to_read_aws)?;
        let (plan, resume) = self.survey_and_plan(&mut sweep, live);
        self.work(0..=3)?;
        let mut progress = Progress { read_every_record: true, ..Progress::default() };
        progress.stored_urgent = self.write(&plan.urgent)? || self.sabotage == Some(Sabotage::HideLostWrites);
        self.work(0..=2)?;
        progress.stored_routine = self.write(&plan.routine)?;
        self.maybe_crash()?;
        if sweep::end(&mut self.ledger, &plan, progress, self.now).may_move_on {
            self.resume = resume;
        }
        self.bound.sweep_ended(self.now);
        Ok(())
    }

    fn survey_and_plan(&mut self, sweep: &mut Sweep, mut entries: Entries) -> (Plan, Option<String>) {
        let (faults, is_stale) = (self.weather.at(self.now), self.now < self.calm);
        let mut replies = Replies::gather(self.table.fleet(), &entries, &faults, is_stale, self.now, &mut self.dice);
        self.bound.enforce(&mut replies, sweep, &entries, &self.table, self.now, &mut self.coverage);

        let wire = Wire::new((&replies, &self.table, &faults), self.sabotage, (&mut self.dice, &mut self.coverage));
        let read =
            reader::survey(&wire, &entries, (self.resume.clone(), &self.bookmarks), true, TIME_TO_READ).now_or_never();
        let reader::SurveyOutcome { mut survey, resume, bookmarks, .. } = read.expect("the wire never waits");
        self.bookmarks = bookmarks;

        let others = survey.seen().filter(|id| !entries.contains_key(id));
        let others: Vec<_> = others.filter_map(|id| Some((id.clone(), self.table.entry(id)?.clone()))).collect();
        entries.extend(others);
        if let Some(sabotage) = self.sabotage {
            sabotage.falsify_plan_inputs(sweep, &mut entries, &mut survey, &replies);
        }
        let mut plan = sweep::plan(sweep, &entries, &survey, &self.settings);
        if let Some(sabotage) = self.sabotage {
            sabotage.falsify_plan(&mut plan, &survey);
        }

        self.coverage.add(Reached::FoundOnlyById, replies.found_by_id.len() as u64);
        for (reached, times) in [
            (Reached::ListingPartial, survey.listed.is_none().into()),
            (Reached::ZoneReadDuringOutage, (faults.is_any_zone_down() && !survey.zones_read.is_empty()).into()),
            (Reached::ListingEmpty, (survey.listed == Some(0) && !entries.is_empty()).into()),
            (Reached::HeldUnconfirmed, plan.held.unconfirmed),
            (Reached::HeldByGroup, plan.held.listed_by_group),
            (Reached::HeldByGrace, plan.held.grace),
            (Reached::HeldByShift, plan.held.zonal_shift),
            (Reached::HeldByUnreadableShifts, plan.held.shifts_unreadable),
            (Reached::HeldByBreaker, plan.held.breaker),
        ] {
            self.coverage.add(reached, times.into());
        }
        self.processes[0].keep(sweep, &plan, entries, self.sabotage);
        (plan, resume)
    }

    /// Returns whether every step is known to be written. A write that fails may have committed.
    fn write(&mut self, steps: &[Step]) -> Result<bool, Violation> {
        let is_flaky = self.weather.at(self.now).include(Fault::WritesFail) || self.chance_in_storm(10);
        let mut all_written = true;
        for (id, proposal) in steps {
            let has_failed = is_flaky && self.dice.percent(50);
            if !has_failed || self.dice.percent(30) {
                self.update(id, proposal.clone())?;
            }
            self.coverage.add(Reached::SweepWriteLost, has_failed.into());
            all_written &= !has_failed;
        }
        Ok(all_written)
    }

    fn update(&mut self, id: &InstanceId, mut proposal: Proposal) -> Result<(), Violation> {
        if let Some(sabotage) = self.sabotage {
            sabotage.falsify_proposal(&mut proposal);
        }
        self.table.update(id, &proposal, self.now, &mut self.coverage)
    }

    fn work(&mut self, seconds: RangeInclusive<u32>) -> Result<(), Halt> {
        self.wait(seconds)?;
        self.maybe_crash()
    }

    fn maybe_crash(&mut self) -> Result<(), Halt> {
        if self.chance_in_storm(1) && self.dice.percent(40) { Err(Halt::Crashed) } else { Ok(()) }
    }

    /// Never so late in the storm that a lease or a slow sweep could outlast it.
    fn chance_in_storm(&mut self, percent: u32) -> bool {
        self.now + Span::seconds(LONGEST_LEASE_SECONDS) < self.calm && self.dice.percent(percent)
    }

    fn wait(&mut self, seconds: RangeInclusive<u32>) -> Result<(), Violation> {
        let until = self.now + self.dice.seconds(seconds);
        self.advance_to(until)
    }

    fn advance_to(&mut self, time: Time) -> Result<(), Violation> {
        while let Some(Message { due, id, observation }) = self.inbox.next_due_by(time) {
            self.now = due;
            self.update(&id, observation.into())?;
        }
        self.now = time;
        Ok(())
    }
}
