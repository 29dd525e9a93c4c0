//! What a recovery waits for, and until when.

use rollcall_core::{Uptime, api::RepairRefusal};

use crate::{
    objection::Objection,
    request::{Deed, Request},
};

/// The requests to make now, and what is then awaited.
#[derive(Debug)]
pub struct Next {
    pub requests: Vec<Request>,
    pub wait: Wait,
}

/// A step either lets the recovery go on, or says what must happen first.
pub(crate) type Proceed<T = ()> = Result<T, Next>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Wait {
    pub awaited: Awaited,
    /// When the recovery moves on by itself. `None` if only news can end the wait.
    pub until: Option<Uptime>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Awaited {
    #[default]
    Nothing,
    /// The reply to a request, or the end of its pause.
    Step(Deed),
    Kubelet,

    Silence,
    Lease,
    Word,
    Certainty(Doubt),
    Correction,
    Rollcall,
    Consent,
    FencingLevel,
    Place,
    AttachmentWatch,
    Detachment,
    Announcement,
    Finalizer,
    /// These were attached before the fence, and the kubelet is back.
    OldVolumes(Vec<String>),

    /// Another Node, of this name, has taken over the machine.
    Removal(String),
    Patience,
    Objection(Objection),
    /// With what would happen if it were on.
    RepairLevel(String),
    /// Of these pods.
    Eviction(Vec<String>),
    Reboot,
    Refusal(RepairRefusal, String),
    End,
}

/// Why `stopped` is no witness.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
pub enum Doubt {
    #[strum(to_string = "it is set up to hibernate, so its processes may resume with their volumes mounted")]
    Hibernates,
    #[strum(to_string = "nothing has yet shown that it cannot hibernate")]
    MayHibernate,
    #[strum(to_string = "Rollcall's word on its zone is stale")]
    StaleZone,
    #[strum(to_string = "nothing shows that it stopped after its kubelet's last renewal, so it may be running again")]
    MayHaveStarted,
}

impl Awaited {
    pub(crate) fn until(self, until: impl Into<Option<Uptime>>) -> Next {
        Next { requests: Vec::new(), wait: Wait { awaited: self, until: until.into() } }
    }

    /// What tells it from any other.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Certainty(doubt) => doubt.into(),
            Self::Objection(objection) => objection.into(),
            Self::Refusal(refusal, _) => refusal.label(),
            other => other.into(),
        }
    }

    /// For people. `id` is the Node's instance.
    pub fn in_words(&self, id: &str) -> String {
        let name = self.name();
        match self {
            Self::Nothing => "Nothing is awaited.".into(),
            Self::Step(deed) => format!("The step {} is under way.", <&str>::from(deed)),
            Self::Kubelet => {
                "The agent waits for the kubelet to be Ready, or for EC2 to say that the machine is off.".into()
            }
            Self::Silence => "The kubelet has yet to be shown silent.".into(),
            Self::Lease => "The Node's Lease cannot be read, so nothing shows that its kubelet is silent.".into(),
            Self::Word => format!("The fence waits, because Rollcall does not yet or no longer says that {id} is off."),
            Self::Certainty(doubt) => format!("Instance {id} is stopped, but {doubt}."),
            Self::Correction => {
                format!(
                    "Rollcall says that instance {id} is gone, but the kubelet has renewed its Lease. Nothing is deleted."
                )
            }
            Self::Rollcall => "The fence waits, because Rollcall cannot be reached.".into(),
            Self::Consent => "The machine's Node has rollcall/skip-fencing.".into(),
            Self::FencingLevel => {
                "With fencing on, the Node's pods and volumes would be freed, and it would be gone.".into()
            }
            Self::Place => "The fence waits for one of the places that fencing.max allows.".into(),
            Self::AttachmentWatch => "The fence waits, because VolumeAttachments cannot be watched.".into(),
            Self::Detachment => "The fence waits for Kubernetes to detach the volumes.".into(),
            Self::Announcement => "The fence waits for its Event to be written.".into(),
            Self::Finalizer => "Only another controller's finalizer keeps the Node.".into(),
            Self::OldVolumes(volumes) => {
                format!(
                    "The kubelet is back, but the taint stays until these volumes have detached: {}.",
                    volumes.join(", ")
                )
            }
            Self::Removal(twin) => {
                format!(
                    "This Node is a leftover: instance {id} is now the Node {twin}. Delete this one. The machine is kept."
                )
            }
            Self::Patience => "The trouble has not lasted for long enough to ask for a repair.".into(),
            Self::Objection(objection) => {
                format!("{name}: Instance {id} is left running, because {}.", objection.in_words())
            }
            Self::RepairLevel(what) => format!("With repair on, {what}"),
            Self::Eviction(pods) => {
                format!("The drain waits for these pods, or their disruption budgets: {}.", pods.join(", "))
            }
            Self::Reboot => format!("The agent waits for instance {id} to come back well from its reboot."),
            Self::Refusal(_, message) => format!("{name}: The stack did not repair instance {id}. {message}"),
            Self::End => format!("The agent waits for EC2 to say that instance {id} is off."),
        }
    }
}

impl Next {
    pub(crate) fn after<R: Into<Request>>(mut self, requests: impl IntoIterator<Item = R>) -> Self {
        self.requests.extend(requests.into_iter().map(Into::into));
        self
    }
}

impl From<Awaited> for Next {
    fn from(awaited: Awaited) -> Self {
        awaited.until(None)
    }
}

impl Objection {
    pub(crate) fn until(self, until: impl Into<Option<Uptime>>) -> Next {
        Awaited::Objection(self).until(until)
    }
}

impl From<Objection> for Next {
    fn from(objection: Objection) -> Self {
        objection.until(None)
    }
}

/// Goes on only if `holds`.
pub(crate) fn require(holds: bool, otherwise: impl Into<Next>) -> Proceed {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}
