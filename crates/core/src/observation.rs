//! Everything that can be learned about an instance.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Cause, Check, Clue, Lifecycle, NoticeKind, Profile, State, Time, api::RepairAction, repair::RepairRefusal,
};

/// One thing learned about one instance, from an event, a mark or a sweep.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Observation {
    /// EC2 announced a state.
    State { at: Time, state: State },
    /// Auto Scaling announced a move into or out of a group.
    Group { at: Time, group: String, movement: Movement, zone: Option<String>, cause: Option<String> },
    /// AWS warned of something that has not happened yet.
    Notice { at: Time, kind: NoticeKind },
    /// A Spot warning gave hibernation as what would happen.
    WillHibernate { at: Time },
    /// What AWS warned of is over, or was called off.
    NoticeEnded { at: Time, kind: NoticeKind },
    /// CloudTrail recorded a successful terminate call through Auto Scaling.
    TerminateCall { at: Time, by: String },
    /// A controller said that it has asked for the instance's termination.
    Mark { at: Time, by: String },
    /// A mark that was held up on its way, so the instance may have come back since `at`.
    LateMark { at: Time, by: String },
    /// The sweep that began `at` read the instance. The read may be as old as `as_of`.
    /// If it shows the instance staying, it overrules any leaving dated before `overrules`.
    Listed { at: Time, as_of: Time, overrules: Time, sighting: Sighting },
    /// A sweep read what the instance is.
    Described { at: Time, profile: Arc<Profile> },
    /// Something said why the instance is going, or who asked for it.
    Explained(Clue),
    /// A sweep could not find the instance, and starts its absence clock.
    Missing { at: Time },
    /// A zonal shift explains the absence, or AWS could not be asked, so the clock stops.
    Held { at: Time },
    /// A sweep proved the instance absent.
    Absent { at: Time, as_of: Time },
    /// Nothing but a mark ever attested the instance, and its grace has run out.
    MarkLapsed { at: Time, marked_at: Time },
    /// A sweep read which status checks it fails, or could not.
    Checked { at: Time, failed: Option<Vec<Check>> },
    /// A sweep read EC2's code for its stop, or saw it running again.
    StopReason { at: Time, code: Option<String> },
    /// A sweep read EC2's code for its termination.
    EndReason { at: Time, code: String },
    /// A cluster said what its Node is called, and perhaps why Karpenter is removing it.
    Noted { at: Time, node_name: String, cause: Option<Cause> },
    /// A cluster asked for its repair. This goes in the history only.
    RepairAsked {
        at: Time,
        by: Option<String>,
        why: Option<String>,
        action: RepairAction,
        is_reservation: bool,
        refused: Option<RepairRefusal>,
    },
    /// EC2 accepted a repair's call to reboot it.
    Rebooted { at: Time },
}

impl Observation {
    pub fn at(&self) -> Time {
        match *self {
            Self::State { at, .. }
            | Self::Group { at, .. }
            | Self::Notice { at, .. }
            | Self::WillHibernate { at }
            | Self::NoticeEnded { at, .. }
            | Self::Described { at, .. }
            | Self::Explained(Clue { at, .. })
            | Self::TerminateCall { at, .. }
            | Self::Mark { at, .. }
            | Self::LateMark { at, .. }
            | Self::Listed { at, .. }
            | Self::Missing { at }
            | Self::Held { at }
            | Self::Absent { at, .. }
            | Self::Checked { at, .. }
            | Self::StopReason { at, .. }
            | Self::EndReason { at, .. }
            | Self::Noted { at, .. }
            | Self::RepairAsked { at, .. }
            | Self::Rebooted { at }
            | Self::MarkLapsed { at, .. } => at,
        }
    }

    /// The date that an event or a mark claims for itself. A sweep's dates come from Rollcall's own clock.
    pub(crate) fn claimed_date(&mut self) -> Option<&mut Time> {
        match self {
            Self::State { at, .. }
            | Self::Group { at, .. }
            | Self::Notice { at, .. }
            | Self::WillHibernate { at }
            | Self::NoticeEnded { at, .. }
            | Self::Explained(Clue { at, .. })
            | Self::TerminateCall { at, .. }
            | Self::Mark { at, .. }
            | Self::LateMark { at, .. } => Some(at),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Movement {
    Launch(Stage),
    LaunchIntoWarmPool(Stage),
    LaunchFromWarmPool(Stage),
    ReturnToWarmPool(Stage),
    Terminate(Stage),
    Detach,
}

/// How far a movement has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// A lifecycle hook is holding it.
    Hook,
    Done,
}

impl Movement {
    /// Events name no lifecycle state; this is the one that each implies.
    pub(crate) fn lifecycle(self) -> Option<Lifecycle> {
        use Stage::{Done, Hook};
        let name = match self {
            Self::Launch(Hook) | Self::LaunchFromWarmPool(Hook) => "Pending:Wait",
            Self::Launch(Done) | Self::LaunchFromWarmPool(Done) => "InService",
            Self::LaunchIntoWarmPool(Hook) | Self::ReturnToWarmPool(Hook) => "Warmed:Pending:Wait",
            Self::LaunchIntoWarmPool(Done) | Self::ReturnToWarmPool(Done) => "Warmed:Pending:Proceed",
            Self::Terminate(Hook) => "Terminating:Wait",
            Self::Terminate(Done) => "Terminated",
            Self::Detach => return None,
        };
        Some(Lifecycle::new(name))
    }
}

/// What one sweep read about one instance. `None` means that the sweep did not learn it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sighting {
    pub state: Option<State>,
    pub zone: Option<String>,
    pub zone_id: Option<String>,
    pub cluster: Option<String>,
    pub membership: Option<Membership>,
}

/// `Outside` sorts last, so that leaving wins a tie.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    Inside { lifecycle: Lifecycle, group: String },
    Outside,
}

impl Membership {
    pub(crate) fn lifecycle(&self) -> Option<&Lifecycle> {
        match self {
            Self::Inside { lifecycle, .. } => Some(lifecycle),
            Self::Outside => None,
        }
    }

    pub(crate) fn group(&self) -> Option<&str> {
        match self {
            Self::Inside { group, .. } => Some(group),
            Self::Outside => None,
        }
    }
}
