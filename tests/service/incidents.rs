//! What went, why, and who did it.

use std::collections::BTreeMap;

use rollcall_core::{Span, Time};
use rollcall_testkit::{World, events, id};
use serde_json::{Value, json};

use crate::{each, in_repository};

const MORNING: &str = "2026-06-10T06:00:00Z";

fn night() -> Vec<Value> {
    let mut files: Vec<_> =
        std::fs::read_dir(in_repository("events/night")).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    let text: String = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn morning() -> World {
    let world = World::new().await;
    world.advance(MORNING.parse::<Time>().unwrap().since(world.now()));
    world
}

/// How many went for each cause, and at whose request.
async fn losses(world: &World) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for answer in world.get("/v1/instances?since=12h").await.1["answers"].as_array().unwrap() {
        let role = answer["caused_by"].as_str().and_then(|arn| arn.split('/').nth(1)).unwrap_or("-");
        *counts.entry(format!("{} {role}", answer["cause"].as_str().unwrap_or("-"))).or_default() += 1;
    }
    counts
}

fn counts<const N: usize>(expected: [(&str, usize); N]) -> BTreeMap<String, usize> {
    expected.into_iter().map(|(what, count)| (what.to_owned(), count)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_night_is_explained_the_same_in_any_order_of_delivery() {
    let expected = counts([
        ("health_check -", 2),
        ("instance_refresh AWSServiceRoleForAutoScaling", 6),
        ("scale_in cluster-autoscaler", 8),
        ("scheduled_change -", 1),
        ("spot_interruption -", 16),
        ("spot_interruption karpenter", 6),
        ("terminate_call Administrator", 1),
    ]);
    for seed in 0..5 {
        let (world, mut night) = (morning().await, [night(), night()].concat());
        fastrand::Rng::with_seed(seed).shuffle(&mut night);
        for batch in night.chunks(10) {
            assert!(events::failures(&world.send(&events::batch(batch)).await).is_empty());
        }
        assert_eq!(losses(&world).await, expected, "seed {seed}");
    }
}

/// EC2 lists every API termination alike, whoever asked and why.
#[tokio::test]
async fn with_every_event_lost_the_sweeps_tell_what_ec2_can() {
    let world = morning().await;
    let reasons = [
        Some("Server.SpotInstanceTermination"),
        Some("Client.UserInitiatedShutdown"),
        Some("Server.ScheduledStop"),
        Some("Client.InstanceInitiatedShutdown"),
        Some("Server.SomethingNew"),
        None,
    ];
    world.account().launch(0..7);
    world.account().instance(0).address = Some("10.1.0.1".to_owned());
    world.account().instance(0).is_spot = true;
    world.account().instance(6).reason = Some("Server.SpotInstanceShutdown".to_owned());
    world.account().instance(6).state = "stopped";
    world.sweep().await;
    for (n, reason) in reasons.into_iter().enumerate() {
        world.account().instance(n).state = "terminated";
        world.account().instance(n).reason = reason.map(str::to_owned);
    }
    world.sweep().await;
    world.announce(6, "terminated").await;

    let expected = [
        ("- -", 2),
        ("instance_shutdown -", 1),
        ("scheduled_change -", 1),
        ("spot_interruption -", 2),
        ("terminate_call -", 1),
    ];
    assert_eq!(losses(&world).await, counts(expected));
    let tombstone = world.answer(0).await;
    assert_eq!([&tombstone["private_ip"], &tombstone["purchase"]], ["10.1.0.1", "spot"]);
    world.table.take_calls();
    world.account().forget([6]);
    world.sweep().await;
    assert!(
        !world.table.take_calls().iter().any(|call| call.is_write() && call.touches("instances/")),
        "nor is it written again"
    );
}

#[tokio::test]
async fn a_warning_that_the_instance_outlived_explains_nothing() {
    let world = World::swept(1).await;
    world.send(&events::warning(&id(0), "EC2 Spot Instance Interruption Warning", world.now())).await;
    assert_eq!(world.answer(0).await["cause"], Value::Null);
    world.advance(Span::hours(3));
    world.announce(0, "terminated").await;
    assert_eq!(world.answer(0).await["cause"], Value::Null);
}

#[tokio::test]
async fn losses_are_paged_oldest_first_once_each_and_read_nothing_else() {
    let world = World::swept(200).await;
    world.send(&events::states(100..150, "terminated", world.now())).await;
    world.advance(Span::hours(2));
    for n in (0..5).rev() {
        world.advance(Span::minutes(1));
        world.announce(n, "terminated").await;
    }
    world.send(&events::state(&id(0), "terminated", world.now() - Span::minutes(30))).await;

    world.table.take_calls();
    let (mut found, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(next) = cursor {
        let (_, page) = world.get(&format!("/v1/instances?since=1h&limit=2{next}")).await;
        found.extend(each(&page["answers"], "id"));
        cursor = page["next"].as_str().map(|cursor| format!("&cursor={cursor}"));
    }
    assert_eq!(found, [0, 4, 3, 2, 1].map(id));
    assert!(world.table.take_calls().iter().map(|call| call.items).sum::<usize>() < 30);
    assert_eq!(world.get("/v1/instances?since=yesterday").await.0, 400);
}

#[tokio::test]
async fn a_name_finds_every_instance_that_has_had_it() {
    let world = World::new().await;
    world.account().launch(0..3);
    world.account().instance(0).address = Some("10.1.0.1".to_owned());
    world.account().instance(2).address = Some("10.1.0.1".to_owned());
    world.sweep().await;
    world.account().instance(0).state = "terminated";
    world.account().instance(1).address = Some("10.1.0.1".to_owned());
    world.account().instance(2).address = Some("10.1.0.10".to_owned());
    world.sweep().await;
    for name in ["10.1.0.1", "ip-10-1-0-1", "IP-10-1-0-1.us-west-2.compute.internal", "ip-10-1-0-1.corp.example"] {
        assert_eq!(
            each(&world.get(&format!("/v1/instances?name={name}")).await.1["answers"], "id"),
            [id(0), id(1)],
            "{name}"
        );
    }
    let by_resource = world.get(&format!("/v1/instances?name={}.ec2.internal", id(2))).await.1;
    assert_eq!(each(&by_resource["answers"], "id"), [id(2)]);
}

#[tokio::test]
async fn an_instance_is_in_every_cluster_that_its_tags_name() {
    let world = World::new().await;
    world.account().launch(0..3);
    for (n, cluster, key, value) in [
        (0, "c-7xk2q", "kubernetes.io/cluster/dev", "owned"),
        (1, "", "KubernetesCluster", "dev"),
        (2, "", "Name", "dev"),
    ] {
        world.account().instance(n).cluster = cluster.to_owned();
        world.account().instance(n).tags = [(key.to_owned(), value.to_owned())].into();
    }
    world.sweep().await;
    let listed = async |filters| each(&world.get(&format!("/v1/instances?{filters}")).await.1["answers"], "id");
    assert_eq!(listed("cluster=dev&unclustered=true&untagged=false").await, [id(1), id(0)]);
    assert_eq!(listed("cluster=c-7xk2q&unclustered=true").await, [id(2), id(0)]);

    let refusals = async |cluster| {
        let request = json!({"ids": [id(0), id(1)], "by": "x"});
        each(&world.post(&format!("/v1/clusters/{cluster}/marks"), &request).await.1["answers"], "refused")
    };
    assert_eq!(refusals("prod").await, ["other_cluster"; 2]);
    assert_eq!(refusals("dev").await, [Value::Null, Value::Null]);
}

#[tokio::test]
async fn following_a_cluster_costs_nothing_for_instances_known_to_be_in_none() {
    let world = World::swept(1).await;
    world.account().launch(1..100);
    (1..100).for_each(|n| world.account().instance(n).cluster.clear());
    world.sweep().await;
    let cursor = world.get("/v1/changes").await.1["cursor"].take();
    world.send(&events::states(0..100, "stopped", world.now())).await;

    let feed = format!("/v1/changes?cluster=prod&cursor={}", cursor.as_str().unwrap());
    assert_eq!(each(&world.get(&feed).await.1["answers"], "id").len(), 100, "a released mirror still gets them");
    world.table.take_calls();
    for path in [&feed, "/v1/instances?cluster=prod&unclustered=true"] {
        assert_eq!(each(&world.get(&format!("{path}&untagged=false")).await.1["answers"], "id"), [id(0)]);
    }
    assert!(world.table.take_calls().iter().map(|call| call.items).sum::<usize>() < 20);
}

#[tokio::test]
async fn a_mark_is_blamed_only_while_it_could_have_been_the_cause() {
    use rollcall_core::{Clue, Observation, Record, history::Source};

    let start: Time = MORNING.parse().unwrap();
    let mark = |record: &mut Record, minutes| {
        let at = start + Span::minutes(minutes);
        record.merge(&Observation::Mark { at, by: "someone".to_owned() });
        record.merge(&Observation::Explained(Clue {
            at,
            source: Source::Mark,
            cause: None,
            caller: Some(minutes.to_string()),
        }));
    };
    let ended = |mut record: Record| {
        record.merge(&Observation::State {
            at: start + Span::minutes(25),
            state: rollcall_core::State::new("terminated"),
        });
        record.caused_by()
    };
    let (mut repeated, mut lapsed, mut late) = (Record::default(), Record::default(), Record::default());
    (0..20).for_each(|minutes| mark(&mut repeated, minutes));
    mark(&mut lapsed, 0);
    lapsed.merge(&Observation::MarkLapsed { at: start + Span::minutes(16), marked_at: start });
    mark(&mut late, 400);
    assert_eq!([repeated, lapsed, late].map(ended), [Some("0".to_owned()), None, None]);
}
