//! Carrying out a fence's steps. Each request goes out in a pass in which both witnesses were fresh.

use rollcall_core::Span;

use super::{
    Attachment, Deed, Fence, KubernetesRequest, Marks, Replica, Room,
    emptying::Aim,
    reports::Obstacle,
    requests::{Task, Work},
    tracked::{STALL, Tracked},
    turn::Turn,
};
use crate::{
    Evidence, FencePhase, Now,
    decide::{fence, stopped},
    uptime::Uptime,
};

/// Longer than any kubelet's silence takes to show.
const SILENCE_PATIENCE: Span = Span::minutes(2);

impl Turn<'_> {
    pub fn advance(&mut self, phase: FencePhase) {
        let is_for_stop = self.replica.is_stop(self.tracked);
        let mut marks = self.tracked.object.marks.clone();
        let (deed, contents) = match phase {
            FencePhase::Claimed => (Deed::Claim, None),
            FencePhase::Tainted if !self.prepare_taint(is_for_stop) => return,
            FencePhase::Tainted => (Deed::Taint, Some(self.tracked.emptying().contents())),
            FencePhase::Done => (Deed::Finish, marks.contents().cloned()),
        };
        marks.is_held &= phase != FencePhase::Done;
        self.write(deed, Marks { fence: Some(Fence { phase, is_for_stop, contents }), ..marks });
        self.pass.places.reserved += usize::from(deed == Deed::Taint && self.tracked.is_taking_place(self.now()));
    }

    /// Returns whether the Node is ready for its taint. Kubernetes force-deletes the pods of a tainted Node by
    /// itself, so a machine that can start again must first have none that its kubelet would start.
    fn prepare_taint(&mut self, is_for_stop: bool) -> bool {
        let Some(prepared_at) = self.tracked.emptying().prepared_at else {
            self.empty(Deed::DeletePods);
            return false;
        };
        let attachments = self.replica.attachments.of(self.tracked.name());
        attachments.inspect(|attachments| self.tracked.emptying().note_volumes(attachments));
        !is_for_stop || attachments.is_some() && self.has_read_lease_since(prepared_at)
    }

    /// Starts a read if it has not.
    fn has_read_lease_since(&mut self, instant: Uptime) -> bool {
        let has_read = self.tracked.lease.read_at() >= Some(instant);
        if !has_read {
            self.read_lease();
        }
        has_read
    }

    /// Begins a round of this kind, or goes on with the one that is under way.
    pub fn empty(&mut self, deed: Deed) {
        let now = self.now();
        if self.tracked.node.is_deleted && !self.tracked.is_being_cleared(now) {
            if self.pass.places.clearing >= self.replica.config.max_fencing {
                return self.tracked.wake();
            }
            self.pass.places.clearing += usize::from(!self.tracked.worker.is_between_tries(now));
            self.tracked.progressed_at = now;
        }
        if self.tracked.emptying().round.is_none() {
            self.begin_round(deed);
        }
        self.continue_round();
    }

    fn begin_round(&mut self, deed: Deed) {
        let now = self.now();
        if self.tracked.worker.is_pausing(Work::Write(deed), now) {
            return;
        }
        let attachments = self.replica.attachments.of(self.tracked.name()).unwrap_or_default();
        let emptying = self.tracked.emptying();
        emptying.note_volumes(attachments);
        if deed == Deed::DeleteAttachments {
            emptying.take_attachments(attachments, now);
            self.replica.end_round_if_over(self.tracked, self.pass.now);
        } else if emptying.is_round_due(now) {
            self.work(Work::ListPods, |tracked| KubernetesRequest::ListPods { node: tracked.name().to_owned() });
        }
    }

    fn continue_round(&mut self) {
        let Some(round) = &self.tracked.emptying().round else { return };
        let (serial, listed_at) = (round.serial, round.listed_at);
        if !round.is_confirmed {
            self.work(Work::ConfirmNode, |tracked| KubernetesRequest::ReadNode { node: tracked.name().to_owned() });
            self.has_read_lease_since(listed_at);
            return;
        }
        if !self.has_closed_room() || !self.has_read_lease_since(listed_at) {
            return;
        }
        while self.has_room(self.urgency())
            && let Some(target) = self.tracked.emptying().round.as_mut().and_then(|round| round.next_delete())
        {
            let (task, request) = (Task::Delete { round: serial, uid: target.uid().to_owned() }, target.request());
            self.send(task, request);
        }
    }

    /// Returns whether the deletions may go on, which they do even if the room cannot be closed.
    fn has_closed_room(&mut self) -> bool {
        let (node, is_for_stop) = (&self.tracked.node, self.tracked.object.marks.is_for_stop());
        let is_open =
            self.tracked.object.room == Room::Open && node.fence >= Some(FencePhase::Tainted) && !node.is_deleted;
        let emptying = self.tracked.emptying();
        let has_tried = emptying.round.as_ref().is_some_and(|round| round.has_tried_closing);
        // A machine that returns needs the room, so it is closed only for a pod that would take it.
        let is_needed = emptying.has_tolerant_pod || !is_for_stop && emptying.emptied_at.is_none();
        if !is_open || !is_needed || has_tried {
            return true;
        }
        self.set_allocatable_pods(Work::CloseRoom, 0);
        self.tracked.worker.is_pausing(Work::CloseRoom, self.now())
    }

    /// Returns whether there is no more to be done about the room.
    pub fn open_room(&mut self) -> bool {
        let Room::Closed { capacity } = self.tracked.object.room else { return true };
        let has_failed = self.tracked.worker.has_failed_for(Work::OpenRoom, Span::ZERO, self.now());
        if !has_failed {
            self.set_allocatable_pods(Work::OpenRoom, capacity);
        }
        has_failed
    }

    fn set_allocatable_pods(&mut self, work: Work, pods: u32) {
        self.work(work, |tracked| KubernetesRequest::SetAllocatablePods {
            node: tracked.name().to_owned(),
            uid: tracked.object.uid.clone(),
            pods,
        });
    }

    pub fn delete_node(&mut self) {
        self.work(Work::Write(Deed::DeleteNode), |tracked| KubernetesRequest::DeleteNode {
            node: tracked.name().to_owned(),
            uid: tracked.object.uid.clone(),
            version: tracked.object.version.clone(),
        });
    }

    pub fn unfence(&mut self, to: Marks) {
        if self.open_room() {
            self.write(Deed::Unfence, to);
        }
    }
}

impl Replica {
    /// Is it the rules for a stopped machine that apply?
    pub(super) fn is_stop(&self, tracked: &Tracked) -> bool {
        self.config.levels.fence_stopped && tracked.is_stop()
    }

    pub(super) fn aim(&self, tracked: &Tracked) -> Aim {
        match (tracked.is_past_taint(), self.is_stop(tracked)) {
            (false, false) => Aim::Record,
            (false, true) => Aim::Condemn,
            // A deleted Node's name can pass to another machine at any moment.
            (true, false) if !tracked.node.is_deleted => Aim::Free,
            (true, _) => Aim::FreeCondemned,
        }
    }

    /// Those that remain of the attachments that the Node had when it was tainted. One that Kubernetes has
    /// not begun to detach, long after the kubelet's return, has a new pod here.
    pub(super) fn old_attachments(&self, tracked: &Tracked) -> Option<Vec<&Attachment>> {
        let is_old = |attachment: &&Attachment| {
            tracked.object.marks.contents().is_some_and(|contents| contents.volumes.contains_key(&attachment.uid))
                && (attachment.is_detaching || !tracked.lease.has_renewed_for(STALL))
        };
        Some(self.attachments.of(tracked.name())?.iter().filter(is_old).collect())
    }

    /// Why a fence that has stalled cannot end.
    pub(super) fn obstacle(&self, tracked: &Tracked, evidence: &Evidence<'_>, now: Now) -> Option<Obstacle> {
        if let Some(failing) = tracked.failing_step(now.instant()) {
            return Some(failing);
        }
        let is_overdue = match tracked.node.fence {
            Some(_) => tracked.is_stalled(now.instant()),
            None => now.instant().since(tracked.word_since) >= SILENCE_PATIENCE,
        };
        if !self.config.levels.fence || !is_overdue {
            return None;
        }
        let has_word = if self.is_stop(tracked) {
            stopped::witness(evidence) == Some(Ok(()))
        } else {
            fence::rollcall_says_gone(&tracked.node, evidence, now)
        };
        if tracked.lease.is_renewing() {
            let left = self.old_attachments(tracked).filter(|left| self.is_stop(tracked) && !left.is_empty())?;
            Some(Obstacle::StillAttached(left.iter().map(|attachment| attachment.volume.clone()).collect()))
        } else if !tracked.is_being_fenced() {
            let is_waiting =
                has_word && tracked.node.fence.is_none() && !tracked.node.is_opted_out && !tracked.node.is_disproved;
            (is_waiting && tracked.lease.is_measuring() && !tracked.lease.was_silent()).then_some(Obstacle::NoSilence)
        } else if !has_word || !self.link.is_reachable {
            Some(Obstacle::NoWord)
        } else if tracked.lease.silent_at().is_none() {
            Some(Obstacle::NoSilence)
        } else {
            evidence.attachments.is_none().then_some(Obstacle::NoAttachments)
        }
    }
}

impl Tracked {
    pub(super) fn is_past_taint(&self) -> bool {
        self.node.is_deleted || self.node.fence >= Some(FencePhase::Tainted)
    }

    pub(super) fn failing_step(&self, now: Uptime) -> Option<Obstacle> {
        self.worker.failing_for(STALL, now).map(|(work, cause)| Obstacle::Failing(work.in_words(), cause.to_owned()))
    }
}
