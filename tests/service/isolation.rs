//! One failure spoils only what depends on it.

use rollcall_core::Span;
use rollcall_testkit::{World, events, fleet::Fault, id};
use serde_json::{Value, json};

use crate::{
    NOT_FOUND, PRESENT, TERMINATED, each,
    format::raw,
    replies::{hasty_world, inject},
};

#[tokio::test(flavor = "multi_thread")]
async fn through_an_hour_of_one_zones_outage_the_others_stay_fresh_and_nothing_in_it_is_pruned() {
    let world = hasty_world(30).await;
    world.account().impaired.insert(0);
    world.account().forget([3]);
    inject(&world, "DescribeInstances", Fault::Fail("Unsupported".to_owned()));
    inject(&world, "DescribeInstances by ID", Fault::Delay(0));
    world.sweep_for(59).await;

    let cursor = world.get("/v1/changes").await.1["cursor"].take();
    world.account().instance(1).state = "terminated";
    world.sweep().await;
    let (_, changes) = world.get(&format!("/v1/changes?cursor={}", cursor.as_str().unwrap())).await;
    assert_eq!(each(&changes["answers"], "reason"), ["terminated"]);
    for reply in [changes, world.answer(2).await, world.get("/v1/status").await.1] {
        assert_eq!((&reply["stale"], &reply["fresh_zones"]), (&json!(true), &json!(["us-west-2b", "us-west-2c"])));
    }
    world.table.take_calls();
    assert_eq!([world.verdict(0).await, world.verdict(3).await], [PRESENT; 2]);
    assert_eq!(world.table.take_calls().len(), 2, "an outage makes no answer cost a second request");
}

#[tokio::test]
async fn an_unreadable_pool_holds_its_own_groups_members_only() {
    let world = World::swept(20).await;
    for (n, group, lifecycle) in [(0, "a", "InService"), (1, "a", "Warmed:Stopped"), (2, "b", "InService")] {
        world.account().members.insert(id(n), (group.to_owned(), lifecycle));
    }
    world.sweep().await;
    inject(&world, "DescribeWarmPool a", Fault::Fail("AccessDenied".to_owned()));
    world.account().forget([0, 2]);
    world.sweep_for(7).await;
    assert_eq!([world.verdict(0).await, world.verdict(2).await], [PRESENT, NOT_FOUND]);
    assert_eq!(world.answer(5).await["fresh_zones"].as_array().unwrap().len(), 3);
}

pub async fn corrupt(world: &World, partition: &str, sort: &str) {
    let key = json!({"pk": {"S": partition}, "sk": {"S": sort}});
    let mut item = raw(world, "GetItem", json!({ "Key": key })).await["Item"].take();
    item["body"] = json!({"S": "{"});
    raw(world, "PutItem", json!({ "Item": item })).await;
}

#[tokio::test]
async fn a_corrupt_item_spoils_its_own_answer_is_counted_and_is_rebuilt() {
    let world = World::swept(4).await;
    for n in 1..4 {
        corrupt(&world, &format!("instances/{n}"), &id(n)).await;
    }
    world.account().forget([2]);
    let (_, reply) = world.post("/v1/has-instance", &json!({"ids": [id(0), id(1)]})).await;
    assert_eq!(each(&reply["answers"], "exists"), [json!(true), Value::Null]);
    assert_eq!(world.answer(1).await["unreadable"], true);
    assert_eq!(each(&world.get("/v1/instances").await.1["answers"], "id"), [id(0)]);
    world.announce(3, "terminated").await;
    assert_eq!(world.verdict(3).await, TERMINATED);

    world.take_metrics();
    assert!(world.sweep().await.complete);
    assert!(world.take_metrics().iter().any(|line| line["UnreadableItems"][0] == 2));
    assert_eq!([world.verdict(1).await, world.verdict(2).await], [PRESENT, "null/null never_seen"]);
    assert_eq!(json!(world.sweep().await)["unreadable"], 0);
}

#[tokio::test]
async fn a_sweep_leaves_an_item_of_a_later_format_alone_and_completes() {
    let world = World::swept(2).await;
    let key = json!({"pk": {"S": "instances/1"}, "sk": {"S": id(1)}});
    let mut item = raw(&world, "GetItem", json!({ "Key": key })).await["Item"].take();
    item["format"] = json!({"N": "2"});
    raw(&world, "PutItem", json!({ "Item": item })).await;

    let report = json!(world.sweep().await);
    assert_eq!((&report["complete"], &report["unreadable"]), (&json!(true), &json!(1)));
    let (status, marked) = world.post("/v1/marks", &json!({"ids": [id(0), id(1)], "by": "x"})).await;
    assert_eq!((status, each(&marked["answers"], "has_instance")), (200, vec![json!(false), Value::Null]));
    assert_eq!(raw(&world, "GetItem", json!({ "Key": key })).await["Item"], item);
}

#[tokio::test]
async fn every_other_kind_of_item_recovers_from_corruption_too() {
    let world = World::new().await;
    world.account().launch(0..10);
    world.account().subnets = serde_json::from_value(json!([{"id": "subnet-1", "tags": {}}])).unwrap();
    world.sweep().await;
    let all = raw(&world, "Scan", json!({})).await;
    let keys = each(&all["Items"], "pk").into_iter().zip(each(&all["Items"], "sk"));
    let keys: Vec<_> = keys.map(|(pk, sk)| [pk, sk].map(|part| part["S"].as_str().unwrap().to_owned())).collect();

    for kind in ["snapshots/", "changes/", "feed", "jobs"] {
        for [partition, sort] in keys.iter().filter(|[partition, _]| partition.starts_with(kind)) {
            corrupt(&world, partition, sort).await;
        }
        let cursor = world.get("/v1/changes").await.1["cursor"].as_str().expect(kind).to_owned();
        assert!(world.sweep().await.complete, "{kind}");
        world
            .send(&events::batch(&[events::warning(&id(1), "EC2 Instance Rebalance Recommendation", world.now())]))
            .await;
        assert_eq!(
            each(&world.get(&format!("/v1/changes?cursor={cursor}")).await.1["answers"], "id"),
            [id(1)],
            "{kind}"
        );
        assert_eq!(world.post("/v1/subnets/select", &json!({"terms": [{"id": "*"}]})).await.0, 200, "{kind}");
        assert_eq!(world.get("/v1/status").await.1["stale"], false, "{kind}");
    }
}

#[tokio::test]
async fn a_lost_ledger_does_not_close_the_breaker() {
    let world = World::swept(10).await;
    world.account().forget(0..3);
    world.sweep().await;
    world.account().launch(10..60);
    world.sweep().await;
    corrupt(&world, "jobs", "instances").await;
    assert_eq!(world.sweep_for(8).await.held.breaker, 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_breaker_open_for_1700_clusters_is_saved() {
    let world = World::new().await;
    world.account().launch(0..5100);
    (0..5100).for_each(|n| world.account().instance(n).cluster = format!("{:x>100}", n / 3));
    world.sweep().await;
    world.account().forget(0..5100);
    world.advance(Span::minutes(1));
    let report = world.sweep().await;
    assert_eq!((&report.errors[..], report.breaker.is_empty()), (&[][..], false));
    assert!(world.sweep().await.complete, "the lease was released");
}

#[tokio::test]
async fn a_costly_selector_is_refused_and_a_long_plain_one_is_not() {
    let world = World::new().await;
    let groups = (0..500).map(|n| json!({"id": format!("sg-{n:017}"), "tags": {"t": "x".repeat(250)}}));
    world.account().security_groups = serde_json::from_value(groups.collect()).unwrap();
    world.sweep().await;
    let select = async |terms: Vec<Value>| world.post("/v1/security-groups/select", &json!({ "terms": terms })).await;

    let (status, problem) = select(vec![json!({"tags": {"t": format!("*{}!", "?".repeat(125))}}); 1000]).await;
    assert!(status == 413 && problem["detail"].as_str().unwrap().contains("fewer wildcards"), "{problem}");
    let (_, reply) = select((0..1000).map(|n| json!({"id": format!("sg-{:017}", n * 2)})).collect()).await;
    assert_eq!(each(&reply["security_groups"], "id").len(), 250);
}
