//! Events on their way to the API server.

use std::collections::VecDeque;

use rollcall_core::Span;

use super::{
    Event, Failure, Happening, KubernetesRequest, Subject,
    requests::{Purpose, Requests, backoff},
};
use crate::uptime::Uptime;

const MAX_RUNNING: usize = 4;
const MAX_WAITING: usize = 10_000;

/// By then Kubernetes would have dropped it.
const GIVE_UP_AFTER: Span = Span::hours(1);

#[derive(Debug)]
pub(super) struct Letter {
    event: Event,
    posted_at: Uptime,
    due: Uptime,
    failures: u32,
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
    pub fn post(&mut self, event: Event, due: Uptime) {
        self.queue(Letter { event, posted_at: due, due, failures: 0 });
    }

    pub fn is_empty(&self) -> bool {
        self.running == 0 && self.about_nodes.is_empty() && self.about_pods.is_empty()
    }

    fn queue(&mut self, letter: Letter) {
        let is_about_pod = matches!(letter.event.subject, Subject::Pod(_));
        let queue = if is_about_pod { &mut self.about_pods } else { &mut self.about_nodes };
        if queue.len() == MAX_WAITING {
            queue.pop_front();
        }
        queue.push_back(letter);
    }

    pub fn send_due(&mut self, requests: &mut Requests, now: Uptime) {
        let take_due = |queue: &mut VecDeque<Letter>| queue.remove(queue.iter().position(|letter| letter.due <= now)?);
        while self.running < MAX_RUNNING
            && let Some(letter) = take_due(&mut self.about_nodes).or_else(|| take_due(&mut self.about_pods))
        {
            self.running += 1;
            let request = KubernetesRequest::CreateEvent(letter.event.clone());
            requests.kubernetes(Purpose::Event(Box::new(letter)), request, now);
        }
    }

    /// An Event that the other replica has made already is no failure.
    pub fn take(&mut self, mut letter: Letter, failure: Option<Failure>, requests: &mut Requests, now: Uptime) {
        self.running -= 1;
        let failure = failure.filter(|failure| *failure != Failure::Overtaken);
        if let Some(failure) = failure.as_ref().filter(|_| !self.is_failing) {
            requests.tell(Happening::Warning(format!("cannot write an Event: {failure}")));
        }
        self.is_failing = failure.is_some();
        let is_hopeless = matches!((&failure, &letter.event.subject), (Some(Failure::Refused(_)), Subject::Pod(_)));
        if failure.is_some() && !is_hopeless && now.since(letter.posted_at) < GIVE_UP_AFTER {
            letter.failures += 1;
            letter.due = now + backoff(letter.failures);
            self.queue(letter);
        }
        self.send_due(requests, now);
    }
}
