//! `GET /v1/changes`.

use std::collections::BTreeMap;

use futures::future::join_all;
use rollcall_core::Span;
use rollcall_testkit::{
    World, events, id,
    proxy::{Call, Fault, Gate},
};
use serde_json::{Value, json};

use crate::format::raw;

struct Follower<'a> {
    world: &'a World,
    filter: &'a str,
    cursor: String,
}

impl<'a> Follower<'a> {
    async fn new(world: &'a World, filter: &'a str) -> Self {
        let (_, reply) = world.get("/v1/changes").await;
        assert_eq!(reply["answers"], json!([]));
        Self { world, filter, cursor: reply["cursor"].as_str().unwrap().to_owned() }
    }

    async fn request(&self) -> (u16, Value) {
        self.world.get(&format!("/v1/changes?cursor={}{}", self.cursor, self.filter)).await
    }

    /// The reason of each instance that has changed, by ID.
    async fn poll(&mut self) -> BTreeMap<String, String> {
        let mut changed = BTreeMap::new();
        loop {
            let (status, reply) = self.request().await;
            assert_eq!(status, 200, "{reply}");
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            changed.extend(
                reply["answers"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|answer| (text(&answer["id"]), text(&answer["reason"]))),
            );
            self.cursor = text(&reply["cursor"]);
            if reply["more"] == false {
                return changed;
            }
        }
    }
}

fn changed<const N: usize>(reasons: [(usize, &str); N]) -> BTreeMap<String, String> {
    reasons.into_iter().map(|(n, reason)| (id(n), reason.to_owned())).collect()
}

#[tokio::test]
async fn a_poll_costs_what_changed_whatever_the_fleets_size() {
    let world = World::swept(300).await;
    let mut follower = Follower::new(&world, "").await;
    let cost = |calls: Vec<Call>| (calls.len(), calls.iter().map(|call| call.items).sum::<usize>());

    world.table.take_calls();
    assert_eq!(follower.poll().await, changed([]));
    let (requests, items) = cost(world.table.take_calls());
    assert!(requests == 1 && items <= 9, "{requests} requests for {items} items");

    world.announce(7, "terminated").await;
    world.table.take_calls();
    assert_eq!(follower.poll().await, changed([(7, "terminated")]));
    let (requests, items) = cost(world.table.take_calls());
    assert!(requests == 2 && items <= 11, "{requests} requests for {items} items");
}

#[tokio::test]
async fn a_writer_that_stalls_while_the_cursor_moves_on_is_not_skipped() {
    let world = World::new().await;
    let mut follower = Follower::new(&world, "").await;
    let gate = Gate::default();
    world.table.inject_once(Fault::Stall(gate.clone()), Call::is_write);

    let overtake = async {
        gate.reached().await;
        world.advance(Span::minutes(20));
        // Enough to move every lane, the stalled writer's included.
        for n in 1..=8 {
            world.announce(n, "running").await;
        }
        assert_eq!(follower.poll().await.len(), 8);
        gate.open();
    };
    tokio::join!(world.announce(0, "terminated"), overtake);
    assert_eq!(follower.poll().await, changed([(0, "terminated")]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_keeps_up_with_racing_writers_and_with_a_backlog() {
    let world = World::new().await;
    let (mut eager, mut late) = (Follower::new(&world, "").await, Follower::new(&world, "").await);
    let batches = ["running", "shutting-down", "terminated"].map(|state| events::states(0..1200, state, world.now()));

    let mut seen = BTreeMap::new();
    let mut writers = Box::pin(join_all(batches.iter().map(|batch| world.send(batch))));
    while futures::poll!(&mut writers).is_pending() {
        seen.extend(eager.poll().await);
    }
    seen.extend(eager.poll().await);

    let expected: BTreeMap<_, _> = (0..1200).map(|n| (id(n), "terminated".to_owned())).collect();
    assert_eq!(seen, expected);
    world.send(&events::states(1200..2400, "running", world.now())).await;
    assert_eq!(late.request().await.1["more"], true);
    assert_eq!(late.poll().await.len(), 2400);
}

#[tokio::test]
async fn a_clusters_feed_has_its_own_the_unclaimed_and_word_of_those_that_prove_anothers() {
    let world = World::swept(1).await;
    let mut follower = Follower::new(&world, "&cluster=prod").await;
    world.announce(1, "running").await;
    world.mark(0).await;
    assert_eq!(follower.poll().await, changed([(0, "marked"), (1, "present")]));

    world.account().launch([1, 2]);
    (1..=2).for_each(|n| world.account().instance(n).cluster = "other".to_owned());
    world.sweep().await;
    assert_eq!(follower.poll().await, changed([(1, "present")]));
    world.announce(1, "terminated").await;
    assert_eq!(follower.poll().await, changed([]));
}

#[tokio::test]
async fn a_cursor_that_is_old_or_from_another_table_is_gone() {
    let world = World::swept(1).await;
    let follower = Follower::new(&world, "").await;

    let replaced = World::new().await;
    replaced.advance(Span::minutes(2));
    for n in 0..16 {
        replaced.announce(n, "running").await;
    }
    assert_eq!(Follower { world: &replaced, filter: "", cursor: follower.cursor.clone() }.request().await.0, 410);

    world.advance(Span::minutes(59));
    assert_eq!(follower.request().await.0, 200);
    world.advance(Span::minutes(2));
    assert_eq!(follower.request().await.0, 410);
}

/// Deletes one item of the latest transaction, as though it were not readable yet, and returns it.
async fn hide_written(world: &World, partition: &str) -> Value {
    let transaction = world.table.take_calls().pop().unwrap().request;
    let mut items = crate::each(&transaction["TransactItems"], "Put").into_iter().map(|mut put| put["Item"].take());
    let item = items.find(|item| item["pk"]["S"].as_str().unwrap().starts_with(partition)).unwrap();
    raw(world, "DeleteItem", json!({"Key": {"pk": item["pk"], "sk": item["sk"]}})).await;
    item
}

#[tokio::test]
async fn a_gap_in_the_log_is_never_stepped_over() {
    let world = World::new().await;
    let follower = Follower::new(&world, "").await;
    world.announce(0, "running").await;
    hide_written(&world, "changes/").await;
    for n in 1..=8 {
        world.announce(n, "running").await;
    }
    assert_eq!(follower.request().await.0, 410);
}

#[tokio::test]
async fn no_cursor_is_issued_past_a_transaction_that_is_only_partly_readable() {
    // A lane's end repeats a write of one change, but not one of five.
    for (partition, count) in [("changes/", 5), ("instances/", 5), ("instances/", 1)] {
        let world = World::new().await;
        let mut follower = Follower::new(&world, "").await;
        world.send(&events::states(0..count, "terminated", world.now())).await;
        let item = hide_written(&world, partition).await;
        assert_eq!([follower.request().await.0, world.get("/v1/changes").await.0], [503, 503]);

        raw(&world, "PutItem", json!({ "Item": item })).await;
        assert_eq!(follower.poll().await.into_values().collect::<Vec<_>>(), vec!["terminated"; count]);
    }
}

#[tokio::test]
async fn a_lane_whose_end_repeats_nothing_readable_is_read_from_its_log() {
    for latest in [None, Some("{")] {
        let world = World::new().await;
        let mut follower = Follower::new(&world, "").await;
        world.announce(0, "terminated").await;
        let mut end = hide_written(&world, "feed").await;
        end.as_object_mut().unwrap().remove("latest").unwrap();
        if let Some(text) = latest {
            end["latest"] = json!({ "S": text });
        }
        raw(&world, "PutItem", json!({ "Item": end })).await;
        assert_eq!(follower.poll().await, changed([(0, "terminated")]));
    }
}

/// A released mirror keeps whatever has no `cluster`, and the feed has no more to tell it of another's instance.
#[tokio::test]
async fn an_instance_that_changes_during_its_first_sweep_leaves_the_other_clusters_mirrors() {
    let world = World::swept(1).await;
    world.account().launch([1]);
    world.account().instance(1).cluster = "staging".to_owned();
    world.send(&events::terminate_hook(&id(1), events::EC2, world.now())).await;
    let cursor = world.get("/v1/changes").await.1["cursor"].take();
    let gate = Gate::default();
    world.account().gate = Some((0, gate.clone()));

    let overtake = async {
        gate.reached().await;
        world.announce(1, "stopping").await;
        gate.open();
    };
    tokio::join!(world.sweep(), overtake);
    let (_, page) = world.get(&format!("/v1/changes?cluster=prod&cursor={}", cursor.as_str().unwrap())).await;
    assert_eq!([&page["answers"][0]["cluster"], &page["answers"][0]["clusters"][0]], ["staging"; 2]);
}
