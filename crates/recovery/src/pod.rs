//! The little that is known of what a Node holds.

use std::collections::BTreeMap;

use rollcall_core::{Span, Time, Uptime};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about the object")]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub kind: PodKind,
    pub owner: Option<Owner>,
    pub node: String,
    pub created_at: Time,
    pub scheduled_at: Option<Time>,
    pub phase: PodPhase,
    pub is_ready: bool,
    /// When that last changed.
    pub ready_changed_at: Option<Time>,
    /// A selector of the labels that it would share with its replacement.
    pub kin: String,
    pub is_not_to_be_disrupted: bool,
    pub has_memory_limit: bool,
    /// A path on the machine in which it may keep data.
    pub host_path: Option<String>,
    /// The claims that it mounts for writing, each as `namespace/name`.
    pub claims: Vec<String>,
    /// How long it is given to stop.
    pub grace: Span,
    /// Its deletion has begun, so no kubelet will start it.
    pub is_terminating: bool,
    /// It has ended by itself, or has the condition `DisruptionTarget`. Either way its end needs no explaining.
    pub is_accounted_for: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PodPhase {
    #[default]
    Pending,
    Running,
    Ended,
}

/// The object that makes a pod again. For a Deployment's pod, that is the Deployment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// A pod does not give its Deployment's.
    pub uid: Option<String>,
}

impl Owner {
    pub fn full_name(&self) -> String {
        format!("{} {}/{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PodKind {
    /// The scheduler gives it only to a Node that is Ready.
    #[default]
    Ordinary,
    /// It tolerates a Node that is not Ready, or is out of service.
    Tolerant,
    /// A DaemonSet's or the kubelet's own. It comes back to this Node, and moves to no other.
    Resident,
}

impl Pod {
    pub(crate) fn is_movable(&self) -> bool {
        self.kind != PodKind::Resident
    }

    pub(crate) fn arrived_at(&self) -> Time {
        self.scheduled_at.unwrap_or(self.created_at)
    }

    /// Its place in its StatefulSet.
    pub(crate) fn ordinal(&self) -> Option<u32> {
        self.owner.as_ref().filter(|owner| owner.kind == "StatefulSet")?;
        self.name.rsplit_once('-')?.1.parse().ok()
    }

    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// The PersistentVolumes that could be lost with a machine.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LocalVolumes {
    /// One that its node affinity ties to the machine.
    pub pinned: Option<String>,
    /// The path of each `hostPath` volume that has no affinity, by its claim. Its data is wherever its pod has run.
    pub host_paths: BTreeMap<String, String>,
}

/// A VolumeAttachment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attachment {
    pub name: String,
    pub uid: String,
    pub node: String,
    pub volume: String,
    pub is_detaching: bool,
    /// When the watch first showed it.
    pub seen_at: Uptime,
}
