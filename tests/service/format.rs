//! What a release stored must open in every later one.

use rollcall_core::{Span, State, Time, cursor::FeedCursor};
use rollcall_testkit::{World, events, http_client, id};
use serde_json::{Value, json};

use crate::{NOT_FOUND, PRESENT, TERMINATED, each};

/// A request straight to the engine.
pub async fn raw(world: &World, operation: &str, mut request: Value) -> Value {
    request["TableName"] = rollcall_engine::TABLE_NAME.into();
    let reply = http_client()
        .post(world.engine.url())
        .header("x-amz-target", format!("DynamoDB_20120810.{operation}"))
        .header("content-type", "application/x-amz-json-1.0")
        .header("x-amz-date", "20260609T170000Z")
        .header(
            "authorization",
            "AWS4-HMAC-SHA256 Credential=testing/20260609/local/dynamodb/aws4_request, SignedHeaders=host, Signature=0",
        )
        .body(request.to_string());
    reply.send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
}

/// Each file is a scan of a table that a release wrote, and is never regenerated.
async fn world_with(scan: &str) -> World {
    let world = World::new().await;
    for line in scan.lines() {
        raw(&world, "PutItem", json!({"Item": serde_json::from_str::<Value>(line).unwrap()})).await;
    }
    world
}

async fn released_world() -> World {
    let world = world_with(include_str!("format-1.jsonl")).await;
    world.advance(Span::minutes(7));
    world
}

/// A table of release 0.2, soon after its last write, and the answers that 0.2 gave from it.
async fn second_release() -> (World, Vec<Value>) {
    let world = world_with(include_str!("format-1-release-0.2.jsonl")).await;
    let answers: Vec<Value> = serde_json::from_str(include_str!("format-1-release-0.2-answers.json")).unwrap();
    let last_write: Time = answers[4]["changed_at"].as_str().unwrap().parse().unwrap();
    world.advance(last_write.since(world.now()) + Span::seconds(1));
    (world, answers)
}

#[tokio::test]
async fn the_second_releases_table_gives_every_answer_that_it_gave() {
    let (world, answers) = second_release().await;
    for (n, then) in answers.iter().enumerate() {
        let now = world.answer(n).await;
        then.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&now[field], value, "{n} {field}"));
        assert!(now["stale"] == false && now["hibernation"].is_null() && now["failed_checks"].is_null(), "{now}");
    }
    for filter in ["name=ip-10-1-0-1", "since=1h"] {
        assert_eq!(each(&world.get(&format!("/v1/instances?{filter}")).await.1["answers"], "id"), [id(1)]);
    }
}

#[tokio::test]
async fn its_next_sweep_adds_the_new_facts_and_tells_the_feed_only_of_the_stopped_instance() {
    let (world, answers) = second_release().await;
    for (n, answer) in answers.iter().enumerate().filter(|(_, answer)| answer["exists"] == true) {
        let mut account = world.account();
        account.launch([n]);
        let instance = account.instance(n);
        instance.state = State::KNOWN.into_iter().find(|state| answer["state"] == *state).unwrap();
        instance.address = answer["private_ip"].as_str().map(str::to_owned);
        instance.instance_type = answer["instance_type"].as_str().map(str::to_owned);
        instance.launched_at = answer["launched_at"].as_str().map(|at| at.parse().unwrap());
    }
    world.account().enrol(0, "InService");
    let cursor = world.get("/v1/changes").await.1["cursor"].take();
    assert!(world.sweep().await.complete);

    let (_, changes) = world.get(&format!("/v1/changes?cursor={}", cursor.as_str().unwrap())).await;
    assert_eq!(each(&changes["answers"], "id"), [id(3)]);
    let answer = world.answer(0).await;
    assert_eq!([&answer["hibernation"], &answer["failed_checks"]], [&json!(false), &json!([])]);
}

#[tokio::test]
async fn a_table_of_format_1_opens_whole() {
    let world = released_world().await;
    let mut verdicts = Vec::new();
    for n in 0..6 {
        verdicts.push(world.verdict(n).await);
    }
    assert_eq!(
        verdicts,
        [NOT_FOUND, TERMINATED, "false/true marked", "false/true warm_pool", "false/true group_terminating", PRESENT]
    );
    assert_eq!(each(&world.answer(5).await["notices"], "kind"), ["spot_interruption"]);
    assert_eq!(
        each(&world.get(&format!("/v1/instances/{}/history", id(2))).await.1["history"], "source"),
        ["sweep", "mark"]
    );
    assert_eq!(each(&world.get("/v1/instances?cluster=prod").await.1["answers"], "id").len(), 4);

    let from_the_start = FeedCursor { issued_at: world.now(), positions: [0; 8] };
    assert_eq!(each(&world.get(&format!("/v1/changes?cursor={from_the_start}")).await.1["answers"], "id").len(), 6);
    let (_, status) = world.get("/v1/status").await;
    assert_eq!((&status["stale"], &status["last_sweep"]["pruned"]), (&json!(false), &json!(1)));
    let (_, subnets) = world.post("/v1/subnets/select", &json!({"terms": [{"tags": {"tier": "private"}}]})).await;
    assert_eq!(each(&subnets["subnets"], "id"), ["subnet-1"]);
}

#[tokio::test]
async fn its_next_sweep_adds_the_new_facts_and_finds_its_losses_with_nothing_on_the_feed() {
    let world = released_world().await;
    world.account().launch(2..6);
    world.account().enrol(3, "Warmed:Stopped");
    world.account().instance(5).address = Some("10.1.0.5".to_owned());
    let cursor = world.get("/v1/changes").await.1["cursor"].take();
    assert!(world.sweep().await.complete);

    let (_, changes) = world.get(&format!("/v1/changes?cursor={}", cursor.as_str().unwrap())).await;
    assert_eq!(changes["answers"], json!([]));
    assert_eq!(each(&world.get("/v1/instances?name=ip-10-1-0-5").await.1["answers"], "purchase"), ["on_demand"]);
    assert_eq!(each(&world.get("/v1/instances?since=1h").await.1["answers"], "id"), [id(1), id(0)]);
}

#[tokio::test]
async fn an_item_of_a_later_format_is_neither_answered_from_nor_overwritten() {
    let world = World::new().await;
    let item = json!({"pk": {"S": "instances/1"}, "sk": {"S": id(1)}, "format": {"N": "2"}, "body": {"S": "{}"}});
    raw(&world, "PutItem", json!({ "Item": item })).await;

    let (status, problem) = world.get(&format!("/v1/instances/{}", id(1))).await;
    assert!(status == 503 && problem["detail"].as_str().unwrap().contains("format 2"), "{problem}");
    let batch = events::states([1, 2], "terminated", world.now());
    assert_eq!(events::failures(&world.send(&batch).await), [0]);
    assert_eq!(raw(&world, "GetItem", json!({"Key": {"pk": item["pk"], "sk": item["sk"]}})).await["Item"], item);
}
