//! The bodies of the routes by which recoveries are recorded, read, paused and rehearsed.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{EarlierRepair, PoolBudget, RepairAction, RepairRefusal};
use crate::{InstanceId, Span, Time, chronicle::Chronicle, console::Console};

pub const MAX_RECOVERIES: usize = 10;
pub const MAX_REHEARSED: usize = 500;
pub const MAX_PAUSE: Span = Span::hours(30 * 24);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RecordRequest {
    /// With none, the reply lists the cluster's open ones, so that a new replica can finish them.
    #[schema(max_items = 10)]
    pub recoveries: Vec<Chronicle>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RecordReply {
    /// How many are now on record. The others are of another cluster's instances.
    pub recorded: usize,
    pub open: Vec<Chronicle>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RecoveriesQuery {
    pub cluster: Option<String>,
    /// Only those that were open at or after this RFC 3339 time, or within this duration.
    pub since: Option<String>,
    /// True for only those that have not ended, and false for only those that have.
    pub open: Option<bool>,
    pub instance: Option<String>,
    /// A Node's name.
    pub node: Option<String>,
    /// True leaves `steps`, `pods` and `volumes` empty, which is much faster. `totals` still counts the pods.
    pub brief: Option<bool>,
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    /// The `next` of the page before, asked with the same filters.
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RecoveriesReply {
    pub recoveries: Vec<Chronicle>,
    /// Null on the last page. Earlier pages may be short or empty.
    #[schema(required)]
    pub next: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ConsoleReply {
    /// Null if none was saved.
    #[schema(required)]
    pub console: Option<Console>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseRequest {
    /// From now, for up to 30 days. It replaces any earlier pause, and 0 ends one.
    pub seconds: u32,
    #[serde(default)]
    pub reason: String,
    /// Who is pausing. The caller that IAM authenticated takes its place, if there is one.
    #[serde(default)]
    pub by: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Pause {
    pub since: Time,
    pub until: Time,
    pub by: String,
    pub reason: String,
}

impl Pause {
    /// As in "paused until …".
    pub fn in_words(&self) -> String {
        let after = |before, text: &str| if text.is_empty() { String::new() } else { format!("{before}{text}") };
        format!("paused until {}{}{}", self.until.whole_seconds(), after(" by ", &self.by), after(": ", &self.reason))
    }
}

/// Whether one cluster's instances can be repaired now.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RepairStatus {
    pub cluster: String,
    /// `RepairClusters` names it.
    pub enabled: bool,
    /// The places in its budget that the last hour's repairs hold.
    pub used: u32,
    pub per_hour: u32,
    #[schema(required)]
    pub pause: Option<Pause>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RehearsalRequest {
    #[schema(max_items = 500)]
    pub repairs: Vec<PlannedRepair>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlannedRepair {
    pub id: InstanceId,
    #[serde(default)]
    pub action: RepairAction,
    pub pool: Option<PoolBudget>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct RehearsalReply {
    /// For each repair in order, why it would be refused if it were the only one, or null.
    pub refused: Vec<Option<RepairRefusal>>,
    /// The cluster's repairs of the last hour, which an agent would weigh.
    pub earlier: Vec<EarlierRepair>,
}
