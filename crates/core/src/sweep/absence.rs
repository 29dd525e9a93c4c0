//! The guards between "EC2 did not show it" and "it does not exist".

use std::collections::{BTreeMap, BTreeSet};

use super::{
    HeldCounts, Scope, Shift, Survey, Sweep,
    breaker::{Headcount, Presence},
};
use crate::{
    InstanceId, Observation, Record, Settings, Time,
    entry::{Entry, Guard, Proposal},
};

pub(super) struct Judge<'a> {
    sweep: &'a Sweep,
    survey: &'a Survey,
    settings: &'a Settings,
    zone_ids: BTreeMap<&'a str, &'a str>,
    pub breaker: BTreeSet<Scope>,
    pub missing: usize,
    pub watched_since: Time,
    pub held: HeldCounts,
}

impl<'a> Judge<'a> {
    pub fn new(
        sweep: &'a Sweep,
        entries: &BTreeMap<InstanceId, Entry>,
        survey: &'a Survey,
        settings: &'a Settings,
    ) -> Self {
        let mut judge = Self {
            sweep,
            survey,
            settings,
            zone_ids: survey.zone_ids(),
            breaker: sweep.breaker.clone(),
            missing: sweep.were_missing,
            watched_since: sweep.watched_since,
            held: HeldCounts::default(),
        };
        if let Some(listed) = survey.listed {
            let live = entries.iter().filter(|(_, entry)| entry.record.is_live() && entry.record.is_attested());
            let headcount = Headcount::of(live.map(|(id, entry)| (&entry.record, judge.presence(id, &entry.record))));
            judge.missing = headcount.missing();
            judge.breaker = if sweep.force {
                BTreeSet::new()
            } else {
                headcount.open_scopes(listed == 0, &sweep.breaker, sweep.were_missing)
            };
        }
        // EC2 recovers by degrees. When a scope closes by itself, or a shift may have come and gone
        // unseen, the stragglers get their grace afresh.
        let has_closed = !sweep.force && !sweep.breaker.is_subset(&judge.breaker);
        if has_closed || sweep.earlier_shifts.is_none() && survey.shifts.is_some() {
            judge.watched_since = sweep.started_at;
        }
        judge
    }

    /// What to do about a live record that no listing showed.
    pub fn judge(&mut self, id: &InstanceId, entry: &Entry) -> Option<Proposal> {
        let record = &entry.record;
        let at = self.sweep.started_at;
        let as_of = at - self.settings.read_lag;

        if self.survey.listed.is_none() || !self.survey.denied.contains(id) || !self.survey.has_read_group_of(record) {
            self.held.unconfirmed += 1;
            // Without a listing the ledger restarts every clock. With one, only this record's restarts.
            return self.survey.listed.map(|_| Observation::Held { at }.into());
        }
        if !record.is_attested() {
            let (marked_at, _) = record.mark()?;
            let has_lapsed = marked_at < as_of - self.settings.leaving_grace;
            return has_lapsed.then(|| Observation::MarkLapsed { at, marked_at }.into());
        }
        // The previous sweep's shifts may have lasted into this one's listing.
        if self.is_shifted(record, self.survey.shifts.iter().chain(&self.sweep.earlier_shifts).flatten()) {
            self.held.zonal_shift += 1;
            return Some(Observation::Held { at }.into());
        }

        let since = record.missing_since().filter(|since| *since >= self.watched_since).unwrap_or(at);
        if !self.is_due(entry, since, as_of) {
            self.held.grace += 1;
        } else if self.survey.shifts.is_none() {
            self.held.shifts_unreadable += 1;
        } else if self.breaker.iter().any(|scope| scope.holds(record)) {
            self.held.breaker += 1;
        } else {
            return Some(Proposal {
                observation: Observation::Absent { at, as_of },
                guard: Some(Guard::Version(entry.version)),
            });
        }
        Some(Observation::Missing { at: since }.into())
    }

    fn is_due(&self, entry: &Entry, missing_since: Time, as_of: Time) -> bool {
        let at = self.sweep.started_at;
        at.since(missing_since) >= self.settings.absence_grace
            && entry.record.is_silent_since(at, as_of)
            && entry.written_at <= at
    }

    fn presence(&self, id: &InstanceId, record: &Record) -> Presence {
        if self.survey.instances.contains_key(id) {
            Presence::Shown
        } else if self.is_shifted(record, self.survey.shifts.iter().flatten()) {
            Presence::Excused
        } else {
            Presence::Missing
        }
    }

    /// A record of unknown zone might be in any shifted one.
    fn is_shifted(&self, record: &Record, mut shifts: impl Iterator<Item = &'a Shift>) -> bool {
        let zone_id = record.zone_id().or_else(|| self.zone_ids.get(record.zone()?).copied());
        shifts.any(|shift| zone_id.is_none_or(|zone_id| zone_id == shift.zone_id))
    }
}
