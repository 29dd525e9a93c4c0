//! Reading what sweeps and notes have said of a record's health, its stop and its Node.

use super::{Dated, Record};
use crate::{Cause, Check, NoticeKind, Purchase, Span, State, Time};

/// A repeated note is dated afresh no more often than this.
const NOTE_RENEWAL: Span = Span::hours(1);

/// Longer than the next sweep takes to list a termination, and shorter than a kubelet takes to disprove one.
const SAID_ANEW_AFTER: Span = Span::seconds(90);

impl Record {
    /// A Spot request can make an instance hibernate although its own options say that it cannot. Only the
    /// warning tells, so a Spot instance that AWS may have stopped with no warning heard is in doubt.
    pub(crate) fn hibernation(&self) -> Option<bool> {
        if self.hibernates || self.stop_reason() == Some("Client.UserInitiatedHibernate") {
            return Some(true);
        }
        let profile = self.profile()?;
        let may_be_unwarned = profile.purchase == Some(Purchase::Spot)
            && self.stopped_at().is_some()
            && !self.notices.contains_key(&NoticeKind::SpotInterruption)
            && self.stop_reason().is_none_or(|code| code.starts_with("Server.Spot"));
        profile.hibernation.filter(|&hibernates| hibernates || !may_be_unwarned)
    }

    pub(crate) fn terminated_again_at(&self) -> Option<Time> {
        let first = self.state_since(State::is_terminated)?;
        self.last_terminated.max(self.listed_terminated).filter(|&at| at >= first + SAID_ANEW_AFTER)
    }

    pub(crate) fn rebooted_at(&self) -> Option<Time> {
        self.rebooted_at
    }

    /// No sweep has yet borne out its termination.
    pub(crate) fn awaits_listing_as_terminated(&self) -> bool {
        self.listed_terminated.is_none()
    }

    /// `None` if they are not known. An instance that has ended keeps its last.
    pub(crate) fn failed_checks(&self) -> Option<&[Check]> {
        self.checks.as_ref()?.1.as_deref()
    }

    /// EC2's code for the state that it is in now.
    pub(crate) fn state_reason(&self) -> Option<&str> {
        match self.state()? {
            state if state.is_irreversible() => self.end_reason(),
            state if state.is_halted() => self.stop_reason(),
            _ => None,
        }
    }

    /// EC2's code for its latest stop, unless a sweep has seen it run since.
    pub(crate) fn stop_reason(&self) -> Option<&str> {
        self.stop_reason.as_ref()?.1.as_deref()
    }

    pub(crate) fn end_reason(&self) -> Option<&str> {
        self.end_reason.as_ref().map(|dated| dated.1.as_str())
    }

    pub(crate) fn stopped_at(&self) -> Option<Time> {
        self.state_since(State::is_stopped)
    }

    /// When it began to shut down, while it still is.
    pub(crate) fn shutting_down_since(&self) -> Option<Time> {
        self.state_since(|state| state.is_irreversible() && !state.is_terminated())
    }

    pub(super) fn state_since(&self, is_wanted: impl Fn(&State) -> bool) -> Option<Time> {
        self.state.as_ref().filter(|dated| is_wanted(&dated.1)).map(|dated| dated.0)
    }

    /// Would a listing `as_of` then be the first to date its stop no earlier than the stop itself? With the
    /// event lost, the first listing is backdated for its lag, perhaps to before the kubelet's last heartbeat.
    pub(crate) fn awaits_stop_date(&self, as_of: Time) -> bool {
        let first_seen = self.stop_reason.as_ref().map(|dated| dated.0);
        let dates = self.stopped_at().filter(|&at| self.last_event < Some(at)).zip(first_seen);
        dates.is_some_and(|(dated, first_seen)| dated < first_seen && first_seen <= as_of)
    }

    /// Its Node's name, if a note gave one.
    pub fn node_name(&self) -> Option<&str> {
        self.node_name.as_ref().map(|dated| dated.1.as_str())
    }

    /// Does it hold all that this note says? Each replica of the agent sends the same one.
    pub(crate) fn has_note(&self, at: Time, node_name: &str, cause: Option<Cause>) -> bool {
        let is_held =
            |cause| matches!(self.noted_cause, Some(Dated(noted, held)) if held == cause && at < noted + NOTE_RENEWAL);
        self.node_name() == Some(node_name) && cause.is_none_or(is_held)
    }
}
