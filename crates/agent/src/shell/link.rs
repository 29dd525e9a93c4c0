//! The agent's requests to Rollcall. They run one at a time, so no reply can overtake another.

use std::{collections::BTreeMap, rc::Rc};

use futures::{FutureExt, future::LocalBoxFuture};
use rollcall_client::{Client, Error, Follower, Next};
use rollcall_core::{
    Answer, InstanceId, Span, State, Time,
    api::{AnswersReply, ChangesQuery, ChangesReply, ListQuery, MarkRequest, MarksReply, StatusReply},
    node,
};
use rollcall_process::Problems;

use super::{
    Options, ROLLCALL,
    metrics::{Metrics, gauge},
    nodes::Nodes,
};
use crate::{Action, Heard, MarkState, Now};

const POLL: Span = Span::seconds(10);
const POLL_WHILE_SHUTTING_DOWN: Span = Span::seconds(2);
const STATUS_INTERVAL: Span = Span::minutes(5);
const NAME_INTERVAL: Span = Span::minutes(10);
const PAUSE_AFTER_FAILURE: Span = Span::seconds(2);

/// Sweeps have had time to list the instance of a Node this old.
const SETTLED_AGE: Span = Span::minutes(10);

/// The topic of `/readyz` for a stack that answers, but is not this cluster's.
const STACK: &str = "stack";

pub(super) type Request = LocalBoxFuture<'static, Result<Reply, Error>>;

pub(super) enum Reply {
    Status(Box<StatusReply>),
    Changes(ChangesReply),
    Answers(AnswersReply),
    Marks(MarksReply),
    Namesakes { name: String, uid: String, answers: Vec<Answer> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Untried,
    /// It may be down, but nothing says that it is the wrong one.
    Usable,
    /// It refused a request, or is not Rollcall. That stands until its status can be read again.
    Refusing,
}

pub(super) struct Link {
    client: Rc<Client>,
    cluster: String,
    may_mark: bool,
    pub follower: Follower,
    /// The latest status, and when it was asked for.
    status: Option<(StatusReply, Span)>,
    standing: Standing,
    is_wrong_stack: bool,
    marks: BTreeMap<InstanceId, Time>,
    /// Marks that keep failing must leave room for the reads that fences wait on.
    marks_due: Span,
    status_due: Span,
    polled_at: Span,
    /// `None` while a request is running.
    free_at: Option<Span>,
}

impl Link {
    pub fn new(client: Client, options: &Options) -> Self {
        Self {
            client: Rc::new(client),
            cluster: options.cluster.clone(),
            may_mark: options.autoscaler,
            follower: Follower::new(Some(options.cluster.clone())),
            status: None,
            standing: Standing::Untried,
            is_wrong_stack: false,
            marks: BTreeMap::new(),
            marks_due: Span::ZERO,
            status_due: Span::ZERO,
            polled_at: Span::ZERO,
            free_at: Some(Span::ZERO),
        }
    }

    pub fn status(&self) -> Option<&StatusReply> {
        self.status.as_ref().map(|(status, _)| status)
    }

    /// A wrong endpoint, region or permission stops every action. An outage does not stop those that need no answer.
    pub fn allows_actions(&self) -> bool {
        self.standing == Standing::Usable && !self.is_wrong_stack
    }

    pub fn heard(&self, id: &InstanceId, now: Span) -> Option<Heard<'_>> {
        let mut heard = self.follower.heard(id, now)?;
        // That an instance is unlisted rests on the status too.
        if heard.answer.facts.exists.is_none() {
            heard.asked_at = heard.asked_at.min(self.status.as_ref().map(|&(_, at)| at));
        }
        Some(heard)
    }

    pub fn ask_again(&mut self, id: &InstanceId, now: Span) {
        if self.follower.heard(id, now).is_some_and(|heard| heard.answer.facts.exists.is_none()) {
            self.status_due =
                self.status_due.min(self.status.as_ref().map_or(now, |&(_, at)| at + PAUSE_AFTER_FAILURE));
        }
        self.follower.ask_again(id);
    }

    pub fn mark(&mut self, id: InstanceId, at: Time) {
        self.marks.insert(id, at);
    }

    /// The next request, if one is due and none is running.
    pub fn next(&mut self, nodes: &Nodes, now: Now) -> Option<Request> {
        self.free_at.filter(|&at| now.uptime >= at)?;
        let request = self.status_request(now.uptime).or_else(|| self.mark_request(now));
        let request =
            request.or_else(|| self.feed_request(nodes, now.uptime)).or_else(|| self.name_request(nodes, now))?;
        self.free_at = None;
        Some(request)
    }

    fn status_request(&mut self, now: Span) -> Option<Request> {
        if now < self.status_due && self.standing != Standing::Refusing {
            return None;
        }
        self.status_due = now + POLL;
        let (client, cluster, is_proven) =
            (Rc::clone(&self.client), self.cluster.clone(), self.status.is_some() && self.allows_actions());
        let may_mark = self.may_mark;
        let request = async move {
            let status = client.status().await?;
            // Empty requests show that each route is allowed before a Node depends on it.
            if !is_proven {
                client.changes(&ChangesQuery::default()).await?;
                client.answers(&[]).await?;
                client.list_page(&ListQuery { name: Some("0.0.0.0".to_owned()), ..ListQuery::default() }).await?;
                if may_mark {
                    client.mark(&mark_of(Vec::new(), 0), Some(&cluster)).await?;
                }
            }
            Ok(Reply::Status(Box::new(status)))
        };
        Some(request.boxed_local())
    }

    /// Marks of one date share a request. They are sent as late marks, so that an instance which has
    /// come back since stays unmarked.
    fn mark_request(&mut self, now: Now) -> Option<Request> {
        let at = *self.marks.values().min().filter(|_| now.uptime >= self.marks_due)?;
        self.marks_due = now.uptime + POLL;
        let ids = self.marks.extract_if(.., |_, marked| *marked == at).map(|(id, _)| id.to_string()).collect();
        let request = mark_of(ids, (now.wall.since(at).millis() / 1000).try_into().unwrap_or(u32::MAX).max(1));
        let (client, cluster) = (Rc::clone(&self.client), self.cluster.clone());
        Some(async move { client.mark(&request, Some(&cluster)).await.map(Reply::Marks) }.boxed_local())
    }

    fn feed_request(&mut self, nodes: &Nodes, now: Span) -> Option<Request> {
        let waited = now - self.polled_at;
        let is_shutting_down = |id| {
            let facts = self.follower.heard(id, now).map(|heard| &heard.answer.facts);
            facts.is_some_and(|facts| {
                facts.exists == Some(true) && facts.state.as_ref().is_some_and(State::is_irreversible)
            })
        };
        let is_due = waited >= POLL
            || waited >= POLL_WHILE_SHUTTING_DOWN
                && nodes.present().filter_map(|node| node.id.as_ref()).any(is_shutting_down);
        if !is_due && !self.follower.is_behind() {
            return None;
        }
        let client = Rc::clone(&self.client);
        Some(match self.follower.next() {
            Next::Answers(ids) => async move { client.answers(&ids).await.map(Reply::Answers) }.boxed_local(),
            Next::Changes(query) => {
                self.polled_at = now;
                async move { client.changes(&query).await.map(Reply::Changes) }.boxed_local()
            }
        })
    }

    fn name_request(&self, nodes: &Nodes, now: Now) -> Option<Request> {
        let tracked = nodes.present().find(|tracked| {
            let machine = &tracked.observed.node.machine;
            machine.is_not_ready_for(node::SUSPECT_AFTER, now.wall)
                && machine.is_known_by_name_only()
                && tracked.namesakes.as_ref().is_none_or(|&(_, at)| now.uptime - at >= NAME_INTERVAL)
        })?;
        let (client, machine, uid) =
            (Rc::clone(&self.client), tracked.observed.node.machine.clone(), tracked.observed.uid.clone());
        let request = async move {
            let answers = client.namesakes(&machine).await?;
            Ok(Reply::Namesakes { name: machine.name, uid, answers })
        };
        Some(request.boxed_local())
    }

    pub fn take(
        &mut self,
        reply: Result<Reply, Error>,
        sent_at: Span,
        now: Now,
        nodes: &mut Nodes,
        out: (&Metrics, &Problems),
    ) {
        let (metrics, problems) = out;
        self.free_at = Some(now.uptime);
        match reply {
            Err(error) if error.is_cursor_expired() => return self.follower.take_expiry(),
            Err(error) => {
                self.standing = if error.is_transient() && self.standing != Standing::Refusing {
                    Standing::Usable
                } else {
                    Standing::Refusing
                };
                self.free_at =
                    Some(now.uptime + if self.standing == Standing::Refusing { POLL } else { PAUSE_AFTER_FAILURE });
                metrics.reachable.set(0);
                return problems.report(ROLLCALL, Some(error.explained()));
            }
            Ok(Reply::Status(status)) => {
                metrics.open_breakers.set(gauge(status.breaker.len()));
                (self.status, self.standing, self.status_due) =
                    (Some((*status, sent_at)), Standing::Usable, sent_at + STATUS_INTERVAL);
            }
            Ok(Reply::Changes(reply)) => self.follower.take_changes(reply, sent_at),
            Ok(Reply::Answers(reply)) => self.follower.take_answers(reply, sent_at),
            Ok(Reply::Marks(reply)) => self.take_marks(reply, nodes, metrics),
            Ok(Reply::Namesakes { name, uid, answers }) => {
                nodes.get(&name, &uid).map(|tracked| tracked.namesakes.insert((answers, sent_at)));
            }
        }
        metrics.reachable.set(1);
        if let Some(freshness) = self.follower.freshness() {
            metrics.stale.set(freshness.stale.into());
            metrics.sweep_age.set(freshness.swept_at.map_or(0, |at| now.wall.since(at).millis() / 1000));
        }
        self.check_stack(nodes, now.wall, problems);
        problems.report(ROLLCALL, None);
    }

    fn take_marks(&mut self, reply: MarksReply, nodes: &mut Nodes, metrics: &Metrics) {
        self.marks_due = Span::ZERO;
        for marked in reply.answers {
            let state = if marked.refused.is_some() { MarkState::Refused } else { MarkState::Stored };
            for tracked in nodes.by_name.values_mut().filter(|tracked| tracked.id == marked.answer.instance_id) {
                tracked.mark = state;
            }
            self.marks.retain(|id, _| Some(id) != marked.answer.instance_id.as_ref());
            metrics.count_action(&Action::Mark(Time::from_millis(0)), state == MarkState::Stored);
            self.follower.take(marked.answer, None);
        }
    }

    /// The stack of another region or account answers every question with "never seen".
    fn check_stack(&mut self, nodes: &Nodes, now: Time, problems: &Problems) {
        let Some(status) = self.status() else { return };
        let on_ec2 = || nodes.present().filter(|tracked| tracked.id.is_some()).map(|tracked| &tracked.observed.node);
        let zones: Vec<&node::Node> =
            on_ec2().map(|node| &node.machine).filter(|machine| machine.zone().is_some()).collect();
        let is_wrong_region = status
            .region
            .as_deref()
            .is_some_and(|region| !zones.is_empty() && !zones.iter().any(|machine| machine.is_in_region(region)));
        let knows_none = !status.freshness.stale
            && !self.follower.is_behind()
            && on_ec2().any(|node| node.machine.not_ready_since.is_none() && now.since(node.created_at) > SETTLED_AGE)
            && self.follower.known().next().is_some()
            && self.follower.known().all(|answer| answer.facts.exists.is_none());
        let problem = (is_wrong_region || knows_none).then(|| {
            format!(
                "the stack is for {}, where this cluster's Nodes are not; use the right stack's Endpoint",
                status.home()
            )
        });
        self.is_wrong_stack = problem.is_some();
        problems.report(STACK, problem);
    }
}

fn mark_of(ids: Vec<String>, age_seconds: u32) -> MarkRequest {
    MarkRequest { ids, by: "cluster-autoscaler, seen by rollcall-agent".to_owned(), age_seconds }
}
