//! Scheduled sweeps that start from what the last one read.

use std::time::Duration;

use rollcall_core::{Span, schedule::Trigger};
use rollcall_testkit::{
    World, id,
    proxy::{Call, Fault},
};

use crate::{MARKED, NOT_FOUND, PRESENT, TERMINATED, isolation::corrupt};

/// A world whose process has just read all of `count` instances, and remembers them.
async fn remembering(count: usize) -> World {
    let world = World::swept(count).await;
    world.tick().await;
    world.table.take_calls();
    world
}

fn is_listing(call: &Call) -> bool {
    call.operation == "Query" && call.touches("live/")
}

/// Ticks, and returns whether the sweep read every live record.
async fn reads_everything(world: &World) -> bool {
    world.table.take_calls();
    assert!(world.tick().await.complete);
    world.table.take_calls().iter().any(is_listing)
}

/// A scheduled sweep in a process that remembers nothing.
async fn tick_elsewhere(world: &World) {
    world.advance(Span::minutes(1));
    let tick = Trigger { tick: true, force: false };
    assert!(
        world.service.reconcile(&<_>::default(), &world.fleet, tick, Duration::from_mins(10)).await.report.complete
    );
}

#[tokio::test]
async fn a_sweep_reads_only_what_changed_except_four_times_an_hour() {
    let world = remembering(200).await;
    let mut whole = Vec::new();
    for minute in 1..=30 {
        world.announce(minute, "stopped").await;
        world.account().instance(minute).state = "stopped";
        world.table.take_calls();
        assert!(world.tick().await.complete);
        if world.table.take_calls().iter().map(|call| call.items).sum::<usize>() > 40 {
            whole.push(minute);
        }
    }
    assert_eq!(whole, [15, 30]);
}

#[tokio::test]
async fn it_repairs_what_events_missed_and_what_they_got_wrong() {
    let world = remembering(20).await;
    world.account().launch([20]);
    world.account().instance(0).state = "terminated";
    world.announce(1, "stopped").await;
    for _ in 0..2 {
        assert!(!reads_everything(&world).await);
    }
    assert_eq!([world.verdict(20).await, world.verdict(0).await], [PRESENT, TERMINATED]);
    assert_eq!(world.answer(1).await["state"], "running");

    assert!(!reads_everything(&world).await);
    let report = world.tick().await;
    assert_eq!(report.tally, rollcall_core::sweep::Tally::default());
    let is_read_again = |call: &Call| call.touches(&id(1)) || call.touches(&id(20));
    assert!(!world.table.take_calls().iter().any(is_read_again));
}

#[tokio::test]
async fn a_mark_lapses_and_an_instance_that_only_an_event_named_is_pruned_as_soon_as_ever() {
    let world = remembering(20).await;
    world.mark(0).await;
    world.announce(20, "running").await;
    let mut verdicts = Vec::new();
    for _ in 0..17 {
        world.tick().await;
        verdicts.push([world.verdict(0).await, world.verdict(20).await]);
    }
    assert_eq!(verdicts[4..=5], [[MARKED, PRESENT], [MARKED, NOT_FOUND]]);
    assert_eq!(verdicts[15..], [[MARKED, NOT_FOUND], [PRESENT, NOT_FOUND]]);
}

#[tokio::test]
async fn it_stops_an_absence_clock_that_another_process_started() {
    let world = remembering(20).await;
    world.account().forget([0]);
    tick_elsewhere(&world).await;
    world.account().launch([0]);
    for _ in 0..6 {
        world.tick().await;
    }
    world.account().forget([0]);
    tick_elsewhere(&world).await;
    assert_eq!(world.verdict(0).await, PRESENT);
}

#[tokio::test]
async fn a_feed_that_cannot_be_followed_to_its_end_costs_only_reads() {
    let world = remembering(20).await;
    world.table.inject(|call| (call.operation == "Query" && call.touches("feed")).then_some(Fault::Deny));
    assert!(reads_everything(&world).await);
    assert!(reads_everything(&world).await);

    world.table.inject(|_| None);
    assert!(reads_everything(&world).await);
    assert!(!reads_everything(&world).await);
    world.send(&rollcall_testkit::events::states(100..2500, "terminated", world.now())).await;
    assert!(reads_everything(&world).await);
}

#[tokio::test]
async fn a_corrupt_item_is_rebuilt_by_the_next_whole_read_or_at_once_on_request() {
    let world = remembering(20).await;
    corrupt(&world, "instances/1", &id(1)).await;
    assert_eq!(world.sweep().await.unreadable, 1);
    assert_eq!(world.verdict(1).await, PRESENT);

    world.tick().await;
    corrupt(&world, "instances/2", &id(2)).await;
    let mut unreadable = 0;
    for _ in 0..15 {
        unreadable += world.tick().await.unreadable;
    }
    assert_eq!((unreadable, world.verdict(2).await.as_str()), (1, PRESENT));
}
