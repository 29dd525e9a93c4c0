//! The built function against a table that misbehaves. No acknowledged event may be lost.

use std::{ops::Range, sync::Mutex};

use rollcall_core::{InstanceId, Reason};
use rollcall_testkit::{
    World, events, id,
    lambda::{self, Lambda},
    proxy::{Call, Fault, Gate},
};
use serde_json::json;

const PROGRAM: &str = env!("CARGO_BIN_EXE_rollcall-ingest");

async fn start(world: &World) -> Lambda {
    Lambda::start(&mut lambda::command(PROGRAM, world.table.url())).await
}

async fn count_terminated(world: &World, numbers: Range<usize>) -> usize {
    let ids: Vec<InstanceId> = numbers.map(|n| id(n).parse().unwrap()).collect();
    let entries = world.service.table.entries(&ids).await.unwrap().by_id;
    entries.values().filter(|entry| entry.record.reason() == Reason::Terminated).count()
}

/// Does as SQS does: hands out batches of ten, and takes back what a function does not acknowledge.
/// Returns how many messages it took back.
async fn drain(world: &World, numbers: Range<usize>, functions: usize) -> usize {
    let queue = Mutex::new(numbers.collect::<Vec<_>>());
    let poller = async || {
        let (mut function, mut returned) = (start(world).await, 0);
        loop {
            let batch: Vec<usize> = std::iter::from_fn(|| queue.lock().unwrap().pop()).take(10).collect();
            if batch.is_empty() {
                return returned;
            }
            let failures = events::failures(
                &function.invoke(&events::states(batch.clone(), "terminated", world.now())).await.unwrap(),
            );
            returned += failures.len();
            queue.lock().unwrap().extend(failures.into_iter().map(|position| batch[position]));
        }
    };
    futures::future::join_all((0..functions).map(|_| poller())).await.into_iter().sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn throttling_lost_replies_and_unprocessed_keys_lose_no_event() {
    let world = World::new().await;
    let mut requests = 0;
    world.table.inject(move |call| {
        requests += 1;
        match (requests % 23, call.is_write()) {
            // Long enough to outlast the SDK's own retries.
            (3..=6, _) => Some(Fault::Throttle),
            (10..=13, true) => Some(Fault::LoseReply),
            (15..=20, false) => Some(Fault::ProcessOnly(3)),
            _ => None,
        }
    });
    let returned = drain(&world, 0..150, 1).await;
    world.table.heal();
    assert!(returned > 0, "some messages did fail");
    assert_eq!(count_terminated(&world, 0..150).await, 150);
}

#[tokio::test]
async fn a_write_that_times_out_after_committing_is_stored_once() {
    let world = World::new().await;
    world.table.inject_once(Fault::HangAfter(Gate::default()), Call::is_write);
    assert_eq!(drain(&world, 0..1, 1).await, 0);
    assert_eq!(world.table.take_calls().iter().filter(|call| call.is_write()).count(), 2);
    let stored = world.service.table.stored(&id(0).parse().unwrap()).await.unwrap().unwrap();
    assert_eq!((stored.entry.record.reason(), stored.entry.version), (Reason::Terminated, 1));
}

#[tokio::test]
async fn a_batch_whose_function_is_killed_midway_is_completed_by_its_redelivery() {
    let world = World::new().await;
    let batch = events::states(0..26, "terminated", world.now());
    let (committed, stalled) = (Gate::default(), Gate::default());
    let mut faults = vec![Fault::Stall(stalled.clone()), Fault::HangAfter(committed.clone())];
    world.table.inject(move |call| call.is_write().then(|| faults.pop()).flatten());

    let mut function = start(&world).await;
    tokio::select! {
        reply = function.invoke(&batch) => panic!("it was to be killed, but said {reply:?}"),
        _ = async { tokio::join!(committed.reached(), stalled.reached()) } => {}
    }
    function.kill().await;
    assert!(matches!(count_terminated(&world, 0..26).await, 1 | 25));

    assert!(events::failures(&start(&world).await.invoke(&batch).await.unwrap()).is_empty());
    assert_eq!(count_terminated(&world, 0..26).await, 26);
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_instances_can_terminate_at_once() {
    let world = World::new().await;
    drain(&world, 0..10_000, 4).await;
    assert_eq!(count_terminated(&world, 0..10_000).await, 10_000);
}

#[tokio::test]
async fn a_malformed_message_is_logged_with_its_cause_and_a_malformed_event_fails_the_invocation() {
    let world = World::new().await;
    let mut function = start(&world).await;
    let malformed = events::state("i-\u{1b}[2J\n", "running", world.now());

    assert_eq!(events::failures(&function.invoke(&events::batch([&malformed])).await.unwrap()), [0]);
    let line = function.logged("delivered again").await;
    assert_eq!([&line["level"], &line["message_id"]], ["WARN", "0"]);
    assert!(line["cause"].as_str().unwrap().contains("detail.instance-id"), "{line}");
    assert_eq!(function.logged("Outcome").await["Events"], json!([1]));

    assert!(function.invoke(&malformed).await.unwrap_err().to_string().contains("detail.instance-id"));
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_by_name() {
    let world = World::new().await;
    let output = lambda::command(PROGRAM, world.table.url()).env("READ_LAG", "soon").output().await.unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stdout).contains("READ_LAG"));
}

/// The function is given an account to call, so that a call would show.
#[tokio::test(flavor = "multi_thread")]
async fn five_thousand_events_at_once_make_no_call_to_ec2() {
    let world = World::new().await;
    let mut function =
        Lambda::start(lambda::command(PROGRAM, world.table.url()).env("AWS_ENDPOINT_URL", world.aws.url())).await;
    let reply = function.invoke(&events::states(0..5000, "shutting-down", world.now())).await.unwrap();
    assert!(events::failures(&reply).is_empty());
    assert_eq!(world.service.table.live().await.unwrap().by_id.len(), 5000);
    assert_eq!(world.account().calls, [].into());
}

#[tokio::test]
async fn a_grace_of_zero_is_warned_of_in_the_log() {
    let world = World::new().await;
    let function = Lambda::start(lambda::command(PROGRAM, world.table.url()).env("ABSENCE_GRACE", "0s")).await;
    assert_eq!(function.logged("ABSENCE_GRACE is 0s").await["level"], "WARN");
}
