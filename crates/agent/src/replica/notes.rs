//! Telling the stack a leaving Node's name, and why Karpenter is removing it. Nothing waits for this.

use rollcall_core::{
    Cause, Span,
    api::{MAX_NOTES, Note, NotesRequest},
};

use super::{
    Failure, Happening, RollcallRequest,
    requests::{Purpose, Requests},
    tracked::{Departure, Tracked},
};
use crate::uptime::Uptime;

const MAX_WAITING: usize = 5000;

/// Nodes that leave together share a request.
const INTERVAL: Span = Span::seconds(2);
const AFTER_FAILURE: Span = Span::seconds(30);
const AFTER_REFUSAL: Span = Span::minutes(30);

#[derive(Default)]
pub(super) struct Notes {
    waiting: Vec<Note>,
    due: Uptime,
    is_running: bool,
    was_refused: bool,
}

impl Notes {
    /// Queues a note, unless it would say nothing new. Returns whether it did.
    pub fn note_departure(&mut self, tracked: &mut Tracked, cause: Option<Cause>) -> bool {
        let is_new =
            tracked.departure == Departure::Staying || tracked.departure == Departure::Noted(None) && cause.is_some();
        let Some(id) = tracked.id.as_ref().filter(|_| is_new) else { return false };
        self.add(Note { id: id.to_string(), node_name: tracked.name().to_owned(), cause });
        tracked.departure = Departure::Noted(cause);
        true
    }

    fn add(&mut self, note: Note) {
        if self.waiting.len() < MAX_WAITING {
            self.waiting.push(note);
        }
    }

    pub fn send_due(&mut self, requests: &mut Requests, now: Uptime) {
        if !self.is_running && !self.waiting.is_empty() && now >= self.due {
            self.is_running = true;
            let batch: Vec<_> = self.waiting.drain(..self.waiting.len().min(MAX_NOTES)).collect();
            let request = RollcallRequest::Notes(NotesRequest { notes: batch.clone() });
            requests.rollcall(Purpose::Notes(batch), request, now);
        }
    }

    pub fn take(&mut self, batch: Vec<Note>, failure: Option<Failure>, requests: &mut Requests, now: Uptime) {
        self.is_running = false;
        let pause = match failure {
            None => INTERVAL,
            Some(Failure::Refused(cause)) => {
                if !std::mem::replace(&mut self.was_refused, true) {
                    requests.tell(Happening::Notice(format!(
                        "the stack takes no notes, so it will not learn Nodes' names or Karpenter's reasons: {cause}"
                    )));
                }
                AFTER_REFUSAL
            }
            Some(_) => {
                self.waiting.extend(batch);
                AFTER_FAILURE
            }
        };
        self.due = now + pause;
    }
}
