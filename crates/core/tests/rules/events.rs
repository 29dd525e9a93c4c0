//! Parsing, from the payloads in `events/`.

use std::{collections::BTreeSet, fs, path::PathBuf};

use rollcall_core::{
    Facts, Home, Reason,
    event::{Parsed, parse, parse_text},
};
use serde_json::{Value, json};

use crate::support::merged;

/// Each sample that names an instance: the number in its ID, then its reason and what decides it.
const OBSERVED: [(&str, u8, Reason, &str); 18] = [
    ("samples/ec2-state-change", 0x01, Reason::Present, "running"),
    ("samples/ec2-spot-interruption", 0x02, Reason::Present, "spot_interruption"),
    ("samples/ec2-rebalance-recommendation", 0x03, Reason::Present, "rebalance_recommendation"),
    ("samples/ec2-capacity-reservation-interruption", 0x04, Reason::Present, "capacity_reservation_interruption"),
    ("samples/ec2-interruptible-reservation-interruption", 0x05, Reason::Present, "capacity_reservation_interruption"),
    ("samples/health-scheduled-change", 0x06, Reason::Present, "scheduled_change"),
    ("samples/group-launch-hook", 0x07, Reason::Present, "workers Pending:Wait"),
    ("samples/group-launch-successful", 0x08, Reason::Present, "workers InService us-west-2c"),
    ("samples/group-launch-into-warm-pool", 0x09, Reason::WarmPool, "workers Warmed:Pending:Proceed us-west-2c"),
    ("samples/group-launch-from-warm-pool", 0x0a, Reason::Present, "workers InService us-west-2c"),
    ("samples/group-terminate-hook", 0x0b, Reason::GroupTerminating, "workers Terminating:Wait"),
    ("samples/group-terminate-successful", 0x0c, Reason::GroupTerminating, "workers Terminated us-west-2c"),
    ("samples/group-return-to-warm-pool", 0x0e, Reason::WarmPool, "workers Warmed:Pending:Proceed us-west-2c"),
    ("samples/group-detach-successful", 0x0f, Reason::Present, "us-west-2c"),
    ("samples/cloudtrail-terminate-instances", 0x11, Reason::ShuttingDown, "shutting-down"),
    ("samples/cloudtrail-terminate-in-group", 0x12, Reason::Marked, ""),
    ("hooks/raw", 0x13, Reason::GroupTerminating, "workers Terminating:Wait"),
    ("hooks/through-sns", 0x14, Reason::GroupTerminating, "workers Terminating:Wait"),
];

const IRRELEVANT: [&str; 4] = [
    "samples/group-launch-unsuccessful",
    "samples/group-terminate-unsuccessful",
    "samples/group-detach-unsuccessful",
    "hooks/test",
];

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "..", "..", "events", name].iter().collect()
}

fn sample(name: &str) -> Value {
    serde_json::from_slice(&fs::read(path(name).with_extension("json")).unwrap()).unwrap()
}

/// A sample with one field, named by a JSON pointer, set or added.
fn edited(name: &str, pointer: &str, value: impl Into<Value>) -> Value {
    let mut event = sample(name);
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    event.pointer_mut(parent).unwrap()[key] = value.into();
    event
}

fn home() -> Home {
    Home { account: Some("111122223333".to_owned()), region: Some("us-west-2".to_owned()) }
}

fn parsed(event: &Value) -> Parsed {
    parse(event, &home()).unwrap()
}

fn answers(event: &Value) -> Vec<(String, Facts)> {
    let Parsed::Observed(observations) = parsed(event) else { panic!("nothing observed in {event}") };
    let instances = observations.chunk_by(|a, b| a.0 == b.0);
    instances.map(|said| (said[0].0.to_string(), merged(said.iter().map(|(_, it)| it)).facts())).collect()
}

fn ids(event: &Value) -> Vec<String> {
    answers(event).into_iter().map(|(id, _)| id).collect()
}

fn details(facts: Facts) -> String {
    let (state, lifecycle) = (facts.state.map(|it| it.to_string()), facts.lifecycle.map(|it| it.to_string()));
    let notices = facts.notices.iter().map(|notice| notice.kind.to_string());
    [state, facts.group, lifecycle, facts.zone].into_iter().flatten().chain(notices).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_kind_of_event_gives_its_answer() {
    for (name, number, reason, expected) in OBSERVED {
        let [(id, facts)] = answers(&sample(name)).try_into().unwrap();
        assert_eq!((id, facts.reason, &*details(facts)), (format!("i-0e{number:015x}"), reason, expected), "{name}");
    }
}

#[test]
fn unsuccessful_activities_and_test_messages_say_nothing() {
    for name in IRRELEVANT {
        assert_eq!(parsed(&sample(name)), Parsed::Irrelevant, "{name}");
    }
}

#[test]
fn every_sample_has_an_expected_answer() {
    let files = ["samples", "hooks"].into_iter().flat_map(|folder| fs::read_dir(path(folder)).unwrap());
    let names = OBSERVED.iter().map(|row| row.0).chain(IRRELEVANT);
    assert_eq!(
        files.map(|file| file.unwrap().path()).collect::<BTreeSet<_>>(),
        names.map(|name| path(name).with_extension("json")).collect()
    );
}

#[test]
fn an_envelope_needs_only_its_source_type_time_and_detail() {
    for (name, ..) in OBSERVED.iter().filter(|row| row.0.starts_with("samples/")) {
        let mut bare = sample(name);
        bare.as_object_mut().unwrap().retain(|key, _| ["source", "detail-type", "time", "detail"].contains(&&**key));
        for variant in [bare, edited(name, "/resources", "a string"), edited(name, "/detail/novelty", json!([1]))] {
            assert_eq!(parsed(&variant), parsed(&sample(name)), "{name}");
        }
    }
}

#[test]
fn a_terminate_event_without_a_destination_is_a_termination() {
    let event = edited("samples/group-return-to-warm-pool", "/detail/Destination", Value::Null);
    assert_eq!(answers(&event)[0].1.reason, Reason::GroupTerminating);
}

#[test]
fn kinds_that_are_not_used_say_nothing() {
    for event in [
        edited("samples/ec2-state-change", "/source", "custom.ec2"),
        edited("samples/ec2-state-change", "/detail-type", "EBS Volume Notification"),
        edited("samples/cloudtrail-terminate-instances", "/detail/eventName", "StopInstances"),
        edited("samples/health-scheduled-change", "/detail/service", "RDS"),
        edited("samples/health-scheduled-change", "/detail/eventTypeCategory", "issue"),
        edited("hooks/through-sns", "/Type", "SubscriptionConfirmation"),
    ] {
        assert_eq!(parsed(&event), Parsed::Irrelevant, "{event}");
    }
}

#[test]
fn another_account_or_region_is_foreign_unless_the_table_takes_any() {
    for event in [
        edited("samples/ec2-state-change", "/account", "444455556666"),
        edited("samples/ec2-state-change", "/region", "eu-west-1"),
        edited("hooks/raw", "/AccountId", "444455556666"),
        edited("hooks/through-sns", "/TopicArn", "arn:aws:sns:eu-west-1:111122223333:lifecycle"),
        edited("samples/health-scheduled-change", "/detail/affectedAccount", "444455556666"),
    ] {
        assert_eq!(parsed(&event), Parsed::Foreign, "{event}");
        assert!(matches!(parse(&event, &Home::default()), Ok(Parsed::Observed(_))), "{event}");
    }
}

#[test]
fn healths_backup_of_another_regions_event_is_foreign() {
    let mut event = edited("samples/health-scheduled-change", "/detail/eventRegion", "us-east-1");
    event["detail"]["backupEvent"] = "true".into();
    assert_eq!(parsed(&event), Parsed::Foreign);
}

#[test]
fn health_names_instances_by_id_or_arn_among_other_things() {
    let entities = json!([
        {"entityValue": "i-0000000a"},
        {"entityValue": "vol-0000000b"},
        {"entityValue": "i-0000000c", "status": "RESOLVED"},
        {"entityValue": "arn:aws:ec2:us-west-2:111122223333:instance/i-0000000d", "status": "PENDING"},
    ]);
    let event = edited("samples/health-scheduled-change", "/detail/affectedEntities", entities);
    let warned = answers(&event).into_iter().filter(|(_, facts)| !facts.notices.is_empty());
    assert_eq!(warned.map(|(id, _)| id).collect::<Vec<_>>(), ["i-0000000a", "i-0000000d"]);
}

#[test]
fn a_scheduled_change_ends_with_its_maintenance_in_either_order() {
    let observed = |event: &Value| match parsed(event) {
        Parsed::Observed(observations) => observations.into_iter().map(|(_, it)| it).collect::<Vec<_>>(),
        other => panic!("{other:?}"),
    };
    let mut closed = edited("samples/health-scheduled-change", "/detail/statusCode", "closed");
    closed["time"] = "2026-06-23T18:00:00Z".into();
    let (opened, closed) = (observed(&sample("samples/health-scheduled-change")), observed(&closed));
    assert_eq!(merged(opened.iter().chain(&closed)).facts().notices, []);
    assert_eq!(merged(closed.iter().chain(&opened)).facts().notices, []);
    assert_eq!(merged(&closed).reason(), Reason::NeverSeen, "the end of maintenance is no sign of life");
}

#[test]
fn a_terminate_call_that_failed_or_has_no_response_says_nothing() {
    for event in [
        edited("samples/cloudtrail-terminate-instances", "/detail/errorCode", "Client.DryRunOperation"),
        edited("samples/cloudtrail-terminate-in-group", "/detail/errorCode", "ValidationException"),
        edited("samples/cloudtrail-terminate-instances", "/detail/responseElements", Value::Null),
        edited("samples/cloudtrail-terminate-instances", "/detail/responseElements", json!({"omitted": true})),
    ] {
        assert_eq!(parsed(&event), Parsed::Irrelevant, "{event}");
    }
}

#[test]
fn one_terminate_call_can_mark_many_in_the_callers_name() {
    let request = json!({"autoScalingGroupName": "workers", "instanceIds": ["i-0000000a", "i-0000000b"]});
    let event = edited("samples/cloudtrail-terminate-in-group", "/detail/requestParameters", request);
    assert_eq!(ids(&event), ["i-0000000a", "i-0000000b"]);
    assert_eq!(answers(&event)[1].1.marked_by.as_deref(), event["detail"]["userIdentity"]["arn"].as_str());
}

#[test]
fn a_malformed_event_names_its_kind_and_the_field_at_fault() {
    let state_change = "malformed EC2 Instance State-change Notification";
    for (event, kind, problem) in [
        (edited("samples/ec2-state-change", "/time", "noon"), state_change, r#"time: "noon" is not an RFC 3339 time"#),
        (edited("samples/ec2-state-change", "/detail", json!({})), state_change, "detail: missing field `instance-id`"),
        (edited("samples/ec2-state-change", "/detail/state", ""), state_change, "detail.state: invalid length 0"),
        (
            edited("samples/group-terminate-hook", "/detail/EC2InstanceId", "i-12"),
            "malformed EC2 Instance-terminate Lifecycle Action",
            r#"detail.EC2InstanceId: "i-12": not an instance ID"#,
        ),
        (
            edited("samples/cloudtrail-terminate-in-group", "/detail/requestParameters", json!({})),
            "malformed AWS API Call via CloudTrail",
            "detail.requestParameters: instanceId or instanceIds",
        ),
        (
            edited("hooks/raw", "/AutoScalingGroupName", "x".repeat(256)),
            "malformed hook notification",
            "AutoScalingGroupName: invalid length 256",
        ),
    ] {
        let message = parse(&event, &home()).unwrap_err().to_string();
        assert!(message.starts_with(&format!("{kind}: {problem}")), "{message}");
    }
}

#[test]
fn text_that_is_no_event_is_an_error() {
    let unrecognised = "neither an EventBridge event nor a lifecycle hook notification";
    for (body, message) in [
        ("", "not JSON"),
        (r#"{"Type": "Notification", "Message": "hello"}"#, "not JSON"),
        ("[]", unrecognised),
        (r#"{"source": "aws.ec2"}"#, unrecognised),
    ] {
        assert_eq!(parse_text(body, &home()).unwrap_err().to_string(), message, "{body}");
    }
}
