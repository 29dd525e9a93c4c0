//! Carrying out a cluster's request to terminate an instance. The rules are in [`rollcall_core::repair`].
//!
//! The order is what makes it safe: read, check, take a place in the budget, write the history, and only
//! then call EC2. A failure at any step stops the later ones.

use rollcall_core::{
    Cause, Clue, InstanceId, Lifecycle, Observation, Record,
    api::{RepairRefusal, RepairReply, RepairRequest},
    history::Source,
    repair::{Policy, Surroundings, Target, Termination, Terminator},
    text::{clip, error_chain},
};
use rollcall_table::{Job, TableError};

use crate::{Service, metrics::Metric, reconcile::SweepState};

const MAX_WHY_CHARS: usize = 300;
const TERMINATING: &str = "EC2 is terminating the instance.";

/// One request, for one instance.
pub(crate) struct Repair<'a, T> {
    pub service: &'a Service,
    pub policy: &'a Policy,
    pub ec2: &'a T,
    pub cluster: &'a str,
    pub id: &'a InstanceId,
    pub caller: Option<String>,
    pub request: &'a RepairRequest,
}

impl<T: Terminator> Repair<'_, T> {
    pub async fn run(&self) -> Result<RepairReply, TableError> {
        let mut entries = self.service.table.entries(std::slice::from_ref(self.id)).await?;
        let record = entries.by_id.remove(self.id).map(|entry| entry.record);
        let reply = match self.attempt(record.as_ref()).await? {
            Ok(()) if self.request.dry_run => RepairReply::terminated("This was a dry run. It would be terminated."),
            Ok(()) => RepairReply::terminated(TERMINATING),
            Err(refusal) => RepairReply::refused(refusal),
        };
        if !self.request.dry_run {
            self.report(reply.refused, record.is_some()).await?;
        }
        Ok(reply)
    }

    async fn attempt(&self, record: Option<&Record>) -> Result<Result<(), RepairRefusal>, TableError> {
        let (table, id) = (&self.service.table, self.id);
        let (target, shifted) = tokio::join!(self.ec2.describe(id), self.shifted_zones());
        let mut target = match target {
            Ok(target) => target,
            Err(error) => return Ok(Err(self.ec2_failed(&error))),
        };
        let around = self.surroundings(target.as_mut(), record, shifted).await?;
        let is_stuck_in_repair = target.as_ref().is_some_and(|target| target.state.is_irreversible())
            && record.and_then(Record::cause) == Some(Cause::Repair);
        match self.policy.check(self.cluster, target.as_ref(), &around, table.now()) {
            // An earlier call took effect, though its reply may never have arrived.
            Err(RepairRefusal::AlreadyLeaving) if table.budget(self.cluster).await?.holds(id, table.now()) => {
                Ok(Ok(()))
            }
            Err(refusal) => Ok(Err(refusal)),
            // It has been paid for. A few bad hosts would otherwise hold the budget for as long as they are stuck.
            Ok(()) if is_stuck_in_repair => Ok(self.judge(&self.ec2.terminate(id, self.request.dry_run).await)),
            Ok(()) if self.request.dry_run => self.rehearse().await,
            Ok(()) => self.terminate().await,
        }
    }

    /// The IDs of the shifted zones, if they can be read.
    async fn shifted_zones(&self) -> Option<Vec<String>> {
        if !self.service.settings.zonal_shift {
            return Some(Vec::new());
        }
        let shifts = self.ec2.active_shifts().await;
        let shifts = shifts.inspect_err(|error| tracing::warn!(cause = error_chain(error), "cannot read the shifts"));
        Some(shifts.ok()?.into_iter().map(|shift| shift.zone_id).collect())
    }

    async fn surroundings(
        &self,
        target: Option<&mut Target>,
        record: Option<&Record>,
        shifted: Option<Vec<String>>,
    ) -> Result<Surroundings, TableError> {
        let (table, mut around) = (&self.service.table, Surroundings::default());
        let Some(target) = target else { return Ok(around) };
        let (times, sweeps): (_, Job<SweepState>) = tokio::try_join!(table.sweep_times(), table.job(SweepState::JOB))?;
        // Its tags still name its group, which would not miss it.
        target.has_replacement &=
            !record.and_then(|it| it.facts().lifecycle).as_ref().is_some_and(Lifecycle::is_set_aside);

        let (freshness, fresh_zones) = self.service.trust(times);
        around.is_zone_fresh =
            !freshness.stale || target.zone.as_ref().is_some_and(|zone| fresh_zones.0.contains(zone));
        let may_be_own = |zone_id: &String| target.zone_id.as_ref().is_none_or(|own| own == zone_id);
        around.is_zone_shifted = shifted.is_none_or(|zone_ids| zone_ids.iter().any(may_be_own));
        around.is_breaker_open = sweeps.was_corrupt || !sweeps.state.ledger.breaker.is_empty();
        around.shutting_down_since = record.and_then(Record::shutting_down_since);
        Ok(around)
    }

    async fn rehearse(&self) -> Result<Result<(), RepairRefusal>, TableError> {
        let table = &self.service.table;
        Ok(match table.budget(self.cluster).await?.spend(self.id, self.policy.per_hour, table.now()) {
            Ok(_) => self.judge(&self.ec2.terminate(self.id, true).await),
            Err(refusal) => Err(refusal),
        })
    }

    async fn terminate(&self) -> Result<Result<(), RepairRefusal>, TableError> {
        let table = &self.service.table;
        let spent =
            table.change_budget(self.cluster, |budget| budget.spend(self.id, self.policy.per_hour, table.now()));
        let receipt = match spent.await? {
            Ok(receipt) => receipt,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let at = table.now();
        self.record(self.asked(None)).await?;
        let termination = self.ec2.terminate(self.id, false).await;
        match termination {
            Termination::Protected | Termination::Denied | Termination::NotFound => {
                table.change_budget(self.cluster, |budget| budget.refund(receipt.clone())).await?;
            }
            Termination::Throttled => {}
            _ => {
                let clue = Clue { at, source: Source::Mark, cause: Some(Cause::Repair), caller: self.caller.clone() };
                // The caller must hear of the termination, even if its cause goes unrecorded.
                if let Err(error) = self.record(Observation::Explained(clue)).await {
                    tracing::error!(id = %self.id, cause = error_chain(&error), "cannot record the repair as the cause");
                }
            }
        }
        Ok(self.judge(&termination))
    }

    fn judge(&self, termination: &Termination) -> Result<(), RepairRefusal> {
        Err(match termination {
            Termination::Accepted => return Ok(()),
            Termination::Protected => RepairRefusal::Protected,
            Termination::Denied => RepairRefusal::Denied,
            Termination::NotFound => RepairRefusal::UnknownInstance,
            Termination::Uncertain(error) => self.ec2_failed(error),
            _ => RepairRefusal::Ec2Failed,
        })
    }

    fn ec2_failed(&self, error: &(dyn std::error::Error + 'static)) -> RepairRefusal {
        tracing::error!(id = %self.id, cause = error_chain(error), "EC2 failed during a repair");
        RepairRefusal::Ec2Failed
    }

    async fn report(&self, refused: Option<RepairRefusal>, has_record: bool) -> Result<(), TableError> {
        let Self { service, cluster, id, caller, .. } = self;
        let outcome = match refused {
            None => "terminated",
            Some(RepairRefusal::Denied | RepairRefusal::Ec2Failed) => "failed",
            Some(_) => "refused",
        };
        tracing::info!(%id, cluster, caller, outcome, refused = refused.map(RepairRefusal::label), "repair asked for");
        service.metrics.emit(service.table.now(), Metric::Repairs(outcome), &[1]);
        match refused {
            // An ID that is nobody's gets no record, or made-up ones could fill the table.
            None | Some(RepairRefusal::UnknownInstance) => Ok(()),
            Some(RepairRefusal::Ec2Failed) if !has_record => Ok(()),
            refused => self.record(self.asked(refused)).await,
        }
    }

    fn asked(&self, refused: Option<RepairRefusal>) -> Observation {
        // One cluster does not get to write in another's history.
        let may_be_foreign = matches!(
            refused,
            Some(RepairRefusal::OtherCluster | RepairRefusal::Ec2Failed | RepairRefusal::AlreadyLeaving)
        );
        let why = Some(clip(self.request.why.trim(), MAX_WHY_CHARS)).filter(|why| !why.is_empty() && !may_be_foreign);
        Observation::RepairAsked { at: self.service.table.now(), by: self.caller.clone(), why, refused }
    }

    async fn record(&self, observation: Observation) -> Result<(), TableError> {
        let request = [(self.id.clone(), vec![observation.into()])];
        self.service.table.update(&request, self.service.settings.tombstone_ttl).await.remove(0).map(drop)
    }
}
