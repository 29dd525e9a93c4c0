//! How sweeps read, what they cost, and how they fail.

use std::time::Duration;

use rollcall_core::{Settings, Span, schedule::Trigger};
use rollcall_service::reconcile::Skip;
use rollcall_testkit::{
    World, events, id,
    proxy::{Call, Fault, Gate},
};
use serde_json::{Value, json};

use crate::{NEVER_SEEN, PRESENT, TERMINATED};

fn writes_instances(call: &Call) -> bool {
    call.is_write() && call.touches("instances/")
}

#[tokio::test]
async fn the_first_sweep_fills_the_table_through_short_and_empty_pages() {
    let world = World::new().await;
    assert_eq!(world.answer(0).await["stale"], true);
    world.account().launch(0..9);
    world.account().page_size = Some(2);
    world.account().instance(1).is_managed = true;
    world.account().instance(2).state = "hibernating-softly";
    world.account().enrol(3, "Standby");
    world.account().enrol(4, "Rejuvenating");
    (5..9).for_each(|n| world.account().enrol(n, "Warmed:Stopped"));

    let report = world.sweep().await;
    assert_eq!((report.complete, report.tally.added), (true, 9));
    for n in 0..9 {
        assert_eq!(world.verdict(n).await, if n < 5 { PRESENT } else { "false/true warm_pool" });
    }
    let answer = world.answer(4).await;
    let facts = ["group", "lifecycle", "zone", "zone_id", "cluster"].map(|field| &answer[field]);
    assert_eq!(facts, ["workers", "Rejuvenating", "us-west-2b", "usw2-az1", "prod"]);
    assert_eq!((&answer["stale"], &answer["swept_at"]), (&json!(false), &json!(world.now())));

    world.advance(Span::seconds(301));
    assert_eq!(world.answer(0).await["stale"], true);
}

#[tokio::test]
async fn only_a_complete_group_listing_says_that_an_instance_has_no_group() {
    let world = World::swept(2).await;
    world.account().enrol(0, "InService");
    world.sweep().await;
    world.account().members.clear();
    world.account().failing.insert("DescribeAutoScalingGroups", ("AccessDenied", 0));
    assert!(!world.sweep().await.complete);
    assert_eq!(world.answer(0).await["group"], "workers");

    world.account().failing.clear();
    world.sweep().await;
    assert_eq!(world.answer(0).await["group"], Value::Null);
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_unchanged_instances_take_ten_calls_and_no_instance_write() {
    let world = World::swept(10_000).await;
    world.account().calls.clear();
    world.table.take_calls();

    assert!(world.sweep().await.complete);
    assert_eq!(world.account().calls("DescribeInstances"), 10);
    assert!(!world.table.take_calls().iter().any(writes_instances));
}

#[tokio::test]
async fn a_sweep_reads_no_tombstone_that_ec2_does_not_list() {
    let world = World::swept(5).await;
    let items_read = async || {
        world.table.take_calls();
        world.sweep().await;
        world.table.take_calls().iter().map(|call| call.items).sum::<usize>()
    };
    let without_tombstones = items_read().await;
    world.send(&events::states(100..300, "terminated", world.now())).await;
    assert_eq!(items_read().await, without_tombstones);
}

#[tokio::test]
async fn of_two_sweeps_started_together_one_runs() {
    let world = World::new().await;
    world.account().launch(0..3);
    // The first has read the lease as free when the second takes it.
    let (claim, listing) = (Gate::default(), Gate::default());
    world.table.inject_once(Fault::Stall(claim.clone()), |call| call.is_write() && call.touches("instances\""));
    world.account().gate = Some((0, listing.clone()));

    let first = async {
        let outcome = world.reconcile(Trigger::default()).await;
        assert_eq!(world.reconcile(Trigger::default()).await.skipped, Some(Skip::Leased), "nor does a latecomer");
        listing.open();
        outcome
    };
    let second = async {
        claim.reached().await;
        let release_first = async {
            listing.reached().await;
            claim.open();
        };
        tokio::join!(world.reconcile(Trigger::default()), release_first).0
    };
    let (first, second) = tokio::join!(first, second);
    assert_eq!((first.skipped, second.report.complete), (Some(Skip::Leased), true));
    assert_eq!(world.account().calls("DescribeInstances"), 1);
}

#[tokio::test]
async fn a_crashed_sweep_keeps_its_lease_past_the_timeout_and_counts_as_a_gap() {
    // Intervals so long that only the crash itself can explain a restarted clock.
    let world = World::with(Settings { reconcile_interval: Span::hours(1), ..Settings::default() }).await;
    world.account().launch(0..10);
    world.sweep().await;
    world.account().forget([0]);
    world.sweep_for(4).await;

    let gate = Gate::default();
    world.account().instance(1).state = "terminated";
    world.table.inject_once(Fault::Stall(gate.clone()), writes_instances);
    tokio::select! {
        _ = world.reconcile_within(Trigger::default(), Duration::from_mins(3)) => panic!("it was to crash"),
        () = gate.reached() => {}
    }

    world.advance(Span::seconds(181));
    assert_eq!(world.reconcile(Trigger::default()).await.skipped, Some(Skip::Leased));
    let report = world.sweep().await;
    assert_eq!((report.complete, report.held.grace), (true, 1));
    assert_eq!([world.verdict(0).await, world.verdict(1).await], [PRESENT, TERMINATED]);
}

#[tokio::test]
async fn a_lease_whose_reply_was_lost_is_still_held_by_its_taker() {
    let world = World::new().await;
    world.table.inject_once(Fault::LoseReply, |call| call.is_write() && call.touches("instances\""));
    assert!(world.sweep().await.complete);
}

#[tokio::test]
async fn during_a_zones_outage_the_other_zones_are_refreshed_by_id_and_nothing_is_pruned() {
    let world = World::with(Settings { absence_grace: Span::ZERO, ..Settings::default() }).await;
    world.account().launch(0..30);
    world.sweep().await;
    world.account().impaired.insert(0);
    world.account().instance(1).state = "terminated";
    world.account().instance(2).state = "stopped";
    world.account().forget([4]);

    let report = world.sweep_for(2).await;
    assert_eq!((report.complete, report.tally.pruned), (false, 0));
    assert_eq!(
        [world.verdict(0).await, world.verdict(1).await, world.verdict(4).await],
        [PRESENT, TERMINATED, PRESENT]
    );
    assert_eq!(world.answer(2).await["state"], "stopped");
}

#[tokio::test]
async fn during_an_outage_an_unknown_id_does_not_keep_the_rest_of_its_zone_from_being_refreshed() {
    let world = World::swept(1).await;
    world.account().launch((1..700).step_by(3));
    world.sweep().await;
    world.account().impaired.insert(0);
    world.account().forget([1]);
    world.account().instance(697).state = "terminated";

    world.sweep().await;
    assert_eq!([world.verdict(1).await, world.verdict(697).await], [PRESENT, TERMINATED]);
}

#[tokio::test]
async fn an_instance_that_terminates_between_the_listing_and_the_groups_keeps_its_group() {
    let world = World::swept(2).await;
    world.account().enrol(1, "InService");
    world.sweep().await;
    let gate = Gate::default();
    world.account().gate = Some((0, gate.clone()));

    let terminate = async {
        gate.reached().await;
        world.announce(1, "terminated").await;
        world.account().members.clear();
        gate.open();
    };
    assert!(tokio::join!(world.sweep(), terminate).0.complete);
    assert_eq!(world.verdict(1).await, TERMINATED);
    assert_eq!(world.answer(1).await["group"], "workers");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listing_that_outlasts_the_run_goes_on_where_it_stopped() {
    let world = World::new().await;
    world.account().launch(0..6);
    world.account().page_size = Some(3);
    world.account().gate = Some((3, Gate::default()));

    let report = world.reconcile_within(Trigger::default(), Duration::from_secs(15)).await.report;
    assert_eq!((report.complete, &report.errors[..]), (false, &["DescribeInstances ran out of time".to_owned()][..]));
    assert_eq!([world.verdict(2).await, world.verdict(3).await], [PRESENT, NEVER_SEEN]);

    let resumed = world.sweep().await;
    assert_eq!((resumed.complete, resumed.tally.added, resumed.held.unconfirmed), (false, 3, 3));
    assert!(world.sweep().await.complete);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listing_that_hangs_is_treated_as_an_outage() {
    let world = World::swept(3).await;
    world.account().instance(1).state = "terminated";
    world.account().gate = Some((0, Gate::default()));
    assert!(!world.reconcile_within(Trigger::default(), Duration::from_secs(20)).await.report.complete);
    assert_eq!(world.verdict(1).await, TERMINATED);
}

#[tokio::test]
async fn many_ids_that_ec2_refuses_one_at_a_time_cost_few_calls() {
    let world = World::swept(3).await;
    world.account().names_one_unknown_id = true;
    world.post("/v1/marks", &json!({"ids": (100..300).map(id).collect::<Vec<_>>(), "by": "x"})).await;
    let report = world.sweep().await;
    assert_eq!((report.complete, report.calls["DescribeInstances"]), (true, 5));
}

#[tokio::test]
async fn writes_that_one_sweep_could_not_make_are_made_by_the_next() {
    let world = World::new().await;
    world.account().launch(0..100);
    world.table.inject_once(Fault::Deny, writes_instances);
    let report = world.sweep().await;
    assert_eq!((report.complete, report.tally.added), (false, 75));
    assert_eq!(world.answer(0).await["stale"], true);

    let report = world.sweep().await;
    assert_eq!((report.complete, report.tally.added), (true, 25));
}

#[tokio::test]
async fn status_gives_the_last_report_and_the_settings() {
    let world = World::swept(3).await;
    let (_, status) = world.get("/v1/status").await;
    let calls = json!({"DescribeAutoScalingGroups": 1, "DescribeInstances": 1, "DescribeInstanceStatus": 3, "ListAutoshifts": 1, "ListZonalShifts": 1});
    assert_eq!((&status["last_sweep"]["added"], &status["last_sweep"]["calls"]), (&json!(3), &calls));
    assert_eq!((&status["shifts"], &status["settings"]["ABSENCE_GRACE"]), (&json!([]), &json!("5m")));
}
