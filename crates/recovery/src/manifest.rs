//! Reading a Node, as the API server sends it or as kubectl prints it. The agent and the command share this.
//!
//! Most of a real Node is its list of images, which this skips. `LIMIT` bounds each list and map within one object.

use std::{collections::BTreeMap, fmt, marker::PhantomData, sync::Arc};

use rollcall_core::{Time, api::MAX_NODE_NAME_CHARS, node::NodeSummary, text::clip};
use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use crate::{
    imprint::{
        AUTOSCALER_ENABLED, CONTENTS, CONTRADICTED, CORDONED, DRAINING, FENCING, FINALIZER, Fence, HOLDS_DATA, Imprint,
        LEAVING, LeavingNote, OUT_OF_SERVICE, STAND_IN, STATUS_TAINT, STOPPED, Taint, URGE,
    },
    node::{Condition, Details, Node, Readiness, Room},
};

const POOL_LABELS: [&str; 3] =
    ["karpenter.sh/nodepool", "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name"];

/// A Kubernetes object, or a list of `Items`.
#[derive(Deserialize)]
#[serde(expecting = "a Kubernetes object, as from kubectl's -o json or -o yaml")]
pub struct Manifest<const LIMIT: usize, Items = IgnoredAny> {
    pub kind: Option<Name>,
    pub items: Option<Items>,
    metadata: Option<Metadata<LIMIT>>,
    spec: Option<Spec<LIMIT>>,
    status: Option<Status<LIMIT>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<const LIMIT: usize> {
    name: Option<Name>,
    uid: Option<Name>,
    resource_version: Option<Name>,
    creation_timestamp: Option<Name>,
    deletion_timestamp: Option<Name>,
    labels: Option<Entries<LIMIT>>,
    annotations: Option<Entries<LIMIT>>,
    finalizers: Option<AtMost<String, LIMIT>>,
    managed_fields: Option<AtMost<Manager, LIMIT>>,
}

/// One writer of the object: when it last wrote, and whether `rollcall/repair` is its.
#[derive(Deserialize)]
struct Manager {
    time: Option<Name>,
    #[serde(rename = "fieldsV1")]
    fields: Option<Fields>,
}

#[derive(Deserialize)]
struct Fields {
    #[serde(rename = "f:metadata")]
    metadata: Option<Box<Self>>,
    #[serde(rename = "f:annotations")]
    annotations: Option<Box<Self>>,
    #[serde(rename = "f:rollcall/repair")]
    urge: Option<IgnoredAny>,
}

impl Manager {
    fn urged_at(&self) -> Option<Time> {
        self.fields.as_ref()?.metadata.as_ref()?.annotations.as_ref()?.urge.and(date(self.time.as_ref()))
    }
}

#[derive(Default, Deserialize)]
struct Spec<const LIMIT: usize> {
    #[serde(rename = "providerID")]
    provider_id: Option<Name>,
    taints: Option<AtMost<Taint, LIMIT>>,
    unschedulable: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status<const LIMIT: usize> {
    addresses: Option<AtMost<Row, LIMIT>>,
    conditions: Option<AtMost<Row, LIMIT>>,
    allocatable: Option<Resources>,
    capacity: Option<Resources>,
    // A NodeClaim's.
    #[serde(rename = "providerID")]
    provider_id: Option<Name>,
    node_name: Option<Name>,
}

/// An address or a condition.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    r#type: Option<Name>,
    address: Option<Name>,
    status: Option<Name>,
    message: Option<Name>,
    last_transition_time: Option<Name>,
}

#[derive(Deserialize)]
struct Resources {
    pods: Option<Name>,
}

impl<const LIMIT: usize, Items> Manifest<LIMIT, Items> {
    /// The provider ID and the Node that it gives, if it is a NodeClaim.
    pub fn node_claim(&self) -> (&str, &str) {
        self.status.as_ref().map_or(("", ""), |it| (text(it.provider_id.as_ref()), text(it.node_name.as_ref())))
    }

    pub fn into_node(self) -> Node {
        let (metadata, spec) = (self.metadata.unwrap_or_default(), self.spec.unwrap_or_default());
        let status = self.status.unwrap_or_default();
        let (labels, annotations) = (metadata.labels.unwrap_or_default().0, metadata.annotations.unwrap_or_default().0);
        let (taints, mut finalizers) = (items(spec.taints), items(metadata.finalizers));
        // In doubt, the owner has said no. A managed node group can set a label, but no annotation.
        let is_set = |key| [&annotations, &labels].iter().any(|map| map.get(key).is_some_and(|value| value != "false"));
        let has_taint = |key| taints.iter().any(|taint| taint.key == key);

        let conditions = items(status.conditions);
        let (readiness, not_ready_since) = readiness(&conditions);
        let is_internal = |row: &Row| text(row.r#type.as_ref()).starts_with("Internal");
        let addresses = items(status.addresses).into_iter().filter(is_internal);
        let machine = NodeSummary {
            name: metadata.name.unwrap_or_default().0,
            provider_id: spec.provider_id.unwrap_or_default().0,
            addresses: addresses.filter_map(|row| Some(row.address?.0)).collect(),
            not_ready_since,
        };

        let note: Option<LeavingNote> = annotations.get(LEAVING).and_then(|note| serde_json::from_str(note).ok());
        let enabled = annotations.get(AUTOSCALER_ENABLED);
        let is_disabled = enabled.is_some_and(|value| value == "false");
        let imprint = Imprint {
            fence: fence(&annotations, &taints),
            draining_since: annotations.get(DRAINING).map(|since| since.parse().unwrap_or_default()),
            has_cordon: annotations.contains_key(CORDONED),
            holds_data: annotations.get(HOLDS_DATA).cloned(),
            is_held: finalizers.iter().any(|finalizer| finalizer == FINALIZER),
            is_disproved: annotations.contains_key(CONTRADICTED),
            leaving: note.as_ref().map(|note| note.leaving),
            has_leaving_signs: note.is_some() && is_disabled && has_taint(STATUS_TAINT),
        };
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        let pods = |resources: Option<Resources>| resources?.pods?.0.parse().ok();
        Node {
            instance: machine.instance_id(),
            uid: metadata.uid.unwrap_or_default().0,
            version: metadata.resource_version.unwrap_or_default().0,
            created_at: date(metadata.creation_timestamp.as_ref()).unwrap_or_default(),
            deletion_began: date(metadata.deletion_timestamp.as_ref()),
            pool: POOL_LABELS.iter().find_map(|&key| labels.get(key)).cloned(),
            is_opted_out: is_set("rollcall/skip-fencing"),
            urged_at: (annotations.get(URGE).is_some_and(|value| value.eq_ignore_ascii_case("now")))
                .then(|| items(metadata.managed_fields).iter().filter_map(Manager::urged_at).min().unwrap_or_default()),
            is_unschedulable: spec.unschedulable.unwrap_or_default(),
            is_not_to_be_disrupted: is_set("karpenter.sh/do-not-disrupt"),
            is_to_be_deleted: has_taint("ToBeDeletedByClusterAutoscaler"),
            is_stand_in: annotations.contains_key(STAND_IN) && machine.provider_id.is_empty(),
            room: match (pods(status.allocatable), pods(status.capacity)) {
                (Some(0), Some(capacity @ 1..)) if imprint.fence.is_some() => Room::Closed { capacity },
                _ => Room::Open,
            },
            autoscaler_enabled: note.filter(|_| is_disabled).map_or(enabled.cloned(), |note| note.replaced),
            has_been_ready: readiness == Readiness::Ready || labels.contains_key("karpenter.sh/initialized"),
            other_finalizers: finalizers,
            details: Some(Box::new(Details { labels, conditions: conditions.into_iter().map(condition).collect() })),
            taints,
            machine,
            readiness,
            imprint,
            ..Node::default()
        }
    }
}

fn condition(row: Row) -> Condition {
    let [kind, status, message] = [row.r#type, row.status, row.message].map(|name| name.unwrap_or_default().0);
    Condition { kind, status, message, since: date(row.last_transition_time.as_ref()).unwrap_or_default() }
}

fn readiness(conditions: &[Row]) -> (Readiness, Option<Time>) {
    let is = |name: &Option<Name>, wanted| text(name.as_ref()).eq_ignore_ascii_case(wanted);
    let Some(ready) = conditions.iter().find(|row| is(&row.r#type, "Ready")) else { return Default::default() };
    let since = date(ready.last_transition_time.as_ref());
    match &ready.status {
        status if is(status, "True") => (Readiness::Ready, None),
        status if is(status, "Unknown") => (Readiness::Unknown, since),
        _ => (Readiness::NotReady(text(ready.message.as_ref()).to_owned()), since),
    }
}

/// Any trace of a fence counts as one, so that it is either carried on or taken off.
fn fence(annotations: &BTreeMap<String, String>, taints: &[Taint]) -> Option<Fence> {
    let has_trace = [FENCING, STOPPED, CONTENTS].iter().any(|&key| annotations.contains_key(key))
        || taints.iter().any(|taint| taint.is_own(OUT_OF_SERVICE));
    // If somebody has taken the taint off, the fence is back at the step that adds it.
    let is_tainted = taints.iter().any(|taint| taint.key == OUT_OF_SERVICE);
    has_trace.then(|| Fence {
        phase: annotations.get(FENCING).filter(|_| is_tainted).and_then(|phase| phase.parse().ok()).unwrap_or_default(),
        is_for_stop: annotations.contains_key(STOPPED),
        contents: annotations.get(CONTENTS).and_then(|json| serde_json::from_str(json).ok()).map(Arc::new),
    })
}

fn text(name: Option<&Name>) -> &str {
    name.map_or("", |name| &name.0)
}

fn date(name: Option<&Name>) -> Option<Time> {
    name?.0.parse().ok()
}

fn items<T, const LIMIT: usize>(list: Option<AtMost<T, LIMIT>>) -> Vec<T> {
    list.map(|list| list.0).unwrap_or_default()
}

/// Text that is trimmed and clipped as it is read.
#[derive(Default)]
pub struct Name(pub String);

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self(clip(text.trim(), MAX_NODE_NAME_CHARS)))
    }
}

/// A list that fails as soon as it is too long. An item of three bytes can cost a hundred once parsed.
pub struct AtMost<T, const LIMIT: usize>(pub Vec<T>);

/// Likewise a map.
#[derive(Default)]
struct Entries<const LIMIT: usize>(BTreeMap<String, String>);

impl<'de, T: Deserialize<'de>, const LIMIT: usize> Deserialize<'de> for AtMost<T, LIMIT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Counting::<Self>(PhantomData))
    }
}

impl<'de, const LIMIT: usize> Deserialize<'de> for Entries<LIMIT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Counting::<Self>(PhantomData))
    }
}

struct Counting<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>, const LIMIT: usize> Visitor<'de> for Counting<AtMost<T, LIMIT>> {
    type Value = AtMost<T, LIMIT>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        collect(LIMIT, || list.next_element()).map(AtMost)
    }
}

impl<'de, const LIMIT: usize> Visitor<'de> for Counting<Entries<LIMIT>> {
    type Value = Entries<LIMIT>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let entries: Vec<(String, Option<String>)> = collect(LIMIT, || map.next_entry())?;
        Ok(Entries(entries.into_iter().map(|(key, value)| (key, value.unwrap_or_default())).collect()))
    }
}

fn collect<T, E: Error>(limit: usize, mut next: impl FnMut() -> Result<Option<T>, E>) -> Result<Vec<T>, E> {
    let mut items = Vec::new();
    while let Some(item) = next()? {
        if items.len() == limit {
            return Err(E::custom(format!("a list is over the limit of {limit} items")));
        }
        items.push(item);
    }
    Ok(items)
}
