//! Whether a replica can do its job: its permissions, its watches, and the topics of `/readyz`.

use std::collections::BTreeMap;

use rollcall_core::{Span, Uptime, api::RepairReply};
use rollcall_recovery::{Failure, Outcome};

use super::{
    config::{Config, Permission},
    messages::{Happening, Reply, Watched},
};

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
    /// When to check each again. `None` while the check is running, or is not wanted.
    review_due: Option<Uptime>,
    repair_probe_due: Option<Uptime>,
    pub may_patch_nodes: bool,
}

impl Health {
    pub fn new(config: &Config) -> Self {
        let levels = config.policy.levels;
        let topics = [
            (Topic::Kubernetes, true),
            (Topic::Nodes, true),
            (Topic::Rollcall, true),
            (Topic::Attachments, levels.fence),
            (Topic::Autoscaler, levels.autoscaler),
            (Topic::Repair, levels.repair),
        ];
        let problems = topics.into_iter().filter(|topic| topic.1).map(|(topic, _)| (topic, Problem::NotCheckedYet));
        Self {
            problems: problems.collect(),
            required: config.required_permissions(),
            review_due: Some(Uptime::START),
            repair_probe_due: levels.repair.then_some(Uptime::START),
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

    /// The Nodes may not be as this replica sees them, the stack may be another's, or a step might be refused halfway.
    pub fn forbids_action(&self) -> bool {
        [Topic::Kubernetes, Topic::Nodes, Topic::Stack].into_iter().any(|topic| self.has(topic))
    }

    /// The permissions to check, if that is due.
    pub fn next_review(&mut self, now: Uptime) -> Option<Vec<Permission>> {
        self.review_due.take_if(|due| now >= *due)?;
        let optional = Some(Permission::PATCH_NODES).filter(|patch| !self.required.contains(patch));
        Some(self.required.iter().cloned().chain(optional).collect())
    }

    pub fn take_review(&mut self, reply: Result<Reply, Failure>, now: Uptime) {
        let problem = match reply {
            Ok(Reply::Denied(denied)) => {
                self.may_patch_nodes = !denied.contains(&Permission::PATCH_NODES);
                let missing: Vec<_> =
                    denied.iter().filter(|it| self.required.contains(it)).map(ToString::to_string).collect();
                let missing = Some(missing.join(", ")).filter(|missing| !missing.is_empty());
                missing.map(|it| format!("the service account may not {it}; make the chart's values match the flags"))
            }
            Ok(_) => None,
            Err(failure) => Some(format!("cannot use the API server: {failure}")),
        };
        self.review_due = Some(now + if problem.is_some() { Span::seconds(5) } else { Span::minutes(1) });
        self.report(Topic::Kubernetes, problem);
    }

    /// The probe finds out that the stack will take this cluster's requests, before a Node depends on it.
    pub fn begins_repair_probe(&mut self, now: Uptime) -> bool {
        self.repair_probe_due.take_if(|due| now >= *due).is_some()
    }

    pub fn take_repair_probe(&mut self, reply: Result<Outcome, Failure>, now: Uptime) {
        let cause = match reply {
            Ok(Outcome::Repair(RepairReply { refused: Some(_), message, .. })) => Some(message),
            Ok(_) => None,
            Err(failure) => Some(failure.to_string()),
        };
        self.repair_probe_due = Some(now + if cause.is_some() { Span::seconds(30) } else { Span::minutes(15) });
        self.report(Topic::Repair, cause.map(|cause| format!("cannot ask for repairs; check RepairClusters: {cause}")));
    }

    /// A watch is a problem from when it breaks until it has listed everything again.
    pub fn follow<T>(&mut self, topic: Topic, what: &str, change: &Watched<T>) -> Option<Happening> {
        match change {
            Watched::ListingEnded => self.report(topic, None),
            Watched::Broke(failure) => {
                let problem = format!("the watch of {what} failed, and will begin again: {failure}");
                if !self.has(Topic::Kubernetes) {
                    self.report(topic, Some(problem));
                } else if !self.has(topic) {
                    // One cause gets one error, and the review names it better.
                    self.problems.insert(topic, Problem::NotCheckedYet);
                    return Some(Happening::Warning(problem));
                }
            }
            _ => {}
        }
        None
    }
}
