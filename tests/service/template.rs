//! `template.yaml` agrees with the code.

use std::collections::BTreeSet;

use rollcall_core::{Cause, Clue, Observation, Settings, State, history::Source, repair::Policy};
use rollcall_testkit::{World, events, fleet, id, proxy::Fault};
use serde_json::{Value, json};

use crate::{format::raw, in_repository, repairs};

/// The template, with each short-form function as `{"!Name": …}`.
fn template() -> Value {
    let text = std::fs::read_to_string(in_repository("template.yaml")).unwrap();
    json!(serde_norway::from_str::<serde_norway::Value>(&text).unwrap())
}

/// A property's value in a stack with the public API.
fn when_public(value: &Value) -> &Value {
    if value["!If"][0] == "IsPublic" { &value["!If"][1] } else { value }
}

/// A string, or a reference as `!Sub` would write it.
fn spelled(value: &Value) -> String {
    match when_public(value) {
        Value::Object(reference) => format!("${{{}}}", text(reference.values().next().unwrap())),
        literal => text(literal).to_owned(),
    }
}

fn resources_of(kind: &str) -> Vec<Value> {
    let template = template();
    let resources = template["Resources"].as_object().unwrap().values();
    resources.filter(|resource| resource["Type"] == kind).map(|resource| resource["Properties"].clone()).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[tokio::test]
async fn local_modes_table_has_the_templates_shape() {
    let world = World::new().await;
    let declared = &resources_of("AWS::DynamoDB::Table")[0];
    let local = &raw(&world, "DescribeTable", json!({})).await["Table"];
    for path in [
        "/AttributeDefinitions",
        "/KeySchema",
        "/LocalSecondaryIndexes/0/IndexName",
        "/LocalSecondaryIndexes/0/KeySchema",
        "/LocalSecondaryIndexes/0/Projection",
    ] {
        assert_eq!(declared.pointer(path).unwrap(), local.pointer(path).unwrap(), "{path}");
    }
    let expiry = raw(&world, "DescribeTimeToLive", json!({})).await;
    assert_eq!(
        text(&declared["TimeToLiveSpecification"]["AttributeName"]),
        text(&expiry["TimeToLiveDescription"]["AttributeName"])
    );
}

#[test]
fn every_setting_is_a_parameter_with_the_same_default() {
    let template = template();
    let variables = &template["Globals"]["Function"]["Environment"]["Variables"];
    for (name, default) in Settings::default().describe().into_iter().chain(Policy::default().describe()) {
        assert_eq!(template["Parameters"][text(&variables[&name]["!Ref"])]["Default"], default, "{name}");
    }
}

#[test]
fn every_route_is_deployed_behind_iam() {
    let routes = resources_of("AWS::ApiGatewayV2::Route");
    assert!(routes.iter().all(|route| route["AuthorizationType"] == "AWS_IAM"));
    let deployed: BTreeSet<String> = routes.iter().map(|route| text(&route["RouteKey"]).to_owned()).collect();

    let document = json!(rollcall_service::routes::openapi());
    let declared = document["paths"].as_object().unwrap().iter().map(|(path, item)| {
        let method = item.as_object().unwrap().keys().next().unwrap().to_uppercase();
        format!("{method} {}", path.replace("/history", "").replace("/console", "").replace("{id}", "{id+}"))
    });
    assert_eq!(deployed, declared.collect());

    let private = &resources_of("AWS::Serverless::Api")[0];
    assert_eq!(private["Auth"]["DefaultAuthorizer"], "AWS_IAM");
    let paths = private["DefinitionBody"]["paths"].as_object().unwrap().iter();
    let served = paths.flat_map(|(path, item)| {
        item.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    assert_eq!(deployed, served.collect());
}

/// Each is a namespace, a name, and then its dimensions' names and values, as a dashboard lists them.
fn named_metrics() -> BTreeSet<Vec<String>> {
    let body = &resources_of("AWS::CloudWatch::Dashboard")[0]["DashboardBody"]["!Sub"];
    let variables = body[1].as_object().unwrap().iter();
    let body = variables
        .fold(text(&body[0]).to_owned(), |body, (name, value)| body.replace(&format!("${{{name}}}"), &spelled(value)));
    let dashboard: Value = serde_json::from_str(&body).unwrap();
    let charts = crate::each(&dashboard["widgets"], "properties");
    let rows =
        charts.iter().flat_map(|chart| serde_json::from_value::<Vec<Vec<String>>>(chart["metrics"].clone()).unwrap());
    // `...` stands for the start of the row before.
    let charted = rows.scan(Vec::new(), |last: &mut Vec<String>, row| {
        *last = if row[0] == "..." { [&last[..=last.len() - row.len()], &row[1..]].concat() } else { row };
        Some(last.clone())
    });

    let alarms = resources_of("AWS::CloudWatch::Alarm");
    let alarmed = alarms.iter().map(|alarm| {
        let mut metric = vec![text(&alarm["Namespace"]).to_owned(), spelled(&alarm["MetricName"])];
        for dimension in when_public(&alarm["Dimensions"]).as_array().unwrap() {
            metric.extend([spelled(&dimension["Name"]), spelled(&dimension["Value"])]);
        }
        metric
    });
    charted.chain(alarmed).collect()
}

async fn lose_one_instance_to_each_cause(world: &World) {
    let at = world.now();
    for (n, cause) in (100..).zip(Cause::KNOWN.iter().copied().map(Some).chain([None])) {
        let clue = Observation::Explained(Clue { at, source: Source::Event, cause, caller: None });
        let proposals = vec![Observation::State { at, state: State::new("terminated") }.into(), clue.into()];
        world
            .service
            .table
            .update(&[(id(n).parse().unwrap(), proposals)], Settings::default().tombstone_ttl)
            .await
            .remove(0)
            .unwrap();
    }
    world.sweep_for(7).await;
}

#[tokio::test]
async fn the_metrics_that_alarms_and_the_dashboard_name_are_those_emitted() {
    let world = repairs::repairable(1).await;
    world
        .account()
        .faults
        .insert("TerminateInstances".to_owned(), fleet::Fault::Fail("UnauthorizedOperation".to_owned()));
    repairs::ask(&world, 0).await;
    world.account().faults.clear();
    repairs::reboot(&world, 0).await;
    for n in [0, 99] {
        repairs::ask(&world, n).await;
    }
    world.account().failing.insert("DescribeSubnets", ("UnauthorizedOperation", 0));
    lose_one_instance_to_each_cause(&world).await;
    world.account().launch(1..4);
    world.sweep().await;
    world.account().impaired.insert(1);
    world.sweep_for(7).await;
    let event = events::state(&id(1), "running", world.now());
    let mut foreign = event.clone();
    foreign["account"] = "444455556666".into();
    world.send(&events::batch([&event, &event, &foreign, &json!("?"), &crate::sample("hooks/test.json")])).await;
    world.table.inject(|_| Some(Fault::Deny));
    world.send(&events::batch([&event])).await;
    world.get("/v1/status").await;

    let emitted = world.take_metrics().into_iter().map(|line| {
        let directive = &line["_aws"]["CloudWatchMetrics"][0];
        let name = text(&directive["Metrics"][0]["Name"]);
        assert!(line[name][0].is_number() && line["_aws"]["Timestamp"].is_number(), "{line}");
        let mut metric = vec![text(&directive["Namespace"]).to_owned(), name.to_owned()];
        for dimension in directive["Dimensions"][0].as_array().unwrap().iter().map(text) {
            metric.extend([dimension.to_owned(), text(&line[dimension]).replace("test", "${AWS::StackName}")]);
        }
        metric
    });
    let (own, from_aws): (BTreeSet<_>, BTreeSet<_>) =
        named_metrics().into_iter().partition(|metric| metric[0] == "Rollcall");
    assert_eq!(own, emitted.collect());

    // Only AWS can emit these, so all that can be checked is that they name this stack's resources.
    for metric in from_aws {
        let dimension = [metric[0].as_str(), &metric[2], &metric[3]];
        assert!(
            matches!(
                dimension,
                ["AWS/SQS", "QueueName", "${Queue.QueueName}" | "${DeadLetterQueue.QueueName}"]
                    | ["AWS/ApiGateway", "ApiId", "${Api}"]
            ),
            "{metric:?}"
        );
    }
}

#[tokio::test]
async fn the_reconcile_role_allows_exactly_the_calls_that_a_sweep_makes() {
    let world = World::swept(3).await;
    world.account().enrol(0, "Warmed:Stopped");
    world.account().forget([1]);
    world.sweep_for(2).await;
    assert_eq!(world.account().calls.keys().cloned().collect::<BTreeSet<_>>(), calls_allowed_to("ReconcileRole"));
}

#[tokio::test]
async fn the_repair_role_allows_exactly_the_calls_that_a_repair_makes() {
    let world = repairs::repairable(1).await;
    world.account().calls.clear();
    world.table.take_calls();
    repairs::reboot(&world, 0).await;
    repairs::ask(&world, 0).await;
    assert_eq!(world.account().calls.keys().cloned().collect::<BTreeSet<_>>(), calls_allowed_to("RepairRole"));
    assert!(world.table.take_calls().iter().all(|call| call.operation != "Query"));
}

/// Every statement in a resource, whatever its conditions.
fn statements(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(_) if value["Effect"] == "Allow" => vec![value],
        Value::Object(fields) => fields.values().flat_map(statements).collect(),
        Value::Array(items) => items.iter().flat_map(statements).collect(),
        _ => Vec::new(),
    }
}

/// A statement's actions on anything but the stack's own table, queues, logs, key, roles, API and bulletins.
fn actions_on_the_account(statement: &Value) -> Vec<&str> {
    let action = &statement["Action"];
    let actions = action.as_array().map_or(vec![action], |all| all.iter().collect()).into_iter().map(text);
    let is_own = |action: &str| {
        ["dynamodb:", "sqs:", "logs:", "kms:", "sts:", "events:", "sns:", "execute-api:"]
            .iter()
            .any(|own| action.starts_with(own))
    };
    actions.filter(|action| !is_own(action)).map(|action| action.split_once(':').unwrap().1).collect()
}

fn calls_allowed_to(role: &str) -> BTreeSet<String> {
    statements(&template()["Resources"][role]).into_iter().flat_map(actions_on_the_account).map(str::to_owned).collect()
}

#[test]
fn only_the_repair_role_can_change_anything_and_only_for_the_clusters_named() {
    let template = template();
    assert_eq!(template["Parameters"]["RepairClusters"]["Default"], "");
    assert_eq!(template["Conditions"]["HasRepair"], json!({"!Not": [{"!Equals": [{"!Ref": "RepairClusters"}, ""]}]}));
    assert!(!template.to_string().contains("ManagedPolicyArns"));

    let mut confining_tags = Vec::new();
    for (name, resource) in template["Resources"].as_object().unwrap() {
        let is_reading = |action: &&str| action.starts_with("Describe") || action.starts_with("List");
        for statement in
            statements(resource).into_iter().filter(|it| !actions_on_the_account(it).iter().all(is_reading))
        {
            assert_eq!((name.as_str(), text(&resource["Condition"])), ("RepairRole", "HasRepair"));
            let (tag, clusters) = statement["Condition"]["StringEquals"].as_object().unwrap().iter().next().unwrap();
            assert_eq!(*clusters, json!({"!Split": [",", {"!Ref": "RepairClusters"}]}));
            confining_tags.push(tag.trim_start_matches("aws:ResourceTag/"));
        }
    }
    assert_eq!(confining_tags, ["aws:eks:cluster-name", "eks:eks-cluster-name", "eks:cluster-name"]);
}

#[test]
fn with_a_key_every_functions_role_may_use_it_to_write_its_logs() {
    let policy = &template()["Resources"]["LogsKeyPolicy"]["Properties"];
    let roles = policy["Roles"].as_array().unwrap();
    assert_eq!(roles.len(), resources_of("AWS::Serverless::Function").len());
    let via = &statements(policy)[0]["Condition"]["StringEquals"]["kms:ViaService"];
    assert_eq!(text(&via["!Sub"]), "logs.${AWS::Region}.amazonaws.com");
}

#[tokio::test]
async fn a_quiet_stack_is_charged_only_for_what_its_alarms_need_and_the_age_of_its_sweep() {
    let world = World::swept(3).await;
    world.take_metrics();
    world.sweep_for(3).await;
    let names = world
        .take_metrics()
        .into_iter()
        .map(|line| text(&line["_aws"]["CloudWatchMetrics"][0]["Metrics"][0]["Name"]).to_owned());
    assert_eq!(
        Vec::from_iter(names.collect::<BTreeSet<_>>()),
        ["OverdueRecords", "Stale", "SweepAge", "UnreadableItems"]
    );
}
