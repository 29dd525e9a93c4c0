//! Deciding whether a job may run, and for how long.

use std::time::Duration;

use rollcall_core::{
    Span, Time,
    network::{Resource, SecurityGroup, Subnet},
    schedule::Schedule,
};
use rollcall_table::{Job, TableError};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::Instant;

use super::{CacheState, Skip, SweepState};
use crate::Service;

/// How long a crashed run's lease outlasts the function's timeout.
const LEASE_MARGIN: Span = Span::seconds(30);

/// Lambda's longest run, and the margin. A lease that lasts longer came from a wrong clock.
const LONGEST_LEASE: Span = Span::seconds(930);

/// The time that one invocation has.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    started: Instant,
    total: Duration,
}

impl Budget {
    pub fn new(total: Duration) -> Self {
        Self { started: Instant::now(), total }
    }

    /// When to stop reading AWS, so that there is time to store what was read.
    pub fn for_reading(self) -> Instant {
        self.started + self.total.mul_f32(0.75)
    }

    /// When to stop reading the records of the instances that AWS showed.
    pub fn for_planning(self) -> Instant {
        self.started + self.total.mul_f32(0.82)
    }

    /// When to stop writing, so that there is time to report and to release the lease.
    pub fn for_writing(self) -> Instant {
        self.started + self.total.mul_f32(0.9)
    }

    /// When to stop work that can wait, so that it never delays the next sweep by much.
    pub fn for_housekeeping(self) -> Instant {
        self.for_writing().min(Instant::now() + Duration::from_secs(15))
    }

    fn lease_until(self, now: Time) -> Time {
        now + Span::seconds(self.total.as_secs().try_into().unwrap_or(u32::MAX)) + LEASE_MARGIN
    }
}

/// Takes the lease in memory; saving the job takes it for real. With no interval, a job is always due.
pub(super) fn claim<S>(job: &mut Job<S>, interval: Option<Span>, budget: Budget, now: Time) -> Result<(), Skip> {
    if job.leased_until.is_some_and(|until| now < until && !(until - LONGEST_LEASE).is_future(now)) {
        return Err(Skip::Leased);
    }
    if let Some(interval) = interval {
        job.schedule = job.schedule.claim(now, interval).ok_or(Skip::NotDue)?;
    }
    job.leased_until = Some(budget.lease_until(now));
    Ok(())
}

#[derive(Debug, thiserror::Error)]
pub(super) enum JobError {
    #[error(transparent)]
    Table(#[from] TableError),
    #[error(transparent)]
    Fleet(#[from] rollcall_core::sweep::reader::FleetError),
    #[error("another run took over the lease")]
    LeaseLost,
    #[error("ran out of time {0}; the next run goes on")]
    OutOfTime(&'static str),
}

impl Service {
    /// Gives up every lease, for a process that knows itself to be the table's only user.
    pub async fn release_leases(&self) -> Result<(), TableError> {
        self.release_lease::<SweepState>(SweepState::JOB).await?;
        self.release_lease::<CacheState>(Subnet::KIND).await?;
        self.release_lease::<CacheState>(SecurityGroup::KIND).await
    }

    async fn release_lease<S: Serialize + DeserializeOwned + Default>(
        &self,
        name: &'static str,
    ) -> Result<(), TableError> {
        let mut job: Job<S> = self.table.job(name).await?;
        if job.leased_until.take().is_some() {
            // The run that held it did not do its work.
            job.schedule = Schedule::default();
            self.table.save_job(&mut job).await?;
        }
        Ok(())
    }

    /// Saves the job's state and gives up its lease.
    pub(super) async fn release<S: Serialize>(&self, job: &mut Job<S>) -> Result<(), JobError> {
        job.leased_until = None;
        if self.table.save_job(job).await? { Ok(()) } else { Err(JobError::LeaseLost) }
    }
}
