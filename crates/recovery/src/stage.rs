//! The stages of a recovery, and the one function that moves between them.

use std::{convert::identity, mem};

use rollcall_core::{
    Facts, Span, Uptime,
    node::{SUSPECT_AFTER, Verdict},
};

use crate::{
    autoscaler, drain,
    evidence::Evidence,
    fence::{self, Fencing},
    hold,
    imprint::Phase,
    lease::WATCHING_INTERVAL,
    node::Node,
    objection::Objection,
    places::Place,
    request::{Ask, Call, Deed, Request},
    trouble::Trouble,
    undo,
    view::{FRESH, STALL, View},
    wait::{Awaited, Next, Wait},
    word::Word,
};

/// A taint that evicts pods must not outstay a renewal by much.
const READ_WHILE_FENCED: Span = Span::seconds(8);
const READ_WHILE_SETTLED: Span = Span::minutes(1);
const NAMESAKES_INTERVAL: Span = Span::minutes(10);

/// The stage that one Node is at. A new replica works it out from the Node's imprint and Rollcall's answer.
#[derive(Debug, Default, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Recovery {
    #[default]
    Healthy,
    /// Its kubelet may be about to fall silent, so the silence is measured from now on.
    Watched,
    /// The control plane has missed its heartbeats, and its machine is not known to be off.
    Silent(Trouble),
    /// It has a condition that its pool names.
    Ailing(Trouble),
    Draining(Trouble),
    Rebooting(Trouble),
    /// The stack has had EC2 terminate it.
    Repairing(Trouble),
    /// Somebody deleted the Node, and its machine is not known to be off.
    Removed,

    /// Rollcall says that the machine is off, and no fence has begun.
    Off(Word),
    /// Rollcall says that it is gone, and its kubelet renews.
    Contradicted(Word),
    Fencing(Word, Fencing),
    /// Somebody deleted the Node first, and what it left is being freed.
    Clearing(Word, Fencing),
    /// Its pods and volumes are free, and that is being reported.
    Freed(Word, Fencing),
    Recovered(Word),

    /// A stopped machine's Node is empty, and is kept for its return.
    Parked(Word),
    /// That machine has started, and its kubelet has yet to.
    Starting(Word, Trouble),
    /// The fence no longer holds, as was first seen at this instant, and is being taken back.
    Returning(Word, Uptime),
}

impl Recovery {
    /// Moves to the stage that `view` calls for, and says what to do there.
    pub fn step(&mut self, view: &View<'_>) -> Next {
        let (word, earlier) = (Word::heed(self.word(), view), mem::take(self));
        let (stage, Next { requests: own, wait }) = match word {
            Some(word) => earlier.while_off(word, view),
            None => earlier.while_on(view),
        };
        *self = stage;

        // Of several patches only the first is made, so those that let go of the Node come first.
        let (mut requests, levels) = (Vec::new(), view.policy.levels);
        if !view.node.is_deleted {
            requests.extend(undo::take_back(view).map(Request::from));
            requests.extend(levels.fence.then(|| hold::step(word, view)).flatten());
        }
        requests.extend(own);
        if levels.autoscaler && view.node.instance.is_some() && !view.node.is_deleted {
            requests.extend(autoscaler::step(matches!(self, Self::Contradicted(_)), view));
        }
        let is_urge_idle = view.node.urged_at.is_some() && !self.as_trouble().is_some_and(|it| it.is_urged);
        requests.extend((levels.repair && is_urge_idle && !view.node.is_deleted).then_some(Call::ClearUrge.into()));
        if self.is_lease_due(&wait, view) {
            requests.extend(view.lease_reads().map(Request::from));
        }
        requests.extend(is_name_due(view).then_some(Ask::Namesakes.into()));
        requests.retain(|it| view.around.may_act || it.key().0.is_undoing() || it.key().0 == Deed::ReadLease);
        Next { requests, wait }
    }

    fn while_on(self, view: &View<'_>) -> (Self, Next) {
        let node = view.node;
        let is_doubtful = |facts: &Facts| {
            facts.fails_a_check()
                || facts.exists == Some(true) && !matches!(view.state(), Some("running" | "pending") | None)
        };
        let (stage, next) = if node.is_deleted {
            return (Self::Removed, Awaited::Word.into());
        } else if node.instance.is_some() && node.is_troubled() {
            let (trouble, next) = self.trouble(view);
            let stage = match next.wait.awaited {
                Awaited::End => Self::Repairing,
                Awaited::Reboot => Self::Rebooting,
                _ if view.is_silent() => Self::Silent,
                _ if node.imprint.draining_since.is_some() => Self::Draining,
                _ => Self::Ailing,
            };
            (stage(trouble), next)
        } else if !node.is_ready() || view.facts().is_some_and(is_doubtful) {
            (Self::Watched, Awaited::Kubelet.into())
        } else {
            (Self::Healthy, Awaited::Nothing.into())
        };
        let is_corrected = node.imprint.is_disproved && view.verdict == Verdict::Alive;
        let is_well = node.is_ready() && !node.is_troubled() && node.imprint.holds_data.is_some();
        let forgetting = is_well.then(|| view.patch(Deed::NoteData, |imprint| imprint.holds_data = None));
        let undoing = drain::uncordon(view).filter(|_| !node.is_troubled()).or(forgetting);
        (stage, next.after(undoing).after(is_corrected.then(|| note_disproof(false, view)).flatten()))
    }

    fn trouble(&self, view: &View<'_>) -> (Trouble, Next) {
        let earlier = self.as_trouble();
        let mut trouble = earlier.unwrap_or(Trouble::new(view.now.uptime, self.word().is_some()));
        let next = trouble.step(view);
        // The feed leaves out that the status checks pass.
        (trouble, next.after(earlier.is_none().then_some(Ask::Answer)))
    }

    fn while_off(self, word: Word, view: &View<'_>) -> (Self, Next) {
        let (phase, now) = (word.phase(view), view.now.uptime);
        if word.is_contradicted(view) {
            return (Self::Contradicted(word), contradiction(word, view));
        }
        if view.node.is_deleted {
            return self.after_deletion(word, view);
        }
        if phase.is_none() {
            return (Self::Off(word), fence::claim(word, view).unwrap_or_else(identity));
        }
        let since = if let Self::Returning(_, since) = self { since } else { now };
        if let Some(next) = undo::restoration(word, since, view) {
            return (Self::Returning(word, since), next);
        }
        if undo::has_started(word, view) {
            let (trouble, next) = self.trouble(view);
            return (Self::Starting(word, trouble), next.after(undo::open_room(view)));
        }
        let mut fencing = match (self, phase) {
            (_, Some(Phase::Done)) if word.is_stop() => return (Self::Parked(word), Awaited::Kubelet.into()),
            (_, Some(Phase::Done)) => return (Self::Recovered(word), Awaited::Finalizer.into()),
            (Self::Freed(earlier, fencing), Some(Phase::Tainted)) if earlier.is_stop() == word.is_stop() => {
                return (Self::Freed(word, fencing), fence::finish(word, view).unwrap_or_else(identity));
            }
            (Self::Fencing(earlier, fencing), _) if earlier.is_stop() == word.is_stop() => fencing,
            _ => Fencing::new(now),
        };
        match fencing.step(word, view) {
            Ok(()) => (Self::Freed(word, fencing), Awaited::Announcement.into()),
            Err(next) => (Self::Fencing(word, fencing), next),
        }
    }

    fn after_deletion(self, word: Word, view: &View<'_>) -> (Self, Next) {
        let mut fencing = match self {
            _ if word.is_stop() => return (Self::Off(word), Awaited::Word.into()),
            Self::Freed(earlier, fencing) if !earlier.is_stop() => {
                return (Self::Freed(word, fencing), fence::finish(word, view).unwrap_or_else(identity));
            }
            _ if word.phase(view) == Some(Phase::Done) => return (Self::Recovered(word), Awaited::Nothing.into()),
            Self::Fencing(earlier, fencing) | Self::Clearing(earlier, fencing) if !earlier.is_stop() => fencing,
            _ => match fence::begin_clearing(word, view) {
                Ok(()) => Fencing::new(view.now.uptime),
                Err(next) => return (Self::Off(word), next),
            },
        };
        match fencing.clear(word, view) {
            Ok(()) => (Self::Freed(word, fencing), Awaited::Announcement.into()),
            Err(next) => (Self::Clearing(word, fencing), next),
        }
    }

    fn is_lease_due(&self, wait: &Wait, view: &View<'_>) -> bool {
        let (heartbeat, now) = (view.heartbeat, view.now.uptime);
        let needed = self.word().map_or(heartbeat.silence_needed(false), |word| word.silence_needed(view));
        let is_measuring = heartbeat.silence < needed && !self.word().is_some_and(|word| word.is_disproved(view));
        let has_run_long_enough = heartbeat.run_since.is_some_and(|since| now >= since + needed);
        let interval = match wait.awaited {
            _ if matches!(self, Self::Healthy) || view.node.instance.is_none() => return false,
            ref other if view.node.is_deleted && !matches!(other, Awaited::Silence | Awaited::Lease) => return false,
            _ if is_measuring && (view.around.is_pulse_due || has_run_long_enough) => return true,
            Awaited::Silence | Awaited::Patience if view.is_silent() || self.word().is_some() => WATCHING_INTERVAL,
            _ if is_measuring => WATCHING_INTERVAL,
            _ if view.fence().is_some() => READ_WHILE_FENCED,
            _ => READ_WHILE_SETTLED,
        };
        heartbeat.read_at <= Some(now - interval)
    }

    pub(crate) fn word(&self) -> Option<Word> {
        use Recovery::{Clearing, Contradicted, Fencing, Freed, Off, Parked, Recovered, Returning, Starting};
        match *self {
            Off(word) | Contradicted(word) | Recovered(word) | Parked(word) => Some(word),
            Fencing(word, _) | Clearing(word, _) | Freed(word, _) | Starting(word, _) | Returning(word, _) => {
                Some(word)
            }
            _ => None,
        }
    }

    pub(crate) fn as_trouble(&self) -> Option<Trouble> {
        use Recovery::{Ailing, Draining, Rebooting, Repairing, Silent, Starting};
        let (Silent(it) | Ailing(it) | Draining(it) | Rebooting(it) | Repairing(it) | Starting(_, it)) = *self else {
            return None;
        };
        Some(it)
    }

    /// It may come up for repair, so the cluster's tallies and its peers matter.
    pub fn is_troubled(&self) -> bool {
        self.as_trouble().is_some()
    }

    /// Nothing but time and its turn is known to stand before its repair.
    pub fn is_in_line(&self, wait: &Wait) -> bool {
        use Awaited::{Objection as Objected, Patience, Silence, Step};
        self.is_troubled()
            && matches!(wait.awaited, Silence | Patience | Step(_) | Objected(Objection::WorkloadBusy(_)))
    }

    /// When this replica saw its pods freed.
    pub fn emptied_at(&self) -> Option<Uptime> {
        let (Self::Fencing(_, it) | Self::Clearing(_, it) | Self::Freed(_, it)) = self else { return None };
        it.emptying.emptied_at
    }

    /// Its machine is on its way off, and something waits for that.
    pub fn awaits_end(&self, wait: &Wait, view: &View<'_>) -> bool {
        let is_going_off = matches!(view.state(), Some("shutting-down" | "stopping")) || wait.awaited == Awaited::End;
        is_going_off && (!view.node.is_deleted || view.attachments.is_some_and(|left| !left.is_empty()))
    }

    /// A Node gives its place up once its pods are freed, or when it stalls, so that no fence holds up another.
    pub fn place(&self, wait: &Wait, node: &Node, evidence: &Evidence, now: Uptime) -> Option<Place> {
        let is_stalled = |since: Uptime| now.since(since.max(evidence.progressed_at())) >= STALL;
        match (self, node.imprint.phase()) {
            (Self::Clearing(_, fencing), _) => (!is_stalled(fencing.began_at)).then_some(Place::Clearing),
            _ if node.is_deleted || self.emptied_at().is_some() => None,
            (_, Some(Phase::Claimed)) if !is_stalled(Uptime::START) => Some(Place::Claimed),
            (_, Some(Phase::Tainted)) if !is_stalled(Uptime::START) => Some(Place::Tainted),
            // One that keeps failing must not keep the place from others while it pauses.
            _ => matches!(wait, Wait { awaited: Awaited::Step(Deed::Claim | Deed::Taint), until: None })
                .then_some(Place::Reserved),
        }
    }
}

/// Takes back any fence, and keeps a disproof on the Node, where both replicas see it and a restart cannot lose it.
fn contradiction(word: Word, view: &View<'_>) -> Next {
    let next = Next::from(Awaited::Correction);
    match view.fence() {
        _ if view.node.is_deleted => next,
        Some(_) => next.after(undo::unfence(view).requests),
        None => next.after(word.is_disproved(view).then(|| note_disproof(true, view)).flatten()),
    }
}

fn note_disproof(is_disproved: bool, view: &View<'_>) -> Option<Request> {
    let patch = view.patch(Deed::NoteContradiction, |imprint| imprint.is_disproved = is_disproved);
    let is_news = view.policy.levels.fence && view.node.imprint.is_disproved != is_disproved;
    is_news.then(|| view.once_asked_within(FRESH, patch))
}

/// A Node that names no instance can be looked up only by its name.
fn is_name_due(View { node, evidence, now, .. }: &View<'_>) -> bool {
    node.machine.is_not_ready_for(SUSPECT_AFTER, now.wall)
        && node.machine.is_known_by_name_only()
        && !node.is_deleted
        && evidence.namesakes.as_ref().is_none_or(|it| now.uptime.since(it.answered_at) >= NAMESAKES_INTERVAL)
}
