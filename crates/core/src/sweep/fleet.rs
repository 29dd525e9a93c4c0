//! What the jobs need from AWS. It is a trait so that only its one implementation links the EC2 SDK.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::reader::{Bookmarks, FleetError, SurveyOutcome};
use crate::{
    InstanceId,
    entry::Entry,
    network::{SecurityGroup, Subnet},
};

pub trait Fleet: Sync {
    /// Reads as much as it can. A failure leaves part of the survey incomplete, and the rest stands.
    fn survey(&self, request: SurveyRequest<'_>) -> impl Future<Output = SurveyOutcome> + Send;

    /// All of them, or an error. Nothing is sent until the future is polled.
    fn subnets(&self) -> impl Future<Output = Result<Vec<Subnet>, FleetError>> + Send;

    /// All of them, or an error. Nothing is sent until the future is polled.
    fn security_groups(&self) -> impl Future<Output = Result<Vec<SecurityGroup>, FleetError>> + Send;
}

pub struct SurveyRequest<'a> {
    /// The instances to look up by ID if the listing does not show them.
    pub live: &'a BTreeMap<InstanceId, Entry>,
    /// Where the previous listing ran out of time.
    pub resume: Option<String>,
    pub bookmarks: &'a Bookmarks,
    pub read_shifts: bool,
    pub deadline: Instant,
}
