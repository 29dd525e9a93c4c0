//! The three scheduled jobs: the sweep and the two network caches.
//!
//! They run side by side, each under its own lease, so that none can stop or delay another.

mod lease;
mod losses;
mod recall;
mod refresh;
mod state;
mod sweep;
mod write;

use std::time::Duration;

use rollcall_core::{
    schedule::Trigger,
    sweep::{Fleet, Report},
};
use serde::Serialize;

pub use recall::Recall;
pub use refresh::Refresh;
pub(crate) use state::CacheState;
pub(crate) use state::SweepState;

use crate::Service;
use lease::Budget;
use sweep::Run;

/// What the reconcile function returns.
#[derive(Debug, Serialize)]
pub struct Reconciled {
    #[serde(flatten)]
    pub report: Report,
    /// Why there was no sweep, if there was none.
    pub skipped: Option<Skip>,
    pub subnets: Refresh,
    pub security_groups: Refresh,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    NotDue,
    /// Another run holds the lease.
    Leased,
}

impl Service {
    /// Runs the jobs that are due, and returns within `time_left`.
    /// With the `recall` of the process's last sweep, most read far less.
    pub async fn reconcile(
        &self,
        recall: &Recall,
        fleet: &impl Fleet,
        trigger: Trigger,
        time_left: Duration,
    ) -> Reconciled {
        let budget = Budget::new(time_left);
        let ((report, skipped), subnets, security_groups, _) = tokio::join!(
            Box::pin(self.sweep(Run { fleet, recall, trigger, budget })),
            Box::pin(self.refresh(self.settings.subnet_refresh_interval, fleet.subnets(), budget)),
            Box::pin(self.refresh(self.settings.security_group_refresh_interval, fleet.security_groups(), budget)),
            Box::pin(tokio::time::timeout(time_left / 2, self.send_due_digests())),
        );
        Reconciled { report, skipped, subnets, security_groups }
    }
}
