//! What a repair needs from AWS.

use std::collections::BTreeMap;

use crate::{
    InstanceId, State, Time, profile,
    sweep::{Shift, reader::FleetError},
};

/// The tags by which the repair role's policy admits an instance.
const IAM_TAGS: [&str; 3] = ["aws:eks:cluster-name", "eks:eks-cluster-name", "eks:cluster-name"];

/// An instance as EC2 describes it at the time of the request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub state: State,
    /// The cluster that its tags give it to, unless they name several or only share it.
    pub owner: Option<String>,
    /// The values of the tags that IAM looks at.
    pub iam_tags: [Option<String>; 3],
    pub group: Option<String>,
    /// The processes that its group has suspended.
    pub suspended: Vec<String>,
    /// An Auto Scaling group or a NodePool will replace it.
    pub has_replacement: bool,
    /// AWS runs it, as in EKS Auto Mode.
    pub is_managed: bool,
    pub launched_at: Option<Time>,
    pub zone: Option<String>,
    pub zone_id: Option<String>,
}

impl Target {
    /// An instance of which only its state and its tags are known.
    pub fn new<'a>(state: State, tags: impl IntoIterator<Item = (&'a str, &'a str), IntoIter: Clone>) -> Self {
        let tags = tags.into_iter();
        let value_of = |wanted| tags.clone().find(|&(key, value)| key == wanted && !value.is_empty()).map(|tag| tag.1);
        // A managed node group's own tag cannot serve: it stays on an instance that is detached.
        let group = value_of("aws:autoscaling:groupName");
        Self {
            state,
            owner: profile::sole_owner(tags.clone()).map(str::to_owned),
            iam_tags: IAM_TAGS.map(|key| value_of(key).map(str::to_owned)),
            group: group.map(str::to_owned),
            suspended: Vec::new(),
            has_replacement: group.or_else(|| profile::NODE_POOL_TAGS.into_iter().find_map(value_of)).is_some(),
            is_managed: false,
            launched_at: None,
            zone: None,
            zone_id: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Terminates it without waiting for its operating system.
    CutPower,
    ShutDown,
    Reboot,
}

/// EC2's reply to the call that repairs.
#[derive(Debug)]
pub enum CallOutcome {
    /// In a dry run, it would be.
    Accepted,
    Protected,
    Denied,
    NotFound,
    Throttled,
    /// The call may or may not have taken effect.
    Uncertain(FleetError),
}

/// Each call must end within a few seconds, because a caller is waiting.
pub trait Repairer: Send + Sync {
    /// It leaves out the instances that EC2 does not know.
    fn describe(
        &self,
        ids: &[InstanceId],
    ) -> impl Future<Output = Result<BTreeMap<InstanceId, Target>, FleetError>> + Send;

    fn console_output(&self, id: &InstanceId) -> impl Future<Output = Result<String, FleetError>> + Send;

    fn active_shifts(&self) -> impl Future<Output = Result<Vec<Shift>, FleetError>> + Send;

    /// A dry run checks only the permission.
    fn call(&self, id: &InstanceId, method: Method, dry_run: bool) -> impl Future<Output = CallOutcome> + Send;
}
