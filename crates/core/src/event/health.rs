//! Scheduled maintenance, from `aws.health`.

use serde::Deserialize;
use serde_json::Value;

use super::{Envelope, Home, Outcome, Parsed, clue, read};
use crate::{Cause, InstanceId, NoticeKind, Observation};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScheduledChange {
    affected_account: Option<String>,
    event_region: Option<String>,
    #[serde(default)]
    affected_entities: Vec<Entity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entity {
    /// An ID or an ARN, and not always an instance's.
    entity_value: String,
    status: Option<String>,
}

pub(super) fn parse(event: &Value, home: &Home) -> Outcome {
    let detail = &event["detail"];
    if detail["service"] != "EC2" || detail["eventTypeCategory"] != "scheduledChange" {
        return Ok(Parsed::Irrelevant);
    }
    let is_closed = detail["statusCode"] == "closed";
    // The others are reboots and maintenance of the network or the power, which an instance outlives.
    let ends_it = |code: &str| ["RETIREMENT", "_STOP_", "TERMINATION"].iter().any(|part| code.contains(part));
    let is_retirement = detail["eventTypeCode"].as_str().is_some_and(ends_it);
    let Envelope::<ScheduledChange> { time: at, detail } = read(event)?;
    // Health sends a backup copy of each region's events to another region.
    if home.excludes(detail.affected_account.as_deref(), detail.event_region.as_deref()) {
        return Ok(Parsed::Foreign);
    }
    let mut observations = Vec::new();
    for entity in detail.affected_entities {
        let Ok(id) = entity.entity_value.parse::<InstanceId>() else { continue };
        let kind = NoticeKind::ScheduledChange;
        if is_closed || entity.status.as_deref() == Some("RESOLVED") {
            observations.push((id, Observation::NoticeEnded { at, kind }));
            continue;
        }
        observations.push((id.clone(), Observation::Notice { at, kind }));
        observations.extend(is_retirement.then(|| (id, clue(at, Cause::ScheduledChange, None))));
    }
    Ok(observations.into_iter().collect())
}
