//! Telling the stack a leaving Node's name, and why Karpenter is removing it. Nothing waits for this.

use rollcall_core::{
    Cause, Span, Uptime,
    api::{MAX_NOTES, Note},
};
use rollcall_recovery::{Failure, Node};

use super::{case::Departure, messages::Happening};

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
    /// Queues a note, unless it would say nothing new.
    pub fn add(&mut self, node: &Node, told: &mut Departure, cause: Option<Cause>) {
        let is_new = *told == Departure::Staying || *told == Departure::Noted(None) && cause.is_some();
        let Some(id) = node.instance.as_ref().filter(|_| is_new) else { return };
        if self.waiting.len() < MAX_WAITING {
            self.waiting.push(Note { id: id.to_string(), node_name: node.name().to_owned(), cause });
        }
        *told = Departure::Noted(cause);
    }

    pub fn next(&mut self, now: Uptime) -> Option<Vec<Note>> {
        (!self.is_running && !self.waiting.is_empty() && now >= self.due).then(|| {
            self.is_running = true;
            self.waiting.drain(..self.waiting.len().min(MAX_NOTES)).collect()
        })
    }

    pub fn take(&mut self, batch: Vec<Note>, failure: Option<Failure>, now: Uptime) -> Option<Happening> {
        self.is_running = false;
        match failure {
            None => self.due = now + INTERVAL,
            Some(Failure::Refused(cause)) => {
                self.due = now + AFTER_REFUSAL;
                let text = format!(
                    "the stack takes no notes, so it will not learn Nodes' names or Karpenter's reasons: {cause}"
                );
                return (!std::mem::replace(&mut self.was_refused, true)).then_some(Happening::Notice(text));
            }
            Some(_) => {
                self.due = now + AFTER_FAILURE;
                self.waiting.extend(batch);
            }
        }
        None
    }
}
