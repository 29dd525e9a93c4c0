//! The routes' limits and errors.

use reqwest::Method;
use rollcall_core::Span;
use rollcall_testkit::{World, events, id, proxy::Fault};
use serde_json::{Value, json};

use crate::{MARKED, PRESENT, each, in_repository};

fn ids(count: usize) -> Vec<String> {
    (0..count).map(id).collect()
}

#[test]
fn the_committed_openapi_document_matches_the_code() {
    let (path, current) =
        (in_repository("docs/openapi.json"), rollcall_service::routes::openapi().to_pretty_json().unwrap() + "\n");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == current, "run this test again with UPDATE_OPENAPI=1");
}

#[tokio::test]
async fn an_id_may_be_spelled_in_any_way_escaped_or_not_and_reads_write_nothing() {
    let world = World::swept(11).await;
    world.table.take_calls();
    for asked in [
        id(10).to_uppercase(),
        format!("aws:///us-west-2b/{}", id(10)),
        format!("arn:aws:ec2:us-west-2:1:instance/{}", id(10)),
    ] {
        for path in [asked.clone(), asked.replace('/', "%2F")] {
            let (status, answer) = world.get(&format!("/v1/instances/{path}")).await;
            assert_eq!((status, [&answer["id"], &answer["instance_id"]]), (200, [&json!(asked), &json!(id(10))]));
            assert_eq!(
                each(&world.get(&format!("/v1/instances/{path}/history")).await.1["history"], "source"),
                ["sweep"]
            );
        }
    }
    assert_eq!(world.get("/v1/instances/i-placeholder-x-1").await.1["reason"], "unsupported");
    assert!(world.table.take_calls().iter().all(|call| !call.is_write()));
}

#[tokio::test]
async fn a_thousand_ids_with_repeats_are_answered_in_order() {
    let world = World::swept(3).await;
    let asked: Vec<String> = (0..1000).map(|n| id(n * 7 % 600)).collect();
    let (_, reply) = world.post("/v1/has-instance", &json!({ "ids": asked })).await;
    let expected: Vec<Value> = asked.iter().map(|asked| json!(ids(3).contains(asked).then_some(true))).collect();
    assert_eq!(each(&reply["answers"], "exists"), expected);
    let (_, reply) = world.post("/v1/has-instance", &json!({"ids": [null, id(0)]})).await;
    assert_eq!(each(&reply["answers"], "reason"), ["invalid_id", "present"]);
    assert_eq!(world.post("/v1/has-instance", &json!({"ids": []})).await.1["answers"], json!([]));
}

#[tokio::test]
async fn a_bad_request_gets_a_problem_document_that_names_the_cause() {
    let world = World::new().await;
    let (too_many, too_long) =
        (json!({"ids": ids(1001), "by": "x"}).to_string(), json!({"ids": ["x".repeat(1 << 20)]}).to_string());
    for (route, body, status, cause) in [
        ("GET /v1/instances/i-123", "", 400, "invalid_id"),
        ("GET /v1/instances/", "", 400, "invalid_id"),
        ("GET /v1/instances/%FF", "", 400, "UTF-8"),
        ("GET /v1/instances/nope/history", "", 400, "invalid_id"),
        ("GET /v1/instances?limit=0", "", 400, "limit"),
        ("GET /v1/instances?gone=maybe", "", 400, "gone"),
        ("GET /v1/instances?clutser=prod", "", 400, "clutser"),
        ("GET /v1/instances?cluster=", "", 400, "cluster"),
        ("GET /v1/instances?cursor=zzz", "", 400, "cursor"),
        ("GET /v1/changes?cursor=zzz", "", 400, "cursor"),
        ("POST /v1/has-instance", "", 400, "JSON object"),
        ("POST /v1/has-instance", "{}", 400, "ids"),
        ("POST /v1/has-instance", r#"{"ids": ["a", 7]}"#, 400, "ids[1]"),
        ("POST /v1/has-instance", &too_many, 413, "1001"),
        ("POST /v1/has-instance", &too_long, 413, "1 MiB"),
        ("POST /v1/marks", &too_many, 413, "1001"),
        ("POST /v1/marks", r#"{"ids": []}"#, 400, "by"),
        ("POST /v1/marks", r#"{"ids": [], "by": " "}"#, 400, "by"),
        ("POST /v1/clusters//marks", r#"{"ids": [], "by": "x"}"#, 400, "cluster"),
        ("GET /v1/marks", "", 405, "GET"),
        ("GET /v2/instances", "", 404, "not a route"),
    ] {
        let (method, path) = route.split_once(' ').unwrap();
        let reply = world.request(method.parse::<Method>().unwrap(), path).body(body.to_owned()).send().await.unwrap();
        assert_eq!(reply.status(), status, "{route}");
        assert_eq!(reply.headers()["content-type"], "application/problem+json", "{route}");
        let problem: Value = reply.json().await.unwrap();
        assert!(
            problem["status"] == status && problem["detail"].as_str().unwrap().contains(cause),
            "{route}: {problem}"
        );
    }
}

#[tokio::test]
async fn a_failing_table_is_a_503_on_every_route_and_never_an_answer() {
    let world = World::swept(1).await;
    world.table.inject(|_| Some(Fault::Deny));
    let (marks, terms) = (json!({"ids": ids(1), "by": "x"}), json!({"terms": [{"id": "x"}]}));
    let instance = format!("/v1/instances/{}", id(0));
    for path in [&instance, &format!("{instance}/history"), "/v1/instances", "/v1/changes", "/v1/status"] {
        assert_eq!(world.get(path).await.0, 503, "{path}");
    }
    for (path, body) in [("has-instance", &marks), ("marks", &marks), ("subnets/select", &terms)] {
        let (status, problem) = world.post(&format!("/v1/{path}"), body).await;
        assert!(status == 503 && problem["detail"].as_str().unwrap().contains("AccessDenied"), "{problem}");
    }
}

#[tokio::test]
async fn a_mark_that_was_held_up_spares_an_instance_that_has_come_back_since() {
    let world = World::swept(2).await;
    let made_at = world.now();
    world.advance(Span::minutes(5));
    world.send(&events::launched(&id(0), events::POOL, events::GROUP, made_at + Span::minutes(3))).await;

    world.post("/v1/marks", &json!({"ids": ids(2), "by": "x", "age_seconds": 300})).await;
    assert_eq!([world.verdict(0).await, world.verdict(1).await], [PRESENT, MARKED]);
    assert_eq!(world.answer(1).await["marked_at"], json!(made_at));
}

#[tokio::test]
async fn a_clusters_route_marks_only_its_own_and_the_unclaimed() {
    let world = World::swept(2).await;
    world.account().instance(1).cluster = "other".to_owned();
    world.sweep().await;
    world.announce(2, "running").await;

    let (_, reply) =
        world.post("/v1/clusters/prod/marks", &json!({"ids": [id(0), id(1), id(2), id(0)], "by": "x"})).await;
    assert_eq!(each(&reply["answers"], "refused"), [Value::Null, json!("other_cluster"), Value::Null, Value::Null]);
    assert_eq!(each(&reply["answers"], "already_marked"), [false, false, false, true]);
    assert_eq!([world.verdict(0).await, world.verdict(1).await, world.verdict(2).await], [MARKED, PRESENT, MARKED]);
}

#[tokio::test]
async fn status_names_the_account_and_warns_of_a_zero_grace() {
    let settings = rollcall_core::Settings { absence_grace: rollcall_core::Span::ZERO, ..Default::default() };
    let (_, status) = World::with(settings).await.get("/v1/status").await;
    assert_eq!([&status["account"], &status["region"]], [rollcall_testkit::ACCOUNT, rollcall_testkit::REGION]);
    assert!(status["warnings"][0].as_str().unwrap().starts_with("ABSENCE_GRACE is 0s"), "{status}");
    assert_eq!(World::new().await.get("/v1/status").await.1["warnings"], json!([]));
}

#[tokio::test]
async fn a_setting_that_a_client_cannot_read_spoils_no_other() {
    let mut status = World::new().await.get("/v1/status").await.1;
    status["settings"]["READ_LAG"] = "adaptive".into();
    status["settings"]["ABSENCE_GRACE"] = "20m".into();
    let settings = serde_json::from_value::<rollcall_core::api::StatusReply>(status).unwrap().parsed_settings();
    assert_eq!([settings.read_lag, settings.absence_grace].map(|span| span.to_string()), ["1m", "20m"]);
}
