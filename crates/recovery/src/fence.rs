//! The steps of a fence, in order.
//!
//! The taint makes Kubernetes detach the volumes of deleted pods at once, but only while the Node exists.
//! Hence the order: taint, pods, attachments, Node.

use std::{collections::BTreeMap, sync::Arc};

use rollcall_core::{Reason, Span, Uptime};

use crate::{
    emptying::{Aim, Emptying},
    imprint::{Contents, Fence, Phase},
    node::Readiness,
    places::Place,
    pod::Attachment,
    request::{Call, Deed},
    undo,
    view::View,
    wait::{Awaited, Next, Proceed, require},
    word::{self, Word},
};

/// How long Kubernetes gets to release the volumes before the agent deletes their attachments.
const DETACH_WAIT: Span = Span::minutes(1);

const PODS_NAMED: usize = 10;

/// What this replica has done towards one fence. Another replica repeats it, which is harmless.
#[derive(Debug)]
pub struct Fencing {
    pub(crate) began_at: Uptime,
    /// The furthest that the Node's imprint has got.
    phase: Phase,
    pub(crate) emptying: Emptying,
    /// Their names, by the UIDs of their attachments, with which the names go.
    volumes: BTreeMap<String, String>,
}

fn has_free_place(view: &View<'_>) -> bool {
    view.around.places.others(view.node.name(), |place, _| place <= Place::Reserved) < view.policy.max_fencing
}

pub(crate) fn claim(word: Word, view: &View<'_>) -> Proceed<Next> {
    word.allows_fence(view)?;
    require(has_free_place(view), Awaited::Place)?;
    let fence = Fence { is_for_stop: word.is_stop(), ..Fence::default() };
    Ok(view.witnessed(vec![view.patch(Deed::Claim, |imprint| imprint.fence = Some(fence))], None))
}

/// The end is recorded only after its Event, so that no restart can come between the two and lose the Event.
pub(crate) fn finish(word: Word, view: &View<'_>) -> Proceed<Next> {
    require(view.evidence.untried_events == 0 && view.around.may_act, Awaited::Announcement)?;
    require(!view.node.is_deleted, Awaited::Nothing)?;
    word.allows_fence(view)?;
    let finishing = view.patch(Deed::Finish, |imprint| {
        imprint.is_held = false;
        imprint.fence.iter_mut().for_each(|fence| fence.phase = Phase::Done);
    });
    Ok(view.witnessed(vec![finishing], None))
}

impl Fencing {
    pub(crate) fn new(now: Uptime) -> Self {
        Self { began_at: now, phase: Phase::Claimed, emptying: Emptying::new(now), volumes: BTreeMap::new() }
    }

    /// Goes on once everything is freed, and the Node's deletion has begun unless it is to be kept.
    pub(crate) fn step(&mut self, word: Word, view: &View<'_>) -> Proceed {
        let phase = word.phase(view).unwrap_or_default();
        if phase < self.phase {
            *self = Self::new(view.now.uptime);
        }
        self.phase = phase;
        word.allows_fence(view)?;
        self.note_volumes(view);
        if phase == Phase::Claimed {
            keep_place(view)?;
            let prepared_at = self.prepare(word, view)?;
            return Err(view.witnessed(vec![taint(word, self.own_contents(), view)], prepared_at));
        }
        if !view.node.is_unschedulable {
            return Err(view.witnessed(vec![taint(word, self.contents(view), view)], None));
        }
        self.emptying.free(if word.is_stop() { Aim::FreeCondemned } else { Aim::Free }, view)?;
        self.await_detachment(view)?;
        delete_attachments(view)?;
        if !word.is_stop() && view.node.deletion_began.is_none() {
            return Err(view.witnessed(vec![Call::DeleteNode], None));
        }
        Ok(())
    }

    /// Kubernetes force-deletes the pods of a tainted Node by itself, so a machine that can start again must first
    /// have none that its kubelet would start. Returns since when that has been so.
    fn prepare(&mut self, word: Word, view: &View<'_>) -> Proceed<Option<Uptime>> {
        self.emptying.round(if word.is_stop() { Aim::Condemn } else { Aim::Name }, view)?;
        require(!word.is_stop() || view.attachments.is_some(), Awaited::AttachmentWatch)?;
        let listed_at = view.evidence.pods.as_ref().map(|listing| listing.answered_at);
        Ok(listed_at.max(view.evidence.attempts.succeeded_at(Deed::CondemnPods)).filter(|_| word.is_stop()))
    }

    fn await_detachment(&self, view: &View<'_>) -> Proceed {
        let attachments = view.attachments.ok_or(Awaited::AttachmentWatch)?;
        let until = self.emptying.emptied_at.unwrap_or(view.now.uptime) + DETACH_WAIT;
        require(attachments.is_empty() || view.now.uptime >= until, Awaited::Detachment.until(until))
    }

    /// Goes on once it has freed what a deleted Node left.
    pub(crate) fn clear(&mut self, word: Word, view: &View<'_>) -> Proceed {
        may_clear(word, view)?;
        self.note_volumes(view);
        if fell_silent_first(word, view) {
            // Its name can pass to another machine at any moment.
            self.emptying.free(Aim::FreeCondemned, view)?;
        }
        let seen_at = attached(view).map(|attachment| attachment.seen_at).max();
        if seen_at.is_some() && !view.has_tried_since(Deed::StandIn, self.began_at) {
            return Err(view.witnessed(vec![Call::CreateStandIn], seen_at));
        }
        delete_attachments(view)
    }

    fn note_volumes(&mut self, view: &View<'_>) {
        if self.phase == Phase::Claimed {
            let attachments = view.attachments.unwrap_or_default().iter();
            self.volumes.extend(attachments.map(|it| (it.uid.clone(), it.volume.clone())));
        }
    }

    fn own_contents(&self) -> Arc<Contents> {
        let pods = self.emptying.first_listed.as_deref().unwrap_or_default();
        let named = pods.iter().take(PODS_NAMED).cloned().collect();
        Arc::new(Contents { pods: named, pod_count: pods.len(), volumes: self.volumes.clone() })
    }

    pub(crate) fn contents(&self, view: &View<'_>) -> Arc<Contents> {
        view.fence().and_then(|fence| fence.contents.clone()).unwrap_or_else(|| self.own_contents())
    }
}

/// Of too many claims, those that come last by name give way.
fn keep_place(view: &View<'_>) -> Proceed {
    let (places, name, limit) = (view.around.places, view.node.name(), view.policy.max_fencing);
    if places.of(name) != Some(Place::Claimed) {
        // It made no progress and gave its place up.
        return require(has_free_place(view), Awaited::Place);
    }
    if places.others(name, |place, other| (place, other) < (Place::Claimed, name)) >= limit {
        return Err(undo::unfence(view));
    }
    require(places.others(name, |place, _| place <= Place::Claimed) < limit, Awaited::Place)
}

/// It cordons too. Otherwise Cluster Autoscaler takes a Node that is still Ready, and has no room for pods, as the
/// template of its group, and never scales that up from zero.
fn taint(word: Word, contents: Arc<Contents>, view: &View<'_>) -> Call {
    let fence = Fence { phase: Phase::Tainted, is_for_stop: word.is_stop(), contents: Some(contents) };
    view.patch(Deed::Taint, |imprint| (imprint.fence, imprint.has_cordon) = (Some(fence), !view.node.is_cordoned()))
}

/// The attachments that nothing has begun to detach.
fn attached<'a>(view: &View<'a>) -> impl Iterator<Item = &'a Attachment> {
    let is_deleted = |it: &Attachment| view.succeeded_at(&Call::DeleteAttachment(it.clone())).is_some();
    view.attachments.unwrap_or_default().iter().filter(move |it| !it.is_detaching && !is_deleted(it))
}

fn delete_attachments(view: &View<'_>) -> Proceed {
    let Some(seen_at) = attached(view).map(|attachment| attachment.seen_at).max() else { return Ok(()) };
    Err(view.witnessed(attached(view).cloned().map(Call::DeleteAttachment).collect(), Some(seen_at)))
}

/// Kubernetes deletes the Lease with its Node, whether or not the kubelet lives. So its pods are freed only if the
/// silence had shown by then. If it was deleted while Ready, as by a drainer, that speaks for its volumes alone.
fn fell_silent_first(word: Word, view: &View<'_>) -> bool {
    let was_unreachable = view.nodes().all(|node| node.readiness == Readiness::Unknown);
    word.phase(view) >= Some(Phase::Tainted)
        || word.was_silent(view)
        || was_unreachable && view.heartbeat.renewed_after.is_none()
}

fn may_clear(word: Word, view: &View<'_>) -> Proceed {
    let is_terminated = view.facts().is_some_and(|facts| facts.reason == Reason::Terminated);
    word.holds(view)?;
    require(!word.is_stop() && (is_terminated || word.phase(view) >= Some(Phase::Tainted)), Awaited::Word)?;
    word::is_allowed(view)?;
    if fell_silent_first(word, view) {
        word::silence(view, word.silence_needed(view))?;
    } else {
        require(view.heartbeat.is_deleted, Awaited::Silence)?;
    }
    require(view.attachments.is_some(), Awaited::AttachmentWatch)
}

/// Goes on if a deleted Node has left something that the agent is to free now.
pub(crate) fn begin_clearing(word: Word, view: &View<'_>) -> Proceed {
    if !fell_silent_first(word, view) && attached(view).next().is_none() {
        let is_unwatched = view.policy.levels.fence && view.attachments.is_none();
        return Err(if is_unwatched { Awaited::AttachmentWatch } else { Awaited::Nothing }.into());
    }
    may_clear(word, view)?;
    let clearing = view.around.places.others(view.node.name(), |place, _| place == Place::Clearing);
    require(clearing < view.policy.max_fencing, Awaited::Place)
}
