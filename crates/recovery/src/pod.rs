//! The little that is known of what a Node holds.

use rollcall_core::{Time, Uptime};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub kind: PodKind,
    pub scheduled_at: Option<Time>,
    /// Its deletion has begun, so no kubelet will start it.
    pub is_terminating: bool,
    /// It has ended by itself, or has the condition `DisruptionTarget`. Either way its end needs no explaining.
    pub is_accounted_for: bool,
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

    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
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
