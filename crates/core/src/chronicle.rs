//! The record of one Node's recovery. Each replica of the agent sends what it has seen, and the stack merges those.
//!
//! It explains, and never decides an answer.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{InstanceId, Span, Time, api::MAX_NODE_NAME_CHARS, text::clip};

pub const MAX_PODS: usize = 100;
pub const MAX_SELECTOR_CHARS: usize = 400;
const MAX_POD_BYTES: usize = 96 << 10;
const MAX_VOLUMES: usize = 50;
const MAX_STEPS: usize = 32;
const MAX_SENTENCE_CHARS: usize = 400;

/// The steps that other rules look for. Any stage of a recovery can be a step too.
pub mod step {
    pub const LAST_HEARTBEAT: &str = "last_heartbeat";
    pub const CONDITION: &str = "condition";
    pub const FREED: &str = "freed";
    pub const NODE_DELETED: &str = "node_deleted";
    pub const RETURNED: &str = "returned";
    pub const NEEDS_ATTENTION: &str = "needs_attention";
    pub const WOULD_FENCE: &str = "would_fence";
    pub const WOULD_REPAIR: &str = "would_repair";
}

/// How long an estimate allows for a pod to be Ready after a fence begins, and after a repair is asked for.
pub const ASSUMED_AFTER_FENCE: Span = Span::minutes(1);
pub const ASSUMED_AFTER_REPAIR: Span = Span::minutes(3);

/// One Node's recovery, from its last heartbeat until its pods are Ready again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Recovery)]
pub struct Chronicle {
    /// The stack takes it from the route.
    #[serde(default)]
    #[schema(required)]
    pub cluster: String,
    pub node: String,
    pub instance: InstanceId,
    pub began_at: Time,
    /// When an agent last saw its stage or its wait change.
    pub as_of: Time,
    /// It ends as `recovered`, or as `returned` if the machine came back.
    pub stage: String,
    /// For people; its wording may change.
    #[schema(required)]
    pub waiting_for: Option<String>,
    /// When it moves on by itself.
    #[schema(required)]
    pub until: Option<Time>,
    pub needs_attention: bool,
    #[schema(required)]
    pub ended_at: Option<Time>,
    /// What the stack recognised in the console output.
    #[schema(required)]
    pub finding: Option<String>,
    /// Oldest first.
    pub steps: Vec<Step>,
    pub pods: Vec<Casualty>,
    /// How many more pods there were than a record holds.
    pub pods_omitted: usize,
    pub volumes: Vec<String>,
    /// The stack works them out.
    #[serde(default)]
    #[schema(required)]
    pub totals: Totals,
}

/// What a brief listing says of the pods.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = RecoveryTotals)]
pub struct Totals {
    pub pods: usize,
    pub ready: usize,
    /// The longest downtime that has ended.
    #[schema(required)]
    pub down_seconds: Option<u32>,
    /// When the earliest that has not ended began.
    #[schema(required)]
    pub down_since: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub step: String,
    pub at: Time,
    /// For people; its wording may change.
    pub what: String,
}

/// A pod that was on the Node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = RecoveryPod)]
pub struct Casualty {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The kind, namespace and name of what makes it again.
    #[schema(required)]
    pub owner: Option<String>,
    /// The labels by which its replacement is looked for.
    pub selector: String,
    /// Null while it is still serving.
    #[schema(required)]
    pub down_at: Option<Time>,
    #[schema(required)]
    pub ready_at: Option<Time>,
    /// Null until it or its replacement is Ready.
    #[schema(required)]
    pub down_seconds: Option<u32>,
    /// The pod that was Ready then.
    #[schema(required)]
    pub replacement: Option<String>,
    /// It is gone, and nothing has made it again.
    pub abandoned: bool,
}

impl Casualty {
    pub fn is_awaited(&self) -> bool {
        self.ready_at.is_none() && !self.abandoned
    }

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn set_ready(&mut self, at: Time, replacement: String) {
        self.down_seconds = Some(at.since(self.down_at.unwrap_or(at)).in_seconds());
        (self.ready_at, self.replacement, self.abandoned) = (Some(at), Some(replacement), false);
    }

    fn merge(&mut self, other: Self) {
        self.down_at = self.down_at.into_iter().chain(other.down_at).min();
        self.abandoned |= other.abandoned;
        if let Some((at, replacement)) =
            self.ready_at.zip(self.replacement.take()).or(other.ready_at.zip(other.replacement))
        {
            self.set_ready(at, replacement);
        }
    }
}

impl Chronicle {
    pub fn new(node: &str, instance: InstanceId, first: Step) -> Self {
        Self {
            cluster: String::new(),
            node: node.to_owned(),
            instance,
            began_at: first.at,
            as_of: first.at,
            stage: String::new(),
            waiting_for: None,
            until: None,
            needs_attention: false,
            ended_at: None,
            finding: None,
            steps: vec![first],
            pods: Vec::new(),
            pods_omitted: 0,
            volumes: Vec::new(),
            totals: Totals::default(),
        }
    }

    /// Without its steps, pods and volumes.
    #[must_use]
    pub fn brief(self) -> Self {
        Self { steps: Vec::new(), pods: Vec::new(), volumes: Vec::new(), ..self }
    }

    pub fn time_of(&self, step: &str) -> Option<Time> {
        self.steps.iter().find(|it| it.step == step).map(|it| it.at)
    }

    /// Is `other`, which is of the same instance, about this spell of trouble? A later spell begins after this one
    /// was noticed, and only once this one is over.
    pub fn covers(&self, other: &Self) -> bool {
        let is_over = self.ended_at.is_some() || self.time_of(step::RETURNED).is_some();
        let later = self.steps.iter().filter(|it| ![step::LAST_HEARTBEAT, step::CONDITION].contains(&&*it.step));
        !is_over || Some(other.began_at) <= later.map(|it| it.at).min().max(Some(self.began_at))
    }

    /// Each step keeps its earliest date, and the stage is the latest. An end is final, but a replica that missed
    /// some of the pods cannot declare one.
    pub fn merge(&mut self, mut other: Self) {
        let pod_count = self.pod_count().max(other.pod_count());
        self.began_at = self.began_at.min(other.began_at);
        self.finding = self.finding.take().or(other.finding);
        self.steps.append(&mut other.steps);
        self.volumes.append(&mut other.volumes);
        for pod in other.pods {
            let has_room = self.pods.len() < MAX_PODS;
            match self.pods.iter_mut().find(|own| (&own.namespace, &own.name) == (&pod.namespace, &pod.name)) {
                Some(own) => own.merge(pod),
                None => self.pods.extend(has_room.then_some(pod)),
            }
        }
        let is_latest = match other.ended_at {
            Some(_) => !self.pods.iter().any(Casualty::is_awaited),
            None => other.as_of > self.as_of,
        };
        if is_latest && self.ended_at.is_none() {
            (self.stage, self.waiting_for, self.until) = (other.stage, other.waiting_for, other.until);
            (self.as_of, self.needs_attention, self.ended_at) = (other.as_of, other.needs_attention, other.ended_at);
        }
        let last_ready = self.pods.iter().filter_map(|pod| pod.ready_at).max();
        self.ended_at = self.ended_at.and(self.ended_at.max(last_ready));
        self.tidy();
        self.pods_omitted = pod_count.saturating_sub(self.pods.len());
        self.totals = Totals {
            pods: self.pods.len(),
            ready: self.pods.iter().filter(|pod| pod.ready_at.is_some()).count(),
            down_seconds: self.longest_downtime().map(Span::in_seconds),
            down_since: self.pods.iter().filter(|pod| pod.is_awaited()).filter_map(|pod| pod.down_at).min(),
        };
    }

    fn pod_count(&self) -> usize {
        self.pods.len().saturating_add(self.pods_omitted)
    }

    /// Puts it in order, and cuts it to its stated size.
    pub fn tidy(&mut self) {
        let name = |text: &mut String| *text = clip(text, MAX_NODE_NAME_CHARS);
        let steps = self.steps.iter_mut().map(|it| &mut it.step);
        [&mut self.node, &mut self.stage].into_iter().chain(steps).chain(&mut self.volumes).for_each(name);
        let sentences = self.steps.iter_mut().map(|it| &mut it.what).chain(&mut self.waiting_for);
        sentences.for_each(|text| *text = clip(text, MAX_SENTENCE_CHARS));

        self.steps.sort_by_key(|it| it.at);
        let mut seen = std::collections::BTreeSet::new();
        self.steps.retain(|it| seen.insert(it.step.clone()));
        // How it began and how it ended say more than the middle.
        if self.steps.len() > MAX_STEPS {
            self.steps.drain(MAX_STEPS / 2..self.steps.len() - MAX_STEPS / 2);
        }
        self.volumes.sort();
        self.volumes.dedup();
        self.volumes.truncate(MAX_VOLUMES);

        let sizes = self.pods.iter().take(MAX_PODS).scan(0, |total, pod| {
            *total += serde_json::to_vec(pod).map_or(0, |json| json.len());
            Some(*total)
        });
        let kept = sizes.take_while(|&total| total <= MAX_POD_BYTES).count();
        self.pods_omitted = self.pods_omitted.saturating_add(self.pods.len() - kept);
        self.pods.truncate(kept);
    }

    pub fn longest_downtime(&self) -> Option<Span> {
        self.pods.iter().filter_map(|pod| pod.down_seconds).max().map(Span::seconds)
    }

    /// If the agent only said that it would act, an estimate of the downtime that acting would have saved each pod.
    pub fn savings(&self, now: Time) -> Option<Vec<Span>> {
        let allowances = [(step::WOULD_FENCE, ASSUMED_AFTER_FENCE), (step::WOULD_REPAIR, ASSUMED_AFTER_REPAIR)];
        let ready_at = allowances.into_iter().filter_map(|(step, takes)| Some(self.time_of(step)? + takes)).min()?;
        let downed = self.pods.iter().filter(|pod| pod.down_at.is_some() && !pod.abandoned);
        Some(downed.map(|pod| pod.ready_at.or(self.ended_at).unwrap_or(now).since(ready_at)).collect())
    }
}
