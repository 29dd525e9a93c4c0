//! A reply counts only if it is whole, and a listing only if it ends.

use rollcall_core::{Settings, Span, schedule::Trigger};
use rollcall_testkit::{
    World,
    fleet::{Fault, ZONES},
};
use serde_json::{Value, json};

use crate::{NOT_FOUND, PRESENT, each};

const FORCE: Trigger = Trigger { tick: false, force: true };

/// With no grace, one wrong reply is enough to prune.
pub async fn hasty_world(instances: usize) -> World {
    let world = World::with(Settings { absence_grace: Span::ZERO, read_lag: Span::ZERO, ..Settings::default() }).await;
    world.account().launch(0..instances);
    assert!(world.sweep().await.complete);
    world
}

pub fn inject(world: &World, action: &str, fault: Fault) {
    world.account().faults.insert(action.to_owned(), fault);
}

#[tokio::test]
async fn a_listing_that_loses_its_last_tenth_is_an_error_and_prunes_nothing() {
    let world = hasty_world(300).await;
    inject(&world, "DescribeInstances", Fault::Cut(900));
    let report = world.sweep().await;
    assert_eq!((report.complete, report.tally.pruned), (false, 0));
    assert!(report.errors[0].contains("cut short"), "{report:?}");
}

/// Each of instances 0 to 4 is kept from being pruned by one kind of reply alone.
async fn world_that_needs_every_reply() -> World {
    let world = hasty_world(30).await;
    {
        let mut account = world.account();
        account.enrol(1, "InService");
        account.enrol(2, "Warmed:Stopped");
        account.instance(3).zone = 0;
        account.instance(4).zone = 1;
        let resources = |kind| json!([1, 2].map(|n| json!({"id": format!("{kind}-{n}"), "tags": {}})));
        account.subnets = serde_json::from_value(resources("subnet")).unwrap();
        account.security_groups = serde_json::from_value(resources("sg")).unwrap();
        (0..=1).for_each(|n| account.instance(n).zone = 2);
    }
    world.sweep_for(2).await;
    let mut account = world.account();
    account.instance(0).is_unlisted = true;
    (1..=4).for_each(|n| _ = account.instances.remove(&rollcall_testkit::id(n)));
    account.shifts.push(ZONES[0].1);
    account.autoshifts.push(ZONES[1].1);
    drop(account);
    world
}

async fn assert_nothing_is_lost(world: &World, what: &str) {
    // A shift holds its zone for one sweep after it was last seen.
    for _ in 0..2 {
        world.advance(Span::minutes(1));
        let report = world.reconcile(FORCE).await.report;
        assert_eq!(report.tally.pruned, 0, "{what}");
        assert!(report.shifts.as_ref().is_none_or(|shifts| shifts.len() == 2), "{what}: {report:?}");
    }
    for (route, field) in [("subnets", "subnets"), ("security-groups", "security_groups")] {
        let (_, reply) = world.post(&format!("/v1/{route}/select"), &json!({"terms": [{"id": "*"}]})).await;
        assert_eq!(each(&reply[field], "id").len(), 2, "{what}");
    }
}

const REPLIES: [&str; 8] = [
    "DescribeInstances",
    "DescribeInstances by ID",
    "DescribeAutoScalingGroups",
    "DescribeWarmPool",
    "ListZonalShifts",
    "ListAutoshifts",
    "DescribeSubnets",
    "DescribeSecurityGroups",
];

#[tokio::test(flavor = "multi_thread")]
async fn no_cut_of_any_reply_prunes_empties_a_cache_or_lifts_a_shift() {
    let (world, mut dice) = (world_that_needs_every_reply().await, fastrand::Rng::with_seed(1));
    for action in REPLIES {
        for thousandths in [0, 1000].into_iter().chain(std::iter::repeat_with(|| dice.usize(..1000)).take(12)) {
            world.account().faults = [(action.to_owned(), Fault::Cut(thousandths))].into();
            assert_nothing_is_lost(&world, &format!("{action} cut to {thousandths} thousandths")).await;
        }
    }

    world.account().faults.clear();
    world.account().forget([0]);
    for _ in 0..2 {
        world.advance(Span::minutes(1));
        world.reconcile(FORCE).await;
    }
    assert_eq!(world.verdict(0).await, NOT_FOUND, "whole replies do prune");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_of_the_wrong_shape_is_no_evidence_either() {
    let world = world_that_needs_every_reply().await;
    for action in REPLIES {
        let name = action.trim_end_matches(" by ID");
        let bare = format!("<{name}Response><{name}Result/></{name}Response>");
        for body in ["{}", "null", "<html>Sign in</html>", r#"{"items": [{}]}"#, &bare] {
            world.account().faults = [(action.to_owned(), Fault::Body(body.to_owned()))].into();
            assert_nothing_is_lost(&world, &format!("{action} answered {body}")).await;
        }
    }
}

#[tokio::test]
async fn an_empty_reply_from_arc_makes_the_shifts_unreadable() {
    let world = hasty_world(10).await;
    world.account().forget([0]);
    world.account().shifts.push(ZONES[0].1);
    inject(&world, "ListZonalShifts", Fault::Body(String::new()));
    assert_eq!(world.sweep().await.shifts, None);
    assert_eq!(world.verdict(0).await, PRESENT);
}

#[tokio::test]
async fn a_token_that_repeats_is_a_prompt_error_in_every_listing() {
    let world = world_that_needs_every_reply().await;
    for action in REPLIES.into_iter().filter(|action| !action.ends_with("by ID")) {
        world.account().faults = [(action.to_owned(), Fault::Repeat)].into();
        world.account().calls.clear();
        world.advance(Span::minutes(1));
        let outcome = world.reconcile(Trigger::default()).await;
        assert!(json!(outcome).to_string().contains("page token that it had given before"), "{action}: {outcome:?}");
        assert!(world.account().calls(action) < 10, "{action}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn throttling_never_uses_up_the_retries_and_each_attempt_is_counted() {
    // Each is another share of the one budget that the SDK would otherwise give the whole process.
    let throttled = async || {
        let world = World::new().await;
        world.account().launch(0..5);
        world.account().page_size = Some(1);
        inject(&world, "DescribeInstances", Fault::Throttle(2));
        for _ in 0..2 {
            let report: Value = json!(world.sweep().await);
            let counts = [&report["calls"], &report["attempts"]].map(|counts| &counts["DescribeInstances"]);
            assert_eq!((&report["complete"], counts), (&json!(true), [&json!(10), &json!(30)]), "{report}");
        }
    };
    futures::future::join_all((0..8).map(|_| throttled())).await;
}
