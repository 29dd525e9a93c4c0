//! Carrying out one request.
//!
//! The order is what makes it safe: read, check, take a place in the budget, write the history, and only
//! then call EC2. A failure at any step stops the later ones.

use std::error::Error;

use futures::future::{join, join3};

use super::{Budget, CallOutcome, Method, Policy, RepairRefusal, Repairer, Surroundings, Target};
use crate::{
    Cause, Clue, InstanceId, Lifecycle, Observation, Record, Span, Time,
    api::{FreshZones, Freshness, RepairAction, RepairReply, RepairRequest},
    history::Source,
    text::clip,
};

const MAX_WHY_CHARS: usize = 300;

/// EC2 forces a reboot after about four minutes, and a second would only interrupt the boot.
const REBOOT_TAKES: Span = Span::minutes(5);

/// What a repair needs from the table. DynamoDB and the simulation each provide it.
pub trait Books: Sync {
    type Error: Error + Send + 'static;

    fn now(&self) -> Time;
    fn record(&self, id: &InstanceId) -> impl Future<Output = Result<Option<Record>, Self::Error>> + Send;
    fn sweeps(&self) -> impl Future<Output = Result<Sweeps, Self::Error>> + Send;
    fn budget(&self, cluster: &str) -> impl Future<Output = Result<Budget, Self::Error>> + Send;

    /// Applies `change` as if nobody else were writing.
    fn change_budget<T: Send>(
        &self,
        cluster: &str,
        change: impl Fn(&mut Budget) -> T + Send + Sync,
    ) -> impl Future<Output = Result<T, Self::Error>> + Send;

    fn merge(&self, id: &InstanceId, observation: Observation) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Logs a failure whose cause the reply does not give.
    fn log(&self, id: &InstanceId, what: &str, cause: &(dyn Error + 'static));
}

/// What the latest sweeps have made of the account.
pub struct Sweeps {
    pub freshness: Freshness,
    pub fresh_zones: FreshZones,
    pub is_breaker_open: bool,
}

/// One request, for one instance.
pub struct Attempt<'a, B, T> {
    pub books: &'a B,
    pub ec2: &'a T,
    pub policy: &'a Policy,
    pub reads_shifts: bool,
    pub cluster: &'a str,
    pub id: &'a InstanceId,
    pub caller: Option<&'a str>,
    pub request: &'a RepairRequest,
}

type Verdict = Result<(), RepairRefusal>;

impl<B: Books, T: Repairer> Attempt<'_, B, T> {
    pub async fn run(&self) -> Result<RepairReply, B::Error> {
        let table = join(self.books.record(self.id), self.books.sweeps());
        let ((record, sweeps), target, shifted) = join3(table, self.ec2.describe(self.id), self.shifted_zones()).await;
        let (record, sweeps) = (record?, sweeps?);
        let verdict = match target {
            Ok(mut target) => {
                let around = target.as_mut().map(|target| surroundings(target, record.as_ref(), &sweeps, shifted));
                self.decide(target.as_ref(), &around.unwrap_or_default(), record.as_ref()).await?
            }
            Err(error) => Err(self.ec2_failed(&error)),
        };
        match verdict {
            _ if self.request.dry_run => {}
            // An ID that is nobody's gets no record, or made-up ones could fill the table.
            Ok(()) | Err(RepairRefusal::UnknownInstance | RepairRefusal::WorkloadBusy) => {}
            Err(RepairRefusal::Ec2Failed) if record.is_none() => {}
            Err(refusal) => self.books.merge(self.id, self.asked(Some(refusal))).await?,
        }
        Ok(match verdict {
            Ok(()) => RepairReply::granted(self.request),
            Err(refusal @ RepairRefusal::WorkloadBusy) => {
                let earlier = self.books.budget(self.cluster).await?.others(self.id, self.books.now()).collect();
                RepairReply { earlier, ..RepairReply::refused(refusal) }
            }
            Err(refusal) => RepairReply::refused(refusal),
        })
    }

    async fn decide(
        &self,
        target: Option<&Target>,
        around: &Surroundings,
        record: Option<&Record>,
    ) -> Result<Verdict, B::Error> {
        let Self { books, cluster, id, policy, request, .. } = *self;
        let (now, is_reboot) = (books.now(), request.action == RepairAction::Reboot);
        let is_termination = !is_reboot && !request.reserve;
        let is_stuck_in_repair = target.is_some_and(|target| target.state.is_irreversible())
            && record.and_then(Record::cause) == Some(Cause::Repair);
        let is_rebooting = record.and_then(Record::rebooted_at).is_some_and(|at| now.since(at) < REBOOT_TAKES);
        Ok(match policy.check(cluster, request.action, target, around, now) {
            // An earlier call took effect, though its reply may never have arrived.
            Err(RepairRefusal::AlreadyLeaving) if is_termination && books.budget(cluster).await?.holds(id, now) => {
                Ok(())
            }
            Err(refusal) => Err(refusal),
            Ok(()) if is_reboot && is_rebooting => Ok(()),
            // It has been paid for. A few bad hosts would otherwise hold the budget for as long as they are stuck.
            Ok(()) if is_termination && is_stuck_in_repair => {
                self.judge(&self.ec2.call(id, Method::CutPower, request.dry_run).await)
            }
            Ok(()) if request.dry_run => match books.budget(cluster).await?.spend(id, request, policy.per_hour, now) {
                Ok(_) => self.judge(&self.ec2.call(id, self.method(), true).await),
                Err(refusal) => Err(refusal),
            },
            Ok(()) => self.pay_and_call().await?,
        })
    }

    fn method(&self) -> Method {
        match self.request.action {
            RepairAction::Reboot => Method::Reboot,
            RepairAction::Terminate if self.request.graceful => Method::ShutDown,
            RepairAction::Terminate => Method::CutPower,
        }
    }

    /// The IDs of the shifted zones, if they can be read.
    async fn shifted_zones(&self) -> Option<Vec<String>> {
        let shifts = if self.reads_shifts { self.ec2.active_shifts().await } else { Ok(Vec::new()) };
        let shifts = shifts.inspect_err(|error| self.books.log(self.id, "cannot read the shifts", error));
        Some(shifts.ok()?.into_iter().map(|shift| shift.zone_id).collect())
    }

    async fn pay_and_call(&self) -> Result<Verdict, B::Error> {
        let Self { books, cluster, id, policy, request, .. } = *self;
        let spend = |budget: &mut Budget| budget.spend(id, request, policy.per_hour, books.now());
        let receipt = match books.change_budget(cluster, spend).await? {
            Ok(receipt) => receipt,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let at = books.now();
        books.merge(id, self.asked(None)).await?;
        let outcome = self.ec2.call(id, self.method(), request.reserve).await;
        match (&outcome, request.action) {
            (CallOutcome::Protected | CallOutcome::Denied | CallOutcome::NotFound, _) => {
                books.change_budget(cluster, |budget| budget.refund(&receipt)).await?;
            }
            _ if request.reserve => {}
            // Only one that is known to be accepted, since the next action is a termination.
            (CallOutcome::Accepted, RepairAction::Reboot) => books.merge(id, Observation::Rebooted { at }).await?,
            (CallOutcome::Accepted | CallOutcome::Uncertain(_), RepairAction::Terminate) => {
                let caller = self.caller.map(str::to_owned);
                let clue = Clue { at, source: Source::Mark, cause: Some(Cause::Repair), caller };
                // The caller must hear of the termination, even if its cause goes unrecorded.
                if let Err(error) = books.merge(id, Observation::Explained(clue)).await {
                    books.log(id, "cannot record the repair as the cause", &error);
                }
            }
            _ => {}
        }
        Ok(self.judge(&outcome))
    }

    fn judge(&self, outcome: &CallOutcome) -> Verdict {
        Err(match outcome {
            CallOutcome::Accepted => return Ok(()),
            CallOutcome::Protected => RepairRefusal::Protected,
            CallOutcome::Denied => RepairRefusal::Denied,
            CallOutcome::NotFound => RepairRefusal::UnknownInstance,
            CallOutcome::Throttled => RepairRefusal::Ec2Failed,
            CallOutcome::Uncertain(error) => self.ec2_failed(error),
        })
    }

    fn ec2_failed(&self, error: &(dyn Error + 'static)) -> RepairRefusal {
        self.books.log(self.id, "EC2 failed during a repair", error);
        RepairRefusal::Ec2Failed
    }

    fn asked(&self, refused: Option<RepairRefusal>) -> Observation {
        use RepairRefusal::{AlreadyLeaving, Ec2Failed, OtherCluster};
        // One cluster does not get to write in another's history.
        let may_be_foreign = matches!(refused, Some(OtherCluster | Ec2Failed | AlreadyLeaving));
        let why = Some(clip(self.request.why.trim(), MAX_WHY_CHARS)).filter(|why| !why.is_empty() && !may_be_foreign);
        let (action, is_reservation) = (self.request.action, self.request.reserve);
        Observation::RepairAsked {
            at: self.books.now(),
            by: self.caller.map(str::to_owned),
            why,
            action,
            is_reservation,
            refused,
        }
    }
}

fn surroundings(
    target: &mut Target,
    record: Option<&Record>,
    sweeps: &Sweeps,
    shifted: Option<Vec<String>>,
) -> Surroundings {
    // Its tags still name its group, which would not miss it.
    target.has_replacement &= !record.and_then(|it| it.facts().lifecycle).as_ref().is_some_and(Lifecycle::is_set_aside);
    let may_be_own = |zone_id: &String| target.zone_id.as_ref().is_none_or(|own| own == zone_id);
    Surroundings {
        is_zone_fresh: !sweeps.freshness.stale
            || target.zone.as_ref().is_some_and(|zone| sweeps.fresh_zones.0.contains(zone)),
        is_zone_shifted: shifted.is_none_or(|zone_ids| zone_ids.iter().any(may_be_own)),
        is_breaker_open: sweeps.is_breaker_open,
        shutting_down_since: record.and_then(Record::shutting_down_since),
    }
}
