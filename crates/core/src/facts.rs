//! Turning a record into the two answers, and the facts that go with them.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Cause, Check, Lifecycle, Membership, NoticeKind, Profile, Purchase, Reason, Record, State, Time,
    profile::address_in,
};

/// The part of an answer that observations alone decide. Unknown facts are null.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Facts {
    /// Does it still count as capacity?
    #[schema(required)]
    pub has_instance: Option<bool>,
    /// Is the machine still there?
    #[schema(required)]
    pub exists: Option<bool>,
    pub reason: Reason,
    #[schema(required)]
    pub state: Option<State>,
    #[schema(required)]
    pub group: Option<String>,
    #[schema(required)]
    pub lifecycle: Option<Lifecycle>,
    #[schema(required)]
    pub zone: Option<String>,
    #[schema(required)]
    pub zone_id: Option<String>,
    #[schema(required)]
    pub cluster: Option<String>,
    pub notices: Vec<Notice>,
    /// The time of the mark in force.
    #[schema(required)]
    pub marked_at: Option<Time>,
    #[schema(required)]
    pub marked_by: Option<String>,
    /// When it was terminated or proved absent.
    #[schema(required)]
    pub gone_at: Option<Time>,
    /// Who the API authenticated for the mark in force. `marked_by` is only the name that it gave.
    #[schema(required)]
    pub marked_by_caller: Option<String>,
    #[schema(required)]
    pub instance_type: Option<String>,
    #[schema(required)]
    pub purchase: Option<Purchase>,
    #[schema(required)]
    pub launched_at: Option<Time>,
    /// Its Karpenter NodePool or managed node group.
    #[schema(required)]
    pub pool: Option<String>,
    #[schema(required)]
    pub private_dns_name: Option<String>,
    #[schema(required)]
    pub private_ip: Option<String>,
    /// Every cluster that its tags name. Null until a sweep has read them; empty if they name none.
    #[schema(required)]
    pub clusters: Option<Vec<String>>,
    /// Why it is leaving or gone.
    #[schema(required)]
    pub cause: Option<Cause>,
    /// Who asked for its termination, as AWS or the API authenticated them.
    #[schema(required)]
    pub caused_by: Option<String>,
    /// There is a record, but it cannot be read, so the reason is `never_seen` although it may have been seen.
    #[serde(default)]
    #[schema(required)]
    pub unreadable: bool,
    /// The status checks that it fails. Null unless the last sweep could read them.
    #[schema(required)]
    pub failed_checks: Option<Vec<Check>>,
    /// Does it hibernate when it stops? Null while that is not known.
    #[schema(required)]
    pub hibernation: Option<bool>,
    /// EC2's own code for its stop or its termination.
    #[schema(required)]
    pub state_reason: Option<String>,
    /// While it is `stopped`: EC2 had it stopped at this time or later.
    #[schema(required)]
    pub stopped_at: Option<Time>,
    /// Its Node's name, from a note.
    #[schema(required)]
    pub node_name: Option<String>,
    #[schema(required)]
    pub ipv6_address: Option<String>,
    /// When EC2 last said `terminated`, if that was minutes after `gone_at`. It matters only if `gone_at` was wrong.
    #[schema(required)]
    pub terminated_again_at: Option<Time>,
    /// When a repair last rebooted it.
    #[schema(required)]
    pub rebooted_at: Option<Time>,
}

impl Facts {
    /// Its private IPv4 address.
    pub fn address(&self) -> Option<Ipv4Addr> {
        [&self.private_ip, &self.private_dns_name].into_iter().flatten().find_map(|name| address_in(name))
    }

    pub fn fails_a_check(&self) -> bool {
        self.failed_checks.as_ref().is_some_and(|failed| !failed.is_empty())
    }

    /// It fails the system or the instance check, so it is serving nobody.
    pub fn is_unresponsive(&self) -> bool {
        self.failed_checks.iter().flatten().any(|check| matches!(check, Check::System | Check::Instance))
    }

    /// Should the feed tell of the change from `before`? Not of details that the whole fleet gains or loses at
    /// once, after an upgrade or while the status checks cannot be read: the next change carries those.
    pub(crate) fn is_news_after(&self, before: &Self) -> bool {
        let mut before = before.clone();
        if !before.fails_a_check() && !self.fails_a_check() {
            before.failed_checks.clone_from(&self.failed_checks);
        }
        if self.stopped_at.is_none() {
            before.hibernation = before.hibernation.or(self.hibernation);
        }
        before.ipv6_address = before.ipv6_address.or_else(|| self.ipv6_address.clone());
        before != *self
    }

    /// The facts that can decide something, without those that only describe or explain.
    pub(crate) fn deciding(&self) -> Self {
        Self {
            instance_type: None,
            purchase: None,
            launched_at: None,
            pool: None,
            private_dns_name: None,
            private_ip: None,
            clusters: None,
            cause: None,
            caused_by: None,
            state_reason: None,
            ..self.clone()
        }
    }
}

/// The latest warning of one kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Notice {
    pub kind: NoticeKind,
    pub at: Time,
}

impl Record {
    pub fn facts(&self) -> Facts {
        let reason = self.reason();
        let (has_instance, exists) = match reason {
            Reason::InvalidId | Reason::Unsupported | Reason::NeverSeen | Reason::Other(_) => (None, None),
            Reason::Terminated | Reason::NotFound => (Some(false), Some(false)),
            Reason::ShuttingDown | Reason::GroupTerminating | Reason::WarmPool => (Some(false), Some(true)),
            Reason::Marked => (Some(false), self.is_attested().then_some(true)),
            Reason::Present => (Some(true), Some(true)),
        };
        let blank = Profile::default();
        let profile = self.profile().unwrap_or(&blank);
        Facts {
            has_instance,
            exists,
            reason,
            state: self.state().cloned(),
            group: self.group().map(str::to_owned),
            lifecycle: self.membership().and_then(Membership::lifecycle).cloned(),
            zone: self.zone().map(str::to_owned),
            zone_id: self.zone_id().map(str::to_owned),
            cluster: self.cluster().map(str::to_owned),
            notices: self.notices().map(|(kind, at)| Notice { kind, at }).collect(),
            marked_at: self.mark().map(|(at, _)| at),
            marked_by: self.mark().map(|(_, by)| by.to_owned()),
            gone_at: self.gone_at(),
            marked_by_caller: self.mark_caller().map(str::to_owned),
            instance_type: profile.instance_type.clone(),
            purchase: profile.purchase,
            launched_at: profile.launched_at,
            pool: profile.pool.clone(),
            private_dns_name: profile.private_dns_name.clone(),
            private_ip: profile.private_ip.clone(),
            clusters: self.clusters().map(|names| names.into_iter().map(str::to_owned).collect()),
            cause: self.cause(),
            caused_by: self.caused_by(),
            unreadable: false,
            failed_checks: self.failed_checks().map(<[Check]>::to_vec),
            hibernation: self.hibernation(),
            state_reason: self.state_reason().map(str::to_owned),
            stopped_at: self.stopped_at(),
            node_name: self.node_name().map(str::to_owned),
            ipv6_address: profile.ipv6_address.clone(),
            terminated_again_at: self.terminated_again_at(),
            rebooted_at: self.rebooted_at(),
        }
    }
}
