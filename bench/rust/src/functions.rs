//! The release binaries behind Lambda's runtime API. Rivals take turns, so that they share any noise.

use std::time::Instant;

use rollcall_engine::Engine;
use rollcall_testkit::{
    World, events,
    fleet::ScriptedFleet,
    id,
    lambda::{Lambda, command, http_event, http_reply},
};
use serde_json::{Value, json};

use crate::{Arguments, verdict};

const PYTHON_HANDLER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../python/handler.py");

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

fn peak_megabytes(function: &Lambda) -> f64 {
    f64::from(function.peak_kib()) * 1024.0 / 1e6
}

pub async fn cold_start(arguments: &Arguments) {
    let world = World::swept(1).await;
    let request = http_event(&format!("/v1/instances/{}", id(0)), None);
    let mut rivals = [
        command(arguments.binary("rollcall-query"), world.engine.url()),
        command(&arguments.python, world.engine.url()),
    ];
    rivals[1].arg(PYTHON_HANDLER);

    let (mut times, mut peaks) = ([vec![], vec![]], [0.0_f64; 2]);
    for _ in 0..31 {
        for (rival, command) in rivals.iter_mut().enumerate() {
            let start = Instant::now();
            let mut function = Lambda::start(command).await;
            let reply = function.invoke(&request).await.unwrap();
            times[rival].push(millis_since(start));
            assert_eq!(http_reply(&reply).0, 200);
            peaks[rival] = peaks[rival].max(peak_megabytes(&function));
            function.kill().await;
        }
    }
    let [rust, python] = times.map(median);
    println!("Cold start to first answer, median of 31");
    println!("  query function {rust:.1} ms, {:.1} MB; Python and boto3 {python:.1} ms, {:.1} MB", peaks[0], peaks[1]);
    verdict(format!("8 times faster ({:.1})", python / rust), python / rust >= 8.0);
    verdict("under 40 MB", peaks[0] < 40.0);
}

pub async fn warm_queries(arguments: &Arguments) {
    let world = World::swept(1000).await;
    let start = async |name| Lambda::start(&mut command(arguments.binary(name), world.engine.url())).await;
    let mut rivals = [start("rollcall-query").await, start("bare-read").await];

    for (count, rounds) in [(1, 2001), (1000, 101)] {
        let ids: Vec<String> = (0..count).map(id).collect();
        let payloads = [http_event("/v1/has-instance", Some(&json!({ "ids": ids }))), json!(ids)];
        let (_, reply) = http_reply(&rivals[0].invoke(&payloads[0]).await.unwrap());
        assert_eq!(reply["answers"][count - 1]["reason"], "present");
        assert_eq!(rivals[1].invoke(&payloads[1]).await.unwrap(), count);

        let mut times = [vec![], vec![]];
        for _ in 0..rounds {
            for (rival, function) in rivals.iter_mut().enumerate() {
                let (payload, start) = (payloads[rival].to_string(), Instant::now());
                function.invoke_raw(payload).await.unwrap();
                times[rival].push(millis_since(start));
            }
        }
        let [query, bare] = times.map(median);
        println!("Warm query of {count}, median of {rounds}");
        println!(
            "  query function {query:.3} ms, {:.1} MB at peak; bare SDK reads {bare:.3} ms",
            peak_megabytes(&rivals[0])
        );
        verdict(format!("at most 1.2 times ({:.2})", query / bare), query / bare <= 1.2);
    }
}

pub async fn requests_per_event(arguments: &Arguments) {
    const EVENTS: u32 = 1000;
    println!("Table requests per event, over {EVENTS} events");
    for (batch_size, functions) in [(1, 1), (10, 1), (10, 4)] {
        let world = World::new().await;
        let all: Vec<Value> = (0..EVENTS as usize).map(|n| events::state(&id(n), "running", world.now())).collect();
        let shares = all.chunks(all.len() / functions).map(async |share| {
            let mut function =
                Lambda::start(&mut command(arguments.binary("rollcall-ingest"), world.table.url())).await;
            for batch in share.chunks(batch_size) {
                assert!(events::failures(&function.invoke(&events::batch(batch)).await.unwrap()).is_empty());
            }
        });
        futures::future::join_all(shares).await;
        let requests = f64::from(u32::try_from(world.table.take_calls().len()).unwrap()) / f64::from(EVENTS);
        verdict(
            format!("at most 2, in batches of {batch_size} by {functions} at once ({requests:.2})"),
            requests <= 2.0,
        );
    }
}

pub async fn sweeps(arguments: &Arguments) {
    println!("Sweeps");
    let (small, large) = (sweep(arguments, 5000).await, sweep(arguments, 50_000).await);
    verdict("50,000 in under 256 MB", large.peak_megabytes < 256.0);
    for (which, ratio) in [("first sweep", large.first / small.first), ("unchanged", large.later / small.later)] {
        verdict(format!("at most 12 times as long, {which} ({ratio:.1})"), ratio <= 12.0);
    }
}

pub struct SweepCosts {
    /// In milliseconds: the first sweep, and the median of the later ones.
    first: f64,
    later: f64,
    peak_megabytes: f64,
    /// The function's own processor time in a later sweep, in seconds.
    pub cpu_per_instance: f64,
}

/// These sweeps are asked for, so each reads every record, as a scheduled one does only now and then.
pub async fn sweep(arguments: &Arguments, instances: usize) -> SweepCosts {
    let (engine, aws) = (Engine::start(None).await.unwrap(), ScriptedFleet::start().await);
    aws.account().is_lifelike = true;
    aws.account().launch(0..instances);
    aws.account().members = (0..instances).map(|n| (id(n), (format!("group-{}", n / 100), "InService"))).collect();
    let mut function =
        Lambda::start(command(arguments.binary("rollcall-reconcile"), engine.url()).env("AWS_ENDPOINT_URL", aws.url()))
            .await;

    let (mut times, mut cpu_times) = (Vec::new(), Vec::new());
    for round in 0..8 {
        let (start, cpu_before) = (Instant::now(), function.cpu_time());
        let report = function.invoke(&json!({})).await.unwrap();
        times.push(millis_since(start));
        cpu_times.push(function.cpu_time().saturating_sub(cpu_before).as_secs_f64());
        assert!(report["complete"] == true && report["added"] == if round == 0 { instances } else { 0 }, "{report}");
    }
    let [first, later, peak] = [times.remove(0), median(times), peak_megabytes(&function)];
    let cpu = median(cpu_times.split_off(1));
    println!(
        "  {instances} instances: first {first:.0} ms; unchanged {later:.0} ms and {cpu:.2} s of CPU, median of 7; {peak:.0} MB at peak"
    );
    SweepCosts {
        first,
        later,
        peak_megabytes: peak,
        cpu_per_instance: cpu / f64::from(u32::try_from(instances).unwrap()),
    }
}
