//! Cluster Autoscaler's word that it has terminated a Node's instance.
//!
//! It says so only in an Event on its status config map. In a burst that is one Event, rewritten for
//! each Node, so only a watch sees them all.

use k8s_openapi::api::core::v1::Event;

use super::api::time;
use crate::replica::Removal;

pub(super) fn removal(event: &Event) -> Option<Removal> {
    let at = event.last_timestamp.as_ref().or(event.metadata.creation_timestamp.as_ref()).map(time)?;
    Some(Removal { node: removed_node(event.message.as_deref()?)?.to_owned(), at })
}

/// The messages that come before a deletion, which may still fail, say "removing".
fn removed_node(message: &str) -> Option<&str> {
    let message = message.strip_prefix("(combined from similar events): ").unwrap_or(message);
    let between = |start, end| message.strip_prefix(start)?.strip_suffix(end);
    between("Scale-down: empty node ", " removed").or_else(|| between("Scale-down: node ", " removed with drain"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_finished_removal_names_a_node() {
        for (message, node) in [
            ("Scale-down: empty node a removed", Some("a")),
            ("Scale-down: node b removed with drain", Some("b")),
            ("(combined from similar events): Scale-down: empty node c removed", Some("c")),
            ("Scale-down: removing empty node \"d\"", None),
            ("Scale-down: removing node e, utilization: 0.1, pods to reschedule: x/removed", None),
        ] {
            assert_eq!(removed_node(message), node);
        }
    }
}
