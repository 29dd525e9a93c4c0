//! What a repair needs from AWS.

use crate::{
    InstanceId, State, Time, profile,
    sweep::{Shift, reader::FleetError},
};

/// An instance as EC2 describes it at the time of the request.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    pub state: State,
    /// The cluster that its tags give it to, unless they name several or only share it.
    pub owner: Option<String>,
    /// An Auto Scaling group or a NodePool will replace it.
    pub has_replacement: bool,
    pub launched_at: Option<Time>,
    pub zone: Option<String>,
    pub zone_id: Option<String>,
}

impl Target {
    /// An instance of which nothing else is known.
    pub fn new(state: State) -> Self {
        Self { state, owner: None, has_replacement: false, launched_at: None, zone: None, zone_id: None }
    }

    pub fn with_tags<'a>(self, mut tags: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Self {
        // A managed node group's own tag is not among these: it stays on an instance that is detached.
        let names_keeper = |key| key == "aws:autoscaling:groupName" || profile::NODE_POOL_TAGS.contains(&key);
        Self {
            owner: profile::sole_owner(tags.clone()).map(str::to_owned),
            has_replacement: tags.any(|(key, value)| names_keeper(key) && !value.is_empty()),
            ..self
        }
    }
}

/// EC2's reply to a call to terminate.
#[derive(Debug)]
#[non_exhaustive]
pub enum Termination {
    /// It is shutting down or, in a dry run, would be.
    Accepted,
    Protected,
    Denied,
    NotFound,
    Throttled,
    /// The call may or may not have taken effect.
    Uncertain(FleetError),
}

/// Each call must end within a few seconds, because a caller is waiting.
pub trait Terminator: Send + Sync {
    /// `None` if EC2 does not know the instance.
    fn describe(&self, id: &InstanceId) -> impl Future<Output = Result<Option<Target>, FleetError>> + Send;

    fn active_shifts(&self) -> impl Future<Output = Result<Vec<Shift>, FleetError>> + Send;

    /// Terminates it without waiting for its operating system. A dry run checks only the permission.
    fn terminate(&self, id: &InstanceId, dry_run: bool) -> impl Future<Output = Termination> + Send;
}
