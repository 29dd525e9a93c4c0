//! `recoveries`, `why`'s timeline, `pause` and `resume`.

use rollcall_core::Span;
use rollcall_testkit::{World, id};
use serde_json::{Value, json};

use crate::{ask, stdout_lines, transcript};

/// Node `n`'s last heartbeat was now. Each step is given with its seconds from then, and so is its pod's return.
fn recovery(world: &World, n: usize, steps: &[(&str, u32)], ready_after: Option<u32>) -> Value {
    let at = |seconds| world.now() + Span::seconds(seconds);
    let steps = [("last_heartbeat", 0)].iter().chain(steps);
    let steps: Vec<_> = steps
        .map(|&(step, after)| json!({"step": step, "at": at(after), "what": format!("The step {step}.")}))
        .collect();
    let pods = Vec::from_iter(ready_after.map(|after| {
        json!({"namespace": "shop", "name": "web-\u{1b}[2J", "uid": "1", "selector": "",
        "abandoned": false, "down_at": at(0), "ready_at": at(after), "down_seconds": after, "replacement": "web-2"})
    }));
    let (stage, waiting_for) =
        if ready_after.is_some() { ("recovered", None) } else { ("silent", Some("It has not lasted.")) };
    json!({"node": format!("node-{n}"), "instance": id(n), "began_at": at(0), "as_of": at(ready_after.unwrap_or(60)), "stage": stage,
        "waiting_for": waiting_for, "until": waiting_for.map(|_| at(180)), "needs_attention": false, "steps": steps, "pods": pods,
        "ended_at": ready_after.map(at), "pods_omitted": usize::from(n == 0), "volumes": ["pv-1"]})
}

async fn record(world: &World, recoveries: &[Value]) {
    assert_eq!(world.post("/v1/clusters/prod/recoveries", &json!({"recoveries": recoveries})).await.0, 200);
}

#[tokio::test]
async fn the_morning_after() {
    let world = World::swept(3).await;
    world.account().enrol(0, "InService");
    world.account().instance(0).launched_at = Some(world.now() - Span::hours(1));
    world.account().instance(0).console = "\u{1b}[31mOut of memory: Killed process 7 (java)\r\nlogin:".to_owned();
    let repaired = recovery(&world, 0, &[("silent", 50), ("freed", 190)], Some(200));
    let observed = recovery(&world, 1, &[("would_fence", 20)], Some(440));
    let open = recovery(&world, 2, &[("silent", 50)], None);
    world.advance(Span::minutes(3));
    world.post("/v1/clusters/prod/repairs", &json!({"id": id(0), "why": "its kubelet is silent"})).await;
    world.advance(Span::seconds(5));
    world.announce(0, "terminated").await;
    record(&world, &[repaired, observed, open]).await;

    let commands = [
        "recoveries",
        "recoveries --open --json",
        "recoveries --cluster staging",
        "why node-0",
        "why node-0 --console",
        "why node-1",
        "why node-2",
        "why node-2 --console",
    ];
    let shown = transcript(&world, &commands).await;
    // That sentence depends on today's date.
    insta::assert_snapshot!(
        shown.lines().filter(|line| !line.starts_with("If its Node")).collect::<Vec<_>>().join("\n")
    );
}

#[tokio::test]
async fn pausing() {
    let world = World::swept(1).await;
    let commands = [
        "pause --cluster prod --for 2h --reason upgrade\u{1b}[2J",
        "pause --cluster prdo --for 2h",
        "pause --cluster prod --for 0s",
        "pause --cluster prod --for 31d",
    ];
    let mut shown = transcript(&world, &commands).await;
    let checks = transcript(&world, &["status", "doctor", "doctor --cluster prod"]).await;
    shown.extend(checks.lines().filter(|line| line.contains("paused")).flat_map(|line| [line, "\n"]));
    insta::assert_snapshot!(shown + &transcript(&world, &["resume --cluster prod --json"]).await);
}

#[tokio::test]
async fn watching_the_open_ones_shows_each_change_and_their_end() {
    let world = World::new().await;
    world.advance(rollcall_table::Clock::system().now().since(world.now()));
    record(&world, &[recovery(&world, 0, &[], None), recovery(&world, 1, &[], Some(9))]).await;
    let mut child = ask(&world, "recoveries --open --watch --json").spawn().unwrap();
    let mut lines = stdout_lines(&mut child);
    let mut next = async || {
        let line: Value = serde_json::from_str(&lines.next_line().await.unwrap().unwrap()).unwrap();
        format!("{} {}", line["node"], line["stage"])
    };
    assert_eq!(next().await, r#""node-0" "silent""#);
    record(&world, &[recovery(&world, 0, &[], Some(200))]).await;
    assert_eq!(next().await, r#""node-0" "recovered""#);
}
