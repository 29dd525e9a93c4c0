//! From records and a survey to the writes that a sweep makes.

use std::collections::{BTreeMap, BTreeSet};

use super::{Description, HeldCounts, Scope, Shift, Survey, Sweep, absence::Judge};
use crate::{
    Clue, InstanceId, Membership, Observation, Reason, Record, Settings, State, Time,
    entry::{Entry, Guard, Proposal, is_news},
    history::Source,
};

/// The steps for one instance are next to one another, and are best written together.
pub type Step = (InstanceId, Proposal);

#[derive(Debug)]
pub struct Plan {
    /// Steps that stop an absence clock or undo a prune. They go first, and losing one is a gap.
    /// Losing any other is not, so a backlog too large for one sweep cannot restart clocks for ever.
    pub urgent: Vec<Step>,
    pub routine: Vec<Step>,
    pub held: HeldCounts,
    pub breaker: BTreeSet<Scope>,
    /// EC2 showed or denied every live record.
    pub accounts_for_all: bool,
    pub(super) has_listing: bool,
    /// Every group and warm pool was read.
    pub(super) has_every_group: bool,
    /// The zones in which EC2 and the groups answered for every live record.
    pub(super) zones_read: BTreeSet<String>,
    /// The earliest absence clock that still counts.
    pub(super) watched_since: Time,
    pub(super) missing: usize,
    pub(super) shifts: Option<Vec<Shift>>,
}

/// `entries` holds the live records, read before the survey was taken, and the records of any other
/// instances that it saw.
pub fn plan(sweep: &Sweep, entries: &BTreeMap<InstanceId, Entry>, survey: &Survey, settings: &Settings) -> Plan {
    let at = sweep.started_at;
    let as_of = at - settings.read_lag;
    let overrules = as_of - settings.leaving_grace;
    let mut judge = Judge::new(sweep, entries, survey, settings);
    let (mut urgent, mut routine, mut last) = (Vec::new(), Vec::new(), Vec::new());
    let blank = Record::default();

    for id in entries.keys().chain(survey.seen().filter(|id| !entries.contains_key(id))) {
        let entry = entries.get(id).filter(|entry| !entry.is_expired(at));
        let record = entry.map_or(&blank, |entry| &entry.record);
        let proposal = match survey.sighting(id, record) {
            Some(sighting) => {
                judge.held.listed_by_group += u32::from(record.is_live() && survey.denied.contains(id));
                Some(Observation::Listed { at, as_of, overrules, sighting }.into())
            }
            None => entry.filter(|_| record.is_live()).and_then(|entry| judge.judge(id, entry)),
        };
        let proposal = proposal.filter(|proposal| is_news(record, &proposal.observation));

        let is_doubted = record.missing_since().is_some() || record.reason() == Reason::NotFound;
        let is_vouched_for =
            |proposal: &Proposal| matches!(proposal.observation, Observation::Listed { .. } | Observation::Held { .. });
        let is_urgent = is_doubted && proposal.as_ref().is_some_and(is_vouched_for);
        let proposal = proposal.map(|proposal| if is_urgent { proposal } else { keeping_last_group(proposal, entry) });
        let mut steps: Vec<Proposal> = proposal.into_iter().collect();
        let state = survey.instances.get(id).and_then(|sighting| sighting.state.as_ref());
        let details = survey.descriptions.get(id).into_iter().flat_map(|seen| news_in(seen, state, record, at));
        steps.extend(details.flatten().map(Proposal::from));

        let checks = checks_of(id, state, record, survey, at);
        let can_wait = steps.is_empty() && !survey.failed_checks.as_ref().is_some_and(|all| all.contains_key(id));
        steps.extend(checks.map(Proposal::from));
        let queue = match (is_urgent, can_wait) {
            (true, _) => &mut urgent,
            (false, false) => &mut routine,
            (false, true) => &mut last,
        };
        queue.extend(steps.into_iter().map(|proposal| (id.clone(), proposal)));
    }
    // When the status checks cannot be read, every record changes. That must not delay any other news.
    routine.append(&mut last);
    let Judge { held, breaker, watched_since, missing, .. } = judge;
    let (has_listing, shifts) = (survey.listed.is_some(), survey.shifts.clone());
    let accounts_for_all = has_listing && held.unconfirmed == 0;
    let has_every_group = survey.groups_complete;
    let zones_read = if survey.groups_listed { survey.zones_read.clone() } else { BTreeSet::new() };
    Plan {
        urgent,
        routine,
        held,
        breaker,
        accounts_for_all,
        has_listing,
        has_every_group,
        zones_read,
        watched_since,
        missing,
        shifts,
    }
}

/// The parts of a description that the record lacks.
fn news_in(seen: &Description, state: Option<&State>, record: &Record, at: Time) -> [Option<Observation>; 3] {
    let profile = (record.profile() != Some(&seen.profile))
        .then(|| Observation::Described { at, profile: seen.profile.clone() })
        .filter(|described| is_news(record, described));
    let cause = seen.cause.filter(|_| state.is_some_and(State::is_irreversible));
    let clue = cause
        .filter(|&cause| record.cause().is_none_or(|known| cause < known))
        .map(|cause| Observation::Explained(Clue { at, source: Source::Sweep, cause: Some(cause), caller: None }));
    let reason = state.and_then(|state| match seen.state_reason.clone() {
        code if state.is_irreversible() => Some(Observation::EndReason { at, code: code? }),
        code if state.is_halted() => Some(Observation::StopReason { at, code: Some(code?) }),
        // A stale listing can show it running after it has ended, and must not erase its stop.
        _ => {
            (!record.state().is_some_and(State::is_irreversible)).then_some(Observation::StopReason { at, code: None })
        }
    });
    [profile, clue, reason.filter(|reason| is_news(record, reason))]
}

/// What the survey says of its status checks, if that is news. One that has ended keeps its last.
fn checks_of(
    id: &InstanceId,
    state: Option<&State>,
    record: &Record,
    survey: &Survey,
    at: Time,
) -> Option<Observation> {
    let has_ended = state?.is_irreversible() || record.state().is_some_and(State::is_irreversible);
    let failed = survey.failed_checks.as_ref().map(|all| all.get(id).cloned().unwrap_or_default());
    // When the listing fails too, `stale` will say so, and there is no need to rewrite every record.
    // A failure shortens the wait for a repair, so that is not kept on trust.
    let is_outage = failed.is_none() && survey.listed.is_none() && record.failed_checks().is_none_or(<[_]>::is_empty);
    Some(Observation::Checked { at, failed }).filter(|checked| !has_ended && !is_outage && is_news(record, checked))
}

/// Groups drop the dying, so an instance that terminated during the survey seems to have left its group.
fn keeping_last_group(mut proposal: Proposal, entry: Option<&Entry>) -> Proposal {
    if let Observation::Listed { sighting, .. } = &proposal.observation
        && sighting.membership == Some(Membership::Outside)
        && let Some(entry) = entry.filter(|entry| entry.record.group().is_some())
    {
        proposal.guard = Some(Guard::Version(entry.version));
    }
    proposal
}
