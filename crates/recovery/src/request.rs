//! What a recovery can ask for, and what comes of it.

use rollcall_core::{
    Answer, Time,
    api::{RepairReply, RepairRequest},
};

use crate::{
    imprint::Imprint,
    lease::Lease,
    node::Node,
    pod::{Attachment, LocalVolumes, Pod},
    workload::Workload,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Request {
    Kubernetes(Call),
    Rollcall(Ask),
}

/// A call to the API server about one version of a Node. Each write names the exact object that it was decided for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Call {
    /// Of the Node of this name, and never from a cache.
    ReadLease(String),
    ReadNode,
    ListPods,
    /// On the Nodes of any of these names.
    FindLocalVolumes(Vec<String>),
    /// Those that its pods belong to.
    ReadWorkloads,
    /// Within its disruption budget.
    Evict(Box<Pod>),
    Patch(Deed, Imprint),
    /// Sets its allocatable pods.
    SetRoom(u32),
    DeletePod(Box<Pod>, Grace),
    CreateStandIn,
    /// Takes `rollcall/repair` off.
    ClearUrge,
    DeleteAttachment(Attachment),
    DeleteNode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grace {
    /// The pod stays until its kubelet has stopped it. That is safe whatever the machine is doing.
    Some,
    None,
}

/// A request to Rollcall about the Node's instance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ask {
    /// For a fresh answer, by ID.
    Answer,
    /// The autoscaler terminated it at this time.
    Mark(Time),
    /// For the instances that have had the Node's name or address.
    Namesakes,
    Repair(RepairRequest),
}

#[derive(Debug)]
pub enum Outcome {
    Done,
    Lease(Option<Lease>),
    Node(Option<Box<Node>>),
    Pods(Vec<Pod>),
    LocalVolumes(LocalVolumes),
    Workloads(Vec<Workload>),
    Namesakes(Vec<Answer>),
    Repair(RepairReply),
}

#[derive(Debug, Clone, PartialEq, Eq, strum::Display)]
pub enum Failure {
    /// The object, or the cursor, is no longer as it was when the request was made.
    #[strum(to_string = "it has changed or gone")]
    Overtaken,
    /// It will fail again until somebody changes something.
    #[strum(to_string = "{0}")]
    Refused(String),
    /// It may or may not have taken effect.
    #[strum(to_string = "{0}")]
    Transient(String),
}

/// A kind of request, as the log and the metrics name it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Deed {
    ReadLease,
    ReadNode,
    ListPods,
    FindLocalVolumes,
    ReadWorkloads,
    Rehearse,
    Ask,
    FindNamesakes,
    Mark,
    AddLeaving,
    RemoveLeaving,
    Hold,
    Release,
    TakeBack,
    NoteContradiction,
    Claim,
    CondemnPods,
    Taint,
    CloseRoom,
    DeletePods,
    StandIn,
    DeleteAttachments,
    DeleteNode,
    Finish,
    OpenRoom,
    Unfence,
    NoteData,
    ClearRepairNow,
    Cordon,
    Evict,
    Uncordon,
    Repair,
}

impl Deed {
    pub fn is_write(self) -> bool {
        self >= Self::Mark
    }

    /// It only takes back what the agent did, so it goes ahead whatever else is wrong.
    pub fn is_undoing(self) -> bool {
        matches!(
            self,
            Self::RemoveLeaving | Self::Release | Self::TakeBack | Self::OpenRoom | Self::Unfence | Self::Uncordon
        )
    }

    /// What follows "cannot", unless a recovery can do without it.
    pub fn in_words(self) -> Option<&'static str> {
        Some(match self {
            Self::ReadNode => "read the Node",
            Self::ListPods => "list its pods",
            Self::FindLocalVolumes => "look for local PersistentVolumes",
            Self::ReadWorkloads => "read its pods' disruption budgets and StatefulSets",
            Self::Uncordon => "take its cordon off the Node",
            Self::Claim | Self::Taint | Self::Finish | Self::NoteData | Self::Cordon => "patch the Node",
            Self::CondemnPods | Self::DeletePods => "delete a pod",
            Self::DeleteAttachments => "delete a VolumeAttachment",
            Self::DeleteNode => "delete the Node",
            Self::Release => "take its finalizer off the Node",
            Self::Unfence | Self::TakeBack => "take its taint off the Node",
            Self::Repair => "ask the stack",
            _ => return None,
        })
    }
}

impl Request {
    /// Its kind, and which of that kind it is.
    pub fn key(&self) -> (Deed, &str) {
        match self {
            Self::Kubernetes(call) => call.key(),
            Self::Rollcall(Ask::Answer) => (Deed::Ask, ""),
            Self::Rollcall(Ask::Mark(_)) => (Deed::Mark, ""),
            Self::Rollcall(Ask::Namesakes) => (Deed::FindNamesakes, ""),
            Self::Rollcall(Ask::Repair(request)) if request.dry_run => (Deed::Rehearse, ""),
            Self::Rollcall(Ask::Repair(_)) => (Deed::Repair, ""),
        }
    }

    /// It fails if the Node has changed at all, so only one such can be under way.
    pub(crate) fn is_for_one_version(&self) -> bool {
        matches!(self, Self::Kubernetes(Call::Patch(..) | Call::ClearUrge | Call::DeleteNode))
    }
}

impl Call {
    pub(crate) fn key(&self) -> (Deed, &str) {
        match self {
            Self::ReadLease(node) => (Deed::ReadLease, node),
            Self::ReadNode => (Deed::ReadNode, ""),
            Self::ListPods => (Deed::ListPods, ""),
            Self::FindLocalVolumes(_) => (Deed::FindLocalVolumes, ""),
            Self::ReadWorkloads => (Deed::ReadWorkloads, ""),
            Self::Evict(pod) => (Deed::Evict, &pod.uid),
            Self::Patch(deed, _) => (*deed, ""),
            Self::SetRoom(0) => (Deed::CloseRoom, ""),
            Self::SetRoom(_) => (Deed::OpenRoom, ""),
            Self::DeletePod(pod, Grace::Some) => (Deed::CondemnPods, &pod.uid),
            Self::DeletePod(pod, Grace::None) => (Deed::DeletePods, &pod.uid),
            Self::ClearUrge => (Deed::ClearRepairNow, ""),
            Self::CreateStandIn => (Deed::StandIn, ""),
            Self::DeleteAttachment(attachment) => (Deed::DeleteAttachments, &attachment.uid),
            Self::DeleteNode => (Deed::DeleteNode, ""),
        }
    }
}

impl From<Call> for Request {
    fn from(call: Call) -> Self {
        Self::Kubernetes(call)
    }
}

impl From<Ask> for Request {
    fn from(ask: Ask) -> Self {
        Self::Rollcall(ask)
    }
}
