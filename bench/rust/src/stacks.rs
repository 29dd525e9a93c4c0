//! The built command's `losses` over a company's stacks, each of them far away.

use std::time::{Duration, Instant};

use axum::middleware::map_response;
use rollcall_core::event::Home;
use rollcall_service::routes::router_at;
use rollcall_testkit::{START, Server, World, events, isolated};
use serde_json::Value;

use crate::{Arguments, verdict};

const STACKS: usize = 12;
const LOSSES_EACH: usize = 20;
const DELAY: Duration = Duration::from_millis(200);

pub async fn time(arguments: &Arguments) {
    let mut stacks = Vec::new();
    for account in 0..STACKS {
        let world = World::swept(LOSSES_EACH).await;
        world.send(&events::states(0..LOSSES_EACH, "terminated", world.now())).await;
        let home = Home { account: Some(format!("{account:012}")), ..rollcall_testkit::home() };
        let delayed = map_response(async |reply: axum::response::Response| {
            tokio::time::sleep(DELAY).await;
            reply
        });
        stacks.push((Server::start(router_at(world.service.clone(), home).layer(delayed)).await, world));
    }

    let mut times = [Vec::new(), Vec::new()];
    for (count, rival) in [(1, 0), (STACKS, 1)].repeat(11) {
        let mut command = isolated(arguments.binary("rollcall"));
        command.args(["losses", "--json", "--since", START]);
        command.args(stacks[..count].iter().flat_map(|(api, _)| ["--endpoint", &api.url]));
        let start = Instant::now();
        let output = command.output().await.unwrap();
        times[rival].push(start.elapsed());
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["total"], count * LOSSES_EACH);
    }
    let [one, all] = times.map(|mut times| *times.select_nth_unstable(5).1);
    println!("`losses` over stacks that each answer in {DELAY:?}, median of 11: one {one:.0?}, {STACKS} {all:.0?}");
    verdict(format!("under twice the time of one ({:.2})", all.div_duration_f64(one)), all < one * 2);
}
