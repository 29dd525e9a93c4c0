//! What the stack tells people of its own accord: an event for each thing, and sentences for the alarm topic.

use serde::{Deserialize, Serialize};

use crate::{
    InstanceId, Span, Time,
    api::{RepairAction, RepairRequest},
    chronicle::{Chronicle, step},
    text::{clip, count, escape},
};

const DIGEST_INTERVAL: Span = Span::minutes(1);
const MAX_SENTENCES: usize = 10;
const MAX_SENTENCE_CHARS: usize = 1000;

/// An event's `detail`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Bulletin {
    /// Its `detail-type`.
    #[serde(skip)]
    pub kind: &'static str,
    pub cluster: String,
    pub instance: InstanceId,
    pub message: String,
    pub finding: Option<String>,
    #[serde(flatten)]
    topic: Topic,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
enum Topic {
    Repair { action: RepairAction, asked_by: Option<String> },
    Recovery { node: String, stage: String, began_at: Time, ended_at: Option<Time>, down_seconds: Option<u32> },
}

impl Bulletin {
    pub fn of_repair(
        (cluster, instance): (&str, &InstanceId),
        request: &RepairRequest,
        caller: Option<&str>,
        finding: Option<String>,
    ) -> Self {
        let done = if request.action == RepairAction::Reboot { "rebooted" } else { "terminated" };
        let why = Some(request.why.trim()).filter(|why| !why.is_empty());
        let because = why.map(|why| format!(", because {}", clip(why, 300))).unwrap_or_default();
        let text = format!("Rollcall {done} instance {instance} of cluster {cluster}{because}.");
        let topic = Topic::Repair { action: request.action, asked_by: caller.map(str::to_owned) };
        Self::new("Instance Repaired", (cluster, instance), &text, finding, topic)
    }

    /// What there is to tell of one change to a record. A recovery needs attention once, and ends once.
    pub fn of_change(before: Option<&Chronicle>, after: &Chronicle) -> Option<Self> {
        let Chronicle { cluster, instance, node, stage, began_at, ended_at, .. } = after;
        let plea = |it: &Chronicle| it.steps.iter().find(|it| it.step == step::NEEDS_ATTENTION).cloned();
        let (kind, news) = match (ended_at, plea(after)) {
            _ if before.is_some_and(|before| before.ended_at.is_some()) => return None,
            (Some(ended_at), _) => {
                let took = ended_at.since(*began_at).whole_seconds();
                ("Recovery Ended", format!("has {stage} after {took}.{}", downtime(after)))
            }
            (None, Some(step)) if before.and_then(plea).is_none() => {
                ("Recovery Needs Attention", format!("needs a person. {}", step.what))
            }
            _ => return None,
        };
        let text = format!("Node {node} ({instance}) of cluster {cluster} {news}");
        let (node, stage, down_seconds) = (node.clone(), stage.clone(), after.longest_downtime().map(Span::in_seconds));
        let topic = Topic::Recovery { node, stage, began_at: *began_at, ended_at: *ended_at, down_seconds };
        Some(Self::new(kind, (cluster, instance), &text, after.finding.clone(), topic))
    }

    fn new(kind: &'static str, about: (&str, &InstanceId), text: &str, finding: Option<String>, topic: Topic) -> Self {
        let shown = finding.as_ref().map(|finding| format!(" Its console showed: {finding}.")).unwrap_or_default();
        let message = clip(&escape(&format!("{text}{shown}")), MAX_SENTENCE_CHARS);
        Self { kind, cluster: about.0.to_owned(), instance: about.1.clone(), message, finding, topic }
    }
}

fn downtime(chronicle: &Chronicle) -> String {
    let lost = chronicle.pods.iter().filter(|pod| pod.ready_at.is_none()).count();
    let back = count(chronicle.pods.len() - lost, "pod");
    let back = chronicle.longest_downtime().map(|longest| format!(" {back} came back, after at most {longest}."));
    back.into_iter().chain((lost > 0).then(|| format!(" Nothing replaced {}.", count(lost, "pod")))).collect()
}

/// One cluster's sentences that wait for their minute.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Digest {
    sent_at: Option<Time>,
    held: Vec<String>,
    /// How many more there were than one message has room for.
    more: usize,
}

impl Digest {
    pub fn is_due(&self, now: Time) -> bool {
        !self.held.is_empty() && self.sent_at.is_none_or(|at| now.since(at) >= DIGEST_INTERVAL)
    }

    /// Adds these, and takes out all that is to be sent now, if any is due.
    pub fn add(&mut self, bulletins: &[Bulletin], now: Time) -> Option<Self> {
        self.held.extend(bulletins.iter().map(|bulletin| bulletin.message.clone()));
        self.cut();
        self.is_due(now).then(|| std::mem::replace(self, Self { sent_at: Some(now), ..Self::default() }))
    }

    /// What could not be sent waits for the next minute, ahead of anything newer.
    pub fn put_back(&mut self, unsent: &Self) {
        self.held.splice(..0, unsent.held.iter().cloned());
        self.more += unsent.more;
        self.cut();
    }

    pub fn message(&self) -> String {
        let rest = (self.more > 0).then(|| format!("And {} more; `rollcall recoveries` lists them.", self.more));
        self.held.iter().cloned().chain(rest).collect::<Vec<_>>().join("\n")
    }

    fn cut(&mut self) {
        self.more += self.held.len().saturating_sub(MAX_SENTENCES);
        self.held.truncate(MAX_SENTENCES);
    }
}
