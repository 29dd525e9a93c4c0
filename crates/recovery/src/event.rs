//! A report as a Kubernetes Event: its name, its type and its words.

use std::fmt::Write;

use rollcall_core::{
    Cause, Facts, Notice, Reason as Rule, Time,
    node::{Suspicion, Verdict},
    silence,
    text::{clip, escape},
};

use crate::{
    fence::Fencing,
    imprint::Contents,
    node::Readiness,
    objection::Suspect,
    pod::{Owner, Pod},
    report::{Plan, Reason, Report},
    request::Failure,
    view::View,
    wait::Awaited,
};

/// The API server takes 1,024 characters.
const MAX_MESSAGE_CHARS: usize = 1000;
const MAX_LIST_CHARS: usize = 190;

/// A Kubernetes Event. Its name depends on its subject and its news alone, so two replicas make one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    pub name: String,
    pub subject: Subject,
    pub reason: Reason,
    pub is_warning: bool,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    Node { name: String, uid: String },
    Pod(Box<Pod>),
    Workload(Owner),
}

/// What tells apart the Events of one Node. Both replicas come to the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct News {
    pub(crate) reason: Reason,
    pub(crate) detail: &'static str,
    /// For what can happen to one Node more than once.
    occasion: Option<Time>,
}

impl Report<'_> {
    pub fn news(&self, view: &View<'_>) -> News {
        let (reason, detail) = match *self {
            Self::Notice(notice) => (Reason::InstanceNotice, notice.kind.label()),
            Self::Gone => (Reason::InstanceGone, view.cause.map_or("", Cause::label)),
            Self::Suspect(kind) => (Reason::InstanceSuspect, kind.label()),
            Self::Unhealthy | Self::Ailing(_) => (Reason::NodeUnhealthy, ""),
            Self::Draining => (Reason::Draining, ""),
            Self::Culprits(_) => (Reason::SuspectWorkload, ""),
            Self::Hopeless(awaited) => (Reason::NeedsAttention, awaited.name()),
            Self::Silent { is_zone_in_trouble: true, .. } => (Reason::NodeSilent, "zone"),
            Self::Silent { ref silence, .. } => (Reason::NodeSilent, silence.kind.label()),
            Self::Repairing(reply) => (Reason::Repairing, if reply.rebooted { "reboot" } else { "" }),
            Self::Fencing { .. } => (Reason::Fencing, ""),
            Self::Fenced { .. } => (Reason::Fenced, ""),
            Self::Awaiting(reason, awaited) => (reason, awaited.name()),
            Self::Stuck(awaited) => (Reason::NotFenced, awaited.name()),
            Self::Failing(reason, what, _) => (reason, what),
        };
        let occasion = match self {
            Self::Notice(notice) => Some(notice.at),
            Self::Unhealthy
            | Self::Ailing(_)
            | Self::Culprits(_)
            | Self::Hopeless(_)
            | Self::Awaiting(Reason::NotRepaired | Reason::WouldRepair, _) => view.node.troubled_since(),
            Self::Draining => view.node.imprint.draining_since,
            Self::Repairing(reply) if reply.rebooted => view.facts().and_then(|facts| facts.rebooted_at),
            Self::Suspect(_)
            | Self::Stuck(_)
            | Self::Failing(..)
            | Self::Repairing(_)
            | Self::Awaiting(_, Awaited::Correction | Awaited::Removal(_)) => None,
            // A machine that is not gone can fall silent again.
            _ => view.heartbeat.renewed_at.filter(|_| view.verdict != Verdict::Ghost),
        };
        News { reason, detail, occasion }
    }

    pub fn event(&self, view: &View<'_>) -> Event {
        let news = self.news(view);
        let is_warning = match news.reason {
            Reason::Fencing | Reason::Fenced => false,
            Reason::InstanceGone | Reason::WouldFence => !is_routine(view),
            Reason::NodeSilent => {
                !is_routine(view) || view.facts().is_none_or(|facts| facts.has_instance != Some(false))
            }
            _ => true,
        };
        let (name, uid) = (view.node.name().to_owned(), view.node.uid.clone());
        news.event(&uid.clone(), Subject::Node { name, uid }, is_warning, &self.in_words(view))
    }

    /// The same news for the owners of the workloads that it names.
    pub fn workload_events(&self, view: &View<'_>) -> impl Iterator<Item = Event> {
        let (news, node) = (self.news(view), view.node);
        let suspects = if let Self::Culprits(suspects) = self { *suspects } else { &[] };
        suspects.iter().zip(1..).map(move |(suspect, number)| {
            let text = format!("{} The last is {}, which is not being repaired.", suspect.in_words(), node.name());
            news.event(&format!("{}.{number}", node.uid), Subject::Workload(suspect.owner.clone()), true, &text)
        })
    }

    /// It has nothing to name, so the other replica, which may have, should speak first.
    pub fn is_empty(&self, view: &View<'_>) -> bool {
        matches!(self, Self::Fenced { fencing, .. } if view.node.is_deleted && *fencing.contents(view) == Contents::default())
    }

    pub(crate) fn in_words(&self, view: &View<'_>) -> String {
        let id = view.instance();
        match self {
            Self::Notice(Notice { kind, at }) => format!("AWS gave instance {id} a {kind} notice at {at}."),
            Self::Gone => gone(view),
            Self::Suspect(Suspicion::Name) => {
                "The Node names no instance, but its name or address was a gone instance's, and is no live one's."
                    .into()
            }
            Self::Suspect(_) => {
                format!("The Node has not been Ready for an hour, and no sweep has listed instance {id}.")
            }
            Self::Unhealthy => match &view.node.readiness {
                Readiness::NotReady(message) => silence::complaint(message),
                _ => "The kubelet renews its Lease, but does not report the Node's status.".into(),
            },
            Self::Silent { silence, is_zone_in_trouble, plan } => match repair_plan(*plan, view) {
                Some(plan) if !is_zone_in_trouble => {
                    format!("The kubelet on {id} is silent. Its instance {}. {plan}", silence.found)
                }
                _ => format!("The kubelet on {id} is silent. {}", silence.sentence),
            },
            Self::Ailing(plan) => {
                let conditions = view.node.ailment.iter().map(|ailment| &ailment.condition);
                let found = conditions.map(|it| format!("The Node has {}={}: {}", it.kind, it.status, it.message));
                found.chain(repair_plan(*plan, view)).collect::<Vec<_>>().join(". ")
            }
            Self::Draining => {
                format!("The Node is cordoned and its pods are being evicted, before instance {id} is repaired.")
            }
            Self::Repairing(reply) => {
                let verb = if reply.rebooted { "reboot" } else { "terminate" };
                format!("The agent asked the stack to {verb} instance {id}. {}", reply.message)
            }
            Self::Culprits(suspects) => suspects.iter().map(Suspect::in_words).collect::<Vec<_>>().join(" "),
            Self::Hopeless(awaited) => format!("{} This needs a person.", awaited.in_words(id)),
            Self::Awaiting(Reason::WouldRepair, awaited @ Awaited::Objection(objection)) => {
                format!(
                    "With repair on, instance {id} would be left running ({}), because {}.",
                    awaited.name(),
                    objection.in_words()
                )
            }
            Self::Fencing { .. } if view.node.is_deleted => {
                format!("Instance {id} is gone, and somebody has deleted the Node: freeing what it left.")
            }
            Self::Fencing { is_stop } => {
                format!("Instance {id} is {} and the kubelet is silent: freeing pods and volumes.", off(*is_stop))
            }
            Self::Fenced { is_stop, fencing } => fenced(*is_stop, fencing, view),
            Self::Stuck(Awaited::Silence) => "The fence waits, because reads of the Lease are failing or slow.".into(),
            Self::Awaiting(_, awaited) | Self::Stuck(awaited) => awaited.in_words(id),
            Self::Failing(Reason::NotRepaired, what, cause) => {
                let name = if matches!(cause, Failure::Refused(_)) { "denied" } else { "failing" };
                format!("{name}: The agent cannot {what}, and keeps trying: {cause}")
            }
            Self::Failing(_, what, cause) => format!("The agent cannot {what}, and keeps trying: {cause}"),
        }
    }
}

impl News {
    fn event(self, uid: &str, subject: Subject, is_warning: bool, text: &str) -> Event {
        let occasion = self.occasion.map(|at| at.millis().to_string()).unwrap_or_default();
        let words = [self.reason.into(), self.detail, &occasion].map(|text: &str| text.to_ascii_lowercase());
        let words = words.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()));
        let name = format!("rollcall.{uid}.{}", words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-"));
        Event { name, subject, reason: self.reason, is_warning, message: clip(&escape(text), MAX_MESSAGE_CHARS) }
    }
}

impl Event {
    /// Tells a pod's owner why it was deleted.
    pub fn for_pod(pod: Pod, view: &View<'_>) -> Self {
        let (node, id, state) = (view.node.name(), view.instance(), off(view.verdict == Verdict::Alive));
        let because = view.cause.map(|cause| format!(" The cause was {}.", cause.in_words())).unwrap_or_default();
        let text =
            format!("Deleted, because instance {id} of Node {node} is {state} and its kubelet is silent.{because}");
        let news = News { reason: Reason::NodeFenced, detail: "", occasion: None };
        news.event(&pod.uid.clone(), Subject::Pod(Box::new(pod)), !is_routine(view), &text)
    }
}

fn off(is_stop: bool) -> &'static str {
    if is_stop { "stopped" } else { "gone" }
}

/// What the agent will do about the trouble, in place of advice to do it by hand.
fn repair_plan((action, wait): Plan<'_>, view: &View<'_>) -> Option<String> {
    let when = match (&wait.awaited, wait.until) {
        _ if !view.policy.levels.repair || view.state() != Some("running") => return None,
        (Awaited::Patience | Awaited::Reboot, Some(until)) => {
            format!("at {}", view.now.wall + until.since(view.now.uptime))
        }
        (Awaited::Step(_) | Awaited::End, _) => "now".to_owned(),
        _ => return None,
    };
    Some(format!(
        "The agent will {}ask the stack to {} it {when}, unless a NotRepaired Event says why not. \
         To keep it: kubectl annotate node {} rollcall/skip-fencing=true",
        if view.is_silent() { "" } else { "drain it and " },
        action?.verb(),
        view.node.name()
    ))
}

fn gone(view: &View<'_>) -> String {
    let blank = Facts::default();
    let facts = view.facts().unwrap_or(&blank);
    let how = if facts.reason == Rule::Terminated { "terminated" } else { "proved absent" };
    let when = facts.gone_at.map(|at| format!(" at {at}")).unwrap_or_default();
    let who = facts.caused_by.as_ref().map(|caller| format!(" Caller: {caller}.")).unwrap_or_default();
    let cause = view.cause.as_ref().map_or("unknown", Cause::as_str);
    format!("Instance {} was {how}{when}. Cause: {cause}.{who}", view.instance())
}

fn fenced(is_stop: bool, fencing: &Fencing, view: &View<'_>) -> String {
    let (contents, finalizers) = (fencing.contents(view), &view.node.other_finalizers);
    let volumes: Vec<_> = contents.volumes.values().cloned().collect();
    let (pods, volumes) = (list(&contents.pods, contents.pod_count), list(&volumes, 0));
    let ending = match (is_stop, finalizers.is_empty() || view.node.is_deleted) {
        (true, _) => "is kept, with its taint, until its kubelet returns".to_owned(),
        (false, true) => "is deleted".to_owned(),
        (false, false) => format!("stays until these finalizers let go of it: {}", list(finalizers, 0)),
    };
    let mut text = format!("Pods deleted: {pods}. Volumes released: {volumes}. The Node {ending}.");
    let attached = view.attachments.unwrap_or_default().iter().map(|attachment| attachment.volume.clone()).collect();
    for (what, names) in [
        ("Pods that remain, as a finalizer can make them", fencing.emptying.remaining(view)),
        ("Volumes still detaching", attached),
    ] {
        if !names.is_empty() {
            _ = write!(text, " {what}: {}.", list(&names, 0));
        }
    }
    text
}

/// As many names as fit, so that no list can push another out of the message. `count` includes any not given.
fn list(names: &[String], count: usize) -> String {
    let lengths = names.iter().scan(0, |total, name| {
        *total += name.len() + 2;
        Some(*total)
    });
    let shown = lengths.take_while(|&total| total <= MAX_LIST_CHARS).count().max(1).min(names.len());
    match (names[..shown].join(", "), count.max(names.len()) - shown) {
        (_, 0) if shown == 0 => "none".to_owned(),
        (all, 0) => all,
        (some, more) => format!("{some} and {more} more"),
    }
}

/// Somebody meant this Node to go, and had time to drain it.
pub(crate) fn is_routine(View { node, cause, .. }: &View<'_>) -> bool {
    use Cause::{Consolidation, Drift, Expiry, InstanceRefresh, MaxLifetime, Rebalance, ScaleIn, TerminateCall};
    match cause {
        Some(ScaleIn | Consolidation | Drift | Expiry | InstanceRefresh | MaxLifetime | Rebalance) => true,
        None | Some(TerminateCall) => node.is_to_be_deleted || node.is_cordoned() || node.was_deleted_while_ready,
        Some(_) => false,
    }
}
