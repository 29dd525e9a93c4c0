//! The bodies of the HTTP API, shared by the service and the command.

mod cluster;
mod recoveries;

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use utoipa::{IntoParams, ToSchema};

pub use cluster::{
    EarlierRepair, MAX_NODE_NAME_CHARS, MAX_NOTES, MAX_WORKLOADS, Note, NotesReply, NotesRequest, PoolBudget,
    RepairAction, RepairReply, RepairRequest, Taking,
};
pub use recoveries::{
    ConsoleReply, MAX_PAUSE, MAX_RECOVERIES, MAX_REHEARSED, Pause, PauseRequest, PlannedRepair, RecordReply,
    RecordRequest, RecoveriesQuery, RecoveriesReply, RehearsalReply, RehearsalRequest, RepairStatus,
};

pub use crate::repair::RepairRefusal;
use crate::{
    Answer, Facts, Reason, Settings, Time,
    history::Moment,
    network::{SecurityGroup, Subnet},
    open_set::open_set,
    sweep::{Report, Scope, Shift},
    text::clip,
};

pub const MAX_IDS: usize = 1000;
pub const MAX_BODY_BYTES: usize = 1 << 20;
pub const MAX_MARKER_CHARS: usize = 128;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BodyError(String);

/// Reads a JSON object. An error names the field at fault.
pub fn parse_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, BodyError> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(BodyError("the body must be a JSON object".to_owned()));
    }
    let describe = |error: &dyn std::error::Error| BodyError(clip(&error.to_string(), 300));
    let mut json = serde_json::Deserializer::from_slice(body);
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| describe(&error))?;
    json.end().map_err(|error| describe(&error))?;
    Ok(value)
}

/// A script gets null for a Node without a provider ID, and that must spoil its own answer only.
fn nulls_as_empty<'de, D: Deserializer<'de>>(ids: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::<Option<String>>::deserialize(ids)?.into_iter().map(Option::unwrap_or_default).collect())
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HasInstanceRequest {
    #[schema(max_items = 1000)]
    #[serde(deserialize_with = "nulls_as_empty")]
    pub ids: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MarkRequest {
    #[schema(max_items = 1000)]
    #[serde(deserialize_with = "nulls_as_empty")]
    pub ids: Vec<String>,
    /// Who is marking, for the history.
    #[schema(min_length = 1, max_length = 128)]
    pub by: String,
    /// How long ago the marks were made, if they were held up. An instance that has come back since stays unmarked.
    #[serde(default)]
    pub age_seconds: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    pub cluster: Option<String>,
    /// With `cluster`, also include instances whose cluster is not known.
    pub unclustered: Option<bool>,
    /// With `unclustered`, false leaves out the instances that a sweep has listed with no cluster tag.
    pub untagged: Option<bool>,
    /// A private DNS name, its first label, or a private address. It implies `gone`.
    pub name: Option<String>,
    /// Only instances that went at or after this RFC 3339 time, or within this duration, oldest first.
    pub since: Option<String>,
    pub group: Option<String>,
    /// A zone's name or ID.
    pub zone: Option<String>,
    /// An EC2 state.
    pub state: Option<String>,
    /// Include tombstones.
    pub gone: Option<bool>,
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    /// The `next` of the page before, asked with the same filters.
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ChangesQuery {
    /// Omit it to get a cursor for now.
    pub cursor: Option<String>,
    /// Only instances that are, or until this change were, in this cluster or in no known one.
    pub cluster: Option<String>,
    /// With `cluster`, false leaves out the instances that a sweep has listed with no cluster tag.
    pub untagged: Option<bool>,
}

/// How far the table can be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Freshness {
    /// When the last complete sweep ended.
    #[schema(required)]
    pub swept_at: Option<Time>,
    /// No sweep has completed in five intervals.
    pub stale: bool,
}

/// The zones whose answers are up to date although the table as a whole is stale. Empty otherwise.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FreshZones(pub Vec<String>);

impl Freshness {
    /// Is this answer up to date? `terminated` is final, so it is however stale the table. A fresh zone does
    /// not vouch for `not_found`, because only a complete listing could undo a wrong one.
    pub fn vouches_for(self, facts: &Facts, zones: &FreshZones) -> bool {
        !self.stale
            || facts.reason == Reason::Terminated
            || facts.reason != Reason::NotFound && facts.zone.as_ref().is_some_and(|zone| zones.0.contains(zone))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct InstanceReply {
    #[serde(flatten)]
    pub answer: Answer,
    #[serde(flatten)]
    pub freshness: Freshness,
    #[serde(default)]
    #[schema(required)]
    pub fresh_zones: FreshZones,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AnswersReply {
    /// One for each ID sent, in order.
    pub answers: Vec<Answer>,
    #[serde(flatten)]
    pub freshness: Freshness,
    #[serde(default)]
    #[schema(required)]
    pub fresh_zones: FreshZones,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MarkAnswer {
    #[serde(flatten)]
    pub answer: Answer,
    /// A mark was in force already, and it stands.
    pub already_marked: bool,
    #[schema(required)]
    pub refused: Option<Refusal>,
}

open_set! { sealed
    /// Why an instance was left unmarked.
    pub enum Refusal {
        OtherCluster = "other_cluster",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MarksReply {
    /// One for each ID sent, in order.
    pub answers: Vec<MarkAnswer>,
    #[serde(flatten)]
    pub freshness: Freshness,
    #[serde(default)]
    #[schema(required)]
    pub fresh_zones: FreshZones,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ListReply {
    pub answers: Vec<Answer>,
    /// Null on the last page. Earlier pages may be short or empty.
    #[schema(required)]
    pub next: Option<String>,
    #[serde(flatten)]
    pub freshness: Freshness,
    #[serde(default)]
    #[schema(required)]
    pub fresh_zones: FreshZones,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ChangesReply {
    /// The current answer for each instance that changed.
    pub answers: Vec<Answer>,
    pub cursor: String,
    /// More changes are waiting: poll again at once.
    pub more: bool,
    #[serde(flatten)]
    pub freshness: Freshness,
    #[serde(default)]
    #[schema(required)]
    pub fresh_zones: FreshZones,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HistoryReply {
    /// Oldest first.
    pub history: Vec<Moment>,
    pub answer: Answer,
    /// The rule that decides the answer, in words.
    pub rule: String,
    #[serde(flatten)]
    pub freshness: Freshness,
    #[serde(default)]
    #[schema(required)]
    pub fresh_zones: FreshZones,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SubnetsReply {
    pub subnets: Vec<Subnet>,
    /// When the refresh began.
    pub refreshed_at: Time,
    /// The service's own clock, so that a client can tell the age without trusting its own.
    #[schema(required)]
    pub answered_at: Option<Time>,
    /// The latest refresh failed, or none has succeeded in five intervals.
    pub stale: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SecurityGroupsReply {
    pub security_groups: Vec<SecurityGroup>,
    /// When the refresh began.
    pub refreshed_at: Time,
    /// The service's own clock, so that a client can tell the age without trusting its own.
    #[schema(required)]
    pub answered_at: Option<Time>,
    /// The latest refresh failed, or none has succeeded in five intervals.
    pub stale: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StatusReply {
    #[serde(flatten)]
    pub freshness: Freshness,
    #[serde(default)]
    #[schema(required)]
    pub fresh_zones: FreshZones,
    /// The last sweep that ended, complete or not.
    #[schema(required)]
    pub last_sweep: Option<Report>,
    /// The active zonal shifts; null if the last sweep could not read them.
    #[schema(required)]
    pub shifts: Option<Vec<Shift>>,
    /// The scopes for which the breaker is open.
    pub breaker: Vec<Scope>,
    /// The settings in force, by the name of their environment variable.
    pub settings: BTreeMap<String, String>,
    /// The account that the table describes. Null in local mode without `--aws`.
    #[schema(required)]
    pub account: Option<String>,
    #[schema(required)]
    pub region: Option<String>,
    /// The release that is serving.
    #[schema(required)]
    pub version: Option<String>,
    /// Since when every sweep has been complete, with no shift and no open breaker.
    #[schema(required)]
    pub clear_since: Option<Time>,
    /// The latest event of each kind that changed an answer.
    #[serde(default)]
    #[schema(required)]
    pub arrivals: Vec<Arrival>,
    /// Settings that are unsafe outside a test.
    #[serde(default)]
    #[schema(required)]
    pub warnings: Vec<String>,
    /// The zones that sweeps have stopped reading, each with the last time that one did.
    #[serde(default)]
    #[schema(required)]
    pub stale_zones: BTreeMap<String, Time>,
    /// The budget and any pause of each cluster in `RepairClusters`.
    #[serde(default)]
    #[schema(required)]
    pub repairs: Vec<RepairStatus>,
}

impl StatusReply {
    /// The settings in force. One that this release cannot read takes its default.
    pub fn parsed_settings(&self) -> Settings {
        Settings::read_leniently(&self.settings)
    }

    /// Is the instance's zone shifted, or are so many of its instances missing that its breaker is open?
    pub fn is_zone_in_trouble(&self, facts: &Facts) -> bool {
        self.shifts.iter().flatten().any(|shift| facts.zone_id.as_ref() == Some(&shift.zone_id))
            || self.breaker.iter().any(|scope| matches!(scope, Scope::Zone(zone) if facts.zone.as_ref() == Some(zone)))
    }

    /// The account and region in words.
    pub fn home(&self) -> String {
        let or_unknown = |name: &Option<String>| name.clone().unwrap_or_else(|| "unknown".to_owned());
        format!("account {}, region {}", or_unknown(&self.account), or_unknown(&self.region))
    }
}

open_set! { growing
    /// The way by which an event reaches Rollcall.
    pub enum Channel {
        Ec2 = "ec2",
        AutoScaling = "auto_scaling",
        Hook = "hook",
        CloudTrail = "cloud_trail",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Arrival {
    pub channel: Channel,
    /// The event's own date.
    pub dated: Time,
    pub arrived_at: Time,
}

/// An RFC 9457 problem document.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// `urn:rollcall:problem:` and a fixed name.
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
}
