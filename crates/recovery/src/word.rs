//! The first witness, Rollcall's word that the machine is off, and what the kubelet has to say to it.
//!
//! Force-deleting a pod whose machine is alive can corrupt a volume. So every step of a fence needs both that word
//! and the kubelet's silence.

use rollcall_core::{
    Reason, Span, Time, Uptime,
    node::{Suspicion, Verdict},
};

use crate::{
    imprint::Phase,
    view::View,
    wait::{Awaited, Doubt, Proceed, require},
};

/// Absence is weaker than EC2's own word, so the Node must also have been not Ready for this long.
const NOT_READY_IF_ABSENT: Span = Span::minutes(5);

/// A kubelet that contradicts Rollcall for this long has disproved it. Its next pause must not count as
/// a second witness, because there is no first.
const DISPROOF: Span = Span::minutes(2);

/// EC2 drops the fraction of a second from its dates.
const ROUNDING: Span = Span::seconds(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Word {
    off: Off,
    /// When this replica first heard it. Only a later renewal disputes it.
    pub(crate) since: Uptime,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Off {
    Gone,
    /// It can start again. That is safe, because its processes are gone, and a kubelet starts only the pods that
    /// the API server gives it.
    Stopped(Option<Time>),
}

impl Word {
    /// The word that now stands. A fence can outlast the answer that it began on, and a renewal must undo it even then.
    pub(crate) fn heed(earlier: Option<Self>, view: &View<'_>) -> Option<Self> {
        let (fence, said) = (view.fence(), earlier.map(|word| word.off));
        let may_be_stop = view.policy.levels.fence_stopped && fence.is_none_or(|fence| fence.is_for_stop);
        let off = match (view.verdict, fence) {
            (Verdict::Ghost | Verdict::Suspect(Suspicion::Unlisted), _) => Off::Gone,
            _ if may_be_stop && view.state() == Some("stopped") => Off::Stopped(view.facts()?.stopped_at),
            (_, Some(fence)) if fence.is_for_stop => said.unwrap_or(Off::Stopped(None)),
            (_, Some(_)) => Off::Gone,
            (_, None) => said.filter(|_| view.heard.is_none())?,
        };
        Some(earlier.filter(|word| word.off == off).unwrap_or(Self { off, since: view.now.uptime }))
    }

    pub(crate) fn is_stop(self) -> bool {
        self.off != Off::Gone
    }

    /// A stopped machine's fence proves nothing about its end, so that is fenced from the start.
    pub(crate) fn phase(self, view: &View<'_>) -> Option<Phase> {
        view.fence().map(|fence| if fence.is_for_stop == self.is_stop() { fence.phase } else { Phase::Claimed })
    }

    /// How long after the word the kubelet last renewed, if it has.
    fn disputed_for(self, view: &View<'_>) -> Option<Span> {
        view.heartbeat.renewed_after.filter(|&after| after >= self.since).map(|after| after.since(self.since))
    }

    pub(crate) fn silence_needed(self, view: &View<'_>) -> Span {
        view.heartbeat.silence_needed(self.disputed_for(view).is_some())
    }

    /// The Lease fell silent while it existed, and has not been renewed since.
    pub(crate) fn was_silent(self, view: &View<'_>) -> bool {
        view.heartbeat.proven_silence >= self.silence_needed(view)
    }

    pub(crate) fn is_renewing(self, view: &View<'_>) -> bool {
        self.disputed_for(view).is_some() && !self.was_silent(view)
    }

    /// It stands until Rollcall corrects itself, or EC2 says `terminated` anew after the last renewal.
    pub(crate) fn is_disproved(self, view: &View<'_>) -> bool {
        // A deleted Node's kubelet gets no second chance to show that it lives.
        let least = if view.node.is_deleted { Span::ZERO } else { DISPROOF };
        let is_said_anew = view.facts().zip(view.heartbeat.renewed_at).is_some_and(|(facts, renewed)| {
            let again = facts.terminated_again_at.map(|at| at + ROUNDING);
            facts.reason == Reason::Terminated && again.max(facts.gone_at) > Some(renewed)
        });
        !self.is_stop() && (view.node.imprint.is_disproved || self.disputed_for(view) >= Some(least)) && !is_said_anew
    }

    pub(crate) fn is_contradicted(self, view: &View<'_>) -> bool {
        !self.is_stop() && self.is_renewing(view) || self.is_disproved(view)
    }

    /// Both witnesses, and the owner's leave.
    pub(crate) fn allows_fence(self, view: &View<'_>) -> Proceed {
        require(!self.is_renewing(view), Awaited::Kubelet)?;
        silence(view, self.silence_needed(view))?;
        self.holds(view)?;
        is_allowed(view)
    }

    /// Shutting down, marked, pooled, unknown and matched by name are all not off.
    pub(crate) fn holds(self, view: &View<'_>) -> Proceed {
        let heard = view.heard.ok_or(Awaited::Word)?;
        let facts = &heard.answer.facts;
        if self.is_stop() {
            let certain = |holds, doubt| require(holds, Awaited::Certainty(doubt));
            require(view.state() == Some("stopped"), Awaited::Word)?;
            certain(facts.hibernation.is_some(), Doubt::MayHibernate)?;
            certain(facts.hibernation == Some(false), Doubt::Hibernates)?;
            certain(heard.is_current, Doubt::StaleZone)?;
            // A renewal that this replica saw outranks the dates.
            let is_later =
                facts.stopped_at.zip(view.heartbeat.renewed_at).is_some_and(|(at, last)| at + ROUNDING > last);
            return certain(is_later && self.disputed_for(view).is_none(), Doubt::MayHaveStarted);
        }
        match (view.verdict, facts.reason, view.node.machine.not_ready_since) {
            (Verdict::Ghost, Reason::Terminated, _) => Ok(()),
            (Verdict::Ghost, Reason::NotFound, Some(since))
            | (Verdict::Suspect(Suspicion::Unlisted), Reason::NeverSeen, Some(since))
                if heard.is_table_fresh =>
            {
                let left = (since + NOT_READY_IF_ABSENT).since(view.now.wall);
                require(left == Span::ZERO, Awaited::Word.until(view.now.uptime + left))
            }
            _ => Err(Awaited::Word.into()),
        }
    }
}

/// The second witness.
pub(crate) fn silence(view: &View<'_>, needed: Span) -> Proceed {
    require(!view.heartbeat.is_unreadable, Awaited::Lease)?;
    let shown_at = view.heartbeat.run_since.unwrap_or(view.now.uptime) + needed;
    require(view.heartbeat.silence >= needed, Awaited::Silence.until(shown_at))
}

pub(crate) fn is_allowed(view: &View<'_>) -> Proceed {
    let levels = view.policy.levels;
    require(!view.is_opted_out(), Awaited::Consent)?;
    require(
        levels.fence && (levels.fence_unlisted || !matches!(view.verdict, Verdict::Suspect(_))),
        Awaited::FencingLevel,
    )
}
