//! The built command's `losses` over a company's stacks, each of them far away.

use std::time::{Duration, Instant};

use axum::{Json, Router, routing::get};
use rollcall_testkit::{START, Server, World, events, isolated};
use serde_json::Value;

use crate::{Arguments, verdict};

const STACKS: usize = 12;
const LOSSES_EACH: usize = 20;
const DELAY: Duration = Duration::from_millis(200);

/// It repeats the service's replies, so that twelve services do not compete with the command for the processor.
async fn distant_stack(world: &World, account: usize) -> Server {
    let mut status = world.get("/v1/status").await.1;
    status["account"] = format!("{account:012}").into();
    let losses = world.get(&format!("/v1/instances?since={START}")).await.1;
    let delayed = |reply: Value| {
        get(async move || {
            tokio::time::sleep(DELAY).await;
            Json(reply)
        })
    };
    Server::start(Router::new().route("/v1/status", delayed(status)).route("/v1/instances", delayed(losses))).await
}

pub async fn time(arguments: &Arguments) {
    let world = World::swept(LOSSES_EACH).await;
    world.send(&events::states(0..LOSSES_EACH, "terminated", world.now())).await;
    let stacks = futures::future::join_all((0..STACKS).map(|account| distant_stack(&world, account))).await;

    let mut times = [Vec::new(), Vec::new()];
    for (count, rival) in [(1, 0), (STACKS, 1)].repeat(11) {
        let mut command = isolated(arguments.binary("rollcall"));
        command.args(["losses", "--json", "--since", START]);
        command.args(stacks[..count].iter().flat_map(|api| ["--endpoint", &api.url]));
        let start = Instant::now();
        let output = command.output().await.unwrap();
        times[rival].push(start.elapsed());
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["total"], count * LOSSES_EACH);
    }
    let [one, all] = times.map(|mut times| *times.select_nth_unstable(5).1);
    println!("`losses` over stacks that each answer in {DELAY:?}, median of 11: one {one:.0?}, {STACKS} {all:.0?}");
    verdict(format!("under twice the time of one ({:.2})", all.div_duration_f64(one)), all < one * 2);
}
