//! The cluster's objects and Rollcall's answers, as a replica is shown them. This is where a sabotage lies to it.

use rollcall_core::{Answer, Reason, Span, State, Time, Uptime, node::NodeSummary};
use rollcall_recovery::{
    self as recovery, Attachment, Condition, Details, Lease, LocalVolumes, Node, Owner, Pod, PodKind, PodPhase,
    Readiness,
};

use super::{Cluster, api};
use crate::Sabotage;

const INVENTED_PEER: &str = "invented";

impl Cluster {
    pub(super) fn is_sabotaged(&self, sabotage: Sabotage) -> bool {
        self.sabotage == Some(sabotage)
    }

    pub(super) fn node_view(&self, slot: usize) -> Node {
        let mut node = self.api.slots[slot].node.as_ref().expect("only a Node that exists is shown").object.clone();
        node.has_been_ready = node.is_ready();
        let labels = node.pool.iter().filter(|_| !self.is_sabotaged(Sabotage::HideLabels));
        let labels = labels.map(|pool| ("pool".to_owned(), pool.clone())).collect();
        let conditions = Vec::from_iter(match (&node.readiness, node.machine.not_ready_since) {
            (Readiness::NotReady(message), Some(since)) => Some(Condition {
                kind: "Ready".to_owned(),
                status: "False".to_owned(),
                message: message.clone(),
                since,
            }),
            _ => None,
        });
        node.details = Some(Box::new(Details { labels, conditions }));
        match (self.sabotage, &node.readiness) {
            (Some(Sabotage::TakeNotReadyForSilent), Readiness::NotReady(_)) => node.readiness = Readiness::Unknown,
            (Some(Sabotage::HideOutages), Readiness::Unknown) if slot > 1 => node.readiness = api::not_ready(),
            (Some(Sabotage::FreezeALease), _) if slot == 0 => node.readiness = Readiness::Unknown,
            (Some(Sabotage::BackdateNotReady), Readiness::Unknown) => {
                node.machine.not_ready_since = Some(self.now - Span::minutes(10));
            }
            (Some(Sabotage::HideTwins), _) if node.uid.ends_with("again") => node.instance = None,
            (Some(Sabotage::HidePools), _) => node.pool = None,
            (Some(Sabotage::ForgetDisproofs), _) => node.imprint.is_disproved = false,
            (Some(Sabotage::HideDeletions), _) => node.deletion_began = None,
            (Some(Sabotage::HideCordons), _) => node.is_unschedulable = node.imprint.has_cordon,
            (Some(Sabotage::HideOptOuts), _) => node.is_opted_out = false,
            (Some(Sabotage::HideDoNotDisrupt), _) => node.is_not_to_be_disrupted = false,
            (Some(Sabotage::ClaimReadiness), _) => node.has_been_ready = true,
            _ => {}
        }
        node
    }

    pub(super) fn node_views(&self) -> impl Iterator<Item = Node> {
        let ready = |name: String, zone: usize, resource: String| {
            let provider_id = format!("aws:///{}/{resource}", super::machines::ZONES[zone]);
            let machine = NodeSummary { name, provider_id, ..NodeSummary::default() };
            Node { instance: machine.instance_id(), machine, readiness: Readiness::Ready, ..Node::default() }
        };
        let fargate = (0..self.setup.fargate_nodes).map(move |n| {
            let is_counted = self.is_sabotaged(Sabotage::CountFargate);
            let resource = if is_counted { format!("i-f{n:016x}") } else { format!("{n}/fargate-ip-10-0-0-{n}") };
            ready(format!("serverless-{n}"), n % 2, resource)
        });
        let invented =
            self.is_sabotaged(Sabotage::InventAPeer).then(|| ready(INVENTED_PEER.into(), 0, "i-ffffffff".into()));
        let present = (0..self.api.slots.len()).filter(|&slot| self.api.slots[slot].node.is_some());
        present.map(|slot| self.node_view(slot)).chain(fargate).chain(invented)
    }

    pub(super) fn lease_view(&self, name: &str) -> Option<Lease> {
        if name == INVENTED_PEER {
            return Some(Lease { version: self.now.to_string(), ..Lease::default() });
        }
        let slot = name.strip_prefix("node-").map(api::number_in)?;
        let api::Lease { mut version, mut renewed_at, mut duration } = self.api.slots[slot].lease?;
        let mut age = self.now.since(renewed_at).whole_seconds();
        match self.sabotage {
            Some(Sabotage::HideLongLeases) => duration = Span::seconds(40),
            // Three eighths of either is the least silence, so only the wait after a contradiction changes.
            Some(Sabotage::ShortenUsualLeases) if duration == Span::seconds(40) => duration = Span::seconds(15),
            Some(Sabotage::HideRenewalDates) => renewed_at = Time::from_millis(0),
            Some(Sabotage::BackdateLeases) => age = Span::hours(1),
            Some(Sabotage::FreezeALease) if slot == 0 => version = 0,
            Some(Sabotage::DropSecondWitness) => version = 0,
            _ => {}
        }
        Some(Lease { version: version.to_string(), duration: Some(duration), renewed_at: Some(renewed_at), age })
    }

    pub(super) fn answer_view(&self, mut answer: Answer) -> Answer {
        let facts = &mut answer.facts;
        match self.sabotage {
            Some(Sabotage::DropFirstWitness) => {
                (facts.exists, facts.reason, facts.state) =
                    (Some(false), Reason::Terminated, Some(State::new("terminated")));
            }
            Some(Sabotage::HideSecondTerminations) => facts.terminated_again_at = None,
            Some(Sabotage::BackdateReboots) => facts.rebooted_at = facts.rebooted_at.map(|at| at - Span::minutes(30)),
            Some(Sabotage::HideHibernation) => facts.hibernation = Some(false),
            Some(Sabotage::HidePools) => (facts.pool, facts.group) = (None, None),
            _ => {}
        }
        answer
    }

    pub(super) fn pod_views(&self, slot: usize) -> Vec<Pod> {
        let own = &self.api.slots[slot];
        let is_draining = own.node.as_ref().is_some_and(|node| node.object.imprint.draining_since.is_some());
        let seems_terminating = self.is_sabotaged(Sabotage::SkipGracefulDeletes)
            || self.is_sabotaged(Sabotage::SkipEvictions) && is_draining;
        let view = |pod: &api::Pod| {
            let spec = self.api.workloads[pod.workload].spec;
            Pod {
                namespace: "shop".to_owned(),
                name: format!("db-{}", pod.workload),
                uid: pod.uid.to_string(),
                kind: if spec.is_tolerant { PodKind::Tolerant } else { PodKind::Ordinary },
                owner: Some(self.owner(pod.workload)).filter(|_| !self.is_sabotaged(Sabotage::HideOwners)),
                node: own.name.clone(),
                created_at: pod.bound_at,
                scheduled_at: Some(pod.bound_at),
                phase: if pod.has_run { PodPhase::Running } else { PodPhase::Pending },
                is_ready: self.is_ready(pod.workload),
                kin: format!("pod=db-{}", pod.workload),
                is_terminating: pod.is_terminating || seems_terminating,
                is_not_to_be_disrupted: spec.is_not_to_be_disrupted
                    && !self.is_sabotaged(Sabotage::HidePodsDoNotDisrupt),
                host_path: self.host_path(spec.has_host_path && !spec.claims_host_path),
                claims: vec![claim(pod.workload)],
                grace: Span::seconds(30),
                ..Pod::default()
            }
        };
        own.pods.iter().map(view).collect()
    }

    fn owner(&self, workload: usize) -> Owner {
        let name = format!("set-{}", self.api.siblings(workload).next().unwrap_or(workload));
        Owner { api_version: "apps/v1".into(), kind: "StatefulSet".into(), namespace: "shop".into(), name, uid: None }
    }

    pub(super) fn workload_views(&self, slot: usize) -> Vec<recovery::Workload> {
        let view = |pod: &api::Pod| {
            let is_sibling =
                |member: &Pod| self.api.siblings(pod.workload).any(|it| it == api::number_in(&member.name));
            let all = (0..self.api.slots.len()).flat_map(|slot| self.pod_views(slot));
            recovery::Workload {
                name: self.owner(pod.workload).full_name(),
                wanted: self.api.siblings(pod.workload).count(),
                spare: if self.is_sabotaged(Sabotage::HideDisruptionBudgets) { 99 } else { self.setup.spare_pods },
                // Ready is its kubelet's last word, and Kubernetes may be late to take that back.
                members: all
                    .filter(is_sibling)
                    .map(|pod| Pod { is_ready: pod.phase == PodPhase::Running, ..pod })
                    .collect(),
            }
        };
        self.api.slots[slot].pods.iter().map(view).collect()
    }

    pub(super) fn attachment_view(&self, workload: usize) -> Option<Attachment> {
        let attachment = self.api.workloads[workload].attachment?;
        Some(Attachment {
            name: format!("csi-{workload}"),
            uid: attachment.uid.to_string(),
            node: self.api.slots[attachment.slot].name.clone(),
            volume: format!("pv-{workload}"),
            is_detaching: attachment.is_deleted,
            seen_at: Uptime::START,
        })
    }

    pub(super) fn local_volumes_view(&self, slot: usize) -> LocalVolumes {
        let has_one = self.machines[self.api.slots[slot].machine].traits.has_local_volume;
        let shows_one = has_one && !self.is_sabotaged(Sabotage::HideLocalVolumes)
            || self.is_sabotaged(Sabotage::InventLocalVolumes);
        let paths = self.api.workloads.iter().map(|it| self.host_path(it.spec.claims_host_path));
        LocalVolumes {
            pinned: shows_one.then(|| "scratch".to_owned()),
            host_paths: paths.enumerate().filter_map(|(workload, path)| Some((claim(workload), path?))).collect(),
        }
    }

    fn host_path(&self, has_one: bool) -> Option<String> {
        (has_one && !self.is_sabotaged(Sabotage::HideHostPaths)).then(|| "/data".to_owned())
    }
}

fn claim(workload: usize) -> String {
    format!("shop/data-{workload}")
}
