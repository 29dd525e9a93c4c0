//! Benchmarks of the built functions, on loopback. `scripts/bench` builds them and runs this.

mod agent;
mod bill;
mod dense;
mod functions;
mod hour;
mod losses;
mod recoveries;
mod stacks;
mod usage;

use std::{fmt::Display, path::PathBuf};

use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Arguments {
    /// cargo-lambda's output folder
    #[arg(long)]
    built: PathBuf,
    /// A Python interpreter that has boto3
    #[arg(long)]
    python: PathBuf,
    /// For the bill, the seconds of processor time that a sweep of 10,000 instances takes [default: measure it]
    #[arg(long)]
    sweep_cpu: Option<f64>,
    /// Which benchmarks to run [default: all]
    only: Vec<Benchmark>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    Cold,
    Warm,
    Events,
    Sweeps,
    Dense,
    Losses,
    Recoveries,
    Stacks,
    Hour,
}

impl Arguments {
    fn binary(&self, name: &str) -> PathBuf {
        self.built.join(name).join("bootstrap")
    }
}

fn verdict(target: impl Display, is_met: bool) {
    println!("  target, {target}: {}", if is_met { "met" } else { "MISSED" });
}

#[tokio::main]
async fn main() {
    let arguments = Arguments::parse();
    for benchmark in if arguments.only.is_empty() { Benchmark::value_variants() } else { &arguments.only } {
        match benchmark {
            Benchmark::Cold => Box::pin(functions::cold_start(&arguments)).await,
            Benchmark::Warm => Box::pin(functions::warm_queries(&arguments)).await,
            Benchmark::Events => functions::requests_per_event(&arguments).await,
            Benchmark::Sweeps => functions::sweeps(&arguments).await,
            Benchmark::Dense => dense::sweep(&arguments).await,
            Benchmark::Stacks => stacks::time(&arguments).await,
            Benchmark::Losses => losses::time(&arguments).await,
            Benchmark::Recoveries => recoveries::time(&arguments).await,
            Benchmark::Hour => {
                let meter = |clusters, nodes_per_cluster, untagged| {
                    hour::meter(hour::Fleet { clusters, nodes_per_cluster, untagged })
                };
                let (alone, shared) = (meter(1, 200, 0).await, meter(20, 500, 0).await);
                hour::compare_calls(&alone, &shared);
                let sweep_cpu = match arguments.sweep_cpu {
                    Some(seconds) => seconds / 10_000.0,
                    None => functions::sweep(&arguments, 10_000).await.cpu_per_instance,
                };
                bill::print(&alone, sweep_cpu, 6.0);
                bill::print(&shared, sweep_cpu, 60.0);
                bill::print(&meter(20, 500, 10_000).await, sweep_cpu, 60.0);
            }
        }
    }
}
