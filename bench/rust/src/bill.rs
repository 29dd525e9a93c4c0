//! The monthly bill: the metered hour at us-east-1 list prices, with no free tier.

use crate::{
    hour::{Fleet, Hour},
    usage::Usage,
    verdict,
};

const HOURS: f64 = 730.0;
const MILLION: f64 = 1e6;
const GIGABYTE: f64 = 1e9;

const READ_UNIT: f64 = 0.125 / MILLION;
const WRITE_UNIT: f64 = 0.625 / MILLION;
const STORED_AND_BACKED_UP_GB: f64 = 0.25 + 0.20;
const API_REQUEST: f64 = 1.00 / MILLION;
const SQS_REQUEST: f64 = 0.40 / MILLION;
const INVOCATION: f64 = 0.20 / MILLION;
const GB_SECOND: f64 = 0.000_016_666_7;
const LOGGED_AND_KEPT_GB: f64 = 0.50 + 0.03;
const TRANSFERRED_GB: f64 = 0.09;
/// If it has data in every hour.
const SERIES: f64 = 0.30;
const ALARMS: f64 = 7.0 * 0.10;

/// Lambda gives a function one core at this much memory, and less in proportion.
const GB_PER_CORE: f64 = 1769.0 / 1024.0;
const RECONCILE_GB: f64 = 0.25;

// Assumed, because only AWS could measure them. Each is seconds times the template's memory.
const QUERY_GB_SECONDS: f64 = 0.020 * 0.5;
const INGEST_GB_SECONDS: f64 = 0.060 * 0.25;
/// A sweep waits for AWS for 2 seconds, and for 30 with 10,000 instances.
const RECONCILE_GB_SECONDS: f64 = 2.0 * RECONCILE_GB;
const RECONCILE_GB_SECONDS_PER_INSTANCE: f64 = 0.0028 * RECONCILE_GB;
const STORED_GB: f64 = 0.1;
/// The share of replaced instances that nobody drained, and that therefore have a recovery.
const UNPLANNED: f64 = 0.1;
/// Five pollers, each with a 20-second long poll.
const IDLE_RECEIVES_AN_HOUR: f64 = 5.0 * 180.0;
const HEADER_BYTES: f64 = 300.0;
const ACCESS_LOG_BYTES: f64 = 350.0;

/// `sweep_cpu` is the seconds of processor time that a sweep was measured to take for each instance.
pub fn print(hour: &Hour, sweep_cpu: f64, budget: f64) {
    let Fleet { clusters, nodes_per_cluster, untagged } = hour.fleet;
    println!("{clusters} clusters of {nodes_per_cluster} nodes, and {untagged} untagged instances");
    println!("  Metered in the hour: invocations, read units, write units");
    let parts = [
        ("ingest", hour.ingest),
        ("reconcile", hour.reconcile),
        ("marks", hour.marks),
        ("one agent", hour.agents[0]),
        ("its notes", hour.notes[0]),
        ("the other", hour.agents[1]),
        ("its notes", hour.notes[1]),
        ("one relist", hour.relist),
        ("one record", hour.record),
    ];
    for (name, usage) in parts.into_iter().chain([("polls at 5 s", hour.polls[&5]), ("polls at 1 s", hour.polls[&1])]) {
        println!("    {name:14} {:6} {:8} {:8}", usage.invocations, usage.read_units, usage.write_units);
    }

    println!("  Series with data: {:?}, charged as {}", hour.series, series(hour));
    println!("  Dollars a month, modelled, if each cluster has two agents, a mirror at 5 s, or a mirror at 1 s");
    let records = hour.record.times(UNPLANNED * count(hour.fleet.replaced_a_day()) / 24.0 / count(clusters));
    let mut agents = hour.agents;
    agents[0] += records;
    let bills =
        [agents, [hour.polls[&5], hour.relist], [hour.polls[&1], hour.relist]].map(|it| lines(hour, sweep_cpu, it));
    for (row, (service, agents)) in bills[0].iter().enumerate() {
        println!("    {service:20} {agents:7.2} {:7.2} {:7.2}", bills[1][row].1, bills[2][row].1);
    }
    let [agents, slow, fast] = bills.map(|lines| lines.iter().map(|(_, dollars)| dollars).sum::<f64>());
    println!("    {:20} {agents:7.2} {slow:7.2} {fast:7.2}", "Total");
    let total = |followers| lines(hour, sweep_cpu, followers).iter().map(|(_, dollars)| dollars).sum::<f64>();
    let [notes, records] = [hour.notes, [records, Usage::default()]].map(|it| total(it) - total(Default::default()));
    let more_reads = hour.reconcile.invocations * hour.sweep_without_memory.read_units - hour.reconcile.read_units;
    println!("  With agents, if every sweep reads every record: {:.2}", agents + HOURS * more_reads * READ_UNIT);
    verdict(format!("notes add under $1 ({notes:.2})"), notes < 1.0);
    verdict(format!("records add under $1 ({records:.2})"), records < 1.0);
    verdict(format!("under ${budget} with agents"), agents < budget);
    verdict(format!("under ${budget} with mirrors at 5 s"), slow < budget);
}

fn count(number: usize) -> f64 {
    f64::from(u32::try_from(number).unwrap())
}

/// Those that were metered, but real hours are less tidy. So each also has drift, and up to three causes of loss.
fn series(hour: &Hour) -> f64 {
    let others = hour.series.iter().filter(|name| !name.starts_with("Losses") && *name != "Drift").count();
    count(others + 1) + (count(hour.fleet.replaced_a_day()) / 24.0).min(3.0)
}

/// `followers` is what follows each cluster.
fn lines(hour: &Hour, sweep_cpu: f64, followers: [Usage; 2]) -> [(&'static str, f64); 8] {
    let [clusters, instances] = [hour.fleet.clusters, hour.fleet.nodes() + hour.fleet.untagged].map(count);
    let api = |of: fn(Usage) -> f64| HOURS * (clusters * followers.map(of).iter().sum::<f64>() + of(hour.marks));
    let all = |of: fn(Usage) -> f64| api(of) + HOURS * (of(hour.ingest) + of(hour.reconcile));
    let [requests, events, ticks] =
        [api(|usage| usage.invocations), HOURS * hour.ingest.invocations, HOURS * hour.reconcile.invocations];
    let gb_seconds = requests * QUERY_GB_SECONDS
        + events * INGEST_GB_SECONDS
        + ticks * (RECONCILE_GB_SECONDS + instances * (RECONCILE_GB_SECONDS_PER_INSTANCE + sweep_cpu * GB_PER_CORE));
    // Each sweep logs its report.
    let logged_bytes =
        all(|usage| usage.metric_bytes) + HOURS * hour.reconcile.reply_bytes + requests * ACCESS_LOG_BYTES;
    [
        ("API Gateway", requests * API_REQUEST),
        ("Lambda", (requests + events + ticks) * INVOCATION + gb_seconds * GB_SECOND),
        ("DynamoDB reads", all(|usage| usage.read_units) * READ_UNIT),
        ("DynamoDB writes", all(|usage| usage.write_units) * WRITE_UNIT),
        ("DynamoDB storage", STORED_GB * STORED_AND_BACKED_UP_GB),
        ("SQS", (3.0 * events + HOURS * IDLE_RECEIVES_AN_HOUR) * SQS_REQUEST),
        ("CloudWatch", series(hour) * SERIES + ALARMS + logged_bytes / GIGABYTE * LOGGED_AND_KEPT_GB),
        ("Data transfer", (api(|usage| usage.reply_bytes) + requests * HEADER_BYTES) / GIGABYTE * TRANSFERRED_GB),
    ]
}
