//! Emptying one Node, in rounds: list what is there, confirm whose it is, and delete it.
//!
//! Pods and attachments name their Node by name only, and a kubelet can return at any time. So nothing is
//! deleted unless the Node and its Lease were both read after it was listed.

use std::{collections::BTreeSet, sync::Arc};

use rollcall_core::Span;

use super::{Attachment, Contents, Deed, Failure, Grace, KubernetesRequest, Pod, PodKind};
use crate::{Progress, uptime::Uptime};

const MAX_DELETES_RUNNING: usize = 16;
const PODS_NAMED: usize = 10;

/// The pauses between rounds of pods. Later rounds find those that were bound meanwhile.
const PAUSES: [Span; 5] = [Span::ZERO, Span::seconds(1), Span::seconds(4), Span::seconds(15), Span::seconds(45)];

#[derive(Debug, Clone)]
pub(super) enum Target {
    Pod(Pod, Grace),
    Attachment(Attachment),
}

impl Target {
    pub fn uid(&self) -> &str {
        match self {
            Self::Pod(pod, _) => &pod.uid,
            Self::Attachment(attachment) => &attachment.uid,
        }
    }

    fn is_graceful(&self) -> bool {
        matches!(self, Self::Pod(_, Grace::Some))
    }

    pub fn request(&self) -> KubernetesRequest {
        match self.clone() {
            Self::Pod(pod, grace) => KubernetesRequest::DeletePod { pod, grace },
            Self::Attachment(attachment) => KubernetesRequest::DeleteAttachment(attachment),
        }
    }
}

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about the round")]
pub(super) struct Round {
    pub serial: u32,
    pub deed: Deed,
    pub listed_at: Uptime,
    pub is_confirmed: bool,
    pub has_tried_closing: bool,
    pub frees_something: bool,
    condemns_something: bool,
    waiting: Vec<Target>,
    running: Vec<Target>,
    pub failure: Option<Failure>,
}

impl Round {
    pub fn next_delete(&mut self) -> Option<&Target> {
        let target = self.waiting.pop_if(|_| self.running.len() < MAX_DELETES_RUNNING)?;
        self.running.push(target);
        self.running.last()
    }

    pub fn is_over(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }
}

/// How a listing of pods is to be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Aim {
    /// Only to record them, before the taint.
    Record,
    /// To begin their deletion, before the taint. A kubelet that boots after that starts none of them.
    Condemn,
    /// To free those that no kubelet can start, and condemn the rest.
    FreeCondemned,
    Free,
}

#[derive(Debug, Default)]
pub(super) struct Emptying {
    pub round: Option<Round>,
    rounds_begun: u32,
    /// When the Node became ready for its taint.
    pub prepared_at: Option<Uptime>,
    /// What the first listing showed.
    first_listed: Option<Vec<String>>,
    /// The UIDs of all that this replica has deleted for good.
    deleted: BTreeSet<String>,
    /// The pods that the latest listing showed, apart from those that belong to the Node.
    pub remaining: Vec<String>,
    pub has_tolerant_pod: bool,
    /// When the first round that freed every pod ended.
    pub emptied_at: Option<Uptime>,
    has_just_condemned: bool,
    rounds_since_emptied: usize,
    next_round_at: Uptime,
    volumes: Vec<Attachment>,
    has_deleted_attachments: bool,
}

impl Emptying {
    /// Forgets everything, including what is under way.
    pub fn reset(&mut self) {
        *self = Self { rounds_begun: self.rounds_begun, ..Self::default() };
    }

    /// A deleted Node's taint is gone, but a pod that was bound to it until then is not.
    pub fn look_again(&mut self, now: Uptime) {
        if self.has_tolerant_pod {
            (self.rounds_since_emptied, self.next_round_at) = (1, now + PAUSES[1]);
        }
    }

    /// One listing after the deletions shows which pods remain. A pod that can be bound again needs two.
    fn is_settled(&self) -> bool {
        self.rounds_since_emptied > usize::from(self.has_tolerant_pod)
    }

    pub fn is_round_due(&self, now: Uptime) -> bool {
        now >= self.next_round_at
    }

    pub fn progress(&self, is_node_deleted: bool, now: Uptime) -> Progress {
        let is_at_pods = self.round.as_ref().is_some_and(|round| round.deed == Deed::DeletePods);
        let wants_round = !self.is_settled() || !is_node_deleted && self.is_round_due(now);
        let pods_deleted_at = self.emptied_at.filter(|_| !is_at_pods && !wants_round);
        Progress {
            pods_deleted_at: pods_deleted_at.map(Uptime::since_start),
            attachments_deleted: self.has_deleted_attachments && (self.emptied_at.is_none() || self.is_settled()),
        }
    }

    pub fn take_pods(&mut self, pods: Vec<Pod>, aim: Aim, now: Uptime) {
        let movable = || pods.iter().filter(|pod| pod.kind != PodKind::Resident);
        self.remaining = movable().map(Pod::full_name).collect();
        self.has_tolerant_pod |= movable().any(|pod| pod.kind == PodKind::Tolerant);
        self.first_listed.get_or_insert_with(|| self.remaining.clone());
        let is_emptied = self.emptied_at.is_some();
        let targets = pods.into_iter().filter_map(|pod| {
            let is_resident = pod.kind == PodKind::Resident;
            let grace = match aim {
                _ if self.deleted.contains(&pod.uid) => return None,
                // A DaemonSet would only make its pod again.
                Aim::Free if is_resident && is_emptied => return None,
                Aim::Free => Grace::None,
                Aim::FreeCondemned if pod.is_terminating => Grace::None,
                Aim::FreeCondemned | Aim::Condemn if !pod.is_terminating && !is_resident => Grace::Some,
                Aim::FreeCondemned | Aim::Condemn | Aim::Record => return None,
            };
            Some(Target::Pod(pod, grace))
        });
        self.begin(Deed::DeletePods, targets.collect(), now);
    }

    pub fn take_attachments(&mut self, attachments: &[Attachment], now: Uptime) {
        let left = attachments.iter().filter(|attachment| !self.deleted.contains(&attachment.uid));
        self.begin(Deed::DeleteAttachments, left.cloned().map(Target::Attachment).collect(), now);
    }

    fn begin(&mut self, deed: Deed, waiting: Vec<Target>, listed_at: Uptime) {
        self.rounds_begun += 1;
        let serial = self.rounds_begun;
        self.round = Some(Round {
            serial,
            deed,
            listed_at,
            is_confirmed: false,
            has_tried_closing: false,
            frees_something: !waiting.iter().all(Target::is_graceful),
            condemns_something: waiting.iter().any(Target::is_graceful),
            waiting,
            running: Vec::new(),
            failure: None,
        });
    }

    /// Returns the target, unless its deletion failed.
    pub fn take_delete(&mut self, serial: u32, uid: &str, failure: Option<Failure>) -> Option<Target> {
        let round = self.round.as_mut().filter(|round| round.serial == serial)?;
        let target = round.running.swap_remove(round.running.iter().position(|target| target.uid() == uid)?);
        match (failure, &target) {
            // One pod that a webhook protects must not keep the others.
            (Some(failure @ (Failure::Refused(_) | Failure::Transient(_))), _) => {
                round.failure = Some(failure);
                return None;
            }
            (_, Target::Pod(_, Grace::Some)) => return Some(target),
            (_, Target::Pod(pod, Grace::None)) => self.remaining.retain(|name| *name != pod.full_name()),
            (_, Target::Attachment(_)) => {}
        }
        self.deleted.insert(uid.to_owned());
        Some(target)
    }

    /// Takes the round away once it is over. `is_tainted` tells a round of freeing from one of preparing.
    pub fn end_round(&mut self, is_tainted: bool, now: Uptime) -> Option<Round> {
        let round = self.round.take_if(|round| round.is_over())?;
        let follows_condemning = std::mem::take(&mut self.has_just_condemned);
        match (round.deed, &round.failure) {
            (_, Some(_)) => {}
            (Deed::DeletePods, None) if !is_tainted => self.prepared_at = Some(now),
            // The next round frees them. Only one is added, because a pod may be bound again each time.
            (Deed::DeletePods, None) if round.condemns_something && !follows_condemning => {
                self.has_just_condemned = true;
            }
            (Deed::DeletePods, None) => {
                self.rounds_since_emptied += usize::from(self.emptied_at.is_some());
                self.emptied_at.get_or_insert(now);
                self.next_round_at = now + PAUSES[self.rounds_since_emptied.min(PAUSES.len() - 1)];
            }
            (_, None) => self.has_deleted_attachments = true,
        }
        Some(round)
    }

    /// The fence has ended, so a deleted Node has left no attachment to see to.
    pub fn finish(&mut self) {
        self.has_deleted_attachments = true;
    }

    /// Keeps the volumes' names, which go with their attachments.
    pub fn note_volumes(&mut self, attachments: &[Attachment]) {
        if self.volumes.is_empty() {
            self.volumes = attachments.to_vec();
        }
    }

    pub fn contents(&self) -> Arc<Contents> {
        let pods = self.first_listed.as_deref().unwrap_or_default();
        Arc::new(Contents {
            pods: pods.iter().take(PODS_NAMED).cloned().collect(),
            pod_count: pods.len(),
            volumes: self.volumes.iter().map(|it| (it.uid.clone(), it.volume.clone())).collect(),
        })
    }
}
