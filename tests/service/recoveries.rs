//! The records of recoveries, and what people are told of them.

use futures::future::join_all;
use rollcall_core::{Span, Time};
use rollcall_testkit::{World, id};
use serde_json::{Value, json};

use crate::{PRESENT, each, repairs};

const ROUTE: &str = "/v1/clusters/prod/recoveries";

fn seconds(count: u32) -> Span {
    Span::seconds(count)
}

fn pod(name: &str, down_at: Time, ready_at: Option<Time>) -> Value {
    let (down_seconds, replacement) = ready_at.map(|at| (at.since(down_at).in_seconds(), name)).unzip();
    json!({"namespace": "shop", "name": name, "uid": name, "selector": "", "abandoned": false, "down_at": down_at,
        "ready_at": ready_at, "down_seconds": down_seconds, "replacement": replacement})
}

/// Node `n` has been silent since `began_at`, and was noticed a minute later.
fn silent(n: usize, began_at: Time) -> Value {
    let noticed_at = began_at + seconds(60);
    let steps = [("last_heartbeat", began_at), ("silent", noticed_at)]
        .map(|(step, at)| json!({"step": step, "at": at, "what": step}));
    json!({"node": format!("node-{n}"), "instance": id(n), "began_at": began_at, "as_of": noticed_at, "stage": "silent",
        "waiting_for": "Patience.", "until": began_at + seconds(180), "needs_attention": false, "steps": steps,
        "pods": [pod("db-0", began_at, None)], "pods_omitted": 0, "volumes": ["pv-1"]})
}

/// The same, once its pod is Ready after 200 seconds.
fn recovered(n: usize, began_at: Time) -> Value {
    let (mut it, at) = (silent(n, began_at), began_at + seconds(200));
    (it["stage"], it["waiting_for"], it["until"]) = (json!("recovered"), Value::Null, Value::Null);
    (it["as_of"], it["ended_at"], it["pods"]) = (json!(at), json!(at), json!([pod("db-0", began_at, Some(at))]));
    it
}

async fn record(world: &World, recoveries: &[Value]) -> Value {
    let (status, reply) = world.post(ROUTE, &json!({"recoveries": recoveries})).await;
    assert_eq!(status, 200, "{reply}");
    reply
}

async fn listed(world: &World, query: &str) -> Value {
    let (mut all, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(next) = cursor {
        let (status, page) = world.get(&format!("/v1/recoveries?{query}{next}")).await;
        assert_eq!(status, 200, "{page}");
        all.extend(page["recoveries"].as_array().unwrap().iter().cloned());
        cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
    }
    all.into()
}

#[tokio::test]
async fn racing_replicas_make_one_record_that_ends_once_and_changes_no_answer() {
    let world = World::swept(1).await;
    let (began_at, answer) = (world.now(), world.answer(0).await);
    let mut late = silent(0, began_at + seconds(40));
    late["steps"][1]["at"] = json!(began_at + seconds(61));
    let accounts = [silent(0, began_at), late];
    join_all(accounts.iter().cycle().take(6).map(|it| record(&world, std::slice::from_ref(it)))).await;
    assert_eq!(each(&listed(&world, "open=true").await, "began_at"), [json!(began_at)]);

    let ended = [recovered(0, began_at)];
    join_all([(); 4].map(|()| record(&world, &ended))).await;
    record(&world, &accounts).await;
    let all = listed(&world, "cluster=prod").await;
    assert_eq!(each(&all, "stage"), ["recovered"]);
    assert_eq!(all[0]["pods"][0]["down_seconds"], 200);
    assert_eq!((world.answer(0).await, world.verdict(0).await), (answer, PRESENT.to_owned()));

    let heard = world.audience.take();
    assert_eq!(each(&heard.events.into(), "DetailType"), ["Recovery Ended"]);
    let sentence = format!(
        "Node node-0 ({}) of cluster prod has recovered after 3m20s. 1 pod came back, after at most 3m20s.",
        id(0)
    );
    assert_eq!(heard.messages, [sentence]);
}

#[tokio::test]
async fn a_replica_that_saw_no_pods_cannot_end_it_and_later_trouble_is_another_recovery() {
    let world = World::swept(1).await;
    let (began_at, mut ignorant) = (world.now(), recovered(0, world.now()));
    ignorant["pods"] = json!([]);
    for account in [silent(0, began_at), ignorant] {
        record(&world, &[account]).await;
    }
    assert_eq!(each(&record(&world, &[]).await["open"], "stage"), ["silent"]);

    for account in [recovered(0, began_at), silent(0, began_at + seconds(190))] {
        record(&world, &[account]).await;
    }
    assert_eq!(each(&listed(&world, &format!("instance={}", id(0))).await, "stage"), ["recovered", "silent"]);
}

#[tokio::test]
async fn one_cluster_neither_writes_nor_adopts_anothers() {
    let world = World::swept(1).await;
    let mut forged = [recovered(0, world.now()), recovered(9, world.now())];
    record(&world, &[silent(0, world.now()), silent(9, world.now())]).await;
    for account in &mut forged {
        account["cluster"] = "prod".into();
    }

    let route = "/v1/clusters/staging/recoveries";
    assert_eq!(
        world.post(route, &json!({"recoveries": forged})).await.1["recorded"],
        1,
        "nobody is known to own the second"
    );
    assert_eq!(world.post(route, &json!({"recoveries": []})).await.1["open"], json!([]));
    assert_eq!(each(&listed(&world, "cluster=prod").await, "stage"), ["silent", "silent"]);
}

#[tokio::test]
async fn listings_filter_and_page_and_forget_with_the_tombstones() {
    let world = World::swept(0).await;
    let began_at = world.now();
    record(&world, &[recovered(0, began_at), recovered(1, began_at + Span::hours(1)), silent(2, began_at)]).await;
    world.advance(Span::hours(2));
    for (query, nodes) in [
        ("limit=1", &["node-0", "node-1", "node-2"][..]),
        ("open=true", &["node-2"]),
        ("open=false", &["node-0", "node-1"]),
        ("since=1h", &["node-1", "node-2"]),
        ("node=NODE-1", &["node-1"]),
        ("cluster=staging", &[]),
    ] {
        assert_eq!(each(&listed(&world, query).await, "node"), nodes, "{query}");
    }
    for query in ["cluster=", "since=yesterday", "instance=node-1", "limit=0", "cursor=x", "stage=silent"] {
        assert_eq!(world.get(&format!("/v1/recoveries?{query}")).await.0, 400, "{query}");
    }
    world.advance(world.service.settings.tombstone_ttl);
    assert_eq!(listed(&world, "open=false").await, json!([]));
}

#[tokio::test]
async fn a_record_is_cut_to_its_stated_size_and_says_so() {
    let world = World::swept(2).await;
    let mut crowded = [silent(0, world.now()), silent(1, world.now())];
    for (account, length) in crowded.iter_mut().zip([1, 1000]) {
        account["pods"] = (0..250).map(|n| pod(&format!("{n}{}", "x".repeat(length)), world.now(), None)).collect();
        account["waiting_for"] = "y".repeat(9000).into();
    }
    for account in crowded.iter().cycle().take(4) {
        record(&world, std::slice::from_ref(account)).await;
    }
    let all = listed(&world, "").await;
    for stored in all.as_array().unwrap() {
        assert_eq!(stored["pods"].as_array().unwrap().len() as u64 + stored["pods_omitted"].as_u64().unwrap(), 250);
        assert!(stored.to_string().len() < 100 << 10);
    }
    assert_eq!(all[0]["pods_omitted"], 150);
    assert_eq!(world.post(ROUTE, &json!({"recoveries": vec![silent(0, world.now()); 11]})).await.0, 413);
}

#[tokio::test]
async fn three_hundred_deaths_give_three_hundred_records_and_two_messages() {
    let world = World::swept(0).await;
    let accounts: Vec<_> = (0..300).map(|n| recovered(n, world.now())).collect();
    for batch in accounts.chunks(10) {
        join_all([(); 2].map(|()| record(&world, batch))).await;
    }
    let (whole, brief) = (listed(&world, "").await, listed(&world, "brief=true").await);
    assert_eq!((each(&whole, "node"), brief.as_array().unwrap().len()), (each(&brief, "node"), 300));
    assert_eq!((&whole[0]["totals"], &brief[0]["pods"]), (&brief[0]["totals"], &json!([])));
    assert_eq!(brief[0]["totals"]["ready"], 1);
    let heard = world.audience.take();
    assert_eq!((heard.events.len(), heard.messages.len()), (300, 1));

    world.tick().await;
    world.tick().await;
    let rest = 300 - heard.messages[0].lines().count() - 10;
    let [digest] = &world.audience.take().messages[..] else { panic!("one more message") };
    assert!(digest.ends_with(&format!("\nAnd {rest} more; `rollcall recoveries` lists them.")), "{digest}");
}

#[tokio::test]
async fn what_the_topic_refused_is_sent_once_it_takes_messages_again() {
    let world = World::swept(0).await;
    world.audience.refuse_messages();
    for number in 0..2 {
        record(&world, &[recovered(number, world.now())]).await;
        world.tick().await;
        world.tick().await;
    }
    let refused = world.audience.take();
    assert_eq!((refused.events.len(), refused.messages.len()), (2, 0));

    for _ in 0..4 {
        world.tick().await;
    }
    let sentences: Vec<_> = refused.events.iter().map(|event| event["Detail"]["message"].as_str().unwrap()).collect();
    assert_eq!(world.audience.take().messages, [sentences.join("\n")]);
}

#[tokio::test]
async fn needing_a_person_is_told_once_and_as_text() {
    let world = World::swept(1).await;
    let mut stuck = silent(0, world.now());
    let plea =
        json!({"step": "needs_attention", "at": world.now() + Span::minutes(20), "what": "local_data\n\u{1b}[2J"});
    stuck["steps"].as_array_mut().unwrap().push(plea);
    for account in [silent(0, world.now()), stuck.clone(), stuck] {
        record(&world, &[account]).await;
    }
    let heard = world.audience.take();
    assert_eq!(each(&heard.events.into(), "DetailType"), ["Recovery Needs Attention"]);
    assert!(heard.messages[0].ends_with(r"needs a person. local_data\n\u{1b}[2J"), "{:?}", heard.messages);
}

#[tokio::test]
async fn the_console_is_saved_before_a_repair_and_only_its_finding_travels() {
    let world = repairs::repairable(1).await;
    let (began_at, route) = (world.now() - seconds(180), format!("/v1/instances/{}/console", id(0)));
    assert_eq!(world.get(&route).await.1, json!({"console": null}));
    world.account().instance(0).console = "password=hunter2\r\nOut of memory: Killed process 7 (java)\r\n".to_owned();
    join_all([(); 3].map(|()| repairs::reboot(&world, 0))).await;
    world.advance(Span::minutes(10));
    world.sweep().await;
    world.account().instance(0).console = "Booting".to_owned();
    join_all([(); 3].map(|()| repairs::ask(&world, 0))).await;
    record(&world, &[silent(0, began_at)]).await;

    assert!(world.get(&route).await.1["console"]["text"].as_str().unwrap().contains("hunter2"));
    let (all, heard) = (listed(&world, "").await, world.audience.take());
    assert_eq!(all[0]["finding"], "out of memory: killed java");
    assert_eq!(
        heard.events.iter().map(|event| &event["Detail"]["action"]).collect::<Vec<_>>(),
        ["reboot", "terminate"]
    );
    let sentence = "of cluster prod, because silent for 3m. Its console showed: out of memory: killed java.";
    assert_eq!(heard.messages[1], format!("Rollcall terminated instance {} {sentence}", id(0)));
    assert!(!format!("{all}{heard:?}{}", repairs::history(&world, 0).await).contains("hunter2"));
    for spelling in [id(0).to_uppercase(), format!("{}%20", id(0)), format!("aws:///us-west-2a/{}", id(0))] {
        assert_eq!(world.get(&format!("/v1/instances/{spelling}/console")).await.0, 400, "{spelling}");
    }
}

#[tokio::test]
async fn a_console_that_cannot_be_read_or_hangs_stops_no_repair() {
    let world = repairs::repairable(2).await;
    world.account().instance(0).is_xen = true;
    assert_eq!(repairs::ask(&world, 0).await, repairs::DONE);
    world.account().faults.insert("GetConsoleOutput".to_owned(), rollcall_testkit::fleet::Fault::Delay(600_000));
    assert_eq!(repairs::ask(&world, 1).await, repairs::DONE);
}
