//! Writing the agent's marks on a Node, and nobody else's.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    FencePhase, Leaving,
    replica::{Marks, NodeObject, Taint},
};

pub(super) const FINALIZER: &str = "rollcall/fencing";
pub(super) const FENCING: &str = "rollcall/fencing";
pub(super) const STOPPED: &str = "rollcall/stopped";
pub(super) const CONTENTS: &str = "rollcall/freeing";
pub(super) const CONTRADICTED: &str = "rollcall/contradicted";
pub(super) const LEAVING: &str = "rollcall/leaving";
/// Cluster Autoscaler's AWS provider says that a Node with this set to false has no instance.
pub(super) const AUTOSCALER_ENABLED: &str = "k8s.io/cluster-autoscaler-enabled";

pub(super) const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// The autoscaler keeps a taint with this prefix when it restarts, and keeps pods off its Node.
pub(super) const STATUS_TAINT: &str = "status-taint.cluster-autoscaler.kubernetes.io/rollcall-leaving";
/// The value of the agent's taints, by which it tells them from anybody else's.
const OWNER: &str = "rollcall";

/// The value of [`LEAVING`].
#[derive(Serialize, Deserialize)]
pub(super) struct LeavingNote {
    #[serde(flatten)]
    pub leaving: Leaving,
    /// What somebody else had set the autoscaler's annotation to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<String>,
}

pub(super) fn is_own(taint: &Taint) -> bool {
    taint.value.as_deref() == Some(OWNER)
}

/// A merge patch that fails if the Node has changed at all since `from`.
pub(super) fn marking(from: &NodeObject, to: &Marks) -> Value {
    let flag = |is_set: bool| is_set.then_some("true");
    let fence = to.fence.as_ref();
    let mut annotations = json!({
        FENCING: to.phase().map(<&str>::from),
        STOPPED: flag(fence.is_some_and(|fence| fence.is_for_stop)),
        CONTENTS: fence.and_then(|fence| fence.contents.as_ref()).map(|contents| json!(contents).to_string()),
        CONTRADICTED: flag(to.is_disproved),
    });
    let mut taints = from.kept.taints.clone();
    if to.phase() != Some(FencePhase::Claimed) {
        set_taint(&mut taints, OUT_OF_SERVICE, "NoExecute", fence.is_some());
    }
    if (to.leaving, to.has_leaving_signs) != (from.marks.leaving, from.marks.has_leaving_signs) {
        let replaced = &from.kept.autoscaler_enabled;
        let note = to.leaving.map(|leaving| LeavingNote { leaving, replaced: replaced.clone() });
        annotations[AUTOSCALER_ENABLED] = if note.is_some() { json!("false") } else { json!(replaced) };
        set_taint(&mut taints, STATUS_TAINT, "NoSchedule", note.is_some());
        annotations[LEAVING] = json!(note.map(|note| json!(note).to_string()));
    }
    let mut metadata = json!({"uid": from.uid, "resourceVersion": from.version, "annotations": annotations});
    if to.is_held != from.marks.is_held {
        let others = from.kept.finalizers.iter().map(String::as_str).filter(|&finalizer| finalizer != FINALIZER);
        metadata["finalizers"] = others.chain(to.is_held.then_some(FINALIZER)).collect();
    }
    json!({"metadata": metadata, "spec": {"taints": taints}})
}

fn set_taint(taints: &mut Vec<Taint>, key: &str, effect: &str, is_wanted: bool) {
    if !is_wanted {
        taints.retain(|taint| taint.key != key || !is_own(taint));
    } else if !taints.iter().any(|taint| taint.key == key && taint.effect == effect) {
        taints.push(Taint {
            key: key.to_owned(),
            value: Some(OWNER.to_owned()),
            effect: effect.to_owned(),
            time_added: None,
        });
    }
}
