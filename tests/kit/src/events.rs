//! Builders for the payloads that the ingest function takes.

use rollcall_core::Time;
use serde_json::{Value, json};

use crate::{ACCOUNT, REGION, id};

pub const GROUP: &str = "AutoScalingGroup";
pub const POOL: &str = "WarmPool";
pub const EC2: &str = "EC2";

/// EventBridge's times have whole seconds.
fn envelope(source: &str, kind: &str, at: Time, detail: &Value) -> Value {
    let time = at.whole_seconds();
    json!({"source": source, "detail-type": kind, "account": ACCOUNT, "region": REGION, "time": time, "detail": detail})
}

pub fn state(id: &str, state: &str, at: Time) -> Value {
    envelope("aws.ec2", "EC2 Instance State-change Notification", at, &json!({"instance-id": id, "state": state}))
}

pub fn warning(id: &str, kind: &str, at: Time) -> Value {
    envelope("aws.ec2", kind, at, &json!({"instance-id": id, "instance-action": "terminate"}))
}

/// Maintenance that AWS Health announces, by its `eventTypeCode`.
pub fn scheduled(id: &str, code: &str, at: Time) -> Value {
    let detail = json!({
        "service": "EC2",
        "eventTypeCategory": "scheduledChange",
        "eventTypeCode": code,
        "affectedEntities": [{"entityValue": id}],
    });
    envelope("aws.health", "AWS Health Event", at, &detail)
}

pub fn launched(id: &str, origin: &str, destination: &str, at: Time) -> Value {
    activity("EC2 Instance Launch Successful", id, origin, destination, at)
}

pub fn terminate_hook(id: &str, destination: &str, at: Time) -> Value {
    activity("EC2 Instance-terminate Lifecycle Action", id, GROUP, destination, at)
}

/// An event of the group `workers`.
pub fn activity(kind: &str, id: &str, origin: &str, destination: &str, at: Time) -> Value {
    let detail = json!({
        "EC2InstanceId": id,
        "AutoScalingGroupName": "workers",
        "Origin": origin,
        "Destination": destination,
        "Cause": "The desired capacity changed.",
    });
    envelope("aws.autoscaling", kind, at, &detail)
}

/// An SQS batch whose message IDs are their positions. A string is sent as it is.
pub fn batch<'a>(bodies: impl IntoIterator<Item = &'a Value>) -> Value {
    let record = |(position, body): (usize, &Value)| {
        let body = body.as_str().map_or_else(|| body.to_string(), str::to_owned);
        json!({"messageId": position.to_string(), "eventSource": "aws:sqs", "body": body})
    };
    json!({"Records": bodies.into_iter().enumerate().map(record).collect::<Vec<_>>()})
}

/// A [`batch`] that gives each of the numbered instances the same state.
pub fn states(numbers: impl IntoIterator<Item = usize>, name: &str, at: Time) -> Value {
    batch(&numbers.into_iter().map(|n| state(&id(n), name, at)).collect::<Vec<_>>())
}

/// The positions of the messages that a reply to a [`batch`] asks to have again.
pub fn failures(reply: &Value) -> Vec<usize> {
    let failures = reply["batchItemFailures"].as_array().expect("a batch's reply lists its failures");
    failures.iter().map(|failure| failure["itemIdentifier"].as_str().unwrap().parse().unwrap()).collect()
}
