//! A replica's words, as Kubernetes Events and as log lines.

use k8s_openapi::{
    api::core::v1::{self as core, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1 as meta,
    jiff::Timestamp,
};
use rollcall_core::Span;
use rollcall_recovery::{Event, Reason, Subject};

use crate::replica::{EVENT_NAMESPACE, Happening};

const COMPONENT: &str = "rollcall-agent";

/// The Event, and the namespace that it belongs in.
pub(super) fn resource(event: Event) -> (String, core::Event) {
    let (api_version, kind, namespace, name, uid) = match event.subject {
        Subject::Node { name, uid } => ("v1".into(), "Node".into(), None, name, Some(uid)),
        Subject::Pod(pod) => ("v1".into(), "Pod".into(), Some(pod.namespace), pod.name, Some(pod.uid)),
        Subject::Workload(it) => (it.api_version, it.kind, Some(it.namespace), it.name, it.uid),
    };
    let now = Some(meta::Time(Timestamp::now()));
    let resource = core::Event {
        metadata: meta::ObjectMeta { name: Some(event.name), ..Default::default() },
        involved_object: ObjectReference {
            api_version: Some(api_version),
            kind: Some(kind),
            namespace: namespace.clone(),
            name: Some(name),
            uid,
            ..ObjectReference::default()
        },
        type_: Some(if event.is_warning { "Warning" } else { "Normal" }.to_owned()),
        reason: Some(<&str>::from(event.reason).to_owned()),
        message: Some(event.message),
        source: Some(EventSource { component: Some(COMPONENT.to_owned()), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..core::Event::default()
    };
    (namespace.unwrap_or_else(|| EVENT_NAMESPACE.to_owned()), resource)
}

pub(super) fn log(happening: &Happening) {
    match happening {
        Happening::Did { node, deed, error: None } => tracing::info!(node, action = <&str>::from(deed), "done"),
        Happening::Did { node, deed, error } => {
            tracing::warn!(node, action = <&str>::from(deed), error, "failed; will retry");
        }
        Happening::Reported { node, reason: reason @ Reason::RollcallContradicted, text } => {
            tracing::warn!(node, reason = <&str>::from(reason), "{text}");
        }
        Happening::Reported { node, reason, text } => tracing::info!(node, reason = <&str>::from(reason), "{text}"),
        Happening::Waits { node, stage, waiting_for, until } => {
            tracing::info!(node, stage, until = until.map(|at| at.to_string()), "{waiting_for}");
        }
        Happening::Warning(text) => tracing::warn!("{text}"),
        Happening::Notice(text) => tracing::info!("{text}"),
        Happening::Ended(it) => {
            let down_seconds = it.longest_downtime().map(Span::in_seconds);
            tracing::info!(node = it.node, stage = it.stage, down_seconds, "The recovery has ended.");
        }
        Happening::Repair(_) | Happening::Lost(_) | Happening::Freed(_) => {}
    }
}
