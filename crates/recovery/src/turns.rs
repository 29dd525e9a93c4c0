//! Weighing a repair against the cluster's others, which the stack keeps with what each took down.
//!
//! The stack refuses a request that has not weighed every repair of the same workloads, so racing replicas
//! cannot take one pod each.

use std::collections::{BTreeMap, BTreeSet};

use rollcall_core::{
    Span, Time, Uptime,
    api::{EarlierRepair, MAX_WORKLOADS, Taking},
};

use crate::{
    objection::{Objection, Suspect},
    pod::{Pod, PodPhase},
    request::Call,
    view::View,
    wait::{Proceed, require},
    workload::Workload,
};

/// A quorum may need two members back before either is Ready, so no repair holds up the next for longer.
const TURN: Span = Span::minutes(10);

/// A Node that fails this soon after taking over a pod may have failed because of it.
const SOON: Span = Span::minutes(30);
const TOO_MANY_IN_A_ROW: u32 = 3;

/// As long as the stack keeps them.
const REMEMBERED_FOR: Span = Span::hours(1);

const REREAD_INTERVAL: Span = Span::seconds(10);

/// What may hold a repair back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Heed {
    /// The machine may still be serving.
    RunningWork,
    /// Only that a workload may be making machines fail.
    Harm,
    Nothing,
}

/// The other repairs that this replica knows of, each with when it was made.
fn earlier<'a>(view: &View<'a>) -> impl Iterator<Item = (&'a EarlierRepair, Uptime)> + use<'a> {
    let now = view.now.uptime;
    let dated = view.evidence.earlier.iter().flat_map(|list| {
        list.value.iter().map(|repair| (repair, list.answered_at - Span::seconds(repair.age_seconds)))
    });
    dated.filter(move |&(_, at)| now.since(at) <= REMEMBERED_FOR)
}

pub(crate) fn weighed_until(view: &View<'_>) -> Option<Time> {
    view.evidence.earlier.as_ref()?.value.iter().map(|repair| repair.at).max()
}

/// What the repair would take down, unless it must wait or must not happen. It was first due at `due`.
pub(crate) fn weigh(due: Uptime, heed: Heed, view: &View<'_>) -> Proceed<Option<Taking>> {
    if view.running_pods().next().is_none() {
        return Ok(None);
    }
    let troubled_since = view.node.troubled_since().unwrap_or(view.now.wall);
    let (mut workloads, suspects) = runs_of_failures(troubled_since, view);
    require(suspects.is_empty() || heed == Heed::Nothing, Objection::RepeatedHang(suspects))?;
    let read = view.evidence.workloads.as_ref().ok_or_else(|| view.request(Call::ReadWorkloads))?;
    for workload in &read.value {
        if let Some(until) = busy_until(workload, &read.value, due, view).filter(|_| heed == Heed::RunningWork) {
            let reread = (view.now.uptime.since(read.answered_at) >= REREAD_INTERVAL).then_some(Call::ReadWorkloads);
            return Err(Objection::WorkloadBusy(workload.name.clone()).until(until).after(reread));
        }
        workloads.entry(workload.name.clone()).or_default();
    }
    // A replacement that was Ready before the last repair says nothing of that one.
    let listed_at = view.evidence.pods.as_ref().map(|listing| listing.answered_at);
    let since = listed_at.max(view.evidence.earlier.as_ref().map(|list| list.answered_at));
    require(Some(read.asked_at) >= since, view.request(Call::ReadWorkloads))?;
    Ok(Some(Taking { troubled_since, workloads: workloads.into_iter().take(MAX_WORKLOADS).collect() }))
}

/// For each owner of its pods, how many Nodes in a row have failed soon after taking one over from the last.
fn runs_of_failures(troubled_since: Time, view: &View<'_>) -> (BTreeMap<String, u32>, Vec<Suspect>) {
    let (mut runs, mut suspects) = (BTreeMap::new(), Vec::new());
    for (pod, owner) in view.running_pods().filter_map(|pod| Some((pod, pod.owner.as_ref()?))) {
        let (name, arrived_at) = (owner.full_name(), pod.arrived_at());
        let handed_over = earlier(view)
            .map(|(repair, _)| &repair.took)
            .filter(|took| took.troubled_since <= arrived_at && troubled_since.since(arrived_at) <= SOON);
        let length = 1 + handed_over.filter_map(|took| took.workloads.get(&name)).max().unwrap_or(&0);
        let longest: &mut u32 = runs.entry(name).or_default();
        if length >= TOO_MANY_IN_A_ROW && *longest < TOO_MANY_IN_A_ROW {
            suspects.push(Suspect { owner: owner.clone(), has_memory_limit: pod.has_memory_limit });
        }
        *longest = length.max(*longest);
    }
    suspects.sort_by_key(|suspect| suspect.has_memory_limit);
    (runs, suspects)
}

/// When this Node's turn comes at the latest, if the workload cannot spare its pod now.
fn busy_until(workload: &Workload, all: &[Workload], due: Uptime, view: &View<'_>) -> Option<Uptime> {
    let (now, troubled) = (view.now.uptime, view.around.troubled);
    let repairs: Vec<_> = earlier(view).filter(|(it, _)| it.took.workloads.contains_key(&workload.name)).collect();
    let recent: Vec<_> = repairs.iter().filter(|&&(_, at)| now < at + TURN).collect();
    let is_taken = |node: &str| {
        let instance = troubled.get(node).and_then(|it| it.instance.as_ref());
        recent.iter().any(|(repair, _)| Some(&repair.instance_id) == instance)
    };
    // A pod can stay Ready after its machine is off, so that counts only on a Node that is well.
    let is_well = |node: &str| view.around.nodes.get(node).is_some_and(|it| it.is_ready() && !it.is_troubled());
    // One on a troubled Node may be serving until a repair takes it.
    let is_standing = |pod: &&Pod| {
        if !troubled.contains_key(&pod.node) {
            return pod.is_ready && !pod.is_terminating && is_well(&pod.node);
        }
        let is_replaced = pod.is_terminating && pod.ordinal().is_none();
        let has_run =
            pod.phase == PodPhase::Running || recent.iter().all(|(it, _)| pod.created_at < it.took.troubled_since);
        has_run && !is_replaced && !is_taken(&pod.node)
    };
    let missing = workload.wanted.saturating_sub(workload.members.iter().filter(is_standing).count());
    let (taken, spare) = (recent.len().min(missing), workload.spare.max(1));
    if taken >= spare {
        return recent.iter().map(|&&(_, at)| at + TURN).min();
    }

    let own = view.node.name();
    let is_ahead = |other: &&str| {
        troubled.get(*other).is_some_and(|it| it.is_in_line)
            && !is_taken(other)
            && precedes(workload, other, own)
            && (*other < own || !all.iter().any(|workload| precedes(workload, own, other)))
    };
    let ahead: BTreeSet<_> = workload.members.iter().map(|pod| &*pod.node).filter(is_ahead).collect();
    let until = due + TURN * u32::try_from(repairs.len() + 1).unwrap_or(u32::MAX);
    (taken + ahead.len() >= spare && now < until).then_some(until)
}

/// A StatefulSet makes its pods in order, so the lowest ordinal must be replaced first.
fn precedes(workload: &Workload, one: &str, other: &str) -> bool {
    let lowest = |node| workload.members.iter().filter(|pod| pod.node == node).filter_map(Pod::ordinal).min();
    lowest(one).zip(lowest(other)).is_some_and(|(one, other)| one < other)
}
