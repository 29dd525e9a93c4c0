//! One Node, with what this replica has learned and done about it.

use std::collections::BTreeSet;

use rollcall_core::{
    Answer, Cause, Facts, InstanceId, Span, Time,
    node::{Suspicion, Verdict},
};

use super::{
    Deed, Marks, NodeObject, NodeView, Readiness,
    emptying::Emptying,
    repairing::Repairing,
    reports::News,
    requests::{NodeKey, Work},
    worker::Worker,
};
use crate::{
    FencePhase, LeaseWatch, MarkState, Node, Now, Progress,
    decide::{hold::Grip, stopped},
    uptime::Uptime,
};

/// A fence that makes no progress for this long gives up its place, and says why.
pub(super) const STALL: Span = Span::seconds(30);

const CAUSE_PATIENCE: Span = Span::minutes(3);

#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about the Node")]
pub(super) struct Tracked {
    pub serial: u64,
    pub id: Option<InstanceId>,
    pub is_followed: bool,
    pub attention: Attention,
    pub node: Node,
    pub object: NodeObject,
    pub has_been_ready: bool,
    pub deleted_at: Option<Uptime>,
    pub was_deleted_while_ready: bool,
    /// When this replica first saw that its deletion had begun, and last saw the finalizer come off.
    finalizing_since: Option<Uptime>,
    released_at: Option<Uptime>,

    pub lease: LeaseWatch,
    pub is_reading_lease: bool,
    word: Word,
    pub word_since: Uptime,
    is_said_stopped: bool,

    pub worker: Worker,
    pub taking_back: TakingBack,
    /// Few Nodes ever need these.
    pub emptying: Option<Box<Emptying>>,
    pub repairing: Option<Box<Repairing>>,
    pub progressed_at: Uptime,

    pub mark: MarkState,
    /// The removal that `mark` is for. A Node can come back from a warm pool and be removed again.
    pub removed_at: Option<Time>,
    /// The instances that have had its name, and when they were asked for.
    pub namesakes: Option<(Vec<Answer>, Uptime)>,
    pub departure: Departure,
    pub reported: BTreeSet<News>,
    loss: Loss,
}

/// When a Node gets its next turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Attention {
    /// Only after news of it.
    AtRest,
    Regular,
    /// Also as soon as a place may be free.
    Queueing,
    Prompt,
}

/// The removal of marks whose level is off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TakingBack {
    Unneeded,
    UnderWay,
    DoneAt(Uptime),
}

/// What a renewal of the Lease would contradict.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Word {
    Nothing,
    /// Only the fence that is recorded on the Node.
    Fence,
    Stopped(Option<Time>),
    Gone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    Staying,
    /// With Karpenter's reason, if it gave one.
    Noted(Option<Cause>),
}

/// A loss is counted once, by a replica that knew the instance alive, when its cause has had time to arrive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Loss {
    NotSeenAlive,
    Alive,
    GoneSince(Uptime),
    Counted,
}

impl Tracked {
    pub fn new(NodeView { machine, object }: NodeView, serial: u64, now: Uptime) -> Self {
        let mut lease = LeaseWatch::default();
        lease.expect_renewals();
        Self {
            serial,
            id: machine.instance_id(),
            is_followed: false,
            attention: Attention::Prompt,
            node: object.to_node(machine),
            has_been_ready: object.readiness == Readiness::Ready || object.is_initialized,
            deleted_at: None,
            was_deleted_while_ready: false,
            finalizing_since: object.deletion_began.and(Some(now)),
            released_at: None,
            object,
            lease,
            is_reading_lease: false,
            word: Word::Nothing,
            word_since: now,
            is_said_stopped: false,
            worker: Worker::default(),
            taking_back: TakingBack::Unneeded,
            emptying: None,
            repairing: None,
            progressed_at: now,
            mark: MarkState::default(),
            removed_at: None,
            namesakes: None,
            departure: Departure::Staying,
            reported: BTreeSet::new(),
            loss: Loss::NotSeenAlive,
        }
    }

    pub fn name(&self) -> &str {
        &self.node.machine.name
    }

    pub fn key(&self) -> NodeKey {
        NodeKey { name: self.name().to_owned(), serial: self.serial }
    }

    pub fn wake(&mut self) {
        self.attention = Attention::Prompt;
    }

    pub fn is_version_of(&self, view: &NodeView) -> bool {
        self.object.uid == view.object.uid && self.node.machine.provider_id == view.machine.provider_id
    }

    /// Returns whether anything changed that could change a decision.
    pub fn update(&mut self, NodeView { machine, object }: NodeView, now: Uptime) -> bool {
        let (before, after) = (&self.object.marks, &object.marks);
        if (before.phase(), before.is_for_stop()) != (after.phase(), after.is_for_stop()) {
            self.progressed_at = now;
            let is_begun_anew = after.phase() < before.phase() || before.is_for_stop() && !after.is_for_stop();
            self.emptying.iter_mut().filter(|_| is_begun_anew).for_each(|emptying| emptying.reset());
        }
        if before.is_held && !after.is_held {
            self.released_at = Some(now);
        }
        if object.readiness != self.object.readiness {
            self.repairing = None;
        }
        self.has_been_ready |= object.readiness == Readiness::Ready || object.is_initialized;
        self.was_deleted_while_ready |= object.deletion_began.is_some() && self.is_ready() && self.node.fence.is_none();
        self.finalizing_since = self.finalizing_since.or(object.deletion_began.and(Some(now)));

        let node = object.to_node(machine);
        let has_moved = object.version != self.object.version;
        let is_news = (has_moved && self.worker.stop_awaiting())
            || (node != self.node || before != after || object.readiness != self.object.readiness);
        (self.node, self.object) = (node, object);
        if is_news {
            self.wake();
        }
        is_news
    }

    pub fn note_deletion(&mut self, now: Uptime) {
        if self.deleted_at.is_some() {
            return;
        }
        self.was_deleted_while_ready |= self.is_ready() && self.node.fence.is_none();
        (self.node.is_deleted, self.deleted_at) = (true, Some(now));
        // From here on "not Ready" stands for silence, and a kubelet that wrote it was not silent.
        self.node.machine.not_ready_since.take_if(|_| self.object.readiness != Readiness::Unknown);
        self.worker.stop_awaiting();
        self.wake();
        self.emptying.iter_mut().for_each(|emptying| emptying.look_again(now));
    }

    /// Tells the watch of the Lease what a renewal would now mean.
    pub fn heed(&mut self, verdict: Verdict, facts: Option<&Facts>, now: Uptime) {
        let word = match (verdict, facts) {
            (Verdict::Ghost | Verdict::Suspect(Suspicion::Unlisted), _) => Word::Gone,
            (_, Some(facts)) if stopped::is_stopped(facts) => Word::Stopped(facts.stopped_at),
            _ if self.node.fence.is_some() && self.word == Word::Nothing => Word::Fence,
            (Verdict::Alive, _) if self.node.fence.is_none() => Word::Nothing,
            _ => self.word,
        };
        if word != self.word {
            self.word_since = now;
            if word == Word::Nothing { self.lease.expect_renewals() } else { self.lease.expect_silence(now) }
        }
        // The time that a machine spent stopped does not count as a hang.
        if let Some(facts) = facts
            && std::mem::replace(&mut self.is_said_stopped, stopped::is_stopped(facts))
            && facts.state.as_ref().is_some_and(|state| matches!(state.as_str(), "pending" | "running"))
        {
            self.lease.interrupt();
        }
        // A stopped machine's fence proves nothing about its end, so that is fenced from the start.
        if word == Word::Gone && self.object.marks.is_for_stop() {
            self.node.fence = Some(FencePhase::Claimed);
        }
        if word == Word::Gone && matches!(self.word, Word::Stopped(_)) {
            self.emptying.iter_mut().for_each(|emptying| emptying.reset());
        }
        self.word = word;
    }

    /// There is no reason to watch its Lease, so what was read of it will not be kept up.
    pub fn forget_lease(&mut self) {
        if self.lease.read_at().is_some() && self.word == Word::Nothing && !self.node.is_deleted {
            self.lease = LeaseWatch::default();
            self.lease.expect_renewals();
        }
    }

    pub fn is_stop(&self) -> bool {
        match self.word {
            Word::Gone => false,
            _ if self.node.fence.is_some() => self.object.marks.is_for_stop(),
            word => matches!(word, Word::Stopped(_)),
        }
    }

    /// Either clock will do: letting go early costs only time.
    pub fn grip(&self, now: Now) -> Grip {
        if self.object.marks.is_held {
            let by_own_clock = self.finalizing_since.map(|at| now.instant().since(at));
            Grip::Held { deleted_for: by_own_clock.max(self.object.deletion_began.map(|at| now.wall.since(at))) }
        } else {
            Grip::Free { released_for: self.released_at.map(|at| now.instant().since(at)) }
        }
    }

    pub fn emptying(&mut self) -> &mut Emptying {
        self.emptying.get_or_insert_default()
    }

    pub fn progress(&self, now: Uptime) -> Progress {
        self.emptying.as_ref().map(|emptying| emptying.progress(self.node.is_deleted, now)).unwrap_or_default()
    }

    pub fn is_ready(&self) -> bool {
        self.object.readiness == Readiness::Ready && !self.node.is_deleted
    }

    /// Somebody has begun to remove it from the cluster.
    pub fn is_being_removed(&self) -> bool {
        self.node.is_deleted || self.node.is_finalizing || self.node.is_to_be_deleted
    }

    pub fn is_untroubled(&self) -> bool {
        self.is_ready() && !self.is_being_removed() && self.object.marks == Marks::default()
    }

    pub fn may_be_held(&self, now: Uptime) -> bool {
        self.object.marks.is_held && !matches!(self.taking_back, TakingBack::DoneAt(_))
            || self.worker.current(now) == Some(Work::Write(Deed::Hold))
    }

    /// Karpenter's reason explains a bare terminate call. AWS's own causes outrank it.
    pub fn cause(&self, rollcalls: Option<Cause>) -> Option<Cause> {
        match (rollcalls, self.departure) {
            (None | Some(Cause::TerminateCall), Departure::Noted(Some(karpenters))) => Some(karpenters),
            _ => rollcalls,
        }
    }

    pub fn is_being_fenced(&self) -> bool {
        !self.node.is_deleted && matches!(self.node.fence, Some(FencePhase::Claimed | FencePhase::Tainted))
    }

    pub fn is_stalled(&self, now: Uptime) -> bool {
        now.since(self.progressed_at) >= STALL
    }

    pub fn holds_place(&self, now: Uptime) -> bool {
        self.is_being_fenced()
            && !self.is_stalled(now)
            && self.emptying.as_ref().is_none_or(|emptying| emptying.emptied_at.is_none())
    }

    /// It has been deleted, and this replica is freeing what it left.
    pub fn is_being_cleared(&self, now: Uptime) -> bool {
        let has_begun =
            self.worker.current(now).is_some() || self.emptying.as_ref().is_some_and(|it| it.round.is_some());
        self.node.is_deleted && !self.is_stalled(now) && has_begun
    }

    /// This replica has sent a write that will take a place, and its watch does not show that yet.
    pub fn is_taking_place(&self, now: Uptime) -> bool {
        matches!(self.worker.current(now), Some(Work::Write(Deed::Claim | Deed::Taint))) && !self.holds_place(now)
    }

    /// Returns whether the loss is to be counted now.
    pub fn note_loss(&mut self, verdict: Verdict, has_cause: bool, now: Uptime) -> bool {
        let before = self.loss;
        self.loss = match (before, verdict) {
            (Loss::NotSeenAlive | Loss::GoneSince(_), Verdict::Alive) => Loss::Alive,
            (Loss::Alive | Loss::GoneSince(_), Verdict::Ghost) if has_cause => Loss::Counted,
            (Loss::GoneSince(at), Verdict::Ghost) if now.since(at) >= CAUSE_PATIENCE => Loss::Counted,
            (Loss::Alive, Verdict::Ghost) => Loss::GoneSince(now),
            (loss, _) => loss,
        };
        self.loss == Loss::Counted && before != Loss::Counted
    }
}
