//! Emptying one Node, in rounds: list its pods, confirm whose they are, and delete them.

use rollcall_core::{Span, Uptime};

use crate::{
    node::Room,
    pod::{Pod, PodKind},
    request::{Call, Deed, Grace},
    view::{STALL, View},
    wait::Proceed,
};

/// The pauses between rounds. Later rounds find the pods that were bound meanwhile.
const PAUSES: [Span; 5] = [Span::ZERO, Span::seconds(1), Span::seconds(4), Span::seconds(15), Span::seconds(45)];

/// What a round does with the pods that it finds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aim {
    /// Nothing: they are only to be named.
    Name,
    /// Begins their deletion. A kubelet that boots after that starts none of them.
    Condemn,
    /// Frees those that no kubelet can start, and condemns the rest.
    FreeCondemned,
    Free,
}

#[derive(Debug)]
pub(crate) struct Emptying {
    next_round_at: Uptime,
    /// What the first listing showed.
    pub first_listed: Option<Vec<String>>,
    has_tolerant_pod: bool,
    has_just_condemned: bool,
    /// When the first round that freed every pod ended.
    pub emptied_at: Option<Uptime>,
    rounds_since_emptied: usize,
}

fn movable(pods: &[Pod]) -> impl Iterator<Item = &Pod> {
    pods.iter().filter(|pod| pod.is_movable())
}

impl Emptying {
    pub fn new(now: Uptime) -> Self {
        Self {
            next_round_at: now,
            first_listed: None,
            has_tolerant_pod: false,
            has_just_condemned: false,
            emptied_at: None,
            rounds_since_emptied: 0,
        }
    }

    /// Goes on once the pods are freed. One more listing shows which remain, and a pod that can be bound again needs two.
    pub fn free(&mut self, aim: Aim, view: &View<'_>) -> Proceed {
        let now = view.now.uptime;
        while self.rounds_since_emptied <= usize::from(self.has_tolerant_pod)
            || now >= self.next_round_at && !view.node.is_deleted
        {
            let has_condemned = self.round(aim, view)?.iter().any(|pod| self.grace(aim, pod) == Some(Grace::Some));
            // The next round frees them. Only one is added, because a pod may be bound again each time.
            self.has_just_condemned = has_condemned && !self.has_just_condemned;
            self.next_round_at = now;
            if !self.has_just_condemned {
                self.rounds_since_emptied += usize::from(self.emptied_at.is_some());
                self.emptied_at.get_or_insert(now);
                self.next_round_at = now + PAUSES[self.rounds_since_emptied.min(PAUSES.len() - 1)];
            }
        }
        Ok(())
    }

    /// Goes on once each pod of a recent listing has been dealt with, and returns them.
    pub fn round<'a>(&mut self, aim: Aim, view: &View<'a>) -> Proceed<&'a [Pod]> {
        let listing = view.pods(self.next_round_at.max(view.evidence.fence_moved_at).max(view.now.uptime - STALL))?;
        let pods = &listing.value;
        self.has_tolerant_pod |= pods.iter().any(|pod| pod.kind == PodKind::Tolerant);
        self.first_listed.get_or_insert_with(|| movable(pods).map(Pod::full_name).collect());

        let deletions = pods.iter().filter_map(|pod| Some(Call::DeletePod(pod.clone().into(), self.grace(aim, pod)?)));
        let (freeing, condemning): (Vec<_>, Vec<_>) = deletions
            .filter(|call| view.succeeded_at(call).is_none())
            .partition(|call| call.key().0 == Deed::DeletePods);
        let calls = match (freeing.is_empty(), condemning.is_empty()) {
            (true, true) => return Ok(pods),
            _ if self.must_close_room(aim, view) && !view.has_tried_since(Deed::CloseRoom, listing.answered_at) => {
                vec![Call::SetRoom(0)]
            }
            _ => freeing.into_iter().chain(condemning).collect(),
        };
        Err(view.witnessed(calls, Some(listing.answered_at)))
    }

    fn grace(&self, aim: Aim, pod: &Pod) -> Option<Grace> {
        match aim {
            // A DaemonSet would only make its pod again.
            Aim::Free => (pod.is_movable() || self.emptied_at.is_none()).then_some(Grace::None),
            Aim::FreeCondemned if pod.is_terminating => Some(Grace::None),
            Aim::FreeCondemned | Aim::Condemn => (!pod.is_terminating && pod.is_movable()).then_some(Grace::Some),
            Aim::Name => None,
        }
    }

    /// A machine that returns needs the room, so it is closed only for a pod that would take it.
    fn must_close_room(&self, aim: Aim, view: &View<'_>) -> bool {
        let is_needed = match aim {
            Aim::Free => self.has_tolerant_pod || self.emptied_at.is_none(),
            Aim::FreeCondemned => self.has_tolerant_pod,
            Aim::Name | Aim::Condemn => false,
        };
        is_needed && view.node.room == Room::Open && !view.node.is_deleted
    }

    /// The pods that outlast their deletion.
    pub fn remaining(&self, view: &View<'_>) -> Vec<String> {
        let Some(listing) = view.evidence.pods.as_ref().filter(|_| self.emptied_at.is_some()) else {
            return Vec::new();
        };
        let has_stayed = |pod: &&Pod| {
            view.succeeded_at(&Call::DeletePod((*pod).clone().into(), Grace::None)) <= Some(listing.asked_at)
        };
        movable(&listing.value).filter(has_stayed).map(Pod::full_name).collect()
    }
}
