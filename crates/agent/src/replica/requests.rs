//! The requests under way: what each is for, and how many may run.

use rollcall_core::{Span, api::Note};

use super::{Deed, Happening, KubernetesRequest, Output, RollcallRequest, link::Errand, outbox::Letter};
use crate::uptime::Uptime;

/// These bound the load on the API server. Reads that can wait never hold up a fence in progress.
const MAX_ROUTINE: usize = 32;
const MAX_URGENT: usize = 64;

/// It goes out with a request, and comes back with the reply.
#[derive(Debug)]
pub struct Ticket {
    pub(super) purpose: Purpose,
    pub(super) sent_at: Uptime,
}

#[derive(Debug)]
pub(super) enum Purpose {
    Node(NodeKey, Task),
    Review,
    Event(Box<Letter>),
    Link(Errand),
    Notes(Vec<Note>),
    RepairProbe,
}

/// Tells a Node from an earlier or later one with its name.
#[derive(Debug, Clone)]
pub(super) struct NodeKey {
    pub name: String,
    pub serial: u64,
}

#[derive(Debug)]
pub(super) enum Task {
    ReadLease,
    /// One piece of work on a Node runs at a time.
    Work {
        work: Work,
        version: String,
    },
    Delete {
        round: u32,
        uid: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Work {
    Write(Deed),
    ListPods,
    ConfirmNode,
    CloseRoom,
    OpenRoom,
    ListPodsForRepair,
    FindLocalVolume,
    ConfirmForRepair,
}

impl Work {
    pub fn is_step_of_fence(self) -> bool {
        use Deed::{Claim, DeleteAttachments, DeleteNode, DeletePods, Finish, Taint};
        matches!(
            self,
            Self::ListPods
                | Self::ConfirmNode
                | Self::Write(Claim | Taint | DeletePods | DeleteAttachments | DeleteNode | Finish)
        )
    }

    /// What follows "cannot".
    pub fn in_words(self) -> &'static str {
        match self {
            Self::ListPods | Self::ListPodsForRepair => "list its pods",
            Self::ConfirmNode | Self::ConfirmForRepair => "read the Node",
            Self::CloseRoom | Self::OpenRoom => "set its allocatable pods",
            Self::FindLocalVolume => "look for local PersistentVolumes",
            Self::Write(Deed::DeletePods) => "delete a pod",
            Self::Write(Deed::DeleteAttachments) => "delete a VolumeAttachment",
            Self::Write(Deed::DeleteNode) => "delete the Node",
            Self::Write(Deed::Repair) => "ask the stack",
            Self::Write(Deed::Release) => "take its finalizer off the Node",
            Self::Write(Deed::Unfence) => "take its taint off the Node",
            Self::Write(_) => "patch the Node",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    Routine,
    Urgent,
}

#[derive(Default)]
pub(super) struct Requests {
    outputs: Vec<Output>,
    about_nodes: usize,
}

impl Requests {
    pub fn has_room(&self, urgency: Urgency) -> bool {
        self.about_nodes < if urgency == Urgency::Urgent { MAX_URGENT } else { MAX_ROUTINE }
    }

    /// Others may be waiting for the room that a reply has just made.
    pub fn is_crowded(&self) -> bool {
        self.about_nodes >= MAX_ROUTINE / 2
    }

    pub fn kubernetes(&mut self, purpose: Purpose, request: KubernetesRequest, now: Uptime) {
        let ticket = self.issue(purpose, now);
        self.outputs.push(Output::Kubernetes(ticket, request));
    }

    pub fn rollcall(&mut self, purpose: Purpose, request: RollcallRequest, now: Uptime) {
        let ticket = self.issue(purpose, now);
        self.outputs.push(Output::Rollcall(ticket, request));
    }

    fn issue(&mut self, purpose: Purpose, sent_at: Uptime) -> Ticket {
        self.about_nodes += usize::from(matches!(purpose, Purpose::Node(..)));
        Ticket { purpose, sent_at }
    }

    pub fn redeem(&mut self, ticket: &Ticket) {
        self.about_nodes -= usize::from(matches!(ticket.purpose, Purpose::Node(..)));
    }

    pub fn tell(&mut self, happening: Happening) {
        self.outputs.push(Output::Happened(happening));
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Output> {
        self.outputs.drain(..)
    }
}

/// How long to wait after so many failures in a row: a second, doubling up to half a minute.
pub(super) fn backoff(failures: u32) -> Span {
    (Span::seconds(1) * 2_u32.saturating_pow(failures.saturating_sub(1))).min(Span::seconds(30))
}
