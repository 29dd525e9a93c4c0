//! A cluster's repairs in the last hour: how many there were, and what each took down.
//!
//! A pause is kept here too, so that no repair can take a place once the pause is stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::RepairRefusal;
use crate::{
    InstanceId, Span, Time,
    api::{EarlierRepair, Pause, RepairAction, RepairRequest, Taking},
};

const WINDOW: Span = Span::hours(1);

/// Far more than can be under way for one instance, and few enough to keep the item small.
const REFUNDABLE_CALLS: usize = 16;

/// It is stored before each call to EC2, on condition that nobody else has stored it since it was read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    /// The latest call for each instance, since any of its calls may be the one that took effect.
    calls: BTreeMap<InstanceId, Time>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    details: BTreeMap<InstanceId, Details>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lost_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pause: Option<Pause>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Details {
    /// The calls that stand if the latest is refunded, oldest first.
    earlier_calls: Vec<Time>,
    /// The latest call before those, which stands whatever is refunded.
    settled_call: Option<Time>,
    pool: Option<String>,
    took: Option<Taking>,
    /// The actions that people have been told of.
    announced: Vec<RepairAction>,
}

/// The call that one [`Budget::spend`] added.
#[derive(Debug, Clone)]
pub struct Receipt {
    id: InstanceId,
    at: Time,
}

impl Budget {
    /// Stands in for a budget that cannot be read. That one may have been used up, so this one is for an hour.
    pub fn lost(now: Time) -> Self {
        Self { lost_at: Some(now), ..Self::default() }
    }

    pub fn pause(&self, now: Time) -> Option<&Pause> {
        self.pause.as_ref().filter(|pause| now < pause.until)
    }

    pub fn set_pause(&mut self, pause: Option<Pause>) {
        self.pause = pause;
    }

    /// How many of its `per_hour` places are taken.
    pub fn used(&self, per_hour: u32, now: Time) -> u32 {
        let taken = self.calls.values().filter(|&&at| counts(at, now)).count().try_into().unwrap_or(u32::MAX);
        if self.lost_at.is_some_and(|at| counts(at, now)) { taken.max(per_hour) } else { taken }
    }

    /// True once for each action on an instance, however many replicas ask for it.
    pub fn announce(&mut self, id: &InstanceId, action: RepairAction) -> bool {
        let unannounced = self.details.get_mut(id).filter(|details| !details.announced.contains(&action));
        unannounced.map(|details| details.announced.push(action)).is_some()
    }

    /// Has a call been made for this instance in the last hour?
    pub fn holds(&self, id: &InstanceId, now: Time) -> bool {
        self.calls.get(id).is_some_and(|&at| counts(at, now))
    }

    /// Takes a place for the instance, unless it has one already.
    pub fn spend(
        &mut self,
        id: &InstanceId,
        request: &RepairRequest,
        per_hour: u32,
        now: Time,
    ) -> Result<Receipt, RepairRefusal> {
        if self.pause(now).is_some() {
            return Err(RepairRefusal::Paused);
        }
        self.calls.retain(|_, at| counts(*at, now));
        self.details.retain(|id, _| self.calls.contains_key(id));
        let is_pool_spent = request.pool.as_ref().is_some_and(|pool| {
            self.details.values().filter(|it| it.pool.as_ref() == Some(&pool.name)).count() >= pool.per_hour as usize
        });
        let is_spent = self.used(per_hour, now) >= per_hour;
        if (is_spent || is_pool_spent) && !self.calls.contains_key(id) {
            return Err(RepairRefusal::OverBudget);
        }
        let is_unweighed = |earlier: EarlierRepair| {
            let mut taken = request.takes.iter().flat_map(|taking| taking.workloads.keys());
            Some(earlier.at) > request.weighed_until && taken.any(|name| earlier.took.workloads.contains_key(name))
        };
        if self.others(id, now).any(is_unweighed) {
            return Err(RepairRefusal::WorkloadBusy);
        }

        // Each call is dated after all the others, so that its date names it.
        let at = self.calls.values().max().map_or(now, |&latest| now.max(latest + Span::MILLISECOND));
        let details = self.details.entry(id.clone()).or_default();
        details.earlier_calls.extend(self.calls.insert(id.clone(), at));
        if details.earlier_calls.len() > REFUNDABLE_CALLS {
            details.settled_call = Some(details.earlier_calls.remove(0));
        }
        details.pool = request.pool.as_ref().map(|pool| pool.name.clone()).or(details.pool.take());
        details.took = request.takes.clone().or(details.took.take());
        Ok(Receipt { id: id.clone(), at })
    }

    /// Takes back a call that EC2 refused outright, or a protected instance would hold a place for ever.
    pub fn refund(&mut self, Receipt { id, at }: &Receipt) {
        let Some(Details { earlier_calls, settled_call, .. }) = self.details.get_mut(id) else { return };
        earlier_calls.extend(self.calls.remove(id));
        earlier_calls.retain(|call| call != at);
        self.calls.extend(earlier_calls.pop().or(*settled_call).map(|latest| (id.clone(), latest)));
    }

    /// The repairs of other instances that said what they took.
    pub fn others(&self, id: &InstanceId, now: Time) -> impl Iterator<Item = EarlierRepair> {
        self.earlier(now).filter(move |earlier| earlier.instance_id != *id)
    }

    pub fn earlier(&self, now: Time) -> impl Iterator<Item = EarlierRepair> {
        self.calls.iter().filter(move |&(_, &at)| counts(at, now)).filter_map(move |(other, &at)| {
            Some(EarlierRepair {
                instance_id: other.clone(),
                at,
                age_seconds: now.since(at).in_seconds(),
                took: self.details.get(other)?.took.clone()?,
            })
        })
    }
}

fn counts(at: Time, now: Time) -> bool {
    now.since(at) <= WINDOW
}
