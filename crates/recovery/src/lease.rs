//! The second witness: the kubelet's silence. It compares reads of the Lease with one another, on the
//! agent's own clock, so no other machine's clock can mislead it.

use rollcall_core::{Span, Time, Uptime};

/// Whatever held a read up for longer than this may have held up the kubelet's renewal too.
pub const PROMPT: Span = Span::seconds(2);

/// How soon to read again while the outcome is open.
pub const WATCHING_INTERVAL: Span = Span::seconds(5);

/// A kubelet's default, for a Lease that states no duration.
const USUAL_DURATION: Span = Span::seconds(40);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lease {
    pub version: String,
    pub duration: Option<Span>,
    /// The date of its last renewal.
    pub renewed_at: Option<Time>,
    /// By the API server's own clock, that was at least this long ago.
    pub age: Span,
}

/// What the reads of a machine's Leases show.
#[derive(Debug, Clone, Copy, Default)]
pub struct Heartbeat {
    /// When the latest read began.
    pub read_at: Option<Uptime>,
    pub is_unreadable: bool,
    /// It does not exist, and neither does its Node, with which Kubernetes deletes it.
    pub is_deleted: bool,
    pub duration: Span,
    /// The longest unbroken run of prompt reads that showed no change, since the latest renewal or bad read.
    pub silence: Span,
    /// The same while the Lease existed. Only a renewal takes this back.
    pub proven_silence: Span,
    /// When the present run began.
    pub run_since: Option<Uptime>,
    /// When the present version was first read.
    pub watched_since: Uptime,
    /// The latest renewal came after the one instant, if it was witnessed, and before the other.
    pub renewed_after: Option<Uptime>,
    pub renewed_before: Uptime,
    pub renewed_at: Option<Time>,
}

impl Heartbeat {
    /// A machine is silent only if every Node that names it is.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            read_at: self.read_at.min(other.read_at),
            is_unreadable: self.is_unreadable || other.is_unreadable,
            is_deleted: self.is_deleted && other.is_deleted,
            duration: self.duration.max(other.duration),
            silence: self.silence.min(other.silence),
            proven_silence: self.proven_silence.min(other.proven_silence),
            run_since: self.run_since.max(other.run_since),
            watched_since: self.watched_since.max(other.watched_since),
            renewed_after: self.renewed_after.max(other.renewed_after),
            renewed_before: self.renewed_before.max(other.renewed_before),
            renewed_at: self.renewed_at.max(other.renewed_at),
        }
    }

    /// A kubelet renews at a quarter of its Lease's duration, so three eighths is one and a half renewals.
    /// One that has already shown Rollcall to be wrong gets the whole duration.
    pub(crate) fn silence_needed(&self, is_disputed: bool) -> Span {
        Span::seconds(15).max(if is_disputed { self.duration } else { self.duration * 3 / 8 })
    }
}

/// The reads of one Lease.
#[derive(Debug, Clone, Default)]
pub struct LeaseWatch {
    /// Its version, and when the latest read that showed that began.
    seen: Option<(String, Uptime)>,
    pub heartbeat: Heartbeat,
}

impl LeaseWatch {
    pub fn found(&mut self, lease: Lease, began: Uptime, ended: Uptime) {
        let earlier = self.seen.as_ref();
        if earlier.is_none_or(|(version, _)| *version != lease.version) {
            self.heartbeat = Heartbeat {
                duration: lease.duration.unwrap_or(USUAL_DURATION),
                watched_since: ended,
                renewed_after: earlier.map(|&(_, at)| at),
                renewed_before: ended - lease.age,
                renewed_at: lease.renewed_at,
                ..Heartbeat::default()
            };
        }
        self.seen = Some((lease.version, began));
        self.extend_silence(false, began, ended);
        self.heartbeat.proven_silence = self.heartbeat.proven_silence.max(self.heartbeat.silence);
    }

    pub(crate) fn deleted_with_node(&mut self, began: Uptime, ended: Uptime) {
        // Only a kubelet could make it anew, so any version that follows is a renewal.
        self.seen.get_or_insert((String::new(), began));
        self.extend_silence(true, began, ended);
    }

    pub(crate) fn unreadable(&mut self, began: Uptime) {
        let (read_at, silence) = (Some(began), Span::ZERO);
        self.heartbeat =
            Heartbeat { read_at, is_unreadable: true, is_deleted: false, silence, run_since: None, ..self.heartbeat };
    }

    fn extend_silence(&mut self, is_deleted: bool, began: Uptime, ended: Uptime) {
        if ended.since(began) > PROMPT {
            self.unreadable(began);
        }
        let beat = &mut self.heartbeat;
        (beat.read_at, beat.is_unreadable, beat.is_deleted) = (Some(began), false, is_deleted);
        beat.silence = beat.silence.max(began.since(*beat.run_since.get_or_insert(ended)));
    }
}
