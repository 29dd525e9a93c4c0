//! Repair: each guard, the budget, and each way in which the call to EC2 can end.

use rollcall_core::Span;
use rollcall_testkit::{
    ACCOUNT, REGION, World,
    fleet::{Account, Fault, Termination, ZONES},
    id, proxy,
};
use serde_json::{Value, json};

use crate::{PRESENT, each, format::raw, replies::inject};

pub const ROUTE: &str = "/v1/clusters/prod/repairs";
pub const DONE: &str = "terminated";

/// Instances `0..count` are an hour old, in a group, and swept.
pub async fn repairable(count: usize) -> World {
    let world = World::new().await;
    world.account().launch(0..count);
    for n in 0..count {
        world.account().enrol(n, "InService");
        world.account().instance(n).launched_at = Some(world.now() - Span::hours(1));
    }
    assert!(world.sweep().await.complete);
    world
}

/// The refusal, or [`DONE`].
pub async fn outcome(world: &World, request: &Value) -> String {
    let (status, reply) = world.post(ROUTE, request).await;
    let done = if request["action"] == "reboot" { "rebooted" } else { "terminated" };
    let is_done = reply["refused"].is_null() && request["reserve"].is_null();
    assert_eq!((status, reply[done] == true), (200, is_done), "{reply}");
    reply["refused"].as_str().unwrap_or(DONE).to_owned()
}

pub async fn ask(world: &World, n: usize) -> String {
    outcome(world, &json!({"id": id(n), "why": "silent for 3m"})).await
}

pub async fn reboot(world: &World, n: usize) -> String {
    outcome(world, &json!({"id": id(n), "action": "reboot"})).await
}

async fn rehearse(world: &World, n: usize) -> String {
    outcome(world, &json!({"id": id(n), "dry_run": true})).await
}

fn terminated(world: &World) -> Vec<String> {
    world.account().terminations.iter().map(|call| call.id.clone()).collect()
}

pub async fn history(world: &World, n: usize) -> Value {
    world.get(&format!("/v1/instances/{}/history", id(n))).await.1["history"].take()
}

/// A dry run and a real request are both refused, EC2 is not told, and the history says why.
async fn assert_refused(world: &World, refusal: &str) {
    assert_eq!([rehearse(world, 0).await, ask(world, 0).await], [refusal; 2]);
    assert_eq!(world.account().calls("TerminateInstances"), 0, "{refusal}");
    assert!(history(world, 0).await.to_string().contains(refusal), "{refusal}");
}

#[tokio::test]
async fn a_hung_instance_is_terminated_and_exists_until_ec2_says_otherwise() {
    let world = repairable(1).await;
    world.account().suspended.insert("workers".to_owned(), vec!["AZRebalance".to_owned()]);
    assert_eq!(ask(&world, 0).await, DONE);
    assert_eq!(world.account().terminations, [Termination { id: id(0), force: true, skip_os_shutdown: true }]);
    assert_eq!(world.verdict(0).await, PRESENT);
    let asked = &history(&world, 0).await[1];
    assert_eq!([&asked["what"], &asked["cause"], &asked["source"]], ["repair asked for", "silent for 3m", "mark"]);

    world.account().instance(0).state = "terminated";
    world.sweep().await;
    assert_eq!(world.answer(0).await["cause"], "repair");
}

#[tokio::test]
async fn what_ec2_says_just_then_can_refuse_although_the_table_would_allow() {
    fn tag(account: &mut Account, key: &str, value: &str) {
        account.instance(0).tags.insert(key.to_owned(), value.to_owned());
    }
    fn suspend(account: &mut Account, process: &str) {
        account.suspended.insert("workers".to_owned(), vec!["AZRebalance".to_owned(), process.to_owned()]);
    }
    type Change = fn(&mut Account);
    let cases: [(&str, Change); 20] = [
        ("managed", |account| account.instance(0).is_managed = true),
        ("suspended", |account| suspend(account, "Launch")),
        ("suspended", |account| suspend(account, "Terminate")),
        ("suspended", |account| suspend(account, "HealthCheck")),
        ("suspended", |account| suspend(account, "ReplaceUnhealthy")),
        ("ec2_failed", |account| _ = account.failing.insert("DescribeAutoScalingGroups", ("AccessDenied", 0))),
        ("no_replacement", |account| {
            account.members.clear();
            tag(account, "aws:autoscaling:groupName", "deleted");
        }),
        ("other_cluster", |account| account.instance(0).cluster = "staging".to_owned()),
        ("other_cluster", |account| account.instance(0).cluster.clear()),
        ("other_cluster", |account| tag(account, "kubernetes.io/cluster/staging", "owned")),
        ("other_cluster", |account| {
            account.instance(0).cluster.clear();
            tag(account, "kubernetes.io/cluster/prod", "shared");
        }),
        ("no_replacement", |account| {
            account.members.clear();
            tag(account, "eks:nodegroup-name", "detached-from");
        }),
        ("not_running", |account| account.instance(0).state = "stopped"),
        ("not_running", |account| account.instance(0).state = "pending"),
        ("already_leaving", |account| account.instance(0).state = "shutting-down"),
        ("already_leaving", |account| account.instance(0).state = "terminated"),
        ("too_young", |account| account.instance(0).launched_at = None),
        ("zone_shifted", |account| account.autoshifts.push(ZONES[0].1)),
        ("zone_shifted", |account| _ = account.failing.insert("ListZonalShifts", ("AccessDeniedException", 0))),
        ("ec2_failed", |account| _ = account.failing.insert("DescribeInstances", ("UnauthorizedOperation", 0))),
    ];
    for (refusal, change) in cases {
        let world = repairable(1).await;
        change(&mut world.account());
        assert_refused(&world, refusal).await;
    }
}

#[tokio::test]
async fn an_instance_is_left_alone_for_its_first_ten_minutes() {
    let world = repairable(1).await;
    world.account().instance(0).launched_at = Some(world.now() - Span::minutes(10));
    assert_refused(&world, "too_young").await;
    world.advance(Span::seconds(1));
    assert_eq!(ask(&world, 0).await, DONE);
}

#[tokio::test]
async fn a_node_pool_replaces_an_instance_but_a_group_does_not_replace_one_in_standby() {
    let world = repairable(2).await;
    world.account().enrol(0, "Standby");
    world.account().members.remove(&id(1));
    world.account().instance(1).tags.insert("karpenter.sh/nodepool".to_owned(), "default".to_owned());
    world.sweep().await;
    assert_refused(&world, "no_replacement").await;
    assert_eq!(ask(&world, 1).await, DONE);
}

#[tokio::test]
async fn a_stale_zone_refuses_and_a_fresh_one_does_not() {
    let world = repairable(2).await;
    world.account().impaired.insert(0);
    world.sweep_for(6).await;
    world.account().impaired.clear();
    assert_refused(&world, "zone_stale").await;
    assert_eq!(ask(&world, 1).await, DONE);
}

#[tokio::test]
async fn an_open_breaker_refuses() {
    let world = repairable(8).await;
    world.account().forget(4..8);
    world.sweep().await;
    assert_refused(&world, "breaker_open").await;
}

#[tokio::test]
async fn a_cluster_that_is_not_named_gets_nothing_and_a_probe_says_so() {
    let world = repairable(1).await;
    world.account().instance(0).cluster = "staging".to_owned();
    let probe = json!({"id": "", "dry_run": true});
    for request in [&json!({"id": id(0)}), &probe] {
        assert_eq!(world.post("/v1/clusters/staging/repairs", request).await.1["refused"], "not_enabled");
    }
    let (_, allowed) = world.post(ROUTE, &probe).await;
    assert_eq!([&allowed["terminated"], &allowed["refused"]], [&json!(false), &Value::Null]);
    assert!(terminated(&world).is_empty());
}

#[tokio::test]
async fn a_malformed_or_made_up_request_terminates_and_stores_nothing() {
    let world = repairable(1).await;
    world.table.take_calls();
    for request in [json!({"id": ""}), json!({"id": "i-*"}), json!({"id": id(0), "dryRun": true})] {
        assert_eq!(world.post(ROUTE, &request).await.0, 400, "{request}");
    }
    assert_eq!(ask(&world, 9).await, "unknown_instance");
    assert_eq!(rehearse(&world, 0).await, DONE);
    world.account().failing.insert("DescribeInstances", ("UnauthorizedOperation", 0));
    assert_eq!(ask(&world, 9).await, "ec2_failed");
    assert!(terminated(&world).is_empty() && !world.table.take_calls().iter().any(proxy::Call::is_write));
}

#[tokio::test]
async fn an_option_in_the_query_stops_every_write() {
    let world = repairable(1).await;
    world.table.take_calls();
    for (route, body) in [
        (ROUTE, json!({"id": id(0)})),
        ("/v1/marks", json!({"ids": [id(0)], "by": "test"})),
        ("/v1/clusters/prod/marks", json!({"ids": [id(0)], "by": "test"})),
        ("/v1/clusters/prod/notes", json!({"notes": [{"id": id(0), "node_name": "node"}]})),
    ] {
        let (status, problem) = world.post(&format!("{route}?dry_run=true"), &body).await;
        assert!(status == 400 && problem["detail"].to_string().contains("dry_run=true"), "{route}: {problem}");
    }
    assert!(terminated(&world).is_empty() && world.table.take_calls().is_empty());
}

#[tokio::test]
async fn an_id_from_elsewhere_is_not_taken_for_a_local_instance() {
    let world = repairable(1).await;
    let arn = |region: &str, account: &str| format!("arn:aws:ec2:{region}:{account}:instance/{}", id(0));
    for foreign in [arn("eu-west-1", ACCOUNT), arn(REGION, "444455556666"), arn("", "")] {
        assert_eq!(world.post(ROUTE, &json!({"id": foreign})).await.0, 400, "{foreign}");
        let (_, marked) = world.post("/v1/marks", &json!({"ids": [foreign], "by": "test"})).await;
        assert_eq!(marked["answers"][0]["reason"], "invalid_id");
        let note = json!({"notes": [{"id": foreign, "node_name": "node"}]});
        assert_eq!(world.post("/v1/clusters/prod/notes", &note).await.1["noted"], 0);
    }
    assert_eq!(world.post(ROUTE, &json!({"id": format!("aws:///eu-west-1a/{}", id(0))})).await.0, 400);
    assert_eq!((terminated(&world).len(), world.verdict(0).await), (0, PRESENT.to_owned()));
    for local in [arn(REGION, ACCOUNT).to_uppercase(), format!("aws:///{}/{}", ZONES[0].0, id(0))] {
        assert_eq!(outcome(&world, &json!({"id": local, "dry_run": true})).await, DONE);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_requests_never_pass_the_budget_which_returns_after_an_hour() {
    let world = repairable(10).await;
    let outcomes = futures::future::join_all((0..10).map(|n| ask(&world, n))).await;
    let refused: Vec<usize> = (0..10).filter(|&n| outcomes[n] == "over_budget").collect();
    assert_eq!((terminated(&world).len(), refused.len()), (3, 7), "{outcomes:?}");

    world.advance(Span::minutes(59));
    world.sweep().await;
    assert_eq!([rehearse(&world, refused[0]).await, ask(&world, refused[0]).await], ["over_budget"; 2]);
    world.sweep().await;
    assert_eq!(ask(&world, refused[0]).await, DONE);
}

#[tokio::test]
async fn a_budget_that_cannot_be_read_counts_as_used_up_for_an_hour() {
    let world = repairable(1).await;
    let item = json!({"pk": {"S": "repairs"}, "sk": {"S": "prod"}, "format": {"N": "1"}, "body": {"S": "?"}});
    raw(&world, "PutItem", json!({ "Item": item })).await;
    assert_refused(&world, "over_budget").await;
    world.advance(Span::hours(1));
    world.sweep().await;
    assert_eq!(ask(&world, 0).await, DONE);
}

#[tokio::test]
async fn nothing_is_terminated_unless_the_budget_and_the_history_are_stored_first() {
    for key in ["repairs", "instances/"] {
        let world = repairable(1).await;
        world.table.inject(move |call| (call.is_write() && call.touches(key)).then_some(proxy::Fault::Deny));
        assert_eq!(world.post(ROUTE, &json!({"id": id(0)})).await.0, 503);
        assert_eq!(world.account().calls("TerminateInstances"), 0);
    }
}

#[tokio::test]
async fn a_termination_whose_reply_was_lost_is_reported_when_asked_again_and_counted_once() {
    let world = repairable(4).await;
    inject(&world, "TerminateInstances", Fault::Body(String::new()));
    assert_eq!(ask(&world, 0).await, "ec2_failed");
    world.account().faults.clear();
    for (n, expected) in [(0, DONE), (1, DONE), (2, DONE), (0, DONE), (3, "over_budget")] {
        assert_eq!(ask(&world, n).await, expected, "{n}");
    }
    assert_eq!(terminated(&world), [0, 1, 2].map(id));
    world.sweep().await;
    assert_eq!(world.answer(0).await["cause"], "repair");
}

#[tokio::test]
async fn a_throttled_call_is_retried_and_keeps_its_place_in_the_budget() {
    let world = repairable(3).await;
    inject(&world, "TerminateInstances", Fault::Fail("RequestLimitExceeded".to_owned()));
    assert_eq!(ask(&world, 0).await, "ec2_failed");
    inject(&world, "TerminateInstances", Fault::Throttle(1));
    for n in [1, 2, 0] {
        assert_eq!(ask(&world, n).await, DONE);
    }
}

#[tokio::test]
async fn protection_and_denial_are_reported_cost_no_budget_and_are_not_blamed() {
    let world = repairable(7).await;
    for n in 0..3 {
        world.account().instance(n).is_protected = true;
        assert_eq!(ask(&world, n).await, "protected");
    }
    inject(&world, "TerminateInstances", Fault::Fail("UnauthorizedOperation".to_owned()));
    assert_eq!([rehearse(&world, 3).await, ask(&world, 3).await], ["denied"; 2]);
    world.account().faults.clear();
    for n in 4..7 {
        assert_eq!(ask(&world, n).await, DONE);
    }
    world.announce(0, "terminated").await;
    assert_eq!(world.answer(0).await["cause"], Value::Null);
}

#[tokio::test]
async fn a_xen_type_is_terminated_by_force_alone() {
    let world = repairable(1).await;
    world.account().instance(0).is_xen = true;
    assert_eq!(ask(&world, 0).await, DONE);
    assert_eq!(world.account().terminations, [Termination { id: id(0), force: true, skip_os_shutdown: false }]);
}

#[tokio::test]
async fn another_controllers_termination_is_forced_only_once_it_is_stuck_and_keeps_its_cause() {
    let world = repairable(1).await;
    world.account().instance(0).state = "shutting-down";
    world.account().instance(0).reason = Some("Client.UserInitiatedShutdown".to_owned());
    world.announce(0, "shutting-down").await;
    world.sweep_for(5).await;
    assert_refused(&world, "already_leaving").await;
    world.sweep().await;
    assert_eq!(ask(&world, 0).await, DONE);
    assert_eq!(world.answer(0).await["cause"], "terminate_call");
}

#[tokio::test]
async fn instances_that_stick_in_their_repair_are_forced_again_and_hold_no_budget_for_it() {
    let world = repairable(4).await;
    for _ in 0..3 {
        for n in 0..3 {
            assert_eq!(ask(&world, n).await, DONE);
        }
        world.sweep().await;
        world.advance(Span::minutes(25));
        world.sweep().await;
    }
    assert_eq!((ask(&world, 3).await.as_str(), terminated(&world).len()), (DONE, 10));
}

#[tokio::test]
async fn another_clusters_history_gets_the_refusal_but_not_the_callers_words() {
    let world = repairable(1).await;
    world.account().instance(0).cluster = "staging".to_owned();
    assert_refused(&world, "other_cluster").await;
    assert!(!history(&world, 0).await.to_string().contains("silent for 3m"));
}

#[tokio::test]
async fn requests_cannot_push_the_rest_out_of_the_history() {
    let world = repairable(1).await;
    world.account().instance(0).is_protected = true;
    for _ in 0..20 {
        world.advance(Span::seconds(1));
        ask(&world, 0).await;
    }
    let sources = each(&history(&world, 0).await, "source");
    assert_eq!((sources.len(), &sources[0]), (7, &json!("sweep")));
}
