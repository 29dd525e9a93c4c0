//! Several stacks in one command.

use axum::{Router, http::HeaderMap, routing::post};
use rollcall_core::{Home, Span};
use rollcall_testkit::{Server, World, aws_environment, events, id};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};

use crate::{
    incidents::{json_in, node},
    outcome, rollcall,
};

const SINCE: &str = "--since 2026-06-09T00:00:00Z";

struct Company {
    /// In 111122223333 and us-west-2, `prod` has 0 and has lost 1.
    west: World,
    /// In 444455556666 and eu-west-1, `shop` has 10 and has lost 11 and then 12.
    europe: (Server, World),
    /// Bound but not listening, so that the port stays ours and refuses connections.
    down: TcpSocket,
}

impl Company {
    async fn new() -> Self {
        let (west, europe) = (World::swept(2).await, World::new().await);
        west.announce(1, "terminated").await;
        europe.account().launch(10..13);
        (10..13).for_each(|n| europe.account().instance(n).cluster = "shop".into());
        europe.sweep().await;
        for n in [11, 12] {
            europe.advance(Span::minutes(1));
            europe.send(&events::state(&id(n), "terminated", europe.now())).await;
        }
        let home = Home { account: Some("444455556666".to_owned()), region: Some("eu-west-1".to_owned()) };
        let api = Server::start(rollcall_service::routes::router(europe.service.clone(), home)).await;
        let down = TcpSocket::new_v4().unwrap();
        down.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        Self { west, europe: (api, europe), down }
    }

    fn both(&self) -> String {
        format!("--endpoint {} --endpoint {}", self.west.api.url, self.europe.0.url)
    }

    fn all(&self) -> String {
        format!("{} --endpoint {}", self.both(), self.down_url())
    }

    fn down_url(&self) -> String {
        format!("http://{}", self.down.local_addr().unwrap())
    }
}

async fn run(arguments: &str) -> String {
    outcome(&mut rollcall(arguments), b"").await
}

fn groups(outcome: &str) -> Vec<String> {
    let group = |group: &Value| format!("{} {}", group["count"], group["name"].as_str().unwrap());
    json_in(outcome)["groups"].as_array().unwrap().iter().map(group).collect()
}

#[tokio::test]
async fn losses_are_merged_and_counted_by_cluster_account_and_region() {
    let company = Company::new().await;
    for (by, expected) in [
        ("cluster", ["2 shop", "1 prod"]),
        ("account", ["2 444455556666", "1 111122223333"]),
        ("region", ["2 eu-west-1", "1 us-west-2"]),
    ] {
        let found = run(&format!("losses {SINCE} --by {by} --json {}", company.both())).await;
        assert_eq!(groups(&found), expected);
        assert!(json_in(&found)["complete"] == true && found.ends_with("[exit 0]\n"), "{found}");
    }
    let alone = run(&format!("losses {SINCE} --by account --json --endpoint {}", company.west.api.url)).await;
    assert_eq!(groups(&alone), ["1 111122223333"]);

    let until = format!("--until {} --json {}", company.europe.1.now(), company.both());
    assert_eq!(json_in(&run(&format!("losses {SINCE} {until}")).await)["total"], 2);
    let listed = json_in(&run(&format!("ls {until}")).await);
    assert_eq!([&listed["answers"][1]["id"], &listed["answers"][1]["region"]], [&id(11), "eu-west-1"]);
    assert!(run(&format!("losses --since 1h {until}")).await.contains("--until must be later"));
}

#[tokio::test]
async fn a_stack_counts_once_however_it_is_named_and_flags_count_on_both_sides_of_the_command() {
    let company = Company::new().await;
    let twin =
        Server::start(rollcall_service::routes::router(company.west.service.clone(), rollcall_testkit::home())).await;
    let (west, europe) = (&company.west.api.url, &company.europe.0.url);
    let flags = format!("--endpoint {west} --endpoint {west}/ --endpoint {}", twin.url);
    let found = run(&format!("--endpoint {europe} losses {SINCE} {flags}")).await;
    assert!(found.starts_with("3 instances went since 2026-06-09T00:00:00Z, in 3 stacks."), "{found}");
}

#[tokio::test]
async fn a_stack_that_is_down_is_named_by_every_command_which_still_prints_the_rest() {
    let company = Company::new().await;
    let nodes = json!([node("dead", Some(11), false), node("elsewhere", Some(99), false)]).to_string();
    for (command, expected) in [
        (format!("losses {SINCE}"), "At least 3 instances went since 2026-06-09T00:00:00Z, in 2 of 3 stacks."),
        ("ls".to_owned(), "444455556666  eu-west-1"),
        (format!("has {}", id(10)), "444455556666  eu-west-1"),
        (format!("has {}", id(99)), "unanswered"),
        (format!("why {}", id(12)), "was terminated"),
        (format!("why {}", id(99)), "one that failed might"),
        ("ghosts".to_owned(), "2 checked, in 2 of 3 stacks: 1 gone, 1 unknown"),
        ("status".to_owned(), "444455556666  eu-west-1"),
        ("doctor".to_owned(), "account 444455556666"),
    ] {
        let found = outcome(&mut rollcall(&format!("{command} {}", company.all())), nodes.as_bytes()).await;
        assert!(
            found.contains(expected) && found.contains(&company.down_url()) && found.ends_with("[exit 2]\n"),
            "{found}"
        );
        assert!(!found.contains("never_seen"), "{found}");
    }
}

#[tokio::test]
async fn an_instance_is_unknown_only_if_every_stack_says_so() {
    let company = Company::new().await;
    let found = run(&format!("has {} {} {} --json {}", id(0), id(10), id(99), company.both())).await;
    let answers = json_in(&found)["answers"].take();
    let said = [0, 1, 2].map(|n| format!("{} {}", answers[n]["reason"], answers[n]["region"]));
    assert_eq!(said, [r#""present" "us-west-2""#, r#""present" "eu-west-1""#, r#""never_seen" null"#]);
    assert!(found.ends_with("[exit 3]\n"), "{found}");
    assert!(run(&format!("why {} {}", id(99), company.both())).await.ends_with("[exit 0]\n"));
}

#[tokio::test]
async fn a_stack_that_never_answers_or_refuses_is_named() {
    let (silent, company) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Company::new().await);
    let refusing = Server::start(Router::new().fallback(async || axum::http::StatusCode::FORBIDDEN)).await;
    let flags = format!("--endpoint http://{} --endpoint {}", silent.local_addr().unwrap(), company.down_url());
    assert!(run(&format!("ls --timeout 100ms {flags}")).await.contains("did not answer within 100ms"));
    let found = run(&format!("ls {} --endpoint {}", company.both(), refusing.url)).await;
    assert!(found.contains(&format!("error: --endpoint {}: GET /v1/instances got 403", refusing.url)), "{found}");
}

#[tokio::test]
async fn a_command_that_takes_one_target_keeps_to_the_timeout_too() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    for command in ["mark i-0123abcd", "watch", "subnets", "security-groups"] {
        let found = run(&format!("{command} --timeout 100ms --endpoint http://{}", silent.local_addr().unwrap())).await;
        assert!(found.contains("did not answer within 100ms") && found.ends_with("[exit 2]\n"), "{command}: {found}");
    }
}

#[tokio::test]
async fn a_cluster_of_the_same_name_in_another_account_has_no_strays_of_this_one() {
    let company = Company::new().await;
    company.europe.1.account().instance(10).cluster = "prod".into();
    company.europe.1.sweep().await;
    let nodes = json!([node("own", Some(0), true)]).to_string();
    let mut command = rollcall(&format!("ghosts --cluster prod --json {}", company.both()));
    assert_eq!(json_in(&outcome(&mut command, nodes.as_bytes()).await)["without_node"], json!([]));
}

#[tokio::test]
async fn a_profile_that_leads_to_another_profiles_stack_is_named() {
    let company = Company::new().await;
    let (aws, config) = (cloud_formation(&company).await, tempfile::NamedTempFile::new().unwrap());
    let keys = "aws_access_key_id = testing\naws_secret_access_key = testing";
    std::fs::write(&config, format!("[profile prod]\n{keys}\n[profile staging]\n{keys}")).unwrap();
    for command in ["discover".to_owned(), format!("losses --stack {GENERATED_NAME}")] {
        let mut command = rollcall(&format!("{command} --profile prod --profile staging --region us-west-2"));
        let found = outcome(command.envs(aws_environment(&aws.url)).env("AWS_CONFIG_FILE", config.path()), b"").await;
        assert!(found.contains("--profile staging --region us-west-2: it leads to the same stack"), "{found}");
    }
}

#[tokio::test]
async fn mark_takes_one_target() {
    let company = Company::new().await;
    assert!(run(&format!("mark {} {}", id(0), company.both())).await.contains("takes one target"));
    assert_eq!(company.west.answer(0).await["reason"], "present");
}

#[tokio::test]
async fn a_targets_file_is_read_as_people_save_it_or_its_bad_line_is_named() {
    let (company, file) = (Company::new().await, tempfile::NamedTempFile::new().unwrap());
    let (west, europe) = (&company.west.api.url, &company.europe.0.url);
    let with = async |text: String| {
        std::fs::write(&file, text).unwrap();
        outcome(rollcall(&format!("losses {SINCE} --targets")).arg(file.path()), b"").await
    };
    let expected = run(&format!("losses {SINCE} {}", company.both())).await;
    assert_eq!(
        with(format!("\u{feff}# Ours\r\n\r\n\t--endpoint\u{a0}'{west}' # west\r\n--endpoint={europe}")).await,
        expected
    );
    for (line, problem) in [
        ("prod,us-east-1", "line 2: unexpected argument"),
        ("--profile prod", "line 2: it has neither"),
        ("--stack 'rollcall", "line 2: a quote is not closed"),
        ("--endpoint ''", "line 2: --endpoint is empty"),
        (&format!("--stack {}", "s".repeat(5000)), "line 2: it is over the limit of 4096 bytes"),
        (&format!("--stack s{}", " --region r --profile p".repeat(40)), "more than 1000 targets"),
    ] {
        let found = with(format!("--endpoint {west}\n{line}")).await;
        assert!(found.contains(problem) && found.ends_with("[exit 2]\n"), "{found}");
    }
    assert!(with("# nothing\n".to_owned()).await.contains("names no target"));
}

const GENERATED_NAME: &str = "StackSet-rollcall-0f1e2d3c";

/// CloudFormation, with a Rollcall on the second page in each region but the one that refuses.
async fn cloud_formation(company: &Company) -> Server {
    let endpoints = [("us-west-2", company.west.api.url.clone()), ("eu-west-1", company.europe.0.url.clone())];
    let describe = async move |headers: HeaderMap, body: String| {
        let signature = headers["authorization"].to_str().unwrap();
        let (region, endpoint) =
            endpoints.iter().find(|it| signature.contains(it.0)).ok_or(axum::http::StatusCode::FORBIDDEN)?;
        let is_first_page = !body.contains("NextToken") && !body.contains(GENERATED_NAME);
        let (name, keys, next) = if is_first_page {
            ("shop", &["Endpoint"][..], "<NextToken>2</NextToken>")
        } else {
            (GENERATED_NAME, &["Endpoint", "ApiArn", "ReconcileFunctionName"][..], "")
        };
        let output =
            |key| format!("<member><OutputKey>{key}</OutputKey><OutputValue>{endpoint}</OutputValue></member>");
        let outputs = keys.iter().map(output).collect::<Vec<_>>().concat();
        let stack =
            format!("<StackId>{region}/{name}</StackId><StackName>{name}</StackName><Outputs>{outputs}</Outputs>");
        let result =
            format!("<DescribeStacksResult><Stacks><member>{stack}</member></Stacks>{next}</DescribeStacksResult>");
        Ok::<_, axum::http::StatusCode>(format!("<DescribeStacksResponse>{result}</DescribeStacksResponse>"))
    };
    Server::start(Router::new().route("/", post(describe))).await
}

#[tokio::test]
async fn discover_finds_generated_names_and_writes_a_file_only_if_it_searched_everywhere() {
    let (company, folder) = (Company::new().await, tempfile::tempdir().unwrap());
    let (aws, file) = (cloud_formation(&company).await, folder.path().join("targets"));
    let run =
        async |arguments: &str| outcome(rollcall(arguments).arg(&file).envs(aws_environment(&aws.url)), b"").await;

    let found = run("discover --region us-west-2 --region ap-south-1").await;
    assert!(found.contains("--region ap-south-1: ") && found.ends_with("[exit 2]\n") && !file.exists(), "{found}");

    run("discover --region us-west-2 --region eu-west-1").await;
    let lines = format!("--stack {GENERATED_NAME} --region us-west-2\n--stack {GENERATED_NAME} --region eu-west-1\n");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), lines);
    assert_eq!(
        groups(&run(&format!("losses {SINCE} --by region --json --targets")).await),
        ["2 eu-west-1", "1 us-west-2"]
    );
}
