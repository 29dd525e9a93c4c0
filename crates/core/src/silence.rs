//! What EC2's word means for a Node whose kubelet is silent. `why`, `ghosts` and the agent share the wording.

use crate::{Cause, Check, Facts, Reason, State, check, open_set::open_set};

open_set! { growing
    pub enum SilenceKind {
        Running = "running",
        Impaired = "impaired",
        Stopped = "stopped",
        ShuttingDown = "shutting_down",
        Unknown = "unknown",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Silence {
    pub kind: SilenceKind,
    /// What EC2 says, to follow "its instance".
    pub found: String,
    /// What has happened, and what to do next. For people; its wording may change.
    pub sentence: String,
}

/// A zone is in trouble while it is shifted, or while many of its machines are missing or silent at once.
pub fn describe(facts: &Facts, is_zone_in_trouble: bool) -> Silence {
    let (kind, found, advice) = diagnose(facts);
    let sentence = if is_zone_in_trouble {
        let zone = facts.zone.as_deref().map_or_else(|| "its zone".to_owned(), |zone| format!("zone {zone}"));
        format!("Its instance {found}, but {zone} is in trouble; check AWS Health before replacing anything there.")
    } else {
        format!("Its instance {found}; {advice}.")
    };
    Silence { kind, found, sentence }
}

/// For a Node whose Ready condition is `False`. Its kubelet wrote that, so it is not silent.
pub fn complaint(message: &str) -> String {
    let reason = if message.is_empty() { "gives no reason".to_owned() } else { format!("says: {message}") };
    format!("Its kubelet reports that the Node is not Ready, and {reason}")
}

/// Whether so many machines are silent that the fault is not each one's own. One silent machine of two is.
pub fn is_outage(silent: usize, all: usize) -> bool {
    silent >= 3 && silent * 5 > all
}

fn diagnose(facts: &Facts) -> (SilenceKind, String, &'static str) {
    use SilenceKind::{Running, ShuttingDown, Stopped, Unknown};
    let (kind, found, advice) = match (facts.state.as_ref().map(State::as_str), facts.reason) {
        _ if facts.exists == Some(false) => (Unknown, "is gone", "delete the Node"),
        _ if facts.exists.is_none() => (Unknown, "is not known to Rollcall", "look it up in EC2"),
        (Some("shutting-down"), _) => {
            (ShuttingDown, "is shutting down", "wait, or if that takes over 5 minutes terminate it again with --force")
        }
        (Some(state @ ("stopping" | "stopped")), _) => return (Stopped, stop(state, facts), stop_advice(facts)),
        (_, Reason::GroupTerminating | Reason::Marked) => {
            (ShuttingDown, "is about to be terminated", "wait, or see whether a lifecycle hook holds it")
        }
        (_, Reason::WarmPool) => {
            (Running, "is in a warm pool", "keep its kubelet from joining until it leaves the pool")
        }
        (Some("running"), _) => return running(facts.failed_checks.as_deref()),
        (Some("pending"), _) => (Running, "is starting", "wait for it to boot"),
        _ => (Unknown, "exists, in a state that Rollcall does not know", "look it up in EC2"),
    };
    (kind, found.to_owned(), advice)
}

fn running(failed: Option<&[Check]>) -> (SilenceKind, String, &'static str) {
    const HUNG: &str = "look at the kubelet, the memory and the network, or terminate it";
    let failed = match failed {
        None => return (SilenceKind::Running, "is running, and its status checks are not known".to_owned(), HUNG),
        Some([]) => return (SilenceKind::Running, "is running and fails no status check".to_owned(), HUNG),
        Some(failed) => failed,
    };
    let (meaning, advice) = if failed.contains(&Check::System) {
        ("its host has failed", "terminate it, or stop and start it to move it to another host")
    } else if failed.contains(&Check::Instance) {
        ("its operating system does not answer", "read its console output, then reboot or terminate it")
    } else {
        ("it may not reach its volumes", "check the volumes' status, then replace it")
    };
    let plural = if failed.len() > 1 { "s" } else { "" };
    let found = format!("is running but fails the {} status check{plural}, so {meaning}", check::in_words(failed));
    (SilenceKind::Impaired, found, advice)
}

fn stop(state: &str, facts: &Facts) -> String {
    let why = match facts.state_reason.as_deref().map(|code| (code, Cause::from_stop_reason(code))) {
        _ if facts.reason == Reason::WarmPool => " in a warm pool".to_owned(),
        Some((code, Some(cause))) => format!(" because of {} ({code})", cause.in_words()),
        Some((code, None)) => format!(" ({code})"),
        None => String::new(),
    };
    format!("is {state}{why}")
}

fn stop_advice(facts: &Facts) -> &'static str {
    match facts.hibernation {
        Some(true) => "it may be hibernating with its volumes mounted, so start or terminate it before moving its pods",
        _ => "start it or terminate it",
    }
}
