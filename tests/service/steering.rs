//! Pausing repairs, and rehearsing them.

use futures::future::{join, join_all};
use rollcall_core::Span;
use rollcall_testkit::{World, fleet::Fault, id, proxy::Gate};
use serde_json::{Value, json};

use crate::repairs::{DONE, ROUTE, ask, outcome, reboot, repairable};

async fn pause(world: &World, seconds: u32) -> (u16, Value) {
    world.post("/v1/clusters/prod/pause", &json!({"seconds": seconds, "reason": "upgrade", "by": "on call"})).await
}

#[tokio::test]
async fn a_pause_refuses_every_repair_keeps_the_agent_ready_and_ends_by_itself() {
    let world = repairable(2).await;
    assert_eq!(ask(&world, 1).await, DONE);
    pause(&world, 600).await;
    assert_eq!([ask(&world, 0).await, reboot(&world, 0).await], ["paused"; 2]);
    for field in ["dry_run", "reserve"] {
        assert_eq!(outcome(&world, &json!({"id": id(0), field: true})).await, "paused");
    }
    let message = world.post(ROUTE, &json!({"id": id(0)})).await.1["message"].take();
    assert_eq!(message, "The cluster's repairs are paused until 2026-06-09T17:11:00Z by on call: upgrade.");
    assert_eq!(world.post(ROUTE, &json!({"id": "", "dry_run": true})).await.1["refused"], Value::Null);
    let shown = &world.get("/v1/status").await.1["repairs"][0];
    assert_eq!(
        [&shown["used"], &shown["per_hour"], &shown["pause"]["reason"]],
        [&json!(1), &json!(3), &json!("upgrade")]
    );

    world.sweep_for(7).await;
    assert_eq!(ask(&world, 1).await, "paused", "not even one that is stuck is forced");
    world.sweep_for(3).await;
    assert_eq!(world.get("/v1/status").await.1["repairs"][0]["pause"], Value::Null);
    assert_eq!(ask(&world, 0).await, DONE);
}

#[tokio::test]
async fn a_pause_holds_against_a_request_that_is_already_under_way() {
    let world = repairable(1).await;
    let gate = Gate::default();
    world.account().gate = Some((0, gate.clone()));
    let pausing = async {
        gate.reached().await;
        pause(&world, 60).await;
        gate.open();
    };
    assert_eq!(join(ask(&world, 0), pausing).await.0, "paused");
    assert_eq!(world.account().terminations, []);
}

#[tokio::test]
async fn no_racing_repair_writes_over_a_pause_and_resuming_keeps_the_budget() {
    let world = repairable(4).await;
    let (outcomes, _) = join(join_all((0..3).map(|n| ask(&world, n))), pause(&world, 60)).await;
    assert_eq!(ask(&world, 3).await, "paused");
    let done = outcomes.iter().filter(|outcome| *outcome == DONE).count();
    let resumed = pause(&world, 0).await.1;
    assert_eq!([&resumed["pause"], &resumed["used"]], [&Value::Null, &json!(done)]);
    assert_eq!(world.account().terminations.len(), done);
    assert_eq!(pause(&world, Span::hours(31 * 24).in_seconds()).await.0, 400);
}

async fn rehearse(world: &World, cluster: &str, repairs: impl Iterator<Item = Value>) -> (u16, Value) {
    world.post(&format!("/v1/clusters/{cluster}/rehearsals"), &json!({"repairs": repairs.collect::<Value>()})).await
}

#[tokio::test]
async fn a_rehearsal_agrees_with_dry_runs_in_a_few_calls_and_writes_nothing() {
    let world = repairable(499).await;
    {
        let mut account = world.account();
        account.instance(0).is_managed = true;
        account.instance(1).state = "stopped";
        account.instance(2).cluster = "staging".to_owned();
        account.members.remove(&id(3));
        account.instance(4).launched_at = Some(world.now());
        account.instance(5).tags.insert("eks:cluster-name".to_owned(), "prod".to_owned());
        account.calls.clear();
    }
    world.table.take_calls();
    let refused = rehearse(&world, "prod", (0..500).map(|n| json!({"id": id(n)}))).await.1["refused"].take();
    assert!(world.table.take_calls().iter().all(|call| !call.is_write()));
    let calls =
        ["DescribeInstances", "DescribeAutoScalingGroups", "TerminateInstances"].map(|it| world.account().calls(it));
    assert_eq!((calls, world.account().terminations.len()), ([3, 1, 2], 0));
    assert_eq!(refused.as_array().unwrap().iter().filter(|it| !it.is_null()).count(), 6);
    for n in (0..7).chain([499]) {
        assert_eq!(
            refused[n].as_str().unwrap_or(DONE),
            outcome(&world, &json!({"id": id(n), "dry_run": true})).await,
            "{n}"
        );
    }

    world.account().faults.insert("RebootInstances".to_owned(), Fault::Fail("UnauthorizedOperation".to_owned()));
    let both = || ["reboot", "terminate"].into_iter().map(|action| json!({"id": id(6), "action": action}));
    assert_eq!(rehearse(&world, "prod", both()).await.1["refused"], json!(["denied", null]));
    assert_eq!(rehearse(&world, "staging", both()).await.1["refused"], json!(["not_enabled", "not_enabled"]));
    pause(&world, 60).await;
    assert_eq!(rehearse(&world, "prod", both()).await.1["refused"], json!(["paused", "paused"]));
    assert_eq!(rehearse(&world, "prod", (0..501).map(|n| json!({"id": id(n)}))).await.0, 413);
}

#[tokio::test]
async fn a_cluster_that_a_deploy_left_out_is_told_what_the_list_now_is() {
    let world = repairable(0).await;
    let reply = world.post("/v1/clusters/first/repairs", &json!({"id": "", "dry_run": true})).await.1;
    assert!(reply["message"].as_str().unwrap().ends_with("It is prod, and each deploy replaces the whole list."));
}
