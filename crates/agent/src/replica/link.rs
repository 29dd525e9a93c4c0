//! The requests that bring Rollcall's answers. They run one at a time, so no reply can overtake another.

use std::collections::BTreeMap;

use rollcall_core::{
    Heard, InstanceId, Settings, Span, Time, Uptime,
    api::{ChangesQuery, MAX_IDS, MarkRequest, StatusReply},
    follower::{Follower, Next},
    node::NodeSummary,
};
use rollcall_recovery::{Failure, Now};

use super::{
    config::Config,
    messages::{Reply, RollcallRequest},
};

const POLL: Span = Span::seconds(10);
const POLL_WHILE_AWAITING_AN_END: Span = Span::seconds(2);
const STATUS_INTERVAL: Span = Span::minutes(5);
const PAUSE_AFTER_FAILURE: Span = Span::seconds(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Errand {
    Status,
    /// An empty request, which shows that its route is allowed before a Node depends on it.
    Probe,
    Read,
    /// For removals of this date.
    Mark(Time),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trust {
    Untried,
    /// It may be down, but nothing says that it is the wrong one.
    Usable,
    /// It refused a request, or is not Rollcall. That stands until every route has been tried again.
    Refusing,
}

pub(super) struct Link {
    pub follower: Follower,
    /// The latest status, and when it came.
    status: Option<(StatusReply, Uptime)>,
    pub mark_lifetime: Span,
    trust: Trust,
    probes: Vec<RollcallRequest>,
    /// How many of them have succeeded since the latest refusal.
    probes_passed: usize,
    marks: BTreeMap<InstanceId, Time>,
    /// Marks that keep failing must not crowd out the reads that fences wait on.
    marks_due: Uptime,
    status_due: Uptime,
    /// Likewise for the status.
    status_not_before: Uptime,
    polled_at: Uptime,
    /// Asks and polls take turns, so that neither can starve the other when Rollcall is slow.
    has_asked_since_poll: bool,
    /// `None` while a request is running.
    free_at: Option<Uptime>,
    pub is_reachable: bool,
}

impl Link {
    pub fn new(config: &Config) -> Self {
        let nobody = NodeSummary { name: "0.0.0.0".to_owned(), ..NodeSummary::default() };
        let mut probes = vec![
            RollcallRequest::Changes(ChangesQuery::default()),
            RollcallRequest::Answers(Vec::new()),
            RollcallRequest::Namesakes(nobody),
        ];
        probes.extend(config.policy.levels.autoscaler.then(|| mark_of(Vec::new(), 0)));
        Self {
            follower: Follower::new(Some(config.cluster.clone())),
            status: None,
            mark_lifetime: Settings::default().leaving_grace,
            trust: Trust::Untried,
            probes,
            probes_passed: 0,
            marks: BTreeMap::new(),
            marks_due: Uptime::START,
            status_due: Uptime::START,
            status_not_before: Uptime::START,
            polled_at: Uptime::START,
            has_asked_since_poll: false,
            free_at: Some(Uptime::START),
            is_reachable: false,
        }
    }

    pub fn status(&self) -> Option<&StatusReply> {
        self.status.as_ref().map(|(status, _)| status)
    }

    /// A wrong endpoint or permission stops every action. An outage does not stop those that need no answer.
    pub fn is_usable(&self) -> bool {
        self.trust == Trust::Usable
    }

    pub fn is_proven(&self) -> bool {
        self.probes_passed == self.probes.len()
    }

    pub fn heard(&self, id: Option<&InstanceId>, now: Uptime) -> Option<Heard<'_>> {
        let mut heard = self.follower.heard(id?, now)?;
        // That an instance is unlisted rests on the status too.
        if heard.answer.facts.exists.is_none() {
            heard.asked_at = heard.asked_at.min(self.status.as_ref().map(|&(_, at)| at));
        }
        Some(heard)
    }

    pub fn ask_again(&mut self, id: &InstanceId, now: Uptime) {
        if self.heard(Some(id), now).is_some_and(|heard| heard.answer.facts.exists.is_none()) {
            self.status_due = self.status_due.min(self.status_not_before);
        }
        self.follower.ask_again(id);
    }

    pub fn mark(&mut self, id: &InstanceId, at: Time) {
        self.marks.insert(id.clone(), at);
    }

    /// The request to make now, if one is due.
    pub fn next(&mut self, is_awaiting_an_end: bool, now: Now) -> Option<(Errand, RollcallRequest)> {
        self.free_at.filter(|&at| now.uptime >= at)?;
        let interval = if is_awaiting_an_end { POLL_WHILE_AWAITING_AN_END } else { POLL };
        let next = self.next_check(now.uptime).or_else(|| self.next_mark(now));
        next.or_else(|| self.next_read(interval, now.uptime)).inspect(|_| self.free_at = None)
    }

    fn next_check(&self, now: Uptime) -> Option<(Errand, RollcallRequest)> {
        if now >= self.status_due || self.status.is_none() {
            return Some((Errand::Status, RollcallRequest::Status));
        }
        Some((Errand::Probe, self.probes.get(self.probes_passed)?.clone()))
    }

    /// Marks of one date share a request. They are sent as late marks, so that an instance which has
    /// come back since stays unmarked.
    fn next_mark(&mut self, now: Now) -> Option<(Errand, RollcallRequest)> {
        let at = *self.marks.values().min().filter(|_| now.uptime >= self.marks_due)?;
        self.marks_due = now.uptime + POLL;
        let ids = self.marks.extract_if(.., |_, marked| *marked == at).take(MAX_IDS).map(|(id, _)| id.to_string());
        let age = (now.wall.since(at).millis() / 1000).try_into().unwrap_or(u32::MAX);
        Some((Errand::Mark(at), mark_of(ids.collect(), age.max(1))))
    }

    fn next_read(&mut self, interval: Span, now: Uptime) -> Option<(Errand, RollcallRequest)> {
        let is_poll_due = now.since(self.polled_at) >= interval;
        let next = match self.has_asked_since_poll {
            true if is_poll_due => Next::Changes(self.follower.next_changes()),
            _ if is_poll_due || self.follower.is_behind() => self.follower.next(),
            _ => return None,
        };
        self.has_asked_since_poll = matches!(next, Next::Answers(_));
        let request = match next {
            Next::Answers(ids) => RollcallRequest::Answers(ids),
            Next::Changes(query) => {
                self.polled_at = now;
                RollcallRequest::Changes(query)
            }
        };
        Some((Errand::Read, request))
    }

    pub fn take(&mut self, errand: Errand, reply: Reply, now: Uptime) {
        (self.free_at, self.is_reachable) = (Some(now), true);
        match reply {
            _ if errand == Errand::Probe => self.probes_passed += 1,
            Reply::Status(status) => {
                self.mark_lifetime = status.parsed_settings().leaving_grace;
                self.status = Some((*status, now));
                (self.status_not_before, self.status_due) = (now + PAUSE_AFTER_FAILURE, now + STATUS_INTERVAL);
            }
            Reply::Changes(reply) => self.follower.take_changes(reply, now),
            Reply::Answers(reply) => self.follower.take_answers(reply, now),
            Reply::Marks(reply) => {
                self.marks_due = Uptime::START;
                for marked in reply.answers {
                    self.marks.retain(|id, _| Some(id) != marked.answer.instance_id.as_ref());
                    self.follower.take(marked.answer, None);
                }
            }
            Reply::Outcome(_) | Reply::Denied(_) | Reply::Recorded(_) => {}
        }
        if self.is_proven() {
            self.trust = Trust::Usable;
        }
    }

    /// Returns the problem, unless it was only that the cursor had expired.
    pub fn take_failure(&mut self, errand: Errand, failure: Failure, now: Uptime) -> Option<String> {
        if errand == Errand::Status {
            (self.status_due, self.status_not_before) = (now + POLL, now + POLL);
        }
        let (pause, cause) = match failure {
            Failure::Overtaken => {
                self.free_at = Some(now);
                self.follower.take_expiry();
                return None;
            }
            Failure::Transient(cause) if self.trust != Trust::Refusing => {
                self.trust = Trust::Usable;
                (PAUSE_AFTER_FAILURE, cause)
            }
            Failure::Transient(cause) | Failure::Refused(cause) => {
                (self.trust, self.probes_passed, self.status_due) = (Trust::Refusing, 0, now);
                (POLL, cause)
            }
        };
        (self.free_at, self.is_reachable) = (Some(now + pause), false);
        Some(cause)
    }
}

fn mark_of(ids: Vec<String>, age_seconds: u32) -> RollcallRequest {
    RollcallRequest::Mark(MarkRequest { ids, by: "cluster-autoscaler, seen by rollcall-agent".to_owned(), age_seconds })
}
