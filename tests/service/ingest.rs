//! Batches, races and a failing table.

use futures::future::join_all;
use rollcall_core::{InstanceId, Record, Span, event};
use rollcall_testkit::{
    World,
    events::{self, EC2, GROUP, POOL},
    id,
    proxy::Fault,
};
use serde_json::{Value, json};

use crate::{NEVER_SEEN, PRESENT, TERMINATED};

#[tokio::test]
async fn a_malformed_message_fails_alone() {
    let world = World::new().await;
    let batch = events::batch(&[
        events::state(&id(1), "running", world.now()),
        json!("{not json"),
        events::state("i-nonsense", "running", world.now()),
        json!({"source": "aws.s3", "detail-type": "Object Created"}),
        events::state(&id(2), "terminated", world.now()),
    ]);
    assert_eq!(events::failures(&world.send(&batch).await), [1, 2]);
    assert_eq!([world.verdict(1).await, world.verdict(2).await], [PRESENT, TERMINATED]);

    let counts = world
        .take_metrics()
        .into_iter()
        .filter_map(|line| Some(format!("{} {}", line.get("Events")?, line["Outcome"])));
    assert_eq!(counts.collect::<Vec<_>>(), [r#"[1] "irrelevant""#, r#"[2] "malformed""#, r#"[2] "merged""#]);
}

#[tokio::test]
async fn a_message_that_the_table_refuses_is_not_acknowledged() {
    let world = World::new().await;
    let event = events::state(&id(1), "running", world.now());
    world.table.inject(|call| call.is_write().then_some(Fault::Deny));
    assert_eq!(events::failures(&world.send(&events::batch([&event])).await), [0]);
    assert!(world.service.ingest(&event, &rollcall_core::Home::default()).await.is_err());
    assert_eq!(world.verdict(1).await, NEVER_SEEN);
}

#[tokio::test]
async fn an_event_takes_two_requests_and_its_duplicate_one_read() {
    let world = World::new().await;
    let event = events::terminate_hook(&id(1), EC2, world.now());
    let operations = || world.table.take_calls().into_iter().map(|call| call.operation).collect::<Vec<_>>();

    assert_eq!(world.send(&event).await["outcome"], "merged");
    assert_eq!(operations(), ["BatchGetItem", "TransactWriteItems"]);
    world.advance(Span::minutes(1));
    assert_eq!(world.send(&event).await["outcome"], "duplicate");
    assert_eq!(operations(), ["BatchGetItem"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn sixteen_writers_racing_on_one_instance_lose_nothing() {
    let world = World::new().await;
    let payloads: Vec<Value> = (0..16)
        .map(|n| {
            let at = world.now() + Span::seconds(n);
            match n % 4 {
                0 => events::state(&id(1), "running", at),
                1 => events::warning(&id(1), "EC2 Instance Rebalance Recommendation", at),
                2 => events::launched(&id(1), POOL, GROUP, at),
                _ => events::terminate_hook(&id(1), POOL, at),
            }
        })
        .collect();
    join_all(payloads.iter().map(|payload| world.send(payload))).await;

    let mut expected = Record::default();
    for payload in &payloads {
        let Ok(event::Parsed::Observed(observed)) = event::parse(payload, &rollcall_core::Home::default()) else {
            panic!()
        };
        expected.merge(&observed[0].1);
    }
    let stored = world.service.table.stored(&id(1).parse::<InstanceId>().unwrap()).await.unwrap().unwrap();
    assert_eq!((stored.entry.record, stored.entry.version, stored.history.into_moments().len()), (expected, 16, 16));
    assert!(world.table.take_calls().iter().filter(|call| call.is_write()).count() > 16, "they did race");
}

#[tokio::test]
async fn history_is_oldest_first_with_each_source_author_and_cause() {
    let world = World::swept(1).await;
    let hook = events::terminate_hook(&id(0), EC2, world.now() + Span::seconds(5));
    world.advance(Span::seconds(10));
    world.mark(0).await;
    world.send(&events::batch([&hook, &hook])).await;

    let (_, reply) = world.get(&format!("/v1/instances/{}/history", id(0))).await;
    assert_eq!(crate::each(&reply["history"], "source"), ["sweep", "event", "mark"]);
    assert_eq!(
        [&reply["history"][1]["cause"], &reply["history"][2]["by"]],
        ["The desired capacity changed.", "autoscaler"]
    );
    assert_eq!(reply["answer"]["reason"], "group_terminating");
}
