//! The states that EC2 and Auto Scaling report. Both stay text, because AWS adds new ones.

use std::{cmp::Ordering, fmt};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An EC2 instance state, such as `running`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String)]
pub struct State(CompactString);

impl State {
    /// In the order that settles ties: leaving wins over joining.
    pub const KNOWN: [&str; 6] = ["pending", "running", "stopping", "stopped", "shutting-down", "terminated"];

    pub fn is_terminated(&self) -> bool {
        self.0 == "terminated"
    }

    /// An instance never comes back from these states.
    pub fn is_irreversible(&self) -> bool {
        self.is_terminated() || self.0 == "shutting-down"
    }

    pub fn is_running(&self) -> bool {
        self.0 == "running"
    }

    pub fn is_stopped(&self) -> bool {
        self.0 == "stopped"
    }

    /// Stopping or stopped.
    pub(crate) fn is_halted(&self) -> bool {
        self.is_stopped() || self.0 == "stopping"
    }

    fn rank(&self) -> Option<usize> {
        Self::KNOWN.iter().position(|known| *known == self.as_str())
    }
}

/// An Auto Scaling lifecycle state, such as `Terminating:Wait`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String)]
pub struct Lifecycle(CompactString);

impl Lifecycle {
    pub fn is_terminating(&self) -> bool {
        self.0.starts_with("Terminating") || self.0 == "Terminated"
    }

    pub fn is_warmed(&self) -> bool {
        self.0.starts_with("Warmed:")
    }

    /// Its group would launch nothing in its place.
    pub(crate) fn is_set_aside(&self) -> bool {
        self.is_warmed() || self.0.ends_with("Standby") || self.0.starts_with("Detach")
    }

    /// The group itself believes that the machine is gone.
    pub fn is_over(&self) -> bool {
        self.0.ends_with("Terminated")
    }

    /// Settles ties: leaving wins over joining.
    fn rank(&self) -> [bool; 4] {
        [self.is_over(), self.is_terminating(), self.is_warmed(), !self.0.starts_with("Pending")]
    }
}

macro_rules! ranked_name {
    ($name:ident) => {
        impl $name {
            pub fn new(name: impl Into<String>) -> Self {
                Self(name.into().into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> Ordering {
                (self.rank(), &self.0).cmp(&(other.rank(), &other.0))
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

ranked_name!(State);
ranked_name!(Lifecycle);
