//! The built command's `recoveries`, after a bad week in a large fleet.

use std::time::Instant;

use rollcall_core::{Span, api::MAX_RECOVERIES};
use rollcall_testkit::{World, id, isolated};
use serde_json::{Value, json};

use crate::{Arguments, verdict};

const RECOVERIES: usize = 10_000;
const PODS: usize = 20;

fn recovery(world: &World, n: usize) -> Value {
    let (began, ended) = (world.now() - Span::minutes(1), world.now());
    let steps = ["last_heartbeat", "gone", "fencing", "pods_deleted", "freed"].map(
        |step| json!({"step": step, "at": began, "what": format!("Instance {} reached {step}. ", id(n)).repeat(3)}),
    );
    let pods = (0..PODS).map(|pod| {
        json!({"namespace": "production", "name": format!("service-{pod}-7d9f8c6b5-{n:05}"), "uid": format!("{n:030}{pod:06}"),
            "owner": format!("Deployment production/service-{pod}"), "selector": format!("app=service-{pod}"),
            "down_at": began, "ready_at": ended, "down_seconds": 60, "abandoned": false,
            "replacement": format!("service-{pod}-7d9f8c6b5-x{n:04}")})
    });
    json!({"node": format!("ip-10-1-{}-{}.ec2.internal", n >> 8, n & 255), "instance": id(n), "began_at": began,
        "as_of": ended, "ended_at": ended, "stage": "recovered", "needs_attention": false, "steps": steps,
        "pods": pods.collect::<Value>(), "pods_omitted": 0, "volumes": [format!("pvc-{n:036}")]})
}

pub async fn time(arguments: &Arguments) {
    let world = World::swept(RECOVERIES).await;
    let since = (world.now() - Span::hours(1)).to_string();
    for first in (0..RECOVERIES).step_by(MAX_RECOVERIES) {
        let recoveries: Value = (first..first + MAX_RECOVERIES).map(|n| recovery(&world, n)).collect();
        assert_eq!(world.post("/v1/clusters/prod/recoveries", &json!({"recoveries": recoveries})).await.0, 200);
        world.advance(Span::minutes(5));
    }
    let mut command = isolated(arguments.binary("rollcall"));
    command.args(["recoveries", "--since", &since, "--endpoint", &world.api.url]);

    let start = Instant::now();
    let output = command.output().await.unwrap();
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(String::from_utf8(output.stdout).unwrap().matches(" recovered ").count(), RECOVERIES);
    println!("`recoveries`, with {RECOVERIES} of {PODS} pods each");
    verdict(format!("under 1 s ({seconds:.2})"), seconds < 1.0);
}
