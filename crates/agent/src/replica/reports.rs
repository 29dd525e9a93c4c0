//! What the agent says about a Node, in Events and in its log.

use std::{fmt::Write, sync::Arc};

use rollcall_core::{
    Cause, Facts, InstanceId, Reason as Why, Span,
    node::Suspicion,
    silence::Silence,
    text::{clip, escape},
};

use super::{Contents, Event, Happening, Pod, Reason, Replica, Subject, repairing::whole_seconds, tracked::Tracked};
use crate::{
    Finding, Now,
    decide::{repair::Objection, stopped::Doubt},
};

/// The API server takes 1,024 characters.
const MAX_MESSAGE_CHARS: usize = 1000;
const MAX_LIST_CHARS: usize = 190;

/// A replica with nothing to name leaves the other time to name what it freed.
const DEFERENCE: Span = Span::seconds(3);

pub(super) enum Report {
    Finding(Finding),
    Fenced,
    Stuck(Obstacle),
    Silent { silence: Silence, is_zone_in_trouble: bool },
    StopInDoubt(Doubt),
    WouldRepair(Span),
    Refrained(Objection),
    Repairing(String),
    NotRepaired { why: &'static str, message: String },
}

/// Why a fence cannot end.
#[derive(strum::IntoStaticStr)]
pub(super) enum Obstacle {
    /// What cannot be done, and the API server's reason.
    Failing(&'static str, String),
    NoWord,
    NoSilence,
    NoAttachments,
    StillAttached(Vec<String>),
}

impl Report {
    /// Its reason, and what tells it from others of that reason.
    fn identity(&self, cause: Option<Cause>) -> (Reason, &'static str) {
        match self {
            Self::Finding(Finding::Notice(kind, _)) => (Reason::InstanceNotice, kind.label()),
            Self::Finding(Finding::Ghost(_)) => (Reason::InstanceGone, cause.map_or("", Cause::label)),
            Self::Finding(Finding::Suspect(kind)) => (Reason::InstanceSuspect, kind.label()),
            Self::Finding(Finding::Contradiction) => (Reason::RollcallContradicted, ""),
            Self::Finding(Finding::WouldFence) => (Reason::WouldFence, ""),
            Self::Finding(Finding::OptedOut) => (Reason::NotFenced, "opted-out"),
            Self::Finding(Finding::LeaseUnreadable) => (Reason::NotFenced, "lease"),
            Self::Finding(Finding::Fencing) => (Reason::Fencing, ""),
            Self::Finding(Finding::Fenced) | Self::Fenced => (Reason::Fenced, ""),
            Self::Stuck(Obstacle::Failing(what, _)) => (Reason::NotFenced, what),
            Self::Stuck(obstacle) => (Reason::NotFenced, obstacle.into()),
            Self::StopInDoubt(doubt) => (Reason::NotFenced, doubt.into()),
            Self::Silent { is_zone_in_trouble: true, .. } => (Reason::NodeSilent, "zone"),
            Self::Silent { silence, .. } => (Reason::NodeSilent, silence.kind.label()),
            Self::WouldRepair(_) => (Reason::WouldRepair, ""),
            Self::Repairing(_) => (Reason::Repairing, ""),
            Self::Refrained(objection) => (Reason::NotRepaired, objection.into()),
            Self::NotRepaired { why, .. } => (Reason::NotRepaired, why),
        }
    }
}

/// What tells apart the Events of one Node. Both replicas come to the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct News {
    reason: Reason,
    detail: &'static str,
    /// A date, for what can happen to one Node more than once.
    occasion: Option<i64>,
}

impl News {
    fn event_name(self, uid: &str) -> String {
        let occasion = self.occasion.map(|millis| millis.to_string()).unwrap_or_default();
        let words = [self.reason.into(), self.detail, &occasion].map(|text: &str| text.to_ascii_lowercase());
        let words = words.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()));
        format!("rollcall.{uid}.{}", words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-"))
    }
}

impl Replica {
    pub(super) fn facts(&self, tracked: &Tracked, now: Now) -> Option<&Facts> {
        Some(&self.link.heard(tracked.id.as_ref()?, now)?.answer.facts)
    }

    /// Logs a report and posts its Event, unless that has been done.
    pub(super) fn report(&mut self, tracked: &mut Tracked, report: &Report, now: Now) {
        let facts = self.facts(tracked, now);
        let cause = tracked.cause(facts.and_then(|facts| facts.cause));
        let (reason, detail) = report.identity(cause);
        let occasion = match report {
            Report::Finding(Finding::Notice(_, at)) => Some(*at),
            _ if facts.is_some_and(|facts| facts.exists == Some(false)) => None,
            Report::Finding(Finding::Suspect(_) | Finding::Contradiction) | Report::Stuck(_) => None,
            // A machine that is not gone can fall silent again.
            _ => tracked.lease.renewal_date(),
        };
        let news = News { reason, detail, occasion: occasion.map(rollcall_core::Time::millis) };
        if !tracked.reported.insert(news) {
            return;
        }
        let text = message(&self.words(tracked, report, facts.unwrap_or(&Facts::default()), cause));
        let is_warning = match reason {
            Reason::Fencing | Reason::Fenced => false,
            Reason::InstanceGone | Reason::WouldFence => !is_routine(tracked, cause),
            Reason::NodeSilent => {
                !is_routine(tracked, cause) || facts.is_none_or(|facts| facts.has_instance != Some(false))
            }
            _ => true,
        };
        let has_nothing_to_name =
            reason == Reason::Fenced && tracked.node.is_deleted && *contents(tracked) == Contents::default();
        let subject = Subject::Node { name: tracked.name().to_owned(), uid: tracked.object.uid.clone() };
        let event =
            Event { name: news.event_name(&tracked.object.uid), subject, reason, is_warning, message: text.clone() };
        self.outbox.post(event, now.instant() + if has_nothing_to_name { DEFERENCE } else { Span::ZERO });
        self.requests.tell(Happening::Reported { node: tracked.name().to_owned(), reason, text });
    }

    pub(super) fn report_pod(&mut self, tracked: &Tracked, pod: Pod, now: Now) {
        let cause = tracked.cause(self.facts(tracked, now).and_then(|facts| facts.cause));
        let (node, id) = (tracked.name(), instance(tracked));
        let state = if self.is_stop(tracked) { "stopped" } else { "gone" };
        let because = cause.map(|cause| format!(" The cause was {}.", cause.in_words())).unwrap_or_default();
        let text =
            format!("Deleted, because instance {id} of Node {node} is {state} and its kubelet is silent.{because}");
        let name = News { reason: Reason::NodeFenced, detail: "", occasion: None }.event_name(&pod.uid);
        let (subject, is_warning) = (Subject::Pod(pod), !is_routine(tracked, cause));
        self.outbox.post(
            Event { name, subject, reason: Reason::NodeFenced, is_warning, message: message(&text) },
            now.instant(),
        );
    }

    fn words(&self, tracked: &Tracked, report: &Report, facts: &Facts, cause: Option<Cause>) -> String {
        let id = instance(tracked);
        let state = if self.is_stop(tracked) { "stopped" } else { "gone" };
        match report {
            Report::Finding(Finding::Notice(kind, at)) => format!("AWS gave instance {id} a {kind} notice at {at}."),
            Report::Finding(Finding::Ghost(_)) => gone(id, facts, cause),
            Report::Finding(Finding::Suspect(Suspicion::Name)) => {
                "The Node names no instance, but its name or address was a gone instance's, and is no live one's."
                    .into()
            }
            Report::Finding(Finding::Suspect(_)) => {
                format!("The Node has not been Ready for an hour, and no sweep has listed instance {id}.")
            }
            Report::Finding(Finding::Contradiction) => {
                format!(
                    "Rollcall says that instance {id} is gone, but the kubelet has renewed its Lease. Nothing is deleted."
                )
            }
            Report::Finding(Finding::WouldFence) if tracked.node.is_deleted => {
                "Somebody has deleted the Node. With fencing on, the pods and volumes that it left would be freed."
                    .into()
            }
            Report::Finding(Finding::WouldFence) => {
                "The kubelet is silent too. With fencing on, its pods and volumes would be freed and the Node deleted."
                    .into()
            }
            Report::Finding(Finding::OptedOut) => "The Node has the annotation rollcall/skip-fencing.".into(),
            Report::Finding(Finding::LeaseUnreadable) => {
                "The Node's Lease cannot be read, so nothing shows that its kubelet is silent.".into()
            }
            Report::Finding(Finding::Fencing) if tracked.node.is_deleted => {
                format!("Instance {id} is gone, and somebody has deleted the Node: freeing what it left.")
            }
            Report::Finding(Finding::Fencing) => {
                format!("Instance {id} is {state} and the kubelet is silent: freeing pods and volumes.")
            }
            Report::Finding(Finding::Fenced) | Report::Fenced => self.fenced(tracked),
            Report::Stuck(Obstacle::Failing(what, cause)) => {
                format!("The agent cannot {what}, and keeps trying: {cause}")
            }
            Report::Stuck(Obstacle::NoWord) => {
                format!(
                    "The fence waits, because Rollcall cannot be reached or no longer says that instance {id} is {state}."
                )
            }
            Report::Stuck(Obstacle::NoSilence) => {
                "The fence waits, because reads of the Lease are failing or slow.".into()
            }
            Report::Stuck(Obstacle::NoAttachments) => {
                "The fence waits, because VolumeAttachments cannot be watched.".into()
            }
            Report::Stuck(Obstacle::StillAttached(volumes)) => {
                format!(
                    "The kubelet is back, but the taint stays until these volumes have detached: {}.",
                    list(volumes, volumes.len())
                )
            }
            Report::StopInDoubt(doubt) => format!("Instance {id} is stopped, but {doubt}."),
            Report::Silent { silence, .. } => format!("The kubelet on {id} is silent. {}", silence.sentence),
            Report::WouldRepair(span) => format!(
                "The kubelet has been silent for {}. With repair on, the stack would be asked to terminate instance {id}.",
                whole_seconds(*span)
            ),
            Report::Refrained(objection) => format!("Instance {id} is left running, because {objection}."),
            Report::Repairing(message) => format!("The agent asked the stack to terminate instance {id}. {message}"),
            Report::NotRepaired { why, message } => format!("Instance {id} was not terminated ({why}). {message}"),
        }
    }

    fn fenced(&self, tracked: &Tracked) -> String {
        let contents = contents(tracked);
        let volumes: Vec<_> = contents.volumes.values().cloned().collect();
        let (pods, volumes) = (list(&contents.pods, contents.pod_count), list(&volumes, volumes.len()));
        let ending =
            if self.is_stop(tracked) { "is kept, with its taint, until its kubelet returns" } else { "is deleted" };
        let mut text = format!("Pods deleted: {pods}. Volumes released: {volumes}. The Node {ending}.");
        let held = tracked.emptying.as_ref().map_or(&[][..], |emptying| &emptying.remaining);
        let attached = self.attachments.of(tracked.name()).unwrap_or_default();
        let attached: Vec<_> = attached.iter().map(|attachment| attachment.volume.clone()).collect();
        for (what, names) in
            [("Pods that remain, as a finalizer can make them", held), ("Volumes still detaching", &attached)]
        {
            if !names.is_empty() {
                _ = write!(text, " {what}: {}.", list(names, names.len()));
            }
        }
        text
    }
}

fn contents(tracked: &Tracked) -> Arc<Contents> {
    let own = || tracked.emptying.as_ref().map(|emptying| emptying.contents());
    tracked.object.marks.contents().cloned().or_else(own).unwrap_or_default()
}

/// Somebody meant this Node to go, and had time to drain it.
fn is_routine(tracked: &Tracked, cause: Option<Cause>) -> bool {
    use Cause::{Consolidation, Drift, Expiry, InstanceRefresh, MaxLifetime, Rebalance, ScaleIn, TerminateCall};
    let was_drained = tracked.node.is_to_be_deleted || tracked.object.is_cordoned || tracked.was_deleted_while_ready;
    match cause {
        Some(ScaleIn | Consolidation | Drift | Expiry | InstanceRefresh | MaxLifetime | Rebalance) => true,
        None | Some(TerminateCall) => was_drained,
        Some(_) => false,
    }
}

fn instance(tracked: &Tracked) -> &str {
    tracked.id.as_ref().map_or("", InstanceId::as_str)
}

fn gone(id: &str, facts: &Facts, cause: Option<Cause>) -> String {
    let how = if facts.reason == Why::Terminated { "terminated" } else { "proved absent" };
    let when = facts.gone_at.map(|at| format!(" at {at}")).unwrap_or_default();
    let who = facts.caused_by.as_ref().map(|caller| format!(" Caller: {caller}.")).unwrap_or_default();
    format!("Instance {id} was {how}{when}. Cause: {}.{who}", cause.as_ref().map_or("unknown", Cause::as_str))
}

/// As many names as fit, so that no list can push another out of the message.
fn list(names: &[String], count: usize) -> String {
    let lengths = names.iter().scan(0, |total, name| {
        *total += name.len() + 2;
        Some(*total)
    });
    let shown = lengths.take_while(|&total| total <= MAX_LIST_CHARS).count().max(1).min(names.len());
    match (names[..shown].join(", "), count.saturating_sub(shown)) {
        (_, 0) if shown == 0 => "none".to_owned(),
        (all, 0) => all,
        (some, more) => format!("{some} and {more} more"),
    }
}

fn message(text: &str) -> String {
    clip(&escape(text), MAX_MESSAGE_CHARS)
}
