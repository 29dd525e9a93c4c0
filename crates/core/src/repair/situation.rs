//! Reading all that the guards weigh, for one repair or for a rehearsal of many.

use std::{collections::BTreeMap, error::Error};

use futures::future::{join, join3};

use super::{Budget, CallOutcome, Policy, RepairRefusal, Repairer, Surroundings, Target};
use crate::{
    InstanceId, Lifecycle, Observation, Record, Time,
    api::{FreshZones, Freshness, RepairAction},
    console::Console,
};

pub(super) type Verdict = Result<(), RepairRefusal>;

/// What a repair needs from the table. DynamoDB and the simulation each provide it.
pub trait Books: Sync {
    type Error: Error + Send + 'static;

    fn now(&self) -> Time;
    fn records(
        &self,
        ids: &[InstanceId],
    ) -> impl Future<Output = Result<BTreeMap<InstanceId, Record>, Self::Error>> + Send;
    fn sweeps(&self) -> impl Future<Output = Result<Sweeps, Self::Error>> + Send;
    fn budget(&self, cluster: &str) -> impl Future<Output = Result<Budget, Self::Error>> + Send;

    /// Applies `change` as if nobody else were writing.
    fn change_budget<T: Send>(
        &self,
        cluster: &str,
        change: impl Fn(&mut Budget) -> T + Send + Sync,
    ) -> impl Future<Output = Result<T, Self::Error>> + Send;

    fn merge(&self, id: &InstanceId, observation: Observation) -> impl Future<Output = Result<(), Self::Error>> + Send;

    fn save_console(&self, id: &InstanceId, console: Console) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Logs a failure whose cause the reply does not give.
    fn log(&self, what: &str, cause: &(dyn Error + 'static));
}

/// What the latest sweeps have made of the account.
pub struct Sweeps {
    pub freshness: Freshness,
    pub fresh_zones: FreshZones,
    pub is_breaker_open: bool,
}

/// Where one cluster's requests are weighed.
pub struct Desk<'a, B, T> {
    pub books: &'a B,
    pub ec2: &'a T,
    pub policy: &'a Policy,
    pub reads_shifts: bool,
    pub cluster: &'a str,
}

/// What is known of one instance at the time of a request.
pub(super) struct Situation {
    pub record: Option<Record>,
    /// `None` if EC2 does not know it.
    pub target: Result<Option<Target>, RepairRefusal>,
    around: Surroundings,
}

impl<B: Books, T: Repairer> Desk<'_, B, T> {
    /// One for each ID, in order.
    pub(super) async fn situations(&self, ids: &[InstanceId]) -> Result<Vec<Situation>, B::Error> {
        let table = join(self.books.records(ids), self.books.sweeps());
        let ((records, sweeps), targets, shifted) = join3(table, self.ec2.describe(ids), self.shifted_zones()).await;
        let (records, sweeps, targets) = (records?, sweeps?, targets.map_err(|error| self.ec2_failed(&error)));
        let situation = |id| {
            let record = records.get(id).cloned();
            let mut target = targets.as_ref().map(|all| all.get(id).cloned()).map_err(|&refusal| refusal);
            let known = target.as_mut().ok().and_then(Option::as_mut);
            let around = known.map(|target| surroundings(target, record.as_ref(), &sweeps, shifted.as_deref()));
            Situation { record, target, around: around.unwrap_or_default() }
        };
        Ok(ids.iter().map(situation).collect())
    }

    /// Every guard but the budget and the pause.
    pub(super) fn check(&self, action: RepairAction, Situation { target, around, .. }: &Situation) -> Verdict {
        let target = target.as_ref().map_err(|&refusal| refusal)?;
        self.policy.check(self.cluster, action, target.as_ref(), around, self.books.now())
    }

    /// The IDs of the shifted zones, if they can be read.
    async fn shifted_zones(&self) -> Option<Vec<String>> {
        let shifts = if self.reads_shifts { self.ec2.active_shifts().await } else { Ok(Vec::new()) };
        let shifts = shifts.inspect_err(|error| self.books.log("cannot read the shifts", error));
        Some(shifts.ok()?.into_iter().map(|shift| shift.zone_id).collect())
    }

    pub(super) fn judge(&self, outcome: &CallOutcome) -> Verdict {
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
        self.books.log("EC2 failed during a repair", error);
        RepairRefusal::Ec2Failed
    }
}

fn surroundings(
    target: &mut Target,
    record: Option<&Record>,
    sweeps: &Sweeps,
    shifted: Option<&[String]>,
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
