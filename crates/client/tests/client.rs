//! The client and the follower against the real service.

use rollcall_client::{AwsOptions, Client};
use rollcall_core::{InstanceId, Reason, Span};
use rollcall_core::{
    Uptime,
    follower::{Follower, Next},
};
use rollcall_testkit::{World, id};

fn instance(n: usize) -> InstanceId {
    id(n).parse().unwrap()
}

/// Polls once, and goes on while the follower is behind.
async fn catch_up(follower: &mut Follower, world: &World) {
    let client = Client::connect(&world.api.url, AwsOptions::default()).await.unwrap();
    loop {
        match follower.next() {
            Next::Changes(query) => match client.changes(&query).await {
                Err(error) if error.is_cursor_expired() => follower.take_expiry(),
                reply => follower.take_changes(reply.unwrap(), Uptime::START),
            },
            Next::Answers(ids) => follower.take_answers(client.answers(&ids).await.unwrap(), Uptime::START),
        }
        if !follower.is_behind() {
            return;
        }
    }
}

async fn following(world: &World, count: usize) -> Follower {
    let mut follower = Follower::new(Some("prod".to_owned()));
    (0..count).for_each(|n| follower.want(&instance(n)));
    catch_up(&mut follower, world).await;
    follower
}

fn heard(follower: &Follower, n: usize, now: Span) -> (Reason, bool) {
    follower
        .heard(&instance(n), Uptime::START + now)
        .map(|heard| (heard.answer.facts.reason, heard.is_current))
        .unwrap()
}

#[tokio::test]
async fn changes_arrive_and_only_a_termination_outlasts_the_feeds_silence() {
    let world = World::swept(2).await;
    let mut follower = following(&world, 2).await;
    world.announce(1, "terminated").await;
    catch_up(&mut follower, &world).await;
    assert_eq!(heard(&follower, 0, Span::ZERO), (Reason::Present, true));
    assert_eq!(heard(&follower, 0, Span::minutes(1)), (Reason::Present, false));
    assert_eq!(heard(&follower, 1, Span::minutes(1)), (Reason::Terminated, true));
}

#[tokio::test]
async fn through_an_hour_of_one_zones_outage_the_other_zones_deaths_arrive() {
    let world = World::swept(6).await;
    let mut follower = following(&world, 6).await;
    world.account().impaired.insert(0);
    world.sweep_for(60).await;
    world.account().instance(4).state = "terminated";
    world.sweep_for(1).await;
    catch_up(&mut follower, &world).await;
    let heard = [0, 1, 4].map(|n| heard(&follower, n, Span::ZERO));
    assert_eq!(heard, [(Reason::Present, false), (Reason::Present, true), (Reason::Terminated, true)]);
}

#[tokio::test]
async fn a_fresh_zone_of_a_stale_table_does_not_vouch_for_an_absence() {
    let world = World::swept(60).await;
    world.account().forget([1]);
    world.sweep_for(10).await;
    world.account().impaired.insert(0);
    world.sweep_for(10).await;
    let follower = following(&world, 5).await;
    let heard = [1, 4].map(|n| heard(&follower, n, Span::ZERO));
    assert_eq!(heard, [(Reason::NotFound, false), (Reason::Present, true)]);
}
