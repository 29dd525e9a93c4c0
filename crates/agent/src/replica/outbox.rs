//! Events on their way to the API server.

use std::collections::VecDeque;

use rollcall_core::{Span, Uptime};
use rollcall_recovery::{Event, Failure, Subject, backoff};

use super::messages::Happening;

const MAX_RUNNING: usize = 4;
const MAX_WAITING: usize = 10_000;

/// By then Kubernetes would have dropped it.
const GIVE_UP_AFTER: Span = Span::hours(1);

#[derive(Debug)]
pub(super) struct Letter {
    pub event: Event,
    posted_at: Uptime,
    due: Uptime,
    pub failures: u32,
}

#[derive(Default)]
pub(super) struct Outbox {
    about_nodes: VecDeque<Letter>,
    /// There are many of these, so they wait for the Nodes' own.
    about_pods: VecDeque<Letter>,
    running: usize,
    is_failing: bool,
}

impl Outbox {
    /// Returns whether it will be tried.
    pub fn post(&mut self, event: Event, due: Uptime) -> bool {
        self.queue(Letter { event, posted_at: due, due, failures: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.running == 0 && self.about_nodes.is_empty() && self.about_pods.is_empty()
    }

    fn queue(&mut self, letter: Letter) -> bool {
        let is_about_pod = !matches!(letter.event.subject, Subject::Node { .. });
        let queue = if is_about_pod { &mut self.about_pods } else { &mut self.about_nodes };
        (queue.len() < MAX_WAITING).then(|| queue.push_back(letter)).is_some()
    }

    pub fn next(&mut self, now: Uptime) -> Option<Letter> {
        let take_due = |queue: &mut VecDeque<Letter>| queue.remove(queue.iter().position(|letter| letter.due <= now)?);
        let letter = (self.running < MAX_RUNNING)
            .then(|| take_due(&mut self.about_nodes).or_else(|| take_due(&mut self.about_pods)));
        letter.flatten().inspect(|_| self.running += 1)
    }

    /// An Event that the other replica has made already is no failure.
    pub fn take(&mut self, mut letter: Letter, failure: Option<Failure>, now: Uptime) -> Option<Happening> {
        self.running -= 1;
        let failure = failure.filter(|failure| *failure != Failure::Overtaken);
        let was_failing = std::mem::replace(&mut self.is_failing, failure.is_some());
        let failure = failure?;
        let is_hopeless =
            matches!((&failure, &letter.event.subject), (Failure::Refused(_), Subject::Pod(_) | Subject::Workload(_)));
        if !is_hopeless && now.since(letter.posted_at) < GIVE_UP_AFTER {
            letter.failures += 1;
            letter.due = now + backoff(letter.failures);
            self.queue(letter);
        }
        (!was_failing).then(|| Happening::Warning(format!("cannot write an Event: {failure}")))
    }
}
