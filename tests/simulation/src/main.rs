//! Runs the simulation from the command line.

use std::{process::ExitCode, time::Instant};

use clap::{Parser, ValueEnum};
use rollcall_simulation::{Failure, LIFETIMES_PER_SEED, Part, Sabotage, run_seeds};

/// Drives Rollcall's core with a simulated fleet and a lying AWS, and checks every answer.
#[derive(Parser)]
struct Arguments {
    /// How many instances to launch, rounded up to whole seeds.
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    lifetimes: u32,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// Take one safeguard away, to watch a check fail.
    #[arg(long)]
    sabotage: Option<Sabotage>,
    /// Run only the table's half of each seed, or only the cluster's.
    #[arg(long)]
    only: Option<Part>,
}

fn main() -> ExitCode {
    let Arguments { lifetimes, seed, sabotage, only } = Arguments::parse();
    let (first, count) = (u64::from(seed), u64::from(lifetimes).div_ceil(LIFETIMES_PER_SEED));
    let started = Instant::now();
    let seeds = first..first + count;
    match only.map_or_else(|| run_seeds(seeds.clone(), sabotage), |part| part.run_seeds(seeds.clone(), sabotage)) {
        Ok(coverage) => {
            let (lifetimes, elapsed) = (count * LIFETIMES_PER_SEED, started.elapsed());
            println!("{coverage}\nEvery check held for {lifetimes} lifetimes ({count} seeds) in {elapsed:.1?}.");
            ExitCode::SUCCESS
        }
        Err(Failure { seed, violation }) => {
            let sabotage = sabotage.and_then(|sabotage| sabotage.to_possible_value());
            let flag = sabotage.map(|value| format!(" --sabotage {}", value.get_name())).unwrap_or_default();
            eprintln!("Seed {seed} failed.\n{violation}\nTo run it again:");
            eprintln!("  cargo run -p rollcall-simulation -- --seed {seed} --lifetimes {LIFETIMES_PER_SEED}{flag}");
            ExitCode::FAILURE
        }
    }
}
