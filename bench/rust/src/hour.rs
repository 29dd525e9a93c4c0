//! One hour in the life of an account, with every request to AWS and to the table counted.

use std::collections::{BTreeMap, BTreeSet};

use rollcall_core::{Span, schedule::Trigger};
use rollcall_testkit::{
    World,
    events::{self, EC2, GROUP},
    id,
};
use serde_json::{Value, json};

use crate::{agent::Agent, usage::Usage, verdict};

/// How long an instance takes to shut down, during which agents poll every 2 seconds and not every 10.
const SHUTDOWN_SECONDS: usize = 60;

#[derive(Default, Clone, Copy)]
pub struct Fleet {
    pub clusters: usize,
    pub nodes_per_cluster: usize,
    /// Long-lived instances that are in no cluster.
    pub untagged: usize,
}

impl Fleet {
    pub fn nodes(self) -> usize {
        self.clusters * self.nodes_per_cluster
    }

    pub fn replaced_a_day(self) -> usize {
        self.nodes() / 5
    }
}

#[derive(Default)]
pub struct Hour {
    pub fleet: Fleet,
    pub aws_calls: BTreeMap<String, usize>,
    pub ingest: Usage,
    pub reconcile: Usage,
    pub marks: Usage,
    /// One mirror's polls, by the seconds between them.
    pub polls: BTreeMap<usize, Usage>,
    /// One mirror's hourly listing.
    pub relist: Usage,
    /// All that each of a cluster's two replicas asks. The second finds its notes and marks already stored.
    pub agents: [Usage; 2],
    /// The part of that which is notes.
    pub notes: [Usage; 2],
    /// What both replicas send to record one recovery.
    pub record: Usage,
    /// The CloudWatch series that had data.
    pub series: BTreeSet<String>,
    /// One sweep that reads every record, as each does in a new process or while an instance is missing.
    pub sweep_without_memory: Usage,
}

fn launch(world: &World, n: usize, clusters: usize) {
    let mut account = world.account();
    account.launch([n]);
    let instance = account.instance(n);
    instance.cluster = format!("cluster-{}", n % clusters);
    (instance.instance_type, instance.launched_at) = (Some("m6i.2xlarge".to_owned()), Some(world.now()));
    instance.address = Some(format!("10.{}.{}.{}", n >> 16, n >> 8 & 255, n & 255));
    account.members.insert(id(n), (format!("group-{}", n % (clusters * 3)), "InService"));
}

/// A world after a week of churn. Returns it with its oldest live instance's number.
async fn settled_world(fleet: Fleet) -> (World, usize) {
    let (world, clusters, dead) = (World::new().await, fleet.clusters, 7 * fleet.replaced_a_day());
    (0..dead + fleet.nodes()).for_each(|n| launch(&world, n, clusters));
    for n in (1_000_000..).take(fleet.untagged) {
        launch(&world, n, clusters);
        world.account().instance(n).cluster.clear();
        world.account().members.remove(&id(n));
    }
    (0..dead).for_each(|n| world.account().instance(n).state = "terminated");
    let resources = |kind, count| {
        (0..count).map(|n| json!({"id": format!("{kind}-{n:017}"), "tags": {"n": n.to_string()}})).collect()
    };
    world.account().subnets = serde_json::from_value(resources("subnet", clusters * 6)).unwrap();
    world.account().security_groups = serde_json::from_value(resources("sg", clusters * 25)).unwrap();
    assert!(world.sweep().await.complete);
    world.account().forget(0..dead);
    world.advance(Span::minutes(1));
    world.account().calls.clear();
    Usage::default().charge(&world, &Value::Null);
    (world, dead)
}

/// One of the eight steps that replace instance `old` with `new`.
async fn replace(world: &World, hour: &mut Hour, step: usize, old: usize, new: usize) {
    let now = world.now();
    let mut event = match step {
        0 => {
            launch(world, new, hour.fleet.clusters);
            events::state(&id(new), "pending", now)
        }
        1 => events::state(&id(new), "running", now),
        2 => events::launched(&id(new), EC2, GROUP, now),
        3 => return drop(hour.marks.charge(world, &world.mark(old).await)),
        4 => events::terminate_hook(&id(old), EC2, now),
        5 => events::state(&id(old), "shutting-down", now),
        6 => {
            world.account().instance(old).state = "terminated";
            world.account().members.remove(&id(old));
            events::state(&id(old), "terminated", now)
        }
        _ => events::activity("EC2 Instance Terminate Successful", &id(old), GROUP, EC2, now),
    };
    // Real causes run to a few hundred characters, and histories are billed by size.
    event["detail"]["Cause"] = "x".repeat(350).into();
    hour.series.extend(hour.ingest.charge(world, &world.send(&event).await));
}

/// Instance `n` is taken by a Spot interruption, with its pods still on it.
async fn meter_recovery(world: &World, agents: &mut [Agent<'_>; 2], n: usize) -> Usage {
    world.send(&events::warning(&id(n), "EC2 Spot Instance Interruption Warning", world.now())).await;
    world.announce(n, "terminated").await;
    Usage::default().charge(world, &Value::Null);
    for agent in &mut *agents {
        agent.run_pods(n);
    }
    for _ in 0..300 {
        for agent in &mut *agents {
            agent.tick().await;
        }
        world.advance(Span::seconds(1));
    }
    let (_, listed) = world.get(&format!("/v1/recoveries?instance={}", id(n))).await;
    let recovery = &listed["recoveries"][0];
    assert!(recovery["stage"] == "recovered" && recovery["pods"][19]["ready_at"].is_string(), "{listed}");
    let mut usage = agents[0].records;
    usage += agents[1].records;
    usage
}

/// The second of the hour at which a step is due, given how many there are.
fn second_of(step: usize, steps: usize) -> usize {
    let spread = |step| 3600 * step / steps;
    if step % 8 < 6 { spread(step) } else { (spread(step / 8 * 8 + 5) + SHUTDOWN_SECONDS).min(3599) }
}

pub async fn meter(fleet: Fleet) -> Hour {
    let ((world, oldest), clusters) = (settled_world(fleet).await, fleet.clusters);
    let mut hour = Hour { fleet, ..Hour::default() };
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let now = text(&world.get("/v1/changes").await.1["cursor"]).unwrap();
    let mut cursors = [(1, now.clone()), (5, now)];
    let nodes = (oldest..oldest + fleet.nodes()).filter(|n| n.is_multiple_of(clusters));
    let first = Agent::settled(&world, "cluster-0", nodes.clone()).await;
    let mut agents = [first, Agent::settled(&world, "cluster-0", nodes).await];

    let mut next = Some(String::new());
    while let Some(cursor) = next {
        let (_, page) = world
            .get(&format!("/v1/instances?cluster=cluster-0&unclustered=true&untagged=false&gone=true{cursor}"))
            .await;
        hour.relist.charge(&world, &page);
        next = text(&page["next"]).map(|cursor| format!("&cursor={cursor}"));
    }

    let steps = fleet.replaced_a_day().div_ceil(24) * 8;
    for second in 0..3600 {
        for step in (0..steps).filter(|&step| second_of(step, steps) == second) {
            let old = oldest + step / 8;
            replace(&world, &mut hour, step % 8, old, old + fleet.nodes()).await;
            for agent in agents.iter_mut().filter(|_| old.is_multiple_of(clusters)) {
                match step % 8 {
                    2 => agent.gain_node(old + fleet.nodes()),
                    3 => agent.begin_losing_node(old).await,
                    _ => {}
                }
            }
        }
        for agent in &mut agents {
            agent.tick().await;
        }
        if second % 60 == 0 {
            world.account().subnets[0].available_ips = i32::try_from(second).ok();
            let reconciled = world.reconcile(Trigger { tick: true, force: false }).await;
            assert!(reconciled.report.complete, "{reconciled:?}");
            hour.series.extend(hour.reconcile.charge(&world, &json!(reconciled)));
            for _ in 0..clusters {
                assert_eq!(world.post("/v1/subnets/select", &json!({"terms": [{"tags": {"n": "1"}}]})).await.0, 200);
            }
            // These only show that queries cause no call to EC2. The billed mirrors make none.
            Usage::default().charge(&world, &Value::Null);
        }
        for (interval, cursor) in cursors.iter_mut().filter(|(interval, _)| second % *interval == 0) {
            let (_, reply) = world.get(&format!("/v1/changes?cluster=cluster-0&untagged=false&cursor={cursor}")).await;
            *cursor = text(&reply["cursor"]).unwrap();
            hour.polls.entry(*interval).or_default().charge(&world, &reply);
        }
        world.advance(Span::seconds(1));
    }
    assert!(!agents[0].has_node(oldest.next_multiple_of(clusters)), "the agent fences what is terminated");
    (hour.agents, hour.notes) = (agents.each_ref().map(|it| it.usage), agents.each_ref().map(|it| it.notes));
    hour.aws_calls = world.account().calls.clone();
    hour.sweep_without_memory.charge(&world, &json!(world.sweep().await));
    let survivor = (oldest + fleet.nodes() / 2).next_multiple_of(clusters);
    hour.record = meter_recovery(&world, &mut agents, survivor).await;
    hour
}

pub fn compare_calls(alone: &Hour, shared: &Hour) {
    println!("Rollcall's own calls an hour");
    for hour in [alone, shared] {
        println!("  {} of {} nodes: {:?}", hour.fleet.clusters, hour.fleet.nodes_per_cluster, hour.aws_calls);
    }
    let is_same = |action| shared.aws_calls[action] == alone.aws_calls[action];
    verdict(
        "those for subnets and security groups do not grow with clusters or queries",
        is_same("DescribeSubnets") && is_same("DescribeSecurityGroups"),
    );
}
