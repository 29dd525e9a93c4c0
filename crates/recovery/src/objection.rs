//! Why the agent does not ask for a machine's repair.

use crate::{outage::Scope, pod::Owner};

#[derive(Debug, Clone, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Objection {
    OptedOut,
    Cordoned,
    /// With the pod that says so, unless the Node does.
    DoNotDisrupt(Option<String>),
    NeverReady,
    LocalData(String),
    WorkloadBusy(String),
    RepeatedHang(Vec<Suspect>),
    Outage(Scope),
    NoPeer,
    NoAction,
    NoActionLeft,
}

/// A workload that was on each of the last Nodes that hung.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Suspect {
    pub owner: Owner,
    pub has_memory_limit: bool,
}

impl Objection {
    /// What follows "because".
    pub(crate) fn in_words(&self) -> String {
        match self {
            Self::OptedOut => "its Node has rollcall/skip-fencing. Remove that to let the repair go ahead".into(),
            Self::Cordoned => {
                "its Node is cordoned. Uncordon it, or annotate it with rollcall/repair=now, to let the repair go ahead"
                    .into()
            }
            Self::DoNotDisrupt(None) => {
                "its Node has karpenter.sh/do-not-disrupt. Remove that to let the repair go ahead".into()
            }
            Self::DoNotDisrupt(Some(pod)) => format!(
                "pod {pod} has do-not-disrupt or safe-to-evict=false, and may still be running. \
                 Remove that annotation to let the repair go ahead"
            ),
            Self::NeverReady => "nothing shows that its Node has ever been Ready".into(),
            Self::LocalData(data) => format!("it holds {data}"),
            Self::WorkloadBusy(workload) => format!(
                "{workload} cannot spare another pod. It goes next when the repair before it has a Ready \
                 replacement, or 10 minutes after that repair"
            ),
            Self::RepeatedHang(suspects) => format!(
                "it is the third Node in a row to fail under {}, and a repair would only spread the harm",
                suspects[0].owner.full_name()
            ),
            Self::Outage(scope) => {
                format!("so many machines of its {scope} are in trouble that it looks like an outage")
            }
            Self::NoPeer => {
                "no other Node's Lease is seen being renewed, so the fault may not be this machine's".into()
            }
            Self::NoAction => "its pool has no actions".into(),
            Self::NoActionLeft => {
                "a reboot in the last 6 hours has not helped, and its pool has no further action".into()
            }
        }
    }

    /// Waiting will not end it.
    pub(crate) fn is_hopeless(&self) -> bool {
        matches!(self, Self::RepeatedHang(_) | Self::NoActionLeft)
    }
}

impl Suspect {
    pub(crate) fn in_words(&self) -> String {
        let limit = if self.has_memory_limit { "has a memory limit" } else { "lacks a memory limit" };
        format!("{} was on each of the last three Nodes that failed, and {limit}.", self.owner.full_name())
    }
}
