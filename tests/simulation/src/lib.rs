//! A seeded fleet that lies to Rollcall's core, and checks its answers.
//!
//! Each seed makes a small account and runs it through a storm and then a calm. Instances launch,
//! stop, pass through warm pools, are marked and die. Up to 30% of events are lost, and others are
//! repeated, delayed, reordered or dated far ahead. Listings are stale, partial or empty, replies are cut,
//! tokens repeat, zones and warm pools fail, calls outlast the sweep, and writers crash. The real
//! [`reader`](rollcall_core::sweep::reader), [`apply`](rollcall_core::entry::apply),
//! [`plan`](rollcall_core::sweep::plan), [`Ledger`](rollcall_core::sweep::Ledger) and
//! [`Memory`](rollcall_core::sweep::Memory) keep the table, under the default settings and from either
//! of two processes, and every write is held to each [`Check`]. The same seed also plays as many
//! lifetimes in a [`cluster`], around whole replicas of the agent. A [`Sabotage`] takes one safeguard
//! away, to show that the checks can fail.
//!
//! # How far AWS may lie
//!
//! A sweep *denies* an instance if EC2's listing runs to its end without it, a look-up by ID does not
//! know it, and no group lists it. **A live instance never has `exists` false, provided that AWS never
//! calls it `terminated`, and no unbroken run of denials lasts `ABSENCE_GRACE`**, measured from the
//! start of the run's first sweep, or the date of the instance's latest delivered event if that is
//! later, to the start of the run's last sweep. A terminate call counts as a mark here, not as an
//! event. These break a run:
//!
//! - a sweep that does not deny the instance, a crashed sweep, or over two intervals without a sweep;
//! - a sweep that reads a shift away from the instance's zone;
//! - a *wide* denial, unless an operator forces a sweep: the listing is empty, or EC2 withholds at
//!   least 3, and over a fifth, of the live records of the account, the instance's zone or the cluster
//!   that its record names. Records in a shifted zone, or made since the sweep read the table, do
//!   not count as withheld.
//!
//! A run may also go on for as long as the shifts cannot be read, but that does not break it.
//!
//! So by default any denial is harmless if it is shorter than five minutes less the time from a sweep's
//! start to its last read, and a wide one is harmless however long it lasts. A few instances that every
//! API denies for five minutes cannot be told from dead ones: they are `not_found` until next listed.
//! The simulated AWS lies right up to this bound, and one more minute breaks the check. Its reads are
//! at most `READ_LAG` less a second old.
//!
//! # How soon the table is right
//!
//! Once the faults stop, the last event has arrived and the fleet stands still, the table equals the
//! fleet within `LEAVING_GRACE + READ_LAG` and two intervals: 18 minutes, the time that a mark which
//! came to nothing takes to lapse, with sweeps of under 30 seconds. The exception is a breaker left open
//! by instances that really died unseen. That looks like a wide lie, so their records stay until one
//! forced sweep. It is common here, because this EC2 forgets the dead within 15 minutes, not an hour.

mod aws;
mod bound;
mod check;
pub mod cluster;
mod coverage;
mod dice;
mod inbox;
mod life;
mod process;
mod sabotage;
mod table;
mod weather;
mod wire;
mod world;

use std::{num::NonZero, ops::Range, panic, sync::Mutex, thread};

pub use check::{Check, Violation};
pub use coverage::{Coverage, Reached};
pub use sabotage::Sabotage;
use world::World;

type Entries = std::collections::BTreeMap<rollcall_core::InstanceId, rollcall_core::entry::Entry>;

/// The instances that each seed launches.
pub const LIFETIMES_PER_SEED: u64 = 200;

/// The first check that a seed broke.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub seed: u64,
    pub violation: Violation,
}

/// Runs one seed. The outcome depends on the arguments alone.
pub fn run_seed(seed: u64, sabotage: Option<Sabotage>) -> Result<Coverage, Failure> {
    let parts = [Part::Table, Part::Cluster].into_iter().filter(|&part| sabotage.is_none_or(|it| it.part() == part));
    parts.map(|part| part.run_seed(seed, sabotage)).sum()
}

/// One half of a seed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Part {
    Table,
    Cluster,
}

impl Part {
    fn run_seed(self, seed: u64, sabotage: Option<Sabotage>) -> Result<Coverage, Failure> {
        let outcome = match self {
            Self::Table => World::new(seed, sabotage).run(),
            Self::Cluster => cluster::story::play(seed, sabotage),
        };
        outcome.map_err(|violation| Failure { seed, violation })
    }

    /// As [`run_seeds`], for this half alone.
    pub fn run_seeds(self, seeds: Range<u64>, sabotage: Option<Sabotage>) -> Result<Coverage, Failure> {
        on_every_core(seeds, |seed| self.run_seed(seed, sabotage))
    }
}

/// Runs seeds on every core, and stops at the lowest that fails.
pub fn run_seeds(seeds: Range<u64>, sabotage: Option<Sabotage>) -> Result<Coverage, Failure> {
    on_every_core(seeds, |seed| run_seed(seed, sabotage))
}

fn on_every_core(
    seeds: Range<u64>,
    run: impl Fn(u64) -> Result<Coverage, Failure> + Sync,
) -> Result<Coverage, Failure> {
    let seeds = Mutex::new(seeds);
    let remaining = || seeds.lock().expect("nothing panics while holding the seeds");
    let work = || {
        std::iter::from_fn(|| remaining().next())
            .map(&run)
            .sum::<Result<Coverage, Failure>>()
            .inspect_err(|_| *remaining() = 0..0)
    };
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
    });
    outcomes.sort_by_key(|outcome| outcome.as_ref().err().map(|failure| failure.seed));
    outcomes.into_iter().sum()
}
