//! Following a troubled Node's pods until each, or its replacement, is Ready.

use std::collections::BTreeMap;

use rollcall_core::{
    Span, Time,
    chronicle::{Casualty, Chronicle, MAX_PODS, step},
};

use crate::pod::{Owner, Pod, PodPhase};

/// A pod that had not been Ready for this long was not serving, and its replacement may never.
const ALREADY_DOWN: Span = Span::minutes(5);

/// A StatefulSet makes a pod only once those before it are Ready.
const NOTHING_COMING_AFTER: Span = Span::minutes(10);

/// Between the agent's clock and the API server's dates.
const SLACK: Span = Span::seconds(5);

/// A listing of the pods among which a replacement would be.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Search {
    pub namespace: String,
    pub selector: String,
}

impl Search {
    pub(crate) fn of(pod: &Casualty) -> Self {
        Self { namespace: pod.namespace.clone(), selector: pod.selector.clone() }
    }
}

/// When each pod, by its UID, was last seen with its deletion not begun. Its replacement is younger than that.
#[derive(Debug, Default)]
pub(crate) struct Sightings(BTreeMap<String, Time>);

/// Puts the Node's pods on record. Those of StatefulSets come first, since they are the ones that wait for a fence.
pub(crate) fn enrol(chronicle: &mut Chronicle, pods: &[Pod]) {
    let (began_at, down_at) = (chronicle.began_at, chronicle.time_of(step::LAST_HEARTBEAT));
    let was_serving = |pod: &&Pod| {
        let was_down = !pod.is_ready && pod.ready_changed_at.is_some_and(|at| at + ALREADY_DOWN < began_at);
        // The kubelet may have lived until its next renewal was due.
        let was_there = down_at.is_none() || pod.phase == PodPhase::Running || pod.arrived_at() <= began_at;
        pod.is_movable() && pod.phase != PodPhase::Ended && was_there && !was_down
    };
    let mut pods: Vec<_> = pods.iter().filter(was_serving).collect();
    pods.sort_by_key(|pod| (pod.ordinal().is_none(), &pod.namespace, &pod.name));
    chronicle.pods_omitted = pods.len().saturating_sub(MAX_PODS);
    chronicle.pods.extend(pods.into_iter().take(MAX_PODS).map(|pod| Casualty {
        namespace: pod.namespace.clone(),
        name: pod.name.clone(),
        uid: pod.uid.clone(),
        owner: pod.owner.as_ref().map(Owner::full_name),
        selector: pod.kin.clone(),
        down_at,
        ..Casualty::default()
    }));
    chronicle.tidy();
}

impl Sightings {
    pub fn note(&mut self, chronicle: &Chronicle, pods: &[Pod], now: Time) {
        let staying =
            pods.iter().filter(|pod| !pod.is_terminating && chronicle.pods.iter().any(|it| it.uid == pod.uid));
        self.0.extend(staying.map(|pod| (pod.uid.clone(), now)));
    }

    /// Weighs what a search found. `settled_at` is since when nothing has stood in the pods' way. `claim` says
    /// whether a pod is free to count as a replacement, and takes it.
    pub fn weigh(
        &mut self,
        chronicle: &mut Chronicle,
        (search, found): (&Search, &[Pod]),
        settled_at: Option<Time>,
        mut claim: impl FnMut(&Pod) -> bool,
        now: Time,
    ) {
        self.note(chronicle, found, now);
        let (began_at, is_back) = (chronicle.began_at, chronicle.time_of(step::RETURNED).is_some());
        let changed_at = |pod: &Pod| pod.ready_changed_at.unwrap_or(now);
        for casualty in chronicle.pods.iter_mut().filter(|it| it.is_awaited() && Search::of(it) == *search) {
            let own = found.iter().find(|pod| pod.uid == casualty.uid && pod.phase != PodPhase::Ended);
            if let Some(own) = own.filter(|own| !own.is_terminating) {
                if !own.is_ready {
                    casualty.down_at.get_or_insert(changed_at(own).max(began_at));
                } else if is_back {
                    // Until the kubelet is back, its last word on the pod says nothing.
                    casualty.set_ready(changed_at(own).max(began_at), own.name.clone());
                }
                continue;
            }
            casualty.down_at.get_or_insert(now);
            let oldest = self.0.get(&casualty.uid).map_or(began_at, |&at| began_at.max(at - SLACK));
            let is_successor = |pod: &&Pod| {
                pod.owner.as_ref().map(Owner::full_name) == casualty.owner
                    && (pod.name == casualty.name
                        || pod.owner.is_some() && pod.ordinal().is_none() && pod.created_at >= oldest)
                    && pod.uid != casualty.uid
                    && !pod.is_terminating
            };
            let (mut ready, starting): (Vec<_>, Vec<_>) =
                found.iter().filter(is_successor).partition(|pod| pod.is_ready || pod.phase == PodPhase::Ended);
            ready.sort_by_key(|pod| (pod.name != casualty.name, changed_at(pod)));
            if let Some(successor) = ready.into_iter().find(|pod| pod.name == casualty.name || claim(pod)) {
                casualty.set_ready(changed_at(successor), successor.name.clone());
            } else if own.is_none() && starting.is_empty() {
                let is_overdue = settled_at.is_some_and(|at| now.since(at) >= NOTHING_COMING_AFTER);
                casualty.abandoned = casualty.owner.is_none() || is_overdue;
            }
        }
    }
}
