//! The count of a cluster's repairs in the last hour.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::RepairRefusal;
use crate::{InstanceId, Span, Time};

const WINDOW: Span = Span::hours(1);

/// It is stored before each call to terminate, on condition that nobody else has stored it since it was read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    /// The latest call for each instance, since any of its calls may be the one that took effect.
    calls: BTreeMap<InstanceId, Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lost_at: Option<Time>,
}

/// What one [`Budget::spend`] changed.
#[derive(Debug, Clone)]
pub struct Receipt {
    id: InstanceId,
    at: Time,
    earlier: Option<Time>,
}

impl Budget {
    /// Stands in for a budget that cannot be read. That one may have been used up, so this one is for an hour.
    pub fn lost(now: Time) -> Self {
        Self { lost_at: Some(now), ..Self::default() }
    }

    /// Has a call been made for this instance in the last hour?
    pub fn holds(&self, id: &InstanceId, now: Time) -> bool {
        self.calls.get(id).is_some_and(|&at| counts(at, now))
    }

    /// Takes a place for the instance, unless it has one already.
    pub fn spend(&mut self, id: &InstanceId, per_hour: u32, now: Time) -> Result<Receipt, RepairRefusal> {
        self.calls.retain(|_, at| counts(*at, now));
        let earlier = self.calls.get(id).copied();
        let is_used_up = self.calls.len() >= per_hour as usize || self.lost_at.is_some_and(|at| counts(at, now));
        if is_used_up && earlier.is_none() {
            return Err(RepairRefusal::OverBudget);
        }
        // No two calls share a date, so that a refund can tell whether its own is still the latest.
        let at = earlier.map_or(now, |earlier| now.max(earlier + Span::MILLISECOND));
        self.calls.insert(id.clone(), at);
        Ok(Receipt { id: id.clone(), at, earlier })
    }

    /// Takes back a call that EC2 refused outright, or a protected instance would hold a place for ever.
    pub fn refund(&mut self, Receipt { id, at, earlier }: &Receipt) {
        if self.calls.get(id) == Some(at) {
            self.calls.remove(id);
            self.calls.extend(earlier.map(|earlier| (id.clone(), earlier)));
        }
    }
}

fn counts(at: Time, now: Time) -> bool {
    now.since(at) <= WINDOW
}
