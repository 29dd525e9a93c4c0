//! Turning AWS's events into observations.
//!
//! A kind of event that Rollcall does not use is [`Parsed::Irrelevant`]. One that it does use but
//! cannot read is an error, so that it reaches the dead-letter queue instead of vanishing.

mod auto_scaling;
mod cloud_trail;
mod ec2;
mod health;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::{Cause, Clue, Home, InstanceId, Observation, Time, history::Source, text::clip};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Parsed {
    /// At least one observation.
    Observed(Vec<(InstanceId, Observation)>),
    Irrelevant,
    /// About another account or region.
    Foreign,
}

#[derive(Debug, thiserror::Error)]
pub enum EventError {
    #[error("not JSON")]
    Json(#[from] serde_json::Error),
    #[error("neither an EventBridge event nor a lifecycle hook notification")]
    Unrecognised,
    #[error("malformed {kind}: {problem}")]
    Malformed { kind: String, problem: String },
}

/// Reads the body of a queue message.
pub fn parse_text(body: &str, home: &Home) -> Result<Parsed, EventError> {
    parse(&serde_json::from_str(body)?, home)
}

/// Reads an EventBridge event or a lifecycle hook notification, bare or wrapped by SNS.
pub fn parse(payload: &Value, home: &Home) -> Result<Parsed, EventError> {
    match payload["Message"].as_str() {
        Some(_) if payload["Type"].as_str().is_some_and(|kind| kind != "Notification") => Ok(Parsed::Irrelevant),
        Some(message) => {
            let topic_region = payload["TopicArn"].as_str().and_then(|arn| arn.split(':').nth(3));
            if home.excludes(None, topic_region) {
                return Ok(Parsed::Foreign);
            }
            parse_unwrapped(&serde_json::from_str(message)?, home)
        }
        None => parse_unwrapped(payload, home),
    }
}

fn parse_unwrapped(payload: &Value, home: &Home) -> Result<Parsed, EventError> {
    let text = |key: &str| payload[key].as_str();
    if home.excludes(text("account").or(text("AccountId")), text("region")) {
        return Ok(Parsed::Foreign);
    }
    let (kind, parsed) = match (text("source"), text("detail-type")) {
        (Some(source), Some(kind)) => (kind, dispatch(source, kind, payload, home)),
        _ if text("LifecycleTransition").is_some() => ("hook notification", auto_scaling::hook_notification(payload)),
        // The hook's test message, or one of a group's plain notifications.
        _ if text("Event").is_some_and(|event| event.starts_with("autoscaling:")) => return Ok(Parsed::Irrelevant),
        _ => return Err(EventError::Unrecognised),
    };
    parsed.map_err(|error| EventError::Malformed { kind: clip(kind, 100), problem: clip(&error.to_string(), 300) })
}

fn dispatch(source: &str, kind: &str, event: &Value, home: &Home) -> Outcome {
    match (source, kind) {
        ("aws.ec2" | "aws.autoscaling", "AWS API Call via CloudTrail") => cloud_trail::parse(event),
        ("aws.ec2", _) => ec2::parse(kind, event),
        ("aws.autoscaling", _) => auto_scaling::parse(kind, event),
        ("aws.health", "AWS Health Event") => health::parse(event, home),
        _ => Ok(Parsed::Irrelevant),
    }
}

type FieldError = serde_path_to_error::Error<serde_json::Error>;
type Outcome = Result<Parsed, FieldError>;

/// `aws_lambda_events` has this too, but refuses the `resources` string that some documented events carry,
/// and lets `time` be missing.
#[derive(Deserialize)]
struct Envelope<D> {
    time: Time,
    detail: D,
}

fn read<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(value)
}

/// What an event says of why an instance is going. It follows the event's own observation.
fn clue(at: Time, cause: Cause, caller: Option<String>) -> Observation {
    Observation::Explained(Clue { at, source: Source::Event, cause: Some(cause), caller })
}

impl FromIterator<(InstanceId, Observation)> for Parsed {
    fn from_iter<I: IntoIterator<Item = (InstanceId, Observation)>>(observations: I) -> Self {
        let observations: Vec<_> = observations.into_iter().collect();
        if observations.is_empty() { Self::Irrelevant } else { Self::Observed(observations) }
    }
}

/// A name within AWS's own limits, so that no event can outgrow an item.
struct Name(String);

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        match name.chars().count() {
            1..=255 => Ok(Self(name)),
            length => Err(de::Error::invalid_length(length, &"1 to 255 characters")),
        }
    }
}
