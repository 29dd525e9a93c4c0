//! The work on one Node: one request at a time, and a pause for each kind of work that fails.

use std::collections::BTreeMap;

use rollcall_core::Span;

use super::{
    Deed, Failure, SEARCH_TIMEOUT,
    requests::{Work, backoff},
};
use crate::uptime::Uptime;

const WATCH_PATIENCE: Span = Span::seconds(10);

#[derive(Debug, Default)]
pub(super) struct Worker {
    activity: Activity,
    /// A step that keeps failing does not delay another, such as taking a taint off.
    setbacks: BTreeMap<Work, Setback>,
}

#[derive(Debug, Clone, Copy, Default)]
enum Activity {
    #[default]
    Idle,
    Running(Work),
    /// A write has been made, or has lost to another. Nothing more is done until the watch shows which.
    AwaitingWatch {
        work: Work,
        until: Uptime,
    },
}

#[derive(Debug)]
struct Setback {
    failures: u32,
    since: Uptime,
    at: Uptime,
    cause: String,
}

impl Setback {
    /// Its work is still being tried.
    fn is_current(&self, now: Uptime) -> bool {
        now.since(self.at) <= backoff(self.failures) + SEARCH_TIMEOUT
    }
}

impl Worker {
    pub fn current(&self, now: Uptime) -> Option<Work> {
        match self.activity {
            Activity::Running(work) => Some(work),
            Activity::AwaitingWatch { work, until } => (now < until).then_some(work),
            Activity::Idle => None,
        }
    }

    pub fn is_pausing(&self, work: Work, now: Uptime) -> bool {
        self.setbacks.get(&work).is_some_and(|setback| now < setback.at + backoff(setback.failures))
    }

    pub fn may_start(&self, work: Work, now: Uptime) -> bool {
        self.current(now).is_none() && !self.is_pausing(work, now)
    }

    pub fn start(&mut self, work: Work) {
        self.activity = Activity::Running(work);
    }

    pub fn end(&mut self, work: Work, failure: Option<&Failure>, now: Uptime) {
        self.activity = Activity::Idle;
        self.note(work, failure, now);
    }

    pub fn note(&mut self, work: Work, failure: Option<&Failure>, now: Uptime) {
        match failure {
            None => drop(self.setbacks.remove(&work)),
            Some(Failure::Overtaken) => {}
            Some(failure) => {
                let earlier = self.setbacks.get(&work).filter(|setback| setback.is_current(now));
                let (failures, since) = earlier.map_or((1, now), |setback| (setback.failures + 1, setback.since));
                self.setbacks.insert(work, Setback { failures, since, at: now, cause: failure.to_string() });
            }
        }
    }

    pub fn await_watch(&mut self, work: Work, now: Uptime) {
        self.activity = Activity::AwaitingWatch { work, until: now + WATCH_PATIENCE };
    }

    /// Returns whether it was waiting.
    pub fn stop_awaiting(&mut self) -> bool {
        let was_awaiting = matches!(self.activity, Activity::AwaitingWatch { .. });
        if was_awaiting {
            self.activity = Activity::Idle;
        }
        was_awaiting
    }

    pub fn has_failed_for(&self, work: Work, span: Span, now: Uptime) -> bool {
        self.setbacks.get(&work).is_some_and(|setback| setback.is_current(now) && now.since(setback.since) >= span)
    }

    pub fn is_between_tries(&self, now: Uptime) -> bool {
        self.setbacks.keys().any(|&work| work.is_step_of_fence() && self.is_pausing(work, now))
    }

    /// A step of a fence, or of its undoing, that has been failing for this long, and the latest cause.
    pub fn failing_for(&self, span: Span, now: Uptime) -> Option<(Work, &str)> {
        let is_needed =
            |work: Work| work.is_step_of_fence() || matches!(work, Work::Write(Deed::Release | Deed::Unfence));
        let failing = self.setbacks.iter().find(|&(&work, _)| is_needed(work) && self.has_failed_for(work, span, now));
        failing.map(|(&work, setback)| (work, setback.cause.as_str()))
    }
}
