//! Emptying an ailing Node, whose kubelet is alive, before its repair.

use rollcall_core::{Span, Time, Uptime};

use crate::{
    pod::{Pod, PodKind},
    request::{Call, Deed},
    view::{FRESH, View},
    wait::{Awaited, Proceed},
};

/// What this replica has seen of one drain.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Drain {
    /// As the Node's imprint dates it.
    since: Time,
    pub seen_at: Uptime,
    /// Since when every pod that is left has been evicted.
    evicted_at: Option<Uptime>,
}

/// Begins a drain, or puts its cordon back.
pub(crate) fn cordon(view: &View<'_>) -> Call {
    view.patch(Deed::Cordon, |imprint| {
        imprint.draining_since.get_or_insert(view.now.wall);
        imprint.has_cordon = !view.node.is_cordoned();
    })
}

pub(crate) fn uncordon(view: &View<'_>) -> Option<Call> {
    view.node.imprint.draining_since.map(|_| view.patch(Deed::Uncordon, |imprint| imprint.draining_since = None))
}

impl Drain {
    /// The Node's present drain, or else its last.
    pub fn follow(earlier: Option<Self>, view: &View<'_>) -> Option<Self> {
        let new = view.node.imprint.draining_since.filter(|&since| earlier.is_none_or(|drain| drain.since != since));
        new.map(|since| Self { since, seen_at: view.now.uptime, evicted_at: None }).or(earlier)
    }

    /// Goes on once each pod has gone, or has had its time to stop. With a dead runtime, none goes.
    pub fn step(&mut self, view: &View<'_>) -> Proceed {
        if !view.node.is_unschedulable {
            return Err(view.request(cordon(view)));
        }
        let (listing, now) = (view.pods(self.seen_at)?, view.now.uptime);
        // One that tolerates the cordon would come back each time.
        let has_returned = |pod: &Pod| pod.kind == PodKind::Tolerant && pod.created_at > self.since;
        let left: Vec<_> = view.running_pods().filter(|pod| !has_returned(pod)).collect();
        let staying: Vec<_> = left.iter().copied().filter(|pod| !pod.is_terminating).collect();
        self.evicted_at = staying.is_empty().then(|| self.evicted_at.unwrap_or(now));
        let until = self.evicted_at.map(|at| at + left.iter().map(|pod| pod.grace).max().unwrap_or(Span::ZERO));
        if until.is_some_and(|until| now >= until) {
            return Ok(());
        }

        let evictions =
            staying.iter().map(|&pod| Call::Evict(pod.clone().into())).filter(|call| view.succeeded_at(call).is_none());
        let awaited = Awaited::Eviction(
            if staying.is_empty() { &left } else { &staying }.iter().map(|pod| pod.full_name()).collect(),
        );
        Err(awaited
            .until(until)
            .after(view.startable(Deed::Evict, evictions))
            .after((now.since(listing.answered_at) >= FRESH).then_some(Call::ListPods)))
    }
}
