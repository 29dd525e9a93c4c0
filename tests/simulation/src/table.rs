//! The table, with the truth about each instance beside its entry so that every write is checked.
//!
//! A conditional write that merges again on losing a race is one atomic step, and is modelled so.

use std::collections::BTreeMap;

use rollcall_core::{
    Facts, InstanceId, Observation, Span, Time,
    entry::{Effect, Entry, Proposal, Stored, apply},
};

use crate::{
    Check, Coverage, Sabotage, Violation,
    check::{Write, is_faithful},
    life::Life,
};

pub struct Table {
    rows: BTreeMap<InstanceId, Row>,
    tombstone_ttl: Span,
    sabotage: Option<Sabotage>,
}

struct Row {
    life: Life,
    stored: Option<Stored>,
    /// The answer as of the last write.
    facts: Facts,
    /// The date of the latest event delivered, and of the latest that named an EC2 state.
    latest_event: Option<Time>,
    latest_state_event: Option<Time>,
}

impl Table {
    pub fn new(fleet: Vec<Life>, tombstone_ttl: Span, sabotage: Option<Sabotage>) -> Self {
        let row =
            |life| Row { life, stored: None, facts: Facts::default(), latest_event: None, latest_state_event: None };
        Self { rows: fleet.into_iter().map(|life| (life.id.clone(), row(life))).collect(), tombstone_ttl, sabotage }
    }

    pub fn fleet(&self) -> impl Iterator<Item = &Life> {
        self.rows.values().map(|row| &row.life)
    }

    pub fn life(&self, id: &InstanceId) -> &Life {
        &self.rows[id].life
    }

    pub fn latest_event(&self, id: &InstanceId) -> Option<Time> {
        self.rows[id].latest_event
    }

    pub fn entry(&self, id: &InstanceId) -> Option<&Entry> {
        self.rows[id].stored.as_ref().map(|stored| &stored.entry)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&InstanceId, &Entry)> {
        self.rows.iter().filter_map(|(id, row)| Some((id, &row.stored.as_ref()?.entry)))
    }

    pub fn live(&self) -> impl Iterator<Item = (&InstanceId, &Entry)> {
        self.entries().filter(|(_, entry)| entry.expires_at.is_none())
    }

    pub fn update(
        &mut self,
        id: &InstanceId,
        proposal: &Proposal,
        now: Time,
        coverage: &mut Coverage,
    ) -> Result<(), Violation> {
        let row = self.rows.get_mut(id).expect("only the fleet's instances are spoken of");
        let observation = &proposal.observation;
        let dated = Some(observation.at()).filter(|at| !at.is_future(now)).or(Some(now));
        if matches!(observation, Observation::State { .. } | Observation::Group { .. } | Observation::Notice { .. }) {
            row.latest_event = row.latest_event.max(dated);
        }
        if matches!(observation, Observation::State { .. }) {
            row.latest_state_event = row.latest_state_event.max(dated);
        }

        let last_written_at = row.stored.as_ref().map(|stored| stored.entry.written_at);
        let mut applied = apply(row.stored.as_ref(), std::slice::from_ref(proposal), now, self.tombstone_ttl);
        if let Some(write) = applied.write.as_mut().filter(|_| self.sabotage == Some(Sabotage::TrustFutureDates)) {
            write.entry.record.merge(observation);
        }
        let after = applied.write.as_ref().map(|stored| stored.entry.record.facts());
        row.stored = applied.write.or_else(|| row.stored.take());

        let write = Write {
            life: &row.life,
            now,
            observation,
            is_refused: applied.effects == [Effect::Refused],
            before: &row.facts,
            after: after.as_ref().unwrap_or(&row.facts),
            last_written_at,
            latest_state_event: row.latest_state_event,
        };
        write.count(coverage);
        if let Some(check) = write.broken_check() {
            return Err(row.violation(check, now));
        }
        if let Some(after) = after {
            row.facts = after;
        }
        Ok(())
    }

    /// Checks that the table equals the chosen part of the fleet.
    pub fn audit(&self, now: Time, is_chosen: impl Fn(&Life) -> bool) -> Result<(), Violation> {
        let wrong = self.rows.values().find(|row| is_chosen(&row.life) && !is_faithful(&row.facts, &row.life, now));
        wrong.map_or(Ok(()), |row| Err(row.violation(Check::TableEqualsFleet, now)))
    }
}

impl Row {
    fn violation(&self, check: Check, at: Time) -> Violation {
        let truth = self.life.phases.iter().filter(|phase| phase.since <= at);
        Violation {
            check,
            at,
            instance: self.life.id.clone(),
            answer: Box::new(self.stored.as_ref().map(|stored| stored.entry.record.facts()).unwrap_or_default()),
            truth: truth
                .map(|phase| format!("{} {} {}", phase.since, phase.state, phase.lifecycle.unwrap_or("")))
                .collect(),
            history: self.stored.clone().map(|stored| stored.history.into_moments()).unwrap_or_default(),
        }
    }
}
