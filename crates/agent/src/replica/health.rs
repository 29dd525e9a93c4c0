//! Whether a replica can do its job: its permissions, its watches, and the topics of `/readyz`.

use std::collections::BTreeMap;

use rollcall_core::Span;

use super::{
    Config, Failure, Happening, KubernetesRequest, Permission, Reply, Watched,
    requests::{Purpose, Requests},
};
use crate::uptime::Uptime;

const REVIEW_WHILE_SOUND: Span = Span::minutes(1);
const REVIEW_WHILE_FAILING: Span = Span::seconds(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Topic {
    Kubernetes,
    Nodes,
    Attachments,
    Autoscaler,
    Leases,
    Rollcall,
    /// The stack answers, but is not this cluster's.
    Stack,
    Repair,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Problem {
    NotCheckedYet,
    Found(String),
}

pub(super) struct Health {
    pub problems: BTreeMap<Topic, Problem>,
    required: Vec<Permission>,
    /// `None` while a review is running.
    review_due: Option<Uptime>,
    pub may_patch_nodes: bool,
}

impl Health {
    pub fn new(config: &Config) -> Self {
        let topics = [
            (Topic::Kubernetes, true),
            (Topic::Nodes, true),
            (Topic::Rollcall, true),
            (Topic::Attachments, config.levels.fence),
            (Topic::Autoscaler, config.levels.autoscaler),
            (Topic::Repair, config.levels.repair),
        ];
        let problems = topics.into_iter().filter(|topic| topic.1).map(|(topic, _)| (topic, Problem::NotCheckedYet));
        Self {
            problems: problems.collect(),
            required: config.required_permissions(),
            review_due: Some(Uptime::START),
            may_patch_nodes: false,
        }
    }

    pub fn report(&mut self, topic: Topic, problem: Option<String>) {
        match problem {
            Some(problem) => self.problems.insert(topic, Problem::Found(problem)),
            None => self.problems.remove(&topic),
        };
    }

    pub fn has(&self, topic: Topic) -> bool {
        self.problems.contains_key(&topic)
    }

    /// The Nodes may not be as this replica sees them, or a step might be refused halfway.
    pub fn is_cut_off(&self) -> bool {
        self.has(Topic::Kubernetes) || self.has(Topic::Nodes)
    }

    pub fn review_if_due(&mut self, requests: &mut Requests, now: Uptime) {
        if self.review_due.take_if(|due| now >= *due).is_some() {
            let optional = Some(Permission::PATCH_NODES).filter(|patch| !self.required.contains(patch));
            let permissions = self.required.iter().cloned().chain(optional).collect();
            requests.kubernetes(Purpose::Review, KubernetesRequest::Review(permissions), now);
        }
    }

    pub fn take_review(&mut self, reply: Result<Reply, Failure>, now: Uptime) {
        let problem = match reply {
            Ok(Reply::Denied(denied)) => {
                self.may_patch_nodes = !denied.contains(&Permission::PATCH_NODES);
                let missing: Vec<_> =
                    denied.iter().filter(|it| self.required.contains(it)).map(ToString::to_string).collect();
                (!missing.is_empty()).then(|| {
                    format!(
                        "the service account may not {}; make the chart's values match the flags",
                        missing.join(", ")
                    )
                })
            }
            Ok(_) => None,
            Err(failure) => Some(format!("cannot use the API server: {failure}")),
        };
        self.review_due = Some(now + if problem.is_some() { REVIEW_WHILE_FAILING } else { REVIEW_WHILE_SOUND });
        self.report(Topic::Kubernetes, problem);
    }

    /// A watch is a problem from when it breaks until it has listed everything again.
    pub fn follow<T>(&mut self, topic: Topic, what: &str, change: &Watched<T>, requests: &mut Requests) {
        match change {
            Watched::ListingEnded => self.report(topic, None),
            Watched::Broke(failure) => {
                let problem = format!("the watch of {what} failed, and will begin again: {failure}");
                if self.has(Topic::Kubernetes) {
                    // One cause gets one error, and the review names it better.
                    if !self.has(topic) {
                        requests.tell(Happening::Warning(problem));
                        self.problems.insert(topic, Problem::NotCheckedYet);
                    }
                } else {
                    self.report(topic, Some(problem));
                }
            }
            _ => {}
        }
    }
}
