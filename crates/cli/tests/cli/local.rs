//! Local mode.

use rollcall_testkit::{aws_environment, events, fleet::ScriptedFleet, http_client, id};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::{outcome, rollcall, stdout_lines};

pub struct Local {
    child: Child,
    pub url: String,
    /// What it printed before it began to listen.
    pub printed: String,
}

impl Local {
    pub async fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (mut lines, mut printed) = (stdout_lines(&mut child), String::new());
        while let Some(line) = lines.next_line().await.unwrap() {
            if let Some((_, url)) = line.split_once("listening on ") {
                return Self { child, url: url.to_owned(), printed };
            }
            printed = printed + &line + "\n";
        }
        panic!("it ended early: {:?}", child.wait_with_output().await);
    }

    pub async fn ask(&self, arguments: &str) -> String {
        outcome(rollcall(arguments).args(["--endpoint", &self.url]), b"").await
    }

    pub async fn post(&self, route: &str, body: &Value) -> (u16, Value) {
        let reply = http_client().post(format!("{}/local/{route}", self.url)).json(body).send().await.unwrap();
        (reply.status().as_u16(), reply.json().await.unwrap())
    }

    /// Kills it, and returns what it wrote to standard error.
    pub async fn stop(mut self) -> String {
        self.child.start_kill().unwrap();
        String::from_utf8(self.child.wait_with_output().await.unwrap().stderr).unwrap()
    }
}

#[tokio::test]
async fn the_stories_replay() {
    let local = Local::start(&mut rollcall("local --listen 127.0.0.1:0 --replay events/stories")).await;
    insta::assert_snapshot!(local.printed);
}

#[tokio::test]
async fn events_are_taken_as_the_function_takes_them_and_a_data_file_survives_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = rollcall("local --listen 127.0.0.1:0 --data");
    command.arg(folder.path().join("rollcall.db"));
    let event = events::state(&id(1), "terminated", rollcall_testkit::START.parse().unwrap());

    let local = Local::start(&mut command).await;
    assert_eq!(events::failures(&local.post("events", &events::batch([&event, &json!("?")])).await.1), [1]);
    assert_eq!(local.post("events", &json!({"hello": 1})).await.0, 400);
    assert!(local.post("reconcile", &json!({})).await.1["detail"].as_str().unwrap().contains("--aws"));
    local.stop().await;

    assert!(Local::start(&mut command).await.ask(&format!("has {}", id(1))).await.contains("terminated"));
}

#[tokio::test]
async fn a_bad_start_names_its_cause() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (arguments, cause) in [
        ("--listen 127.0.0.1:0 --subnet-refresh-interval 30s", "SUBNET_REFRESH_INTERVAL: 30s is below the minimum, 1m"),
        ("--listen 127.0.0.1:0 --data /nonexistent/rollcall.db", "cannot open /nonexistent/rollcall.db"),
        ("--listen 127.0.0.1:0 --replay nowhere", "cannot read nowhere"),
        (&format!("--listen {}", taken.local_addr().unwrap()), "try another --listen"),
    ] {
        let outcome = outcome(&mut rollcall(&format!("local {arguments}")), b"").await;
        assert!(outcome.contains(cause) && outcome.ends_with("[exit 2]\n"), "{outcome}");
    }
}

#[cfg(feature = "ec2")]
#[tokio::test]
async fn with_aws_it_sweeps_on_request_or_by_itself() {
    let aws = ScriptedFleet::start().await;
    aws.account().launch(0..3);
    let start = async |flags: &str| {
        Local::start(rollcall(&format!("local --listen 127.0.0.1:0 --aws {flags}")).envs(aws_environment(aws.url())))
            .await
    };

    let manual = start("--no-schedule --subnet-refresh-interval off").await;
    assert!(manual.ask("status").await.contains("no sweep has completed"));
    assert!(aws.account().calls.is_empty());
    let (status, report) = manual.post("reconcile", &json!({})).await;
    assert_eq!((status, &report["added"], &report["subnets"]["outcome"]), (200, &json!(3), &json!("off")));

    let scheduled = start("--security-group-refresh-interval 10m").await;
    for _ in 0..200 {
        if scheduled.ask(&format!("has {}", id(2))).await.ends_with("[exit 0]\n") {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    panic!("the first sweep never came: {}", scheduled.stop().await);
}

#[cfg(not(feature = "ec2"))]
#[tokio::test]
async fn without_the_feature_aws_says_what_is_missing() {
    let aws = ScriptedFleet::start().await;
    let outcome = outcome(rollcall("local --listen 127.0.0.1:0 --aws").envs(aws_environment(aws.url())), b"").await;
    assert!(outcome.contains("--features ec2") && outcome.ends_with("[exit 2]\n"), "{outcome}");
}

#[tokio::test]
async fn a_web_page_cannot_write_to_it() {
    let local = Local::start(&mut rollcall("local --listen 127.0.0.1:0")).await;
    let event = events::state(&id(1), "terminated", rollcall_testkit::START.parse().unwrap());
    let engine = rollcall_engine::Engine::start(None).await.unwrap();
    for url in [&format!("{}/local/events", local.url), engine.url()] {
        let request = http_client().post(url).header("origin", "https://example.com").body(event.to_string());
        let reply = request.header("content-type", "text/plain").send().await.unwrap();
        assert_eq!((reply.status().as_u16(), reply.headers().get("access-control-allow-origin")), (403, None));
    }
    assert!(local.ask(&format!("has {}", id(1))).await.contains("never_seen"));
}

#[tokio::test]
async fn a_page_that_points_its_own_name_at_loopback_cannot_read_it() {
    let local = Local::start(&mut rollcall("local --listen 127.0.0.1:0")).await;
    for (host, status) in
        [("page.example", 403), ("localhost.example:7070", 403), ("LocalHost:7070", 200), ("[::1]", 200)]
    {
        let reply = http_client().get(format!("{}/v1/instances", local.url)).header("host", host).send().await.unwrap();
        assert_eq!(reply.status(), status, "{host}");
    }
}

/// Each complaint says where its reading ended, so they add up to the work that was done.
#[tokio::test]
async fn cut_lines_are_read_at_most_twice_each_and_lose_no_other() {
    const CUT: usize = 200;
    let file = tempfile::NamedTempFile::new().unwrap();
    let whole = events::state(&id(1), "terminated", rollcall_testkit::START.parse().unwrap());
    std::fs::write(&file, format!("{}{whole}\n", "{\"source\": \"aws.ec2\", \"detail\":\n".repeat(CUT))).unwrap();
    let local = Local::start(rollcall("local --listen 127.0.0.1:0 --replay").arg(file.path())).await;
    assert!(local.ask(&format!("has {}", id(1))).await.contains("terminated"));

    let complaints = local.stop().await;
    let last_line_read = |complaint: &str| complaint.split_once(" at line ")?.1.split(' ').next()?.parse().ok();
    let ends: Vec<usize> = complaints.lines().filter_map(last_line_read).collect();
    assert_eq!(ends.len(), CUT, "{complaints}");
    let lines_read: usize = (1..).zip(ends).map(|(start, end)| end - start).sum();
    assert!(lines_read <= 2 * CUT + 1, "{lines_read} lines were read");
}

#[cfg(feature = "ec2")]
#[tokio::test]
async fn killed_in_a_sweep_it_sweeps_at_once_when_restarted() {
    use rollcall_testkit::fleet::Fault;

    let (aws, folder) = (ScriptedFleet::start().await, tempfile::tempdir().unwrap());
    aws.account().faults.insert("DescribeInstances".to_owned(), Fault::Delay(60_000));
    let start = async |flags: &str| {
        let mut command = rollcall(&format!("local --listen 127.0.0.1:0 --aws{flags} --data"));
        Local::start(command.arg(folder.path().join("rollcall.db")).envs(aws_environment(aws.url()))).await
    };
    let local = start("").await;
    while aws.account().calls("DescribeInstances") == 0 {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    local.stop().await;

    aws.account().faults.clear();
    assert_eq!(start(" --no-schedule").await.post("reconcile", &json!({})).await.1["complete"], true);
}
