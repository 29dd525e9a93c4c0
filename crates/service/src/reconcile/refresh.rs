//! Refreshing one network cache, whole or not at all.

use rollcall_core::{
    Span,
    network::Resource,
    sweep::reader::FleetError,
    text::{clip, error_chain},
};
use rollcall_table::{Job, SnapshotPointer};
use serde::Serialize;
use tokio::time::timeout_at;

use super::{
    CacheState,
    lease::{Budget, JobError, claim},
};
use crate::{Service, metrics::Metric};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Refresh {
    Off,
    /// Not due, or being refreshed by another run.
    Skipped,
    Refreshed {
        count: usize,
    },
    Failed {
        error: String,
    },
}

impl Service {
    pub(super) async fn refresh<R: Resource>(
        &self,
        interval: Option<Span>,
        listing: impl Future<Output = Result<Vec<R>, FleetError>>,
        budget: Budget,
    ) -> Refresh {
        let Some(interval) = interval else { return Refresh::Off };
        self.refresh_if_due(interval, listing, budget).await.unwrap_or_else(|error| {
            let error = error_chain(&error);
            tracing::error!(cache = R::KIND, cause = error, "refresh failed");
            self.metrics.emit(self.table.now(), Metric::RefreshFailures, &[1]);
            Refresh::Failed { error }
        })
    }

    async fn refresh_if_due<R: Resource>(
        &self,
        interval: Span,
        listing: impl Future<Output = Result<Vec<R>, FleetError>>,
        budget: Budget,
    ) -> Result<Refresh, JobError> {
        let mut job: Job<CacheState> = self.table.job(R::KIND).await?;
        let (started_at, unclaimed) = (self.table.now(), job.schedule);
        if claim(&mut job, Some(interval), budget, started_at).is_err() || !self.table.save_job(&mut job).await? {
            return Ok(Refresh::Skipped);
        }

        let current = job.state.published.as_ref().map(|(snapshot, _)| snapshot.clone());
        let stored = timeout_at(budget.for_writing(), self.store(listing, job.version(), current.as_ref())).await;
        match stored.unwrap_or(Err(JobError::OutOfTime("refreshing"))) {
            Ok((snapshot, count)) => {
                job.state = CacheState { published: Some((snapshot.clone(), started_at)), error: None };
                self.release(&mut job).await?;
                if current.as_ref() != Some(&snapshot) {
                    self.table.delete_snapshots_before::<R>(&snapshot).await?;
                }
                Ok(Refresh::Refreshed { count })
            }
            Err(error) => {
                // Still due, so that the next tick tries again however long the interval is.
                job.schedule = unclaimed;
                job.state.error = Some(clip(&error_chain(&error), 500));
                self.release(&mut job).await?;
                Err(error)
            }
        }
    }

    async fn store<R: Resource>(
        &self,
        listing: impl Future<Output = Result<Vec<R>, FleetError>>,
        generation: u64,
        current: Option<&SnapshotPointer>,
    ) -> Result<(SnapshotPointer, usize), JobError> {
        let mut resources = listing.await?;
        // EC2 promises no order, and the same resources must give the same snapshot.
        resources.sort_by(|a, b| a.id().cmp(b.id()));
        resources.dedup_by(|a, b| a.id() == b.id());
        Ok((self.table.write_snapshot(&resources, generation, current).await?, resources.len()))
    }
}
