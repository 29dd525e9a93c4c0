//! What the table keeps for an instance, and which observations are worth a write.

use serde::{Deserialize, Serialize};

use crate::{
    Facts, Membership, Observation, Record, Sighting, Span, Time,
    history::{History, Moment, Source},
    time::CLOCK_SKEW,
};

/// A record and its bookkeeping. Unlike the record, the bookkeeping depends on when writes happened.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub record: Record,
    /// Counts writes. Each is conditional on the one before.
    pub version: u64,
    pub written_at: Time,
    /// When the answer last changed.
    pub changed_at: Time,
    /// Set only while the record is not live.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// It gained its profile without a change on the feed, so followers may not know its clusters.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unannounced: bool,
}

impl Entry {
    pub fn is_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }

    /// No event is later than its arrival, and none arrived after the entry was written.
    pub fn without_future_dates(mut self) -> Self {
        let written_at = self.written_at.max(self.changed_at);
        self.record.redate_after(written_at + CLOCK_SKEW, written_at);
        self
    }
}

/// An entry with its history, which most reads leave behind.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    pub entry: Entry,
    pub history: History,
}

/// An observation, and the condition under which it may be merged.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Proposal {
    pub observation: Observation,
    pub guard: Option<Guard>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Guard {
    /// Nothing has been written since this version.
    Version(u64),
    /// The instance is not known to belong to any other cluster.
    Cluster(String),
}

impl From<Observation> for Proposal {
    fn from(observation: Observation) -> Self {
        Self { observation, guard: None }
    }
}

/// What became of one proposal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Merged,
    /// A duplicate event, or a read that said nothing new.
    Redundant,
    /// A mark while another is in force. It is stored, but changes no answer.
    Repeated,
    /// Its guard did not hold.
    Refused,
}

#[derive(Debug)]
pub struct Applied {
    /// One for each proposal, in order.
    pub effects: Vec<Effect>,
    /// What to store, if any proposal changed the record or its history.
    pub write: Option<Stored>,
}

/// Applies proposals to what is stored. A writer that loses a race calls this again on the winner's entry.
pub fn apply(stored: Option<&Stored>, proposals: &[Proposal], now: Time, tombstone_ttl: Span) -> Applied {
    let previous = stored.map(|stored| &stored.entry);
    let current = stored.filter(|stored| !stored.entry.is_expired(now));
    let (mut record, mut history) =
        current.map(|stored| (stored.entry.record.clone(), stored.history.clone())).unwrap_or_default();
    let version = previous.map_or(0, |entry| entry.version);
    let facts_before = record.facts();

    let awaited_profile = record.awaits_profile();

    let effects: Vec<Effect> = proposals
        .iter()
        .map(|proposal| match &proposal.guard {
            Some(Guard::Version(expected)) if *expected != version => Effect::Refused,
            Some(Guard::Cluster(own)) if is_another_clusters(&record, own) => Effect::Refused,
            _ => admit(&mut record, &mut history, proposal.observation.clone(), now),
        })
        .collect();
    if !effects.iter().any(|effect| matches!(effect, Effect::Merged | Effect::Repeated)) {
        return Applied { effects, write: None };
    }

    let facts = record.facts();
    // After an upgrade every record gains its profile at once, and that must not flood the feed.
    let only_gained_profile = awaited_profile
        && record.clusters().is_some_and(|clusters| clusters.len() <= 1)
        && !record.awaits_profile()
        && !facts.deciding().is_news_after(&facts_before.deciding());
    let (changed_at, is_unannounced) = match previous {
        Some(entry) if current.is_some() && !facts.is_news_after(&facts_before) => {
            (entry.changed_at, entry.is_unannounced)
        }
        Some(entry) if only_gained_profile => (entry.changed_at, true),
        // Clients order an instance's answers by this, so it must advance even if clocks disagree.
        Some(entry) => (now.max(entry.changed_at + Span::MILLISECOND), false),
        None => (now, false),
    };
    // Counted from the write that gave the reason, so that a redriven event still leaves a tombstone.
    let standing_expiry =
        current.filter(|_| record.reason() == facts_before.reason).and_then(|stored| stored.entry.expires_at);
    let expires_at = (!record.is_live()).then(|| standing_expiry.unwrap_or(now + tombstone_ttl));
    let entry = Entry { record, version: version + 1, written_at: now, changed_at, expires_at, is_unannounced };
    Applied { effects, write: Some(Stored { entry, history }) }
}

pub fn is_another_clusters(record: &Record, own: &str) -> bool {
    record.clusters().is_some_and(|clusters| !clusters.is_empty() && !clusters.contains(&own))
}

fn admit(record: &mut Record, history: &mut History, mut observation: Observation, now: Time) -> Effect {
    if let Some(date) = observation.claimed_date().filter(|date| date.is_future(now)) {
        *date = now;
    }
    if Source::of(&observation) == Source::Sweep && !is_news(record, &observation) {
        return Effect::Redundant;
    }
    let before = record.clone();
    let is_repeat = match &mut observation {
        Observation::Mark { at, .. } => {
            // A fresh mark must take effect, even when the marker's clock runs behind AWS's.
            *at = record.marks_count_from().map_or(*at, |from| from.max(*at));
            record.forget_void_first_mark();
            before.mark().is_some()
        }
        Observation::LateMark { at, .. } if Some(*at) < record.marks_count_from() => return Effect::Redundant,
        Observation::LateMark { .. } => {
            record.forget_void_first_mark();
            before.mark().is_some()
        }
        Observation::Noted { at, node_name, cause } if record.has_note(*at, node_name, *cause) => {
            return Effect::Redundant;
        }
        Observation::Explained(clue) => clue.source == Source::Mark && Some(clue.at) > before.mark().map(|mark| mark.0),
        _ => false,
    };
    record.merge(&observation);
    lapse_repeated_marks(&before, record, &observation);

    // A controller that marks in every loop must not push everything else out of the history.
    if is_repeat {
        return if *record == before { Effect::Redundant } else { Effect::Repeated };
    }
    let moment = Moment::new(&observation, &before.facts(), &record.facts());
    let is_new_moment = moment.is_some_and(|moment| history.insert(moment));
    if is_new_moment || *record != before { Effect::Merged } else { Effect::Redundant }
}

/// When a read overrules the first mark, its repeats lapse too. A mark from the last fifth of the grace
/// stays: it may be a new terminate call, which the read is too early to show.
fn lapse_repeated_marks(before: &Record, record: &mut Record, read: &Observation) {
    if let Observation::Listed { at, as_of, overrules, .. } = *read
        && before.mark() != record.mark()
        && record.mark().is_some()
    {
        let recent = as_of - as_of.since(overrules) / 5;
        record.merge(&Observation::MarkLapsed { at, marked_at: recent - Span::MILLISECOND });
    }
}

/// Would this read change a fact, an answer or the absence clock? If not, it is not worth a write.
pub(crate) fn is_news(record: &Record, read: &Observation) -> bool {
    match read {
        Observation::Described { profile, .. } if record.profile() == Some(profile) => return false,
        Observation::Checked { failed, .. } => return record.failed_checks() != failed.as_deref(),
        Observation::StopReason { code, .. } => return record.stop_reason() != code.as_deref(),
        Observation::EndReason { code, .. } => return record.end_reason() != Some(code),
        Observation::Listed { as_of, .. } if record.awaits_stop_date(*as_of) => return true,
        Observation::Listed { sighting: Sighting { state: Some(state), .. }, .. }
            if state.is_terminated() && record.awaits_listing_as_terminated() =>
        {
            return true;
        }
        _ => {}
    }
    let mut merged = record.clone();
    merged.merge(read);
    // Each listing of a stopped instance would date its stop afresh.
    let undated = |record: &Record| Facts { stopped_at: None, ..record.facts() };
    merged.missing_since() != record.missing_since()
        || renews_departure(record, read)
        || undated(&merged) != undated(record)
}

/// A long drain is dated afresh halfway through each grace, so that one stale read cannot end it.
fn renews_departure(record: &Record, read: &Observation) -> bool {
    let Observation::Listed { as_of, overrules, sighting, .. } = read else { return false };
    let lifecycle = sighting.membership.as_ref().and_then(Membership::lifecycle);
    lifecycle.is_some_and(crate::Lifecycle::is_terminating)
        && record.is_live()
        && record.departed_at().is_some_and(|at| at < *as_of - as_of.since(*overrules) / 2)
}
