//! The second witness: the kubelet's silence. It compares reads of the Lease with one another, on the
//! agent's own clock, so no other machine's clock can mislead it.

use rollcall_core::{Span, Time};

use crate::uptime::Uptime;

/// A kubelet's default, for a Lease that states no duration.
const USUAL_DURATION: Span = Span::seconds(40);
const LEAST_SILENCE: Span = Span::seconds(15);

/// Whatever held a read up for longer than this may have held up the kubelet's renewal too.
pub(crate) const PROMPT: Span = Span::seconds(2);

/// How soon to read again while the outcome is open, and once it is not.
pub(crate) const WATCHING_INTERVAL: Span = Span::seconds(5);
const SETTLED_INTERVAL: Span = Span::minutes(1);

/// A kubelet that contradicts Rollcall for this long has disproved it. Its next pause must not count as
/// a second witness, because there is no first.
const DISPROOF: Span = Span::minutes(2);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LeaseRead {
    /// Its resource version.
    Version(String),
    /// It does not exist, and neither does its Node, with which Kubernetes deletes it.
    DeletedWithNode,
    Unreadable,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lease {
    pub version: String,
    pub duration: Option<Span>,
    /// By the kubelet's clock.
    pub renewed_at: Option<Time>,
}

/// The reads of one Node's Lease. Unless told otherwise, it takes the instance to have been called gone.
#[derive(Debug, Clone, Default)]
pub struct LeaseWatch {
    /// The Lease as it last was, and when the latest read that agreed with that began.
    seen: Option<(Lease, Uptime)>,
    /// When the latest read began, and what came of it.
    latest: Option<(Uptime, Outcome)>,
    silence: Silence,
    kubelet: Kubelet,
    renewals: Renewals,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Found,
    DeletedWithNode,
    Unreadable,
}

/// The present run of prompt reads that show no change.
#[derive(Debug, Clone, Copy, Default)]
enum Silence {
    #[default]
    Unmeasured,
    Building {
        since: Uptime,
    },
    Shown {
        since: Uptime,
    },
}

/// The last thing that the Lease proved while it existed. An interruption does not take it back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Kubelet {
    #[default]
    Unheard,
    Renewed {
        after: Uptime,
    },
    FellSilent,
}

/// What a renewal means.
#[derive(Debug, Clone, Copy)]
enum Renewals {
    /// Nobody says that the machine is off.
    Expected,
    Unexpected {
        since: Uptime,
    },
    Contradicting {
        first: Uptime,
        latest: Uptime,
    },
}

impl Default for Renewals {
    fn default() -> Self {
        Self::Unexpected { since: Uptime::START }
    }
}

impl LeaseWatch {
    pub fn record(&mut self, read: LeaseRead, began: Span, ended: Span) {
        let (began, ended) = (Uptime::START + began, Uptime::START + ended);
        match read {
            LeaseRead::Version(version) => self.record_lease(Lease { version, ..Lease::default() }, began, ended),
            LeaseRead::DeletedWithNode => {
                self.latest = Some((began, Outcome::DeletedWithNode));
                // Only a kubelet could make it anew, so any version that follows is a renewal.
                self.seen.get_or_insert((Lease::default(), began));
                self.extend_silence(began, ended);
            }
            LeaseRead::Unreadable => {
                self.latest = Some((began, Outcome::Unreadable));
                self.interrupt();
            }
        }
    }

    pub(crate) fn record_lease(&mut self, lease: Lease, began: Uptime, ended: Uptime) {
        self.latest = Some((began, Outcome::Found));
        if let Some(&(_, after)) = self.seen.as_ref().filter(|(known, _)| known.version != lease.version) {
            self.record_renewal(after, ended);
        }
        self.seen = Some((lease, began));
        self.extend_silence(began, ended);
        if self.silent_at().is_some() {
            self.kubelet = Kubelet::FellSilent;
        }
    }

    fn record_renewal(&mut self, after: Uptime, before: Uptime) {
        (self.silence, self.kubelet) = (Silence::Unmeasured, Kubelet::Renewed { after });
        self.renewals = match self.renewals {
            Renewals::Unexpected { since } if after >= since => {
                Renewals::Contradicting { first: before, latest: before }
            }
            Renewals::Contradicting { first, .. } => Renewals::Contradicting { first, latest: before },
            // It may have come while the machine was still said to be on.
            unchanged => unchanged,
        };
    }

    fn extend_silence(&mut self, began: Uptime, ended: Uptime) {
        self.silence = match self.silence {
            _ if ended.since(began) > PROMPT => Silence::Building { since: ended },
            Silence::Unmeasured => Silence::Building { since: ended },
            Silence::Building { since } if began >= since + self.silence_needed() => Silence::Shown { since },
            unchanged => unchanged,
        };
    }

    /// A kubelet renews at a quarter of its Lease's duration, so three eighths is one and a half renewals.
    fn silence_needed(&self) -> Span {
        let duration = self.seen.as_ref().and_then(|(lease, _)| lease.duration).unwrap_or(USUAL_DURATION);
        LEAST_SILENCE.max(if self.has_renewed() { duration } else { duration * 3 / 8 })
    }

    /// The machine is said to be on, so renewals contradict nothing. Silence still builds up.
    pub(crate) fn expect_renewals(&mut self) {
        self.renewals = Renewals::Expected;
    }

    /// The machine is said to be off from now on.
    pub(crate) fn expect_silence(&mut self, since: Uptime) {
        self.renewals = Renewals::Unexpected { since };
    }

    /// Starts the silence afresh at the next read.
    pub fn interrupt(&mut self) {
        self.silence = Silence::Unmeasured;
    }

    /// Is the outcome open?
    pub(crate) fn is_measuring(&self) -> bool {
        !matches!(self.silence, Silence::Shown { .. }) && !self.is_disproof()
    }

    /// The Lease fell silent while it existed, and has not been renewed since.
    pub fn was_silent(&self) -> bool {
        self.kubelet == Kubelet::FellSilent
    }

    /// When the latest read began, if it showed the Lease unchanged for long enough.
    pub fn silent_at(&self) -> Option<Span> {
        self.silent_for().and(self.read_at()).map(Uptime::since_start)
    }

    /// How long the reads have shown it unchanged, if that is long enough.
    pub(crate) fn silent_for(&self) -> Option<Span> {
        let Silence::Shown { since } = self.silence else { return None };
        self.read_at().filter(|_| !self.is_disproof()).map(|at| at.since(since))
    }

    /// The kubelet has contradicted Rollcall, and has not fallen silent since.
    pub fn is_renewing(&self) -> bool {
        self.has_renewed() && !self.was_silent()
    }

    /// The kubelet has contradicted Rollcall at all, which a deleted Node's kubelet cannot do again.
    pub fn has_renewed(&self) -> bool {
        matches!(self.renewals, Renewals::Contradicting { .. })
    }

    /// An instant that the latest renewal came after, unless the Lease has since fallen silent.
    pub(crate) fn renewed_after(&self) -> Option<Uptime> {
        if let Kubelet::Renewed { after } = self.kubelet { Some(after) } else { None }
    }

    /// The date that the kubelet gave its latest renewal.
    pub(crate) fn renewal_date(&self) -> Option<Time> {
        self.seen.as_ref()?.0.renewed_at
    }

    /// When the latest read began.
    pub(crate) fn read_at(&self) -> Option<Uptime> {
        self.latest.map(|(at, _)| at)
    }

    pub(crate) fn is_older_than(&self, age: Span, now: Uptime) -> bool {
        self.read_at().is_none_or(|at| now.since(at) >= age)
    }

    pub(crate) fn is_deleted(&self) -> bool {
        matches!(self.latest, Some((_, Outcome::DeletedWithNode)))
    }

    pub fn is_unreadable(&self) -> bool {
        matches!(self.latest, Some((_, Outcome::Unreadable)))
    }

    pub fn is_due(&self, now: Span) -> bool {
        let now = Uptime::START + now;
        match self.silence {
            _ if !self.is_measuring() => self.is_older_than(SETTLED_INTERVAL, now),
            Silence::Building { since } if now >= since + self.silence_needed() => true,
            _ => self.is_older_than(WATCHING_INTERVAL, now),
        }
    }

    pub fn is_disproof(&self) -> bool {
        self.has_renewed_for(DISPROOF)
    }

    pub(crate) fn has_renewed_for(&self, span: Span) -> bool {
        matches!(self.renewals, Renewals::Contradicting { first, latest } if latest.since(first) >= span)
    }
}
