//! Taking back what the agent has put on a Node.

use rollcall_core::{Span, Uptime, node::Verdict};

use crate::{
    imprint::{Imprint, Phase},
    node::Room,
    request::{Ask, Call, Deed},
    view::{FRESH, STALL, View},
    wait::{Awaited, Next},
    word::Word,
};

/// If what was taken back returns at once, a replica with other levels is looking after it, as in a rollout.
const LEAVE_TO_OTHERS: Span = Span::minutes(1);

/// If that fails, the kubelet can do it.
pub(crate) fn open_room(view: &View<'_>) -> Option<Call> {
    let Room::Closed { capacity } = view.node.room else { return None };
    (!view.has_tried_since(Deed::OpenRoom, view.now.uptime - STALL)).then_some(Call::SetRoom(capacity))
}

pub(crate) fn unfence(view: &View<'_>) -> Next {
    view.request(open_room(view).unwrap_or_else(|| view.patch(Deed::Unfence, |imprint| imprint.fence = None)))
}

/// Takes off whatever belongs to a level that is off.
pub(crate) fn take_back(view: &View<'_>) -> Option<Call> {
    let imprint = Some(&view.node.imprint).filter(|&imprint| *imprint != Imprint::default())?;
    let allowed = imprint.allowed_by(view.policy.levels);
    let is_recent = view.evidence.attempts.succeeded_at(Deed::TakeBack) > Some(view.now.uptime - LEAVE_TO_OTHERS);
    (allowed != *imprint && view.around.may_patch_nodes && !is_recent)
        .then(|| open_room(view).filter(|_| allowed.fence.is_none()).unwrap_or(Call::Patch(Deed::TakeBack, allowed)))
}

/// The machine was fenced as stopped, and is stopped no longer.
pub(crate) fn has_started(word: Word, view: &View<'_>) -> bool {
    word.is_stop() && view.verdict == Verdict::Alive && view.state() != Some("stopped")
}

/// How a fence is undone, if it no longer holds. `since` is when that was first seen.
pub(crate) fn restoration(word: Word, since: Uptime, view: &View<'_>) -> Option<Next> {
    let is_claimed = word.phase(view) == Some(Phase::Claimed);
    let is_alive = if word.is_stop() { is_claimed && has_started(word, view) } else { view.verdict == Verdict::Alive };
    if view.is_opted_out() || word.is_renewing(view) && is_claimed {
        Some(unfence(view))
    } else if word.is_renewing(view) {
        // A new pod must not be given a volume that is on its way off.
        Some(match old_volumes(since, view) {
            None => Awaited::AttachmentWatch.into(),
            Some(volumes) if volumes.is_empty() => unfence(view),
            Some(volumes) => Awaited::OldVolumes(volumes).into(),
        })
    } else if is_alive && !view.was_asked_within(FRESH) {
        // The other replica may have heard later news.
        Some(view.request(Ask::Answer))
    } else {
        is_alive.then(|| unfence(view))
    }
}

/// Those that remain of the volumes that the Node had when it was tainted. One that Kubernetes has not begun to
/// detach, long after the kubelet's return, has a new pod here.
fn old_volumes(since: Uptime, view: &View<'_>) -> Option<Vec<String>> {
    let contents = view.fence()?.contents.as_ref();
    let is_recent = view.now.uptime.since(since) < STALL;
    let old =
        view.attachments?.iter().filter(|it| contents.is_some_and(|contents| contents.volumes.contains_key(&it.uid)));
    Some(old.filter(|it| it.is_detaching || is_recent).map(|it| it.volume.clone()).collect())
}
