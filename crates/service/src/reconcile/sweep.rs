//! One sweep: take the lease, read the table, survey AWS, carry out the plan, report.
//!
//! The table is read before AWS is, so that an instance launched during a slow listing is never
//! among the records that the listing is expected to show.

use std::collections::BTreeSet;

use rollcall_core::{
    InstanceId, State,
    schedule::Trigger,
    sweep::{self, Fleet, Ledger, Progress, Report, Survey, SurveyRequest, Sweep, reader::SurveyOutcome},
};
use rollcall_table::{Entries, Job};
use tokio::time::timeout_at;

use super::{
    Recall, Skip, SweepState,
    lease::{Budget, JobError, claim},
    write::{note, requests},
};
use crate::{Service, metrics::Metric};

const IDS_PER_READ: usize = 1600;

/// What one invocation sweeps with.
pub(super) struct Run<'a, F> {
    pub fleet: &'a F,
    pub recall: &'a Recall,
    pub trigger: Trigger,
    pub budget: Budget,
}

impl Service {
    pub(super) async fn sweep(&self, run: Run<'_, impl Fleet>) -> (Report, Option<Skip>) {
        let mut report = Report::empty(self.table.now(), run.trigger.force);
        let skipped = self.sweep_if_due(&run, &mut report).await.unwrap_or_else(|error| {
            report.complete = false;
            note(&mut report, &error);
            None
        });
        if skipped.is_none() {
            self.publish(&report);
        }
        // At every tick, so that the alarm can count silence as staleness whatever the interval.
        let swept_at = self.table.swept_at().await.unwrap_or_default();
        let now = self.table.now();
        self.metrics.emit(now, Metric::Stale, &[self.freshness(swept_at).stale.into()]);
        self.metrics.emit(now, Metric::SweepAge, swept_at.map(|at| now.since(at).millis() / 1000).as_slice());
        (report, skipped)
    }

    async fn sweep_if_due(&self, run: &Run<'_, impl Fleet>, report: &mut Report) -> Result<Option<Skip>, JobError> {
        let Run { trigger, budget, .. } = *run;
        let interval = self.settings.reconcile_interval;
        let mut job: Job<SweepState> = self.table.job(SweepState::JOB).await?;
        if job.was_corrupt {
            job.state.ledger = Ledger::lost();
        }
        // Read after the job, so that it cannot be earlier than the end of the sweep before.
        report.started_at = self.table.now();
        if let Err(skip) = claim(&mut job, trigger.tick.then_some(interval), budget, report.started_at) {
            return Ok(Some(skip));
        }
        let sweep = job.state.ledger.begin(report.started_at, interval, trigger.force);
        if !self.table.save_job(&mut job).await? {
            return Ok(Some(Skip::Leased));
        }

        let zones_read = self.compare_and_repair(run, &sweep, &mut job.state, report).await;
        let zones_read = zones_read.inspect_err(|error| note(report, error)).unwrap_or_default();
        report.ended_at = self.table.now();
        self.keep_house(&mut job.state, budget, report).await;
        report.breaker = job.state.ledger.breaker.iter().cloned().collect();
        job.state.end(&sweep, report, zones_read);
        self.release(&mut job).await?;
        if report.complete {
            self.table.set_swept_at(report.ended_at).await?;
        } else {
            self.table.set_zones_swept_at(&job.state.zones).await?;
        }
        let stale_zones = job.state.zones.values().filter(|&&at| self.freshness(Some(at)).stale).count();
        self.metrics.emit(report.ended_at, Metric::StaleZones, &[stale_zones.try_into().unwrap_or(i64::MAX)]);
        Ok(None)
    }

    /// Returns the zones that it brought up to date.
    async fn compare_and_repair(
        &self,
        run: &Run<'_, impl Fleet>,
        sweep: &Sweep,
        state: &mut SweepState,
        report: &mut Report,
    ) -> Result<BTreeSet<String>, JobError> {
        let Run { fleet, recall, trigger, budget } = *run;
        let live = timeout_at(budget.for_reading(), self.live_entries(sweep, trigger, recall)).await;
        let (mut entries, origin) = live.map_err(|_| JobError::OutOfTime("reading the table"))??;
        let request = SurveyRequest {
            live: &entries.by_id,
            resume: state.resume.clone(),
            bookmarks: &state.bookmarks,
            read_shifts: self.settings.zonal_shift,
            deadline: budget.for_reading(),
        };
        let SurveyOutcome { mut survey, resume, bookmarks, calls, attempts, errors } = fleet.survey(request).await;
        (report.calls, report.attempts, state.bookmarks) = (calls, attempts, bookmarks);
        report.shifts.clone_from(&survey.shifts);
        for error in &errors {
            note(report, error);
        }

        let others_read = self.read_others(&mut entries, &mut survey, budget).await;
        let read_every_record = others_read.inspect_err(|error| note(report, error)).is_ok();
        let mut progress = Progress { read_every_record, ..Progress::default() };
        let Entries { by_id: entries, unreadable, .. } = entries;
        report.unreadable = unreadable.len().try_into().unwrap_or(u32::MAX);
        for error in unreadable.values() {
            note(report, error);
        }
        // A corrupt item that AWS did not show has no step, and any write replaces it.
        let is_unseen = |id: &InstanceId| survey.listed.is_some() && !survey.has_seen(id);
        let corrupt = unreadable.into_iter().filter(|(id, error)| error.is_corruption() && is_unseen(id));
        let corrupt: Vec<_> = corrupt.map(|(id, _)| (id, Vec::new())).collect();

        let plan = sweep::plan(sweep, &entries, &survey, &self.settings);
        drop(survey);
        // Every sweep must count the unreadable items, and a memory holds none.
        recall.keep(sweep, &plan, entries, origin.filter(|_| report.unreadable == 0));
        report.held = plan.held;

        progress.stored_urgent = self.write(requests(&plan.urgent), budget, report).await;
        progress.stored_routine = self.write(requests(&plan.routine).chain(corrupt), budget, report).await;
        let ending = sweep::end(&mut state.ledger, &plan, progress, self.table.now());
        if ending.may_move_on {
            state.resume = resume;
        }
        report.complete = ending.is_complete;
        Ok(ending.fresh_zones)
    }

    /// Reads the entries of the instances that AWS showed but that are not live. Those that it has no
    /// time for leave the survey, so that the rest can still be written.
    async fn read_others(&self, entries: &mut Entries, survey: &mut Survey, budget: Budget) -> Result<(), JobError> {
        let mut others: Vec<InstanceId> = survey.seen().filter(|id| !entries.by_id.contains_key(id)).cloned().collect();
        // The terminated stay among these for an hour, so they must not keep the new ones waiting.
        others.sort_by_cached_key(|id| {
            survey.instances.get(id).and_then(|seen| seen.state.as_ref()).is_some_and(State::is_terminated)
        });
        for (index, ids) in others.chunks(IDS_PER_READ).enumerate() {
            match timeout_at(budget.for_planning(), self.table.entries(ids)).await {
                Ok(Ok(read)) => entries.append(read),
                failed => {
                    others[index * IDS_PER_READ..].iter().for_each(|id| survey.forget(id));
                    return Err(failed
                        .ok()
                        .and_then(Result::err)
                        .map_or(JobError::OutOfTime("reading the table"), Into::into));
                }
            }
        }
        Ok(())
    }

    /// Work that no answer waits for, in whatever time is left.
    async fn keep_house(&self, state: &mut SweepState, budget: Budget, report: &mut Report) {
        if let Ok(Err(error)) = timeout_at(budget.for_writing(), self.count_losses(state)).await {
            note(report, &error);
        }
        if let Ok(Err(error)) = timeout_at(budget.for_housekeeping(), self.index_old_losses(state)).await {
            note(report, &error);
        }
    }

    fn publish(&self, report: &Report) {
        let summary = serde_json::json!(report);
        if report.errors.is_empty() {
            tracing::info!(report = %summary, "sweep ended");
        } else {
            tracing::error!(report = %summary, "sweep ended with errors");
        }
        let (tally, held) = (report.tally, report.held);
        for (metric, value) in [
            (Metric::Drift, tally.added + tally.repaired + tally.pruned),
            (Metric::HeldRecords, held.total()),
            (Metric::OverdueRecords, held.overdue()),
            (Metric::UnreadableItems, report.unreadable),
        ] {
            self.metrics.emit(self.table.now(), metric, &[value.into()]);
        }
    }
}
