//! Dates that lie, and orders of arrival that must not matter.

use rollcall_core::{Span, Time};
use rollcall_testkit::{
    World,
    events::{self, EC2, GROUP, POOL},
    id,
};
use serde_json::json;

use crate::{MARKED, NOT_FOUND, PRESENT, each, format::raw, in_repository};

const TERMINATING: &str = "false/true group_terminating";
const FAR_AHEAD: &str = "2099-01-01T00:00:00Z";

#[tokio::test]
async fn an_event_from_the_future_counts_as_of_its_arrival() {
    let world = World::swept(20).await;
    let future: Time = FAR_AHEAD.parse().unwrap();
    world.send(&events::state(&id(0), "running", future)).await;
    world.send(&events::terminate_hook(&id(1), EC2, future)).await;
    world.send(&events::launched(&id(2), POOL, GROUP, future)).await;
    world.account().forget([0]);
    (1..=2).for_each(|n| world.account().enrol(n, "InService"));
    world.advance(Span::seconds(1));
    assert_eq!(world.mark(2).await["marked_at"], json!(world.now()));

    world.sweep_for(18).await;
    assert_eq!([world.verdict(0).await, world.verdict(1).await, world.verdict(2).await], [NOT_FOUND, PRESENT, PRESENT]);
}

#[tokio::test]
async fn future_dates_that_are_already_stored_stop_nothing() {
    let world = World::swept(20).await;
    world.announce(0, "running").await;
    let now = world.now().to_string();
    for (partition, sort, date) in [
        ("instances/0", id(0), format!(r#""last_event":"{now}""#)),
        ("feed", "swept".to_owned(), format!(r#""{now}""#)),
        ("jobs", "instances".to_owned(), r#""leased_until":null"#.to_owned()),
    ] {
        let mut item =
            raw(&world, "GetItem", json!({"Key": {"pk": {"S": partition}, "sk": {"S": sort}}})).await["Item"].take();
        let body = item["body"]["S"].as_str().unwrap();
        assert!(body.contains(&date), "{body}");
        item["body"]["S"] =
            body.replace(&date, &date.replace(&now, FAR_AHEAD).replace("null", &format!(r#""{FAR_AHEAD}""#))).into();
        raw(&world, "PutItem", json!({ "Item": item })).await;
    }
    assert_eq!(world.answer(0).await["stale"], true);
    world.account().forget([0]);
    world.sweep_for(7).await;
    assert_eq!(world.verdict(0).await, NOT_FOUND);
}

#[tokio::test]
async fn a_second_mark_holds_although_the_launch_between_the_two_arrives_last() {
    let world = World::swept(1).await;
    world.mark(0).await;
    world.advance(Span::seconds(5));
    let relaunch = events::launched(&id(0), POOL, GROUP, world.now());
    world.advance(Span::seconds(5));
    world.mark(0).await;
    world.send(&relaunch).await;
    assert_eq!(world.verdict(0).await, MARKED);
}

#[tokio::test]
async fn a_mark_just_before_the_first_lapses_stands_but_an_earlier_repeat_extends_nothing() {
    let world = World::swept(2).await;
    world.post("/v1/marks", &json!({"ids": [id(0), id(1)], "by": "x"})).await;
    world.sweep_for(5).await;
    world.mark(0).await;
    world.sweep_for(10).await;
    world.mark(1).await;
    world.sweep_for(5).await;
    assert_eq!([world.verdict(0).await, world.verdict(1).await], [PRESENT, MARKED]);
    world.sweep_for(12).await;
    assert_eq!(world.verdict(1).await, PRESENT);
}

#[tokio::test]
async fn a_long_drain_outlasts_a_listing_that_omits_it_or_is_stale() {
    let world = World::swept(2).await;
    (0..2).for_each(|n| world.account().enrol(n, "Terminating:Wait"));
    world.sweep_for(40).await;
    world.account().members.remove(&id(0));
    world.account().enrol(1, "InService");
    world.sweep().await;
    assert_eq!([world.verdict(0).await, world.verdict(1).await], [TERMINATING; 2]);
}

#[tokio::test]
async fn a_launch_reported_successful_after_the_terminate_hook_restores_nothing() {
    let world = World::swept(1).await;
    world.send(&events::terminate_hook(&id(0), EC2, world.now())).await;
    world.advance(Span::seconds(5));
    world.send(&events::launched(&id(0), POOL, GROUP, world.now())).await;
    assert_eq!(world.verdict(0).await, TERMINATING);
}

/// A sweep stores nothing when it learns nothing, so an event that is late by more than the grace finds no
/// trace of it. The next sweep decides.
#[tokio::test]
async fn a_very_late_return_to_the_pool_gives_one_answer_from_the_next_sweep_on() {
    let world = World::swept(2).await;
    (0..2).for_each(|n| world.account().enrol(n, "InService"));
    world.sweep().await;
    let returned = [0, 1].map(|n| events::terminate_hook(&id(n), POOL, world.now()));
    world.send(&returned[0]).await;
    world.sweep_for(20).await;
    world.send(&returned[1]).await;
    if world.verdict(0).await != world.verdict(1).await {
        let manual = std::fs::read_to_string(in_repository("docs/answers.md")).unwrap();
        assert!(manual.contains("the answer can be wrong until the next sweep"), "the manual must state the bound");
    }
    world.sweep().await;
    assert_eq!([world.verdict(0).await, world.verdict(1).await], [PRESENT; 2]);
}

#[tokio::test]
async fn a_cursor_from_a_history_that_was_restored_away_is_gone() {
    let world = World::new().await;
    for n in 0..16 {
        world.announce(n, "running").await;
    }
    let backup = raw(&world, "Scan", json!({})).await["Items"].take();
    for n in 16..32 {
        world.announce(n, "running").await;
    }
    let cursor = world.get("/v1/changes").await.1["cursor"].take();

    let restored = World::new().await;
    for item in backup.as_array().unwrap() {
        raw(&restored, "PutItem", json!({ "Item": item })).await;
    }
    for n in 0..16 {
        restored.announce(n, "terminated").await;
    }
    assert_eq!(restored.get(&format!("/v1/changes?cursor={}", cursor.as_str().unwrap())).await.0, 410);
}

#[tokio::test]
async fn a_first_cursor_waits_for_a_write_that_is_still_committing_behind_a_later_one() {
    let world = World::new().await;
    world.announce(0, "terminated").await;
    let key = json!({"pk": {"S": "instances/0"}, "sk": {"S": id(0)}});
    let item = raw(&world, "GetItem", json!({ "Key": key })).await["Item"].take();
    raw(&world, "DeleteItem", json!({ "Key": key })).await;
    for n in 1..=8 {
        world.announce(n, "running").await;
    }
    assert_eq!(world.get("/v1/changes").await.0, 503);

    raw(&world, "PutItem", json!({ "Item": item })).await;
    assert_eq!(each(&world.get("/v1/changes").await.1["answers"], "id").len(), 0);
}
