//! Reading the cause and the caller from a record.

use super::{Record, leaving::LONGEST_DRAIN};
use crate::{
    Cause, Clue, NoticeKind, Reason, Span, State, Time,
    cause::{RELEVANT_FOR, first_caller, root_cause},
    source::Source,
};

/// A note may be sent late, but Karpenter also removes the NodeClaims of instances that are long dead.
const LATEST_NOTE: Span = Span::minutes(5);

impl Record {
    /// Why it is leaving or gone, if that is known.
    pub fn cause(&self) -> Option<Cause> {
        let since = self.began_leaving()? - RELEVANT_FOR;
        let warned = self.notices.iter().filter(|&(_, &at)| at >= since);
        let maintenance = NoticeKind::ScheduledChange;
        let may_retire = self.notices().any(|(kind, _)| kind == maintenance)
            || self.notices_ended.get(&maintenance).is_some_and(|&ended| ended >= since);
        let warned = warned.filter_map(|(&kind, _)| Cause::from_notice(kind));
        root_cause(self.clues_that_count(), since, warned.chain(self.standing_causes(since)), may_retire)
    }

    /// What can precede the end by hours: a stop, a check that went on failing, or a note and then a long drain.
    fn standing_causes(&self, since: Time) -> impl Iterator<Item = Cause> {
        let stop = self.stop_reason().and_then(Cause::from_stop_reason);
        let failure = self.failed_checks().is_some_and(|failed| !failed.is_empty()).then_some(Cause::HealthCheck);
        let is_late = |at: Time| self.ended_or_absent_since().is_some_and(|end| at > end + LATEST_NOTE);
        let noted = self.noted_cause.as_ref().filter(|noted| noted.0 + LONGEST_DRAIN >= since && !is_late(noted.0));
        [stop, failure, noted.map(|noted| noted.1)].into_iter().flatten()
    }

    /// Who asked for its termination, if AWS or the API authenticated anyone.
    pub fn caused_by(&self) -> Option<String> {
        let since = self.began_leaving()? - RELEVANT_FOR;
        first_caller(self.clues_that_count(), since).map(str::to_owned)
    }

    /// Who the API authenticated for the mark in force.
    pub(crate) fn mark_caller(&self) -> Option<&str> {
        let (marked_at, _) = self.mark()?;
        self.clues.of(Source::Mark).find(|clue| clue.at == marked_at)?.caller.as_deref()
    }

    fn clues_that_count(&self) -> impl Iterator<Item = &Clue> + Clone {
        self.clues.that_count(self.ended_or_absent_since(), self.marks_count_from())
    }

    fn ended_at(&self) -> Option<Time> {
        self.state_since(State::is_irreversible)
    }

    fn ended_or_absent_since(&self) -> Option<Time> {
        self.ended_at().or(self.absent_since())
    }

    /// The earliest sign, still in force, that it is going for good.
    fn began_leaving(&self) -> Option<Time> {
        if matches!(self.reason(), Reason::Present | Reason::WarmPool | Reason::NeverSeen) {
            return None;
        }
        let is_terminating =
            self.membership().and_then(|it| it.lifecycle()).is_some_and(crate::Lifecycle::is_terminating);
        let departed = self.departed_at().filter(|_| is_terminating);
        [self.ended_at(), departed, self.mark().map(|(at, _)| at), self.absent_since()].into_iter().flatten().min()
    }
}
