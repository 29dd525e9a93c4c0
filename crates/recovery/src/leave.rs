//! What the owner has said of a machine, by its Node and its pods, and what would be lost with it.

use rollcall_core::{Span, Uptime, text::clip};

use crate::{
    node::Node,
    objection::Objection,
    pod::Pod,
    pool::Ignorable,
    request::{Call, Deed},
    view::View,
    wait::{Proceed, require},
};

const LOOKUP_LIFETIME: Span = Span::minutes(5);
const MAX_NOTE_CHARS: usize = 500;

fn heeds(view: &View<'_>, objection: Ignorable) -> bool {
    !view.pool().ignore.contains(&objection)
}

pub(crate) fn of_nodes(is_urged: bool, view: &View<'_>) -> Proceed {
    require(!view.is_opted_out(), Objection::OptedOut)?;
    require(is_urged || !view.pool().actions.is_empty(), Objection::NoAction)?;
    let is_kept = view.nodes().any(|node| node.is_not_to_be_disrupted);
    require(!(is_kept && heeds(view, Ignorable::DoNotDisrupt)), Objection::DoNotDisrupt(None))?;
    require(is_urged || !(view.nodes().any(Node::is_cordoned) && heeds(view, Ignorable::Cordoned)), Objection::Cordoned)
}

/// Kubernetes' own eviction does not end this: the pod stays until its kubelet has stopped it.
pub(crate) fn of_pods(view: &View<'_>) -> Proceed {
    let kept = view.running_pods().find(|pod| pod.is_not_to_be_disrupted && heeds(view, Ignorable::DoNotDisrupt));
    kept.map_or(Ok(()), |pod| Err(Objection::DoNotDisrupt(Some(pod.full_name())).into()))
}

/// A live kubelet can be given a volume during the wait, so only a look `since` its end counts.
pub(crate) fn holds_no_data(since: Uptime, view: &View<'_>) -> Proceed {
    if !heeds(view, Ignorable::LocalData) {
        return Ok(());
    }
    if let Some(data) = view.nodes().find_map(|node| node.imprint.holds_data.clone()).or_else(|| host_data(view)) {
        return Err(Objection::LocalData(data).into());
    }
    let found = view.evidence.local_volumes.as_ref().ok_or_else(|| view.request(search(view)))?;
    let is_old = found.asked_at < since || view.now.uptime.since(found.answered_at) >= LOOKUP_LIFETIME;
    match &found.value.pinned {
        None if is_old => Err(view.request(search(view))),
        None => Ok(()),
        Some(name) => {
            let objection = Objection::LocalData(format!("the local PersistentVolume {name}"));
            Err(objection.until(None).after(is_old.then(|| search(view))))
        }
    }
}

fn search(view: &View<'_>) -> Call {
    Call::FindLocalVolumes(view.nodes().map(|node| node.name().to_owned()).collect())
}

fn host_data(view: &View<'_>) -> Option<String> {
    let volumes = view.evidence.local_volumes.as_ref();
    let claimed = |pod: &Pod| pod.claims.iter().find_map(|claim| volumes?.value.host_paths.get(claim));
    let note = |path, pod| clip(&format!("the data that pod {pod} wrote to the hostPath {path}"), MAX_NOTE_CHARS);
    view.running_pods().find_map(|pod| Some(note(pod.host_path.as_ref().or_else(|| claimed(pod))?, pod.full_name())))
}

/// Keeps on the Node that it holds a pod's data, since the pod may be gone before the repair is weighed.
/// What its pods' claims are bound to must have been looked up `since` the trouble began.
pub(crate) fn note_data(since: Uptime, view: &View<'_>) -> Option<Call> {
    if !view.policy.levels.repair || view.node.imprint.holds_data.is_some() {
        return None;
    }
    if let Some(data) = host_data(view) {
        return Some(view.patch(Deed::NoteData, |imprint| imprint.holds_data = Some(data)));
    }
    let has_looked = view.evidence.local_volumes.as_ref().is_some_and(|found| found.asked_at >= since);
    (!has_looked && view.running_pods().any(|pod| !pod.claims.is_empty())).then(|| search(view))
}
