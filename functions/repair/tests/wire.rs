//! The built function against a scripted account.

use rollcall_testkit::{
    START, World, id,
    lambda::{self, Lambda, http_event, http_reply},
};
use serde_json::{Value, json};

const AGENT: &str = "arn:aws:sts::111122223333:assumed-role/agent/prod";

/// The function keeps real time, so the sweep that makes the table fresh must too.
async fn fresh_world() -> World {
    let world = World::new().await;
    world.advance(rollcall_table::Clock::system().now().since(world.now()));
    world.account().launch(0..2);
    for n in 0..2 {
        world.account().enrol(n, "InService");
        world.account().instance(n).launched_at = START.parse().ok();
    }
    world.sweep().await;
    world
}

async fn ask_a_new_process(world: &World, route: &str, n: usize) -> Value {
    let mut command = lambda::command(env!("CARGO_BIN_EXE_rollcall-repair"), world.table.url());
    command.env("AWS_ENDPOINT_URL", world.aws.url()).envs([("REPAIR_CLUSTERS", "dev,prod"), ("REPAIRS_PER_HOUR", "1")]);
    let mut event = http_event(route, Some(&json!({"id": id(n)})));
    event["requestContext"]["authorizer"] = json!({"iam": {"userArn": AGENT}});
    Lambda::start(&mut command).await.invoke(&event).await.unwrap()
}

#[tokio::test]
async fn the_budget_outlives_the_process_and_the_caller_is_recorded() {
    let (world, route) = (fresh_world().await, "/v1/clusters/prod/repairs");
    assert_eq!(http_reply(&ask_a_new_process(&world, route, 0).await).1["terminated"], true);
    assert_eq!(http_reply(&ask_a_new_process(&world, route, 1).await).1["refused"], "over_budget");
    assert_eq!(ask_a_new_process(&world, "/v1/marks", 1).await["statusCode"], 404, "it serves no other route");

    world.sweep().await;
    assert_eq!(world.answer(0).await["caused_by"], AGENT);
    let (_, refused) = world.get(&format!("/v1/instances/{}/history", id(1))).await;
    assert!(refused["history"].as_array().unwrap().iter().any(|moment| moment["by"] == AGENT), "{refused}");
}
