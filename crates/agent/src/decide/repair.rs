//! When to ask the stack to terminate a hung machine. The stack has guards of its own, and decides.

use std::fmt;

use rollcall_core::{Check, Facts, Span};

use super::{Evidence, Now, steps::FRESH};

/// The wait is this short when EC2 itself sees the fault.
const WITH_FAILED_CHECK: Span = Span::minutes(1);

/// Why a machine that has been silent for long enough is left alone.
#[derive(Debug, Clone, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Objection {
    OptedOut,
    Cordoned,
    DoNotDisrupt,
    NeverReady,
    LocalVolume(String),
    Leftover,
    Outage,
    NoPeer,
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OptedOut => "the Node has rollcall/skip-fencing",
            Self::Cordoned => "the Node is cordoned",
            Self::DoNotDisrupt => "the Node has the annotation karpenter.sh/do-not-disrupt",
            Self::NeverReady => "nothing shows that the Node has ever been Ready",
            Self::LocalVolume(name) => return write!(f, "it holds the local PersistentVolume {name}"),
            Self::Leftover => "this Node is a leftover: another Node names the same instance",
            Self::Outage => {
                "so many machines of the cluster, the zone or the pool are silent that it looks like an outage"
            }
            Self::NoPeer => "no other Node's Lease is seen being renewed, so the fault may not be this machine's",
        })
    }
}

/// Something that takes a request to find out.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Lookup<T> {
    #[default]
    Unasked,
    Found(T),
}

#[derive(Debug, Clone)]
pub(crate) struct Circumstances<'a> {
    pub wait: Span,
    /// What the Node itself says against it.
    pub objection: Option<Objection>,
    pub is_outage: bool,
    pub is_peer_renewing: bool,
    pub has_been_ready: Lookup<bool>,
    pub local_volume: Lookup<Option<&'a str>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Step {
    Wait,
    Refrain(Objection),
    ListPods,
    FindLocalVolume,
    ReadLease,
    Ask { silent_for: Span },
}

fn has_failed_check(facts: &Facts) -> bool {
    facts.failed_checks.iter().flatten().any(|check| matches!(check, Check::System | Check::Instance))
}

/// For a Node whose Ready condition is `Unknown`. It is `None` unless the machine may still be on.
pub(crate) fn decide(evidence: &Evidence<'_>, circumstances: Circumstances<'_>, now: Now) -> Option<Step> {
    let heard = evidence.heard.filter(|heard| heard.answer.facts.exists == Some(true))?;
    let facts = &heard.answer.facts;
    facts.state.as_ref().filter(|state| matches!(state.as_str(), "running" | "shutting-down"))?;
    let wait = if heard.is_current && has_failed_check(facts) { WITH_FAILED_CHECK } else { circumstances.wait };
    let silent_for = evidence.lease.silent_for().unwrap_or(Span::ZERO);
    if silent_for < wait {
        return Some(Step::Wait);
    }
    Some(match circumstances {
        Circumstances { objection: Some(objection), .. } => Step::Refrain(objection),
        Circumstances { is_outage: true, .. } => Step::Refrain(Objection::Outage),
        Circumstances { has_been_ready: Lookup::Unasked, .. } => Step::ListPods,
        Circumstances { has_been_ready: Lookup::Found(false), .. } => Step::Refrain(Objection::NeverReady),
        Circumstances { local_volume: Lookup::Found(Some(name)), .. } => {
            Step::Refrain(Objection::LocalVolume(name.to_owned()))
        }
        Circumstances { is_peer_renewing: false, .. } => Step::Refrain(Objection::NoPeer),
        Circumstances { local_volume: Lookup::Unasked, .. } => Step::FindLocalVolume,
        _ if evidence.lease.is_older_than(FRESH, now.instant()) => Step::ReadLease,
        _ => Step::Ask { silent_for },
    })
}
