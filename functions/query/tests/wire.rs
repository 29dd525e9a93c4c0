//! The built function against a table that misbehaves. No failure may become an answer.

use rollcall_testkit::{
    World, id,
    lambda::{self, Lambda, http_event, http_reply},
    proxy::{Call, Fault},
};
use serde_json::{Value, json};

async fn start(world: &World) -> Lambda {
    Lambda::start(&mut lambda::command(env!("CARGO_BIN_EXE_rollcall-query"), world.table.url())).await
}

async fn call(function: &mut Lambda, target: &str, body: Option<&Value>) -> (u64, Value) {
    http_reply(&function.invoke(&http_event(target, body)).await.unwrap())
}

#[tokio::test]
async fn unprocessed_keys_are_asked_for_again_and_never_read_as_absent() {
    let world = World::swept(150).await;
    let mut function = start(&world).await;
    let request = json!({"ids": (0..150).map(id).collect::<Vec<_>>()});

    world.table.inject(|_| Some(Fault::ProcessOnly(30)));
    let (_, reply) = call(&mut function, "/v1/has-instance", Some(&request)).await;
    assert_eq!(reply["answers"].as_array().unwrap().iter().filter(|answer| answer["reason"] == "present").count(), 150);

    world.table.inject(|_| Some(Fault::ProcessOnly(0)));
    let (status, problem) = call(&mut function, "/v1/has-instance", Some(&request)).await;
    assert!(status == 503 && problem["detail"].as_str().unwrap().contains("unprocessed"), "{problem}");
}

#[tokio::test]
async fn throttling_is_ridden_out_or_reported() {
    let world = World::swept(1).await;
    let mut function = start(&world).await;
    let path = format!("/v1/instances/aws:///us-west-2a/{}", id(0));

    world.table.inject_once(Fault::Throttle, |_| true);
    assert_eq!(call(&mut function, &path, None).await.1["reason"], "present");
    world.table.inject(|_| Some(Fault::Throttle));
    assert_eq!(call(&mut function, &path, None).await.0, 503);
    assert_eq!(function.logged("QueryErrors").await["QueryErrors"], json!([1]));
}

#[tokio::test]
async fn a_mark_is_confirmed_only_once_it_is_stored() {
    let world = World::swept(1).await;
    let mut function = start(&world).await;
    let request = json!({"ids": [id(0)], "by": "test"});

    world.table.inject(|call| call.is_write().then_some(Fault::Deny));
    assert_eq!(call(&mut function, "/v1/marks", Some(&request)).await.0, 503);
    world.table.inject_once(Fault::LoseReply, Call::is_write);
    assert_eq!(call(&mut function, "/v1/marks", Some(&request)).await.0, 200);
    assert_eq!(world.verdict(0).await, "false/true marked");
}

#[tokio::test]
async fn a_reply_too_large_for_lambda_is_a_problem_document() {
    let world = World::new().await;
    let tags: Value = (0..50).map(|tag| (tag.to_string(), json!("x".repeat(250)))).collect();
    let group = |n| serde_json::from_value(json!({"id": format!("sg-{n}"), "tags": tags})).unwrap();
    world.account().security_groups = (0..400).map(group).collect();
    world.sweep().await;

    let mut function = start(&world).await;
    let mut select =
        async |id| call(&mut function, "/v1/security-groups/select", Some(&json!({"terms": [{ "id": id }]}))).await.0;
    assert_eq!([select("sg-1*").await, select("sg-*").await], [200, 413]);
}

const CALLER: &str = "arn:aws:sts::111122223333:assumed-role/autoscaler/session";

/// What a REST API sends. Its path has no stage, and its query is already decoded.
fn rest_event(stage: &str, path: &str, query: &Value, body: Option<&Value>) -> Value {
    let method = if body.is_some() { "POST" } else { "GET" };
    json!({
        "path": path,
        "httpMethod": method,
        "headers": {"Host": "api.example", "Content-Type": "application/json"},
        "multiValueQueryStringParameters": query,
        "requestContext": {"stage": stage, "httpMethod": method, "identity": {"userArn": CALLER}},
        "body": body.map(Value::to_string),
        "isBase64Encoded": false,
    })
}

#[tokio::test]
async fn a_rest_api_is_served_whatever_its_stage() {
    let world = World::swept(2).await;
    let mut function = start(&world).await;
    for stage in ["live", "v1", "v"] {
        let mut get = async |path: &str, query: Value| {
            http_reply(&function.invoke(&rest_event(stage, path, &query, None)).await.unwrap())
        };
        for prefix in ["", "aws:///us-west-2a/", "aws%3A%2F%2F%2Fus-west-2a%2F"] {
            let path = format!("/v1/instances/{prefix}{}", id(0));
            assert_eq!(get(&path, Value::Null).await.1["reason"], "present", "{stage} {path}");
            assert!(get(&format!("{path}/history"), Value::Null).await.1["history"].is_array(), "{stage} {path}");
        }
        assert_eq!(get("/v1/instances", Value::Null).await.1["answers"].as_array().unwrap().len(), 2);
        assert_eq!(get("/v1/instances", json!({"group": ["a b&c"]})).await.1["answers"], json!([]));
        assert_eq!(get("/v1/nothing", Value::Null).await.0, 404);
    }
}

#[tokio::test]
async fn either_api_names_the_caller_of_a_mark() {
    let world = World::swept(2).await;
    let mut function = start(&world).await;
    let request = |n| json!({"ids": [id(n)], "by": "test"});
    let mut http = http_event("/v1/marks", Some(&request(0)));
    http["requestContext"]["authorizer"] = json!({"iam": {"userArn": CALLER}});
    let rest = rest_event("live", "/v1/marks", &Value::Null, Some(&request(1)));

    for (n, event) in [(0, http), (1, rest)] {
        assert_eq!(http_reply(&function.invoke(&event).await.unwrap()).0, 200);
        let (_, answer) = call(&mut function, &format!("/v1/instances/{}", id(n)), None).await;
        assert_eq!(answer["caused_by"], CALLER, "{answer}");
    }
}

#[tokio::test]
async fn a_path_that_iam_would_take_for_another_route_never_reaches_the_console() {
    let world = World::swept(1).await;
    let mut function = start(&world).await;
    let (console, history) = (format!("/v1/instances/{}/console", id(0)), "/history");
    assert_eq!(call(&mut function, &console, None).await.0, 200);
    for path in [format!("/v1/instances/aws/../{}/console", id(0)), format!("{console}#{history}")] {
        assert_eq!(call(&mut function, &path, None).await.0, 400, "{path}");
    }
}
