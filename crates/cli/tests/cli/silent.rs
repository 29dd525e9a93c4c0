//! A Node that is silent although its instance exists, and what `doctor` says of a cluster.

use rollcall_testkit::{
    World, aws_environment, events,
    fleet::{ScriptedFleet, ZONES},
    id,
};
use serde_json::json;

use crate::{
    ask,
    incidents::{ghosts, json_in, node},
    local::Local,
    outcome, rollcall,
};

async fn run(world: &World, arguments: &str) -> String {
    outcome(&mut ask(world, arguments), b"").await
}

/// The line of `doctor`'s output for one check.
fn check<'a>(outcome: &'a str, name: &str) -> &'a str {
    outcome.lines().find(|line| line.contains(&format!("  {name}  "))).expect(outcome)
}

#[tokio::test]
async fn why_and_ghosts_tell_each_kind_of_silence_and_what_to_do() {
    let world = World::new().await;
    world.account().launch(0..8);
    {
        let mut account = world.account();
        (0..7).for_each(|n| account.instance(n).zone = 0);
        account.instance(1).failed_checks = vec!["system".to_owned(), "instance".to_owned()];
        account.instance(2).failed_checks = vec!["instance".to_owned()];
        account.instance(3).failed_checks = vec!["ebs".to_owned()];
        (account.instance(4).state, account.instance(4).reason) =
            ("stopped", Some("Server.SpotInstanceShutdown".into()));
        (account.instance(5).state, account.instance(5).hibernation) = ("stopped", true);
        account.instance(6).state = "shutting-down";
        account.shifts.push(ZONES[1].1);
    }
    world.sweep().await;
    let mut sentences = Vec::new();
    for n in 0..8 {
        let found = json_in(&ghosts(&world, " --json", &[node("silent", Some(n), false)]).await);
        let sentence = found["not_ready"][0]["explanation"].as_str().unwrap().to_owned();
        assert!(run(&world, &format!("why {}", id(n))).await.contains(&sentence), "{sentence}");
        sentences.push(sentence);
    }
    insta::assert_snapshot!(sentences.join("\n"));

    let many: Vec<_> = (0..3).map(|n| node(&format!("silent-{n}"), Some(n), false)).collect();
    assert!(ghosts(&world, "", &many).await.contains("zone us-west-2a is in trouble"));
}

#[tokio::test]
async fn a_kubelet_that_says_it_is_not_ready_is_quoted_and_not_called_hung() {
    let world = World::swept(1).await;
    let mut unwell = node("unwell", Some(0), false);
    unwell["status"]["conditions"] = json!([{"type": "Ready", "status": "False", "message": "PLEG is not healthy"}]);
    let found = json_in(&ghosts(&world, " --json", &[unwell]).await);
    assert!(found["not_ready"][0]["explanation"].as_str().unwrap().contains("says: PLEG is not healthy"), "{found}");
}

#[tokio::test]
async fn when_ec2_fails_for_one_zone_each_command_names_it_and_the_age_of_what_is_known() {
    let world = World::swept(3).await;
    world.account().impaired.insert(0);
    world.sweep_for(6).await;
    let found = json_in(&ghosts(&world, " --json", &[node("a", Some(0), false), node("b", Some(1), false)]).await);
    let explanation = |n: usize| found["not_ready"][n]["explanation"].as_str().unwrap();
    assert!(explanation(0).starts_with("No sweep has read zone us-west-2a for "), "{found}");
    assert!(explanation(1).starts_with("Its instance is running"), "{found}");
    assert!(run(&world, "status").await.contains("us-west-2a, last read "));

    let doctor = outcome(ask(&world, "doctor").envs(aws_environment(world.aws.url())), b"").await;
    assert!(check(&doctor, "zone").contains("us-west-2a, last read "));
    assert_eq!(check(&doctor, "EC2 agrees").contains("InternalError"), cfg!(feature = "ec2"));
    assert!(!doctor.contains("allow ec2:"), "{doctor}");
}

#[tokio::test]
async fn why_finds_any_name_and_shows_any_code_as_text() {
    let world = World::new().await;
    world.account().launch([0]);
    world.account().instance(0).ipv6_address = Some("2001:db8::7".to_owned());
    world.sweep().await;
    let note = json!({"id": id(0), "node_name": "worker\u{1b}[2J", "cause": "consolidation"});
    world.post("/v1/clusters/prod/notes", &json!({"notes": [note]})).await;
    world.account().instance(0).state = "terminated";
    world.account().instance(0).reason = Some("Client.SomethingNew".to_owned());
    world.sweep().await;
    for name in ["2001:db8:0::7", "node/worker\u{1b}[2J"] {
        let found = run(&world, &format!("why {name}")).await;
        assert!(found.contains("Karpenter's consolidation. EC2's code is Client.SomethingNew."), "{found}");
        assert!(!found.contains('\u{1b}'), "{found}");
    }
}

#[tokio::test]
async fn a_node_with_another_kind_of_provider_id_is_not_said_to_have_none() {
    let world = World::new().await;
    world.account().launch([0]);
    world.account().instance(0).address = Some("10.1.0.1".to_owned());
    world.sweep().await;
    let mut k3s = node("ip-10-1-0-1", None, false);
    k3s["spec"]["providerID"] = "k3s://ip-10-1-0-1".into();
    let found = ghosts(&world, "", &[k3s]).await;
    assert!(found.contains(&format!("its provider ID is not AWS's; its name or address matches {}", id(0))), "{found}");
}

#[tokio::test]
async fn an_instance_that_stays_pending_has_no_node() {
    let world = World::new().await;
    world.account().launch(0..2);
    world.account().instance(1).state = "pending";
    world.sweep().await;
    let claim = json!({"kind": "NodeClaim", "metadata": {"name": "claim"}, "status": {"providerID": id(1)}});
    let found = ghosts(&world, " --cluster prod --json", &[node("known", Some(0), true), claim]).await;
    assert_eq!(json_in(&found)["without_node"][0]["id"], id(1));
}

#[tokio::test]
async fn doctor_names_the_real_cluster_and_says_whether_it_has_repair() {
    let world = World::new().await;
    world.account().launch(0..2);
    world.sweep().await;
    world.send(&events::state(&id(0), "running", world.now())).await;
    world.table.take_calls();

    let typo = run(&world, "doctor --cluster prdo").await;
    assert!(check(&typo, "cluster").contains("some name prod") && check(&typo, "repair").contains("off"), "{typo}");
    assert!(check(&run(&world, "doctor --cluster prod").await, "repair").contains("0 of 3 used"));
    assert!(world.account().terminations.is_empty() && world.table.take_calls().iter().all(|call| !call.is_write()));
}

#[tokio::test]
async fn doctor_says_that_local_mode_has_no_account_and_calls_nothing() {
    let aws = ScriptedFleet::start().await;
    let local = Local::start(&mut rollcall("local --listen 127.0.0.1:0 --replay events/night")).await;
    let found = outcome(rollcall("doctor --endpoint").arg(&local.url).envs(aws_environment(aws.url())), b"").await;
    assert!(found.contains("local mode has no account") && found.ends_with("[exit 0]\n"), "{found}");
    assert!(aws.account().calls.is_empty());
}

#[cfg(feature = "ec2")]
#[tokio::test]
async fn local_mode_repairs_only_for_the_clusters_that_its_environment_names() {
    let aws = ScriptedFleet::start().await;
    aws.account().launch([0]);
    aws.account().enrol(0, "InService");
    aws.account().instance(0).launched_at = rollcall_testkit::START.parse().ok();
    for (clusters, calls) in [("", 0), ("dev, prod", 1)] {
        let mut command = rollcall("local --listen 127.0.0.1:0 --aws --no-schedule");
        let local = Local::start(command.envs(aws_environment(aws.url())).env("REPAIR_CLUSTERS", clusters)).await;
        local.post("reconcile", &json!({})).await;
        let request = rollcall_testkit::http_client().post(format!("{}/v1/clusters/prod/repairs", local.url));
        request.json(&json!({"id": id(0)})).send().await.unwrap().error_for_status().unwrap();
        assert_eq!(aws.account().terminations.len(), calls);
    }
}
