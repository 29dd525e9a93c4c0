//! Noticing that the agent was pointed at the wrong stack, or given the wrong cluster's name.

use std::collections::BTreeSet;

use rollcall_core::{Span, Time, text::clip};

use super::{cluster::Cluster, link::Link};

/// Sweeps have had time to list the instance of a Node this old.
const SETTLED_AGE: Span = Span::minutes(10);

/// The stack of another region or account answers every question with "never seen".
pub(super) fn wrong_stack(link: &Link, cluster: &Cluster, now: Time) -> Option<String> {
    let status = link.status()?;
    let on_ec2 = || cluster.present().filter(|node| node.instance.is_some());
    let in_zones = || on_ec2().map(|node| &node.machine).filter(|machine| machine.zone().is_some());
    let is_wrong_region = status
        .region
        .as_deref()
        .is_some_and(|region| in_zones().next().is_some() && !in_zones().any(|machine| machine.is_in_region(region)));
    let knows_none = !status.freshness.stale
        && !link.follower.is_behind()
        && link.follower.known().next().is_some()
        && link.follower.known().all(|answer| answer.facts.exists.is_none())
        && on_ec2().any(|node| node.is_ready() && now.since(node.created_at) > SETTLED_AGE);
    (is_wrong_region || knows_none).then(|| {
        format!(
            "the stack is for {}, where this cluster's Nodes are not; use the right stack's Endpoint",
            status.home()
        )
    })
}

/// Fencing goes by instance ID, so it works under a wrong name. Marks, notes and repairs do not.
pub(super) fn wrong_cluster(link: &Link, cluster: &str) -> Option<String> {
    let tagged = || link.follower.known().flat_map(|answer| answer.facts.clusters.iter().flatten());
    if tagged().any(|name| name == cluster) {
        return None;
    }
    let names: BTreeSet<_> = tagged().map(|name| format!("{name:?}")).collect();
    let names = clip(&Vec::from_iter(names).join(", "), 300);
    (!names.is_empty()).then(|| {
        format!("--cluster is {cluster:?}, but the Nodes' instances are tagged for {names}; marks, notes and repairs need that name")
    })
}
