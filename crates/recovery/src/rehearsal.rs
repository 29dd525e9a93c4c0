//! What would happen if a Node hung now. It takes the recovery's real steps, and answers their requests itself.

use std::collections::BTreeMap;

use rollcall_core::{
    Answer, Heard, Span, Time, Uptime,
    api::{EarlierRepair, RepairAction, RepairReply, RepairRequest, StatusReply},
    node::Verdict,
};

use crate::{
    evidence::{Dated, Evidence},
    lease::Lease,
    node::{Node, Readiness},
    objection::Objection,
    outage::{Outages, Tallies},
    places::Places,
    pod::{LocalVolumes, Pod},
    policy::Policy,
    request::{Ask, Call, Outcome, Request},
    stage::Recovery,
    view::{Now, Surroundings, View},
    wait::{Awaited, Next},
};

/// Several times what a reboot, a termination and every objection take.
const MAX_STEPS: usize = 500;

/// One Node, and all that bears on its repair.
pub struct Cast<'a> {
    /// Repair must be on in it.
    pub policy: &'a Policy,
    pub node: &'a Node,
    pub twins: Vec<Node>,
    pub pods: Vec<Pod>,
    pub local_volumes: LocalVolumes,
    pub answer: &'a Answer,
    pub status: &'a StatusReply,
    pub earlier: &'a [EarlierRepair],
    pub tallies: &'a Tallies<'a>,
    /// Another machine's Node is Ready.
    pub has_peer: bool,
}

/// The way to one action.
#[derive(Debug, Clone, Default)]
pub struct Trial {
    /// Each by its name, and in words.
    pub objections: Vec<(&'static str, String)>,
    /// What would be asked for, if nothing objected.
    pub request: Option<RepairRequest>,
}

pub struct Rehearsal<'a> {
    cast: Cast<'a>,
    node: Node,
    outages: Outages,
    recovery: Recovery,
    evidence: Evidence,
    now: Now,
}

impl<'a> Rehearsal<'a> {
    pub fn new(mut cast: Cast<'a>, wall: Time) -> Self {
        let outages = cast.tallies.outages_with(cast.node, Some(&cast.answer.facts));
        let mut node = cast.node.clone();
        for node in cast.twins.iter_mut().chain([&mut node]) {
            (node.readiness, node.machine.not_ready_since, node.urged_at) = (Readiness::Unknown, Some(wall), None);
        }
        let (mut evidence, now) = (Evidence::default(), Now { wall, uptime: Uptime::START });
        let others = cast.earlier.iter().filter(|repair| Some(&repair.instance_id) != node.instance.as_ref());
        evidence.earlier =
            Some(Dated { value: others.cloned().collect(), asked_at: now.uptime, answered_at: now.uptime });
        Self { cast, node, outages, recovery: Recovery::default(), evidence, now }
    }

    /// The way to the first action and, if that is a reboot, to whatever follows when it does not help.
    pub fn run(mut self) -> (Trial, Option<Trial>) {
        let first = self.try_next();
        let is_reboot = first.request.as_ref().is_some_and(|request| request.action == RepairAction::Reboot);
        (first, is_reboot.then(|| self.try_next()))
    }

    /// A recovery waits at its first objection, so each is lifted in turn to show those behind it.
    fn try_next(&mut self) -> Trial {
        let mut trial = Trial::default();
        for _ in 0..MAX_STEPS {
            let Next { requests, wait } = self.step();
            for request in &requests {
                self.answer(request);
                if let Request::Rollcall(Ask::Repair(request)) = request {
                    return Trial { request: Some(request.clone()), ..trial };
                }
            }
            let pause = wait.until.map_or(Span::ZERO, |until| until.since(self.now.uptime)).max(Span::MILLISECOND);
            self.now = Now { wall: self.now.wall + pause, uptime: self.now.uptime + pause };
            let (objection, goes_on) = match &wait.awaited {
                Awaited::Objection(objection) => ((objection.into(), objection.in_words()), self.lift(objection)),
                Awaited::Removal(twin) => (("leftover", format!("its machine is now the Node {twin}")), false),
                Awaited::Step(_) | Awaited::Silence | Awaited::Patience | Awaited::Reboot
                    if self.recovery.is_troubled() =>
                {
                    continue;
                }
                _ if self.node.instance.is_none() => (("not_on_ec2", "it names no EC2 instance".into()), false),
                _ => (("not_running", "Rollcall does not know its instance to be running".into()), false),
            };
            trial.objections.push(objection);
            trial.objections.dedup_by_key(|(name, _)| *name);
            if !goes_on {
                return trial;
            }
        }
        unreachable!("each wait above ends, and each objection is lifted once");
    }

    fn step(&mut self) -> Next {
        let Cast { policy, answer, status, has_peer, .. } = self.cast;
        let twins: Vec<_> = self.cast.twins.iter().collect();
        let verdict =
            answer.facts.exists.map_or(Verdict::Unknown, |it| if it { Verdict::Alive } else { Verdict::Ghost });
        self.recovery.step(&View {
            now: self.now,
            policy,
            node: &self.node,
            twins: &twins,
            heard: Some(Heard { answer, is_current: true, is_table_fresh: true, asked_at: Some(self.now.uptime) }),
            verdict,
            cause: None,
            heartbeat: self.evidence.heartbeat(&self.node, &twins),
            evidence: &self.evidence,
            attachments: None,
            removed_at: None,
            around: Surroundings {
                outages: &self.outages,
                places: &Places::default(),
                nodes: &BTreeMap::new(),
                troubled: &BTreeMap::new(),
                status: Some(status),
                mark_lifetime: Span::ZERO,
                is_peer_renewing: has_peer,
                is_api_troubled: false,
                is_pulse_due: true,
                is_rollcall_reachable: true,
                may_act: true,
                may_patch_nodes: false,
            },
        })
    }

    fn answer(&mut self, request: &Request) {
        let version = self.node.version.clone();
        let outcome = match request {
            Request::Kubernetes(Call::ReadLease(_)) => Outcome::Lease(Some(Lease::default())),
            Request::Kubernetes(Call::ReadNode) => Outcome::Node(Some(Box::new(self.node.clone()))),
            Request::Kubernetes(Call::ListPods) => Outcome::Pods(self.cast.pods.clone()),
            Request::Kubernetes(Call::FindLocalVolumes(_)) => Outcome::LocalVolumes(self.cast.local_volumes.clone()),
            // Waiting for a workload's turn only delays a repair.
            Request::Kubernetes(Call::ReadWorkloads) => Outcome::Workloads(Vec::new()),
            Request::Kubernetes(Call::Patch(_, imprint)) => {
                (self.node.imprint, self.node.version) = (imprint.clone(), format!("{version}+"));
                Outcome::Done
            }
            Request::Rollcall(Ask::Repair(request)) => Outcome::Repair(RepairReply::granted(request)),
            _ => Outcome::Done,
        };
        self.evidence.take(request, (&version, &self.node), Ok(outcome), (self.now.uptime, self.now.uptime));
    }

    /// Takes away what an objection rests on. Returns false for one that leaves no action to go on to.
    fn lift(&mut self, objection: &Objection) -> bool {
        let Cast { twins, pods, local_volumes, has_peer, .. } = &mut self.cast;
        let nodes = twins.iter_mut().chain([&mut self.node]);
        match objection {
            Objection::OptedOut => nodes.for_each(|node| node.is_opted_out = false),
            Objection::Cordoned => nodes.for_each(|node| node.is_unschedulable = false),
            Objection::DoNotDisrupt(None) => nodes.for_each(|node| node.is_not_to_be_disrupted = false),
            Objection::DoNotDisrupt(Some(_)) => pods.iter_mut().for_each(|pod| pod.is_not_to_be_disrupted = false),
            Objection::NeverReady => nodes.for_each(|node| node.has_been_ready = true),
            Objection::LocalData(_) => {
                nodes.for_each(|node| node.imprint.holds_data = None);
                for pod in &mut *pods {
                    pod.host_path = None;
                }
                (*local_volumes, self.evidence.local_volumes) = (LocalVolumes::default(), None);
            }
            Objection::WorkloadBusy(_) | Objection::RepeatedHang(_) => self.evidence.earlier = None,
            Objection::Outage(_) => self.outages = Outages::default(),
            Objection::NoPeer => *has_peer = true,
            Objection::NoAction | Objection::NoActionLeft => return false,
        }
        self.evidence.pods = None;
        true
    }
}
