//! Keeping the answers for chosen instances up to date. This is only the logic: its owner makes the
//! request that [`Follower::next`] names, one at a time, and hands back the reply.
//!
//! It takes a cursor, asks by ID, and then follows the feed, so no change can fall between the two.
//! A reply's age counts from its arrival. Otherwise a slow Rollcall could never give a fresh answer.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Answer, Heard, InstanceId, Reason, Span, Uptime,
    api::{AnswersReply, ChangesQuery, ChangesReply, FreshZones, Freshness, MAX_IDS},
};

/// Answers are doubted once the feed has been silent for this long: a few missed polls.
const MAX_SILENCE: Span = Span::seconds(45);

#[derive(Debug, Clone)]
pub enum Next {
    Changes(ChangesQuery),
    Answers(Vec<String>),
}

#[derive(Debug, Default)]
pub struct Follower {
    cluster: Option<String>,
    answers: BTreeMap<InstanceId, Option<(Answer, Option<Uptime>)>>,
    to_ask: BTreeSet<InstanceId>,
    cursor: Option<String>,
    has_more: bool,
    caught_up_at: Option<Uptime>,
    freshness: Option<(Freshness, FreshZones)>,
}

impl Follower {
    /// `cluster` only narrows the feed, and only while every wanted instance is in it.
    pub fn new(cluster: Option<String>) -> Self {
        Self { cluster, ..Self::default() }
    }

    pub fn want(&mut self, id: &InstanceId) {
        if !self.answers.contains_key(id) {
            self.answers.insert(id.clone(), None);
            self.to_ask.insert(id.clone());
        }
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&InstanceId) -> bool) {
        self.answers.retain(|id, _| is_wanted(id));
        self.to_ask.retain(is_wanted);
    }

    /// Asks for a wanted instance by ID again, before acting on its answer.
    pub fn ask_again(&mut self, id: &InstanceId) {
        self.to_ask.extend(self.answers.contains_key(id).then(|| id.clone()));
    }

    /// Is there a request that should not wait for the next poll?
    pub fn is_behind(&self) -> bool {
        self.cursor.is_none() || self.has_more || !self.to_ask.is_empty()
    }

    pub fn next(&self) -> Next {
        if self.cursor.is_some() && !self.to_ask.is_empty() {
            return Next::Answers(self.to_ask.iter().take(MAX_IDS).map(ToString::to_string).collect());
        }
        Next::Changes(self.next_changes())
    }

    /// The next poll of the feed, for an owner that will not let asks by ID put it off for ever.
    pub fn next_changes(&self) -> ChangesQuery {
        let cluster = self.cluster.clone().filter(|cluster| self.is_all_in(cluster));
        ChangesQuery { cursor: self.cursor.clone(), untagged: cluster.as_ref().map(|_| false), cluster }
    }

    /// A cluster's feed has the instances whose tags are unread, and says once if they turn out to be
    /// another's. One with no record at all may first appear as another's, and so is not covered.
    fn is_all_in(&self, cluster: &str) -> bool {
        self.known().all(|answer| match &answer.facts.clusters {
            Some(clusters) => clusters.iter().any(|own| own == cluster),
            None => answer.facts.exists.is_some(),
        })
    }

    pub fn take_changes(&mut self, reply: ChangesReply, at: Uptime) {
        // A service that says "more" and does not move on must not be polled in a tight loop.
        self.has_more = reply.more && self.cursor.as_ref() != Some(&reply.cursor);
        self.cursor = Some(reply.cursor);
        if !reply.more {
            self.caught_up_at = Some(at);
        }
        self.freshness = Some((reply.freshness, reply.fresh_zones));
        reply.answers.into_iter().for_each(|answer| self.take(answer, None));
    }

    pub fn take_answers(&mut self, reply: AnswersReply, at: Uptime) {
        self.freshness = Some((reply.freshness, reply.fresh_zones));
        reply.answers.into_iter().for_each(|answer| self.take(answer, Some(at)));
    }

    /// Requests are made one at a time and every read is consistent, so the latest reply always stands.
    pub fn take(&mut self, answer: Answer, asked_at: Option<Uptime>) {
        let Some(id) = answer.instance_id.clone() else { return };
        if asked_at.is_some() {
            self.to_ask.remove(&id);
        }
        if let Some(known) = self.answers.get_mut(&id) {
            *known = Some((answer, asked_at));
        }
    }

    /// Starts again. The old answers may be another table's, so they go.
    pub fn take_expiry(&mut self) {
        (self.cursor, self.caught_up_at) = (None, None);
        self.answers.values_mut().for_each(|known| *known = None);
        self.to_ask = self.answers.keys().cloned().collect();
    }

    pub fn heard(&self, id: &InstanceId, now: Uptime) -> Option<Heard<'_>> {
        let (answer, asked_at) = self.answers.get(id)?.as_ref()?;
        let (freshness, zones) = self.freshness.as_ref()?;
        let is_following = self.caught_up_at.max(*asked_at).is_some_and(|at| now.since(at) <= MAX_SILENCE);
        Some(Heard {
            answer,
            is_current: answer.facts.reason == Reason::Terminated
                || is_following && freshness.vouches_for(&answer.facts, zones),
            is_table_fresh: is_following && !freshness.stale,
            asked_at: *asked_at,
        })
    }

    pub fn known(&self) -> impl Iterator<Item = &Answer> {
        self.answers.values().flatten().map(|(answer, _)| answer)
    }

    /// As of the latest reply.
    pub fn freshness(&self) -> Option<Freshness> {
        self.freshness.as_ref().map(|(freshness, _)| *freshness)
    }
}
