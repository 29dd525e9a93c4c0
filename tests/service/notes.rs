//! Notes from a cluster: names, Karpenter's causes, and their bounds.

use reqwest::Method;
use rollcall_core::Span;
use rollcall_testkit::{World, events, id, proxy::Call};
use serde_json::{Value, json};

use crate::{NEVER_SEEN, PRESENT, each, format::raw};

async fn send(world: &World, notes: impl IntoIterator<Item = Value>) -> (u16, Value) {
    world.post("/v1/clusters/prod/notes", &json!({"notes": notes.into_iter().collect::<Vec<_>>()})).await
}

fn note(n: usize, name: &str, cause: Option<&str>) -> Value {
    json!({"id": id(n), "node_name": name, "cause": cause})
}

async fn named(world: &World, name: &str) -> Vec<Value> {
    let reply = world.request(Method::GET, "/v1/instances").query(&[("name", name)]).send().await.unwrap();
    each(&reply.json::<Value>().await.unwrap()["answers"], "id")
}

#[tokio::test]
async fn a_note_explains_an_end_after_a_long_drain_and_decides_nothing() {
    let world = World::swept(1).await;
    assert_eq!(send(&world, [note(0, "worker-7", Some("drift")), note(9, "new", None)]).await.1["noted"], 2);
    assert_eq!([world.verdict(0).await, world.verdict(9).await], [PRESENT, NEVER_SEEN]);
    assert_eq!(world.answer(0).await["cause"], Value::Null);

    world.advance(Span::hours(5));
    world.account().instance(0).state = "terminated";
    world.account().instance(0).reason = Some("Client.UserInitiatedShutdown".to_owned());
    world.sweep().await;
    let answer = world.answer(0).await;
    assert_eq!([&answer["cause"], &answer["node_name"]], ["drift", "worker-7"]);
    assert_eq!(named(&world, " Worker-7").await, [id(0)]);
}

#[tokio::test]
async fn a_note_neither_outranks_nor_forges_a_cause_of_aws() {
    let world = World::swept(2).await;
    world.send(&events::warning(&id(0), "EC2 Spot Instance Interruption Warning", world.now())).await;
    send(&world, [note(0, "a", Some("consolidation")), note(1, "b", Some("spot_interruption"))]).await;
    world.send(&events::states(0..2, "terminated", world.now())).await;
    assert_eq!(world.answer(0).await["cause"], "spot_interruption");
    assert_eq!(world.answer(1).await["cause"], Value::Null);
}

#[tokio::test]
async fn a_note_explains_neither_a_stop_nor_a_failed_check_nor_an_end_long_before_it() {
    let world = World::swept(3).await;
    world.account().instance(0).state = "stopped";
    world.account().instance(0).reason = Some("Client.UserInitiatedShutdown".to_owned());
    world.account().instance(1).failed_checks = vec!["system".to_owned()];
    world.sweep().await;
    send(&world, (0..2).map(|n| note(n, "early", Some("node_repair")))).await;
    world.send(&events::states(0..3, "terminated", world.now())).await;
    world.advance(Span::hours(3));
    send(&world, [note(2, "late", Some("drift"))]).await;
    for (n, cause) in [Some("stop_call"), Some("health_check"), None].into_iter().enumerate() {
        assert_eq!(world.answer(n).await["cause"].as_str(), cause);
    }
}

#[tokio::test]
async fn only_an_instances_latest_name_is_stored_for_good() {
    let world = World::swept(1).await;
    for n in 0..3 {
        world.advance(Span::seconds(1));
        send(&world, [note(0, &format!("worker-{n}"), None)]).await;
    }
    let items = raw(&world, "Scan", json!({})).await["Items"].take();
    let names = items.as_array().unwrap().iter().filter(|item| item["pk"].to_string().contains("names/worker-"));
    let kept: Vec<_> = names.filter(|item| item["expires"].is_null()).map(|item| &item["pk"]["S"]).collect();
    assert_eq!(kept, ["names/worker-2"]);
}

#[tokio::test]
async fn another_clusters_instance_takes_no_note_and_a_second_replicas_costs_no_write() {
    let world = World::new().await;
    world.account().launch(0..2);
    world.account().instance(1).cluster = "staging".to_owned();
    world.sweep().await;
    let notes = [note(0, "a", Some("expiry")), note(1, "b", None), json!({"id": "k3s://c", "node_name": "c"})];
    assert_eq!(send(&world, notes.clone()).await.1["noted"], 1);
    assert_eq!(world.answer(1).await["node_name"], Value::Null);

    world.advance(Span::seconds(2));
    world.table.take_calls();
    assert_eq!(send(&world, notes).await.1["noted"], 1);
    assert!(!world.table.take_calls().iter().any(Call::is_write));
}

#[tokio::test]
async fn notes_are_bounded_in_size_and_number_and_a_hostile_name_stays_text() {
    let world = World::swept(1).await;
    assert_eq!(send(&world, (0..101).map(|n| note(n, "a", None))).await.0, 413);
    for name in ["", &"n".repeat(254)] {
        assert!(send(&world, [note(0, name, None)]).await.1["detail"].as_str().unwrap().contains("node_name"));
    }
    let hostile = "\u{1b}[2J\" OR #pk = :x/../\n";
    let names = (0..50).map(|n| format!("{n}{}", "é".repeat(250)));
    send(&world, names.map(|name| note(0, &name, None))).await;
    world.advance(Span::seconds(1));
    send(&world, [note(0, hostile, None)]).await;

    let (_, reply) = world.get(&format!("/v1/instances/{}/history", id(0))).await;
    assert_eq!(each(&reply["history"], "source"), ["sweep", "mark", "mark"]);
    assert_eq!(reply["answer"]["node_name"], hostile);
    assert_eq!(named(&world, hostile).await, [id(0)]);
    assert_eq!(named(&world, &"n".repeat(5000)).await, [""; 0]);
}

#[tokio::test]
async fn instances_with_every_kind_of_name_can_all_go_at_once_and_are_found_by_each() {
    let world = World::new().await;
    world.account().launch(0..25);
    for n in 0..25 {
        world.account().instance(n).address = Some(format!("10.0.0.{n}"));
        world.account().instance(n).ipv6_address = Some(format!("2001:db8::{n}"));
    }
    world.sweep().await;
    send(&world, (0..25).map(|n| note(n, &format!("worker-{n}"), None))).await;
    assert_eq!(events::failures(&world.send(&events::states(0..25, "terminated", world.now())).await), [0; 0]);
    for name in ["10.0.0.24", "2001:DB8:0::24", "[2001:db8::24]", "worker-24"] {
        assert_eq!(named(&world, name).await, [id(24)], "{name}");
    }
    assert_eq!(each(&world.get("/v1/instances?since=1h").await.1["answers"], "id").len(), 25);
}
