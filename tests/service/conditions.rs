//! What sweeps learn of a hung or stopped instance, and the first cause of its end.

use rollcall_core::Span;
use rollcall_testkit::{World, events, fleet::Fault, id};
use serde_json::{Value, json};

use crate::{each, replies::inject};

fn set(world: &World, n: usize, state: &'static str, reason: Option<&str>) {
    let mut account = world.account();
    (account.instance(n).state, account.instance(n).reason) = (state, reason.map(str::to_owned));
}

/// Somebody cleans up, and a sweep sees that.
async fn terminate(world: &World, n: usize) -> Value {
    set(world, n, "terminated", Some("Client.UserInitiatedShutdown"));
    world.sweep().await;
    world.answer(n).await
}

async fn cursor(world: &World) -> String {
    world.get("/v1/changes").await.1["cursor"].as_str().unwrap().to_owned()
}

async fn changed_since(world: &World, cursor: &str) -> Vec<Value> {
    each(&world.get(&format!("/v1/changes?cursor={cursor}")).await.1["answers"], "id")
}

#[tokio::test]
async fn failed_checks_come_and_go_for_three_calls_a_sweep() {
    let world = World::swept(2).await;
    let before = cursor(&world).await;
    world.account().instance(0).failed_checks = vec!["ebs".to_owned(), "system".to_owned()];
    world.account().instance(0).is_managed = true;
    assert_eq!(world.tick().await.calls["DescribeInstanceStatus"], 3);
    assert_eq!(world.answer(0).await["failed_checks"], json!(["system", "ebs"]));
    assert_eq!(world.answer(1).await["failed_checks"], json!([]));
    assert_eq!(changed_since(&world, &before).await, [id(0)]);

    world.account().instance(0).failed_checks.clear();
    world.tick().await;
    assert_eq!(world.answer(0).await["failed_checks"], json!([]));
}

#[tokio::test]
async fn checks_that_cannot_be_read_are_unknown_and_spoil_neither_the_sweep_nor_the_feed() {
    for fault in [Fault::Fail("UnauthorizedOperation".to_owned()), Fault::Cut(900), Fault::Body(String::new())] {
        let world = World::swept(2).await;
        world.account().instance(0).failed_checks = vec!["instance".to_owned()];
        world.sweep().await;
        let before = cursor(&world).await;
        inject(&world, "DescribeInstanceStatus", fault);
        let report = world.sweep().await;
        assert!(report.complete && report.errors[0].contains("DescribeInstanceStatus"), "{report:?}");
        for n in 0..2 {
            assert_eq!(world.answer(n).await["failed_checks"], Value::Null);
        }
        assert_eq!(changed_since(&world, &before).await, [id(0)]);
    }
}

#[tokio::test]
async fn a_failed_check_is_not_kept_through_a_sweep_that_reads_only_its_zone() {
    let world = World::swept(2).await;
    world.account().instance(1).failed_checks = vec!["system".to_owned()];
    world.sweep().await;
    world.account().impaired.insert(0);
    inject(&world, "DescribeInstanceStatus", Fault::Fail("UnauthorizedOperation".to_owned()));
    world.sweep().await;
    assert_eq!(world.answer(1).await["failed_checks"], Value::Null);
}

#[tokio::test]
async fn a_stop_keeps_its_events_date_and_costs_no_more_writes() {
    let world = World::new().await;
    world.account().launch(0..2);
    world.account().instance(1).hibernation = true;
    world.sweep().await;
    let stopped_at = json!(world.now());
    world.announce(0, "stopped").await;
    set(&world, 0, "stopped", Some("Client.InstanceInitiatedShutdown"));
    world.sweep().await;
    let answer = world.answer(0).await;
    assert_eq!([&answer["stopped_at"], &answer["hibernation"]], [&stopped_at, &json!(false)]);
    assert_eq!(answer["state_reason"], "Client.InstanceInitiatedShutdown");
    assert_eq!(world.answer(1).await["hibernation"], true);

    world.table.take_calls();
    world.sweep_for(3).await;
    assert!(!world.table.take_calls().iter().any(|call| call.is_write() && call.touches("instances/")));
    world.announce(0, "running").await;
    let answer = world.answer(0).await;
    assert!(answer["stopped_at"].is_null() && answer["state_reason"].is_null(), "{answer}");
}

#[tokio::test]
async fn a_stop_whose_event_was_lost_comes_to_be_dated_by_the_sweep_that_saw_it() {
    let world = World::swept(1).await;
    set(&world, 0, "stopped", Some("Server.ScheduledStop"));
    let first_seen = world.tick().await.started_at;
    assert_eq!(world.answer(0).await["stopped_at"], json!(first_seen - Span::minutes(1)));
    for _ in 0..3 {
        world.tick().await;
        assert_eq!(world.answer(0).await["stopped_at"], json!(first_seen));
    }
}

#[tokio::test]
async fn whatever_stopped_an_instance_outranks_the_call_that_removed_it_hours_later() {
    let cases = [
        ("Client.InstanceInitiatedShutdown", "instance_shutdown"),
        ("Server.SpotInstanceShutdown", "spot_interruption"),
        ("Server.ScheduledStop", "scheduled_change"),
        ("Server.InsufficientInstanceCapacity", "launch_failure"),
        ("Client.UserInitiatedShutdown", "stop_call"),
        ("Client.UserInitiatedHibernate", "stop_call"),
    ];
    let world = World::swept(cases.len()).await;
    cases.iter().enumerate().for_each(|(n, (code, _))| set(&world, n, "stopped", Some(code)));
    world.sweep().await;
    world.advance(Span::hours(3));
    for (n, (code, cause)) in cases.into_iter().enumerate() {
        assert_eq!(terminate(&world, n).await["cause"], cause, "{code}");
    }
}

#[tokio::test]
async fn a_stop_or_a_failed_check_that_the_instance_recovered_from_is_not_blamed() {
    let world = World::swept(3).await;
    set(&world, 0, "stopped", Some("Client.InstanceInitiatedShutdown"));
    (1..3).for_each(|n| world.account().instance(n).failed_checks = vec!["system".to_owned()]);
    world.sweep().await;
    set(&world, 0, "running", None);
    world.account().instance(1).failed_checks.clear();
    world.sweep().await;
    for (n, cause) in ["terminate_call", "terminate_call", "health_check"].into_iter().enumerate() {
        assert_eq!(terminate(&world, n).await["cause"], cause, "{n}");
    }
}

#[tokio::test]
async fn every_code_of_an_end_is_shown_whether_or_not_it_names_a_cause() {
    let launch = Some("launch_failure");
    let cases = [
        ("Server.InsufficientInstanceCapacity", launch),
        ("Server.InternalError", launch),
        ("Client.InternalError", launch),
        ("Client.InvalidSnapshot.NotFound", launch),
        ("Client.VolumeLimitExceeded", launch),
        ("Client.InvalidKMSKey.InvalidState", launch),
        ("Client.InvalidParameterCombination", launch),
        ("Server.SpotInstanceTermination", Some("spot_interruption")),
        ("Client.InstanceInitiatedShutdown", Some("instance_shutdown")),
        ("Client.InstanceTerminated", None),
        ("Server.SomethingNew", None),
    ];
    let world = World::swept(cases.len()).await;
    cases.iter().enumerate().for_each(|(n, (code, _))| set(&world, n, "terminated", Some(code)));
    world.sweep().await;
    for (n, (code, cause)) in cases.into_iter().enumerate() {
        let answer = world.answer(n).await;
        assert_eq!((answer["state_reason"].as_str(), answer["cause"].as_str()), (Some(code), cause));
    }
}

#[tokio::test]
async fn only_the_scheduled_events_that_end_an_instance_explain_a_later_call() {
    let cases = [
        ("AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED", "scheduled_change"),
        ("AWS_EC2_PERSISTENT_INSTANCE_RETIREMENT_SCHEDULED", "scheduled_change"),
        ("AWS_EC2_INSTANCE_STOP_SCHEDULED", "scheduled_change"),
        ("AWS_EC2_INSTANCE_TERMINATION_SCHEDULED", "scheduled_change"),
        ("AWS_EC2_INSTANCE_REBOOT_MAINTENANCE_SCHEDULED", "terminate_call"),
        ("AWS_EC2_SYSTEM_REBOOT_MAINTENANCE_SCHEDULED", "terminate_call"),
        ("AWS_EC2_INSTANCE_NETWORK_MAINTENANCE_SCHEDULED", "terminate_call"),
        ("AWS_EC2_INSTANCE_POWER_MAINTENANCE_SCHEDULED", "terminate_call"),
    ];
    let world = World::swept(cases.len()).await;
    for (n, (code, _)) in cases.iter().enumerate() {
        world.send(&events::scheduled(&id(n), code, world.now())).await;
    }
    world.advance(Span::hours(72));
    for (n, (code, cause)) in cases.into_iter().enumerate() {
        assert_eq!(terminate(&world, n).await["cause"], cause, "{code}");
    }
}
