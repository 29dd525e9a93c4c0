//! How a cluster's repairs take turns: by pool, by workload, and when they race.

use rollcall_core::Span;
use rollcall_testkit::{World, id};
use serde_json::{Value, json};

use crate::repairs::{DONE, ROUTE, ask, outcome, repairable};

fn taking(world: &World, n: usize, workload: &str) -> Value {
    json!({"id": id(n), "takes": {"troubled_since": world.now(), "workloads": {workload: 1}}})
}

#[tokio::test]
async fn a_pools_budget_binds_that_pool_alone_and_never_widens_the_clusters() {
    let world = repairable(5).await;
    let mut outcomes = Vec::new();
    for (n, (name, per_hour)) in [("gpu", 1), ("gpu", 1), ("web", 9), ("web", 9), ("web", 9)].into_iter().enumerate() {
        outcomes.push(outcome(&world, &json!({"id": id(n), "pool": {"name": name, "per_hour": per_hour}})).await);
    }
    assert_eq!(outcomes, [DONE, "over_budget", DONE, DONE, "over_budget"]);
}

#[tokio::test]
async fn of_two_racing_repairs_of_one_workload_the_second_must_first_weigh_the_other() {
    let world = repairable(3).await;
    let mut requests = [taking(&world, 0, "db"), taking(&world, 1, "db")];
    let ((_, first), (_, second)) = tokio::join!(world.post(ROUTE, &requests[0]), world.post(ROUTE, &requests[1]));
    let (loser, reply) = if first["terminated"] == true { (1, second) } else { (0, first) };
    assert_eq!([&reply["refused"], &reply["earlier"][0]["instance_id"]], ["workload_busy", &id(1 - loser)]);
    assert_eq!(outcome(&world, &taking(&world, 2, "web")).await, DONE);

    world.advance(Span::seconds(1));
    requests[loser]["weighed_until"] = reply["earlier"][0]["at"].clone();
    assert_eq!(outcome(&world, &requests[loser]).await, DONE);
}

#[tokio::test]
async fn racing_requests_for_protected_instances_leave_the_budget_whole() {
    let world = repairable(6).await;
    for n in 0..3 {
        world.account().instance(n).is_protected = true;
        assert_eq!(futures::future::join_all([n; 3].map(|n| ask(&world, n))).await, ["protected"; 3]);
    }
    for n in 3..6 {
        assert_eq!(ask(&world, n).await, DONE);
    }
}

#[tokio::test]
async fn a_request_too_large_to_keep_is_refused() {
    let world = repairable(1).await;
    let (status, problem) = world.post(ROUTE, &taking(&world, 0, &"w".repeat(401))).await;
    assert_eq!((status, problem["detail"].as_str().unwrap().contains("400 bytes")), (400, true));
}
