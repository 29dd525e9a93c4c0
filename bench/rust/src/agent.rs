//! One real replica of the agent against the real service. Its cluster is the least that lets fences run.

use std::collections::BTreeMap;

use rollcall_agent::replica::{
    Config, Input, KubernetesRequest, Listing, NodeClaim, Output, Replica, Reply, RollcallRequest, Watched,
};
use rollcall_client::Client;
use rollcall_core::{Span, Time, Uptime, node::NodeSummary};
use rollcall_recovery::{
    Call, Failure, Lease, Levels, Node, Now, Outcome, Owner, Pod, PodPhase, Policy, Pools, Readiness,
};
use rollcall_testkit::{World, id};
use serde_json::json;

use crate::usage::Usage;

pub struct Agent<'a> {
    world: &'a World,
    client: Client,
    cluster: String,
    replica: Replica,
    started_at: Time,
    /// By name. No Lease is ever renewed, which matters only once an instance is shutting down.
    nodes: BTreeMap<String, Node>,
    /// A deleted one is made again on another Node, and is Ready from its `ready_changed_at`.
    pods: Vec<Pod>,
    pub usage: Usage,
    /// The part of `usage` that is notes.
    pub notes: Usage,
    /// The part that is records of recoveries.
    pub records: Usage,
}

impl<'a> Agent<'a> {
    /// An agent that has been running for a while, so that its start is not charged.
    pub async fn settled(world: &'a World, cluster: &str, nodes: impl Iterator<Item = usize>) -> Self {
        let config = Config {
            cluster: cluster.to_owned(),
            policy: Policy {
                levels: Levels { autoscaler: true, fence: true, ..Levels::default() },
                max_fencing: 10,
                pools: Pools::none(Span::minutes(3)),
            },
            autoscaler_namespace: String::new(),
        };
        let mut agent = Self {
            world,
            client: Client::new(world.api.url.parse().unwrap(), None).unwrap(),
            cluster: config.cluster.clone(),
            replica: Replica::new(config),
            started_at: world.now(),
            nodes: BTreeMap::new(),
            usage: Usage::default(),
            notes: Usage::default(),
            records: Usage::default(),
            pods: Vec::new(),
        };
        agent.take(Input::Nodes(Watched::ListingEnded));
        agent.take(Input::Attachments(Watched::ListingEnded));
        agent.take(Input::Removals(Watched::ListingEnded));
        nodes.for_each(|n| agent.gain_node(n));
        agent.tick().await;
        assert!(agent.replica.problems().is_empty(), "{:?}", agent.replica.problems());
        Self { usage: Usage::default(), ..agent }
    }

    pub fn gain_node(&mut self, n: usize) {
        let machine = NodeSummary { name: id(n), provider_id: id(n), ..NodeSummary::default() };
        let (instance, created_at) = (machine.instance_id(), self.world.now());
        self.show(Node { machine, instance, uid: id(n), created_at, readiness: Readiness::Ready, ..Node::default() });
    }

    /// Karpenter's reason costs a note and the autoscaler's word a mark, so this charges for both.
    pub async fn begin_losing_node(&mut self, n: usize) {
        let (deletion_began, disruption) = (Some(self.world.now()), Some("Underutilized".to_owned()));
        let claim = NodeClaim { node: id(n), provider_id: id(n), deletion_began, disruption, ..NodeClaim::default() };
        self.take(Input::NodeClaims(Watched::Changed(claim)));
        self.usage.charge(self.world, &self.world.mark(n).await);
    }

    /// Twenty pods, each of another workload.
    pub fn run_pods(&mut self, n: usize) {
        self.pods.extend((0..20).map(|number| {
            let (namespace, name) = ("production".to_owned(), format!("service-{number}"));
            let (api_version, kind) = ("apps/v1".to_owned(), "Deployment".to_owned());
            Pod {
                name: format!("{name}-7d9f8c6b5-x2k4p"),
                uid: format!("{number:036}"),
                kin: format!("app.kubernetes.io/instance={name},app.kubernetes.io/name={name}"),
                namespace: namespace.clone(),
                owner: Some(Owner { api_version, kind, namespace, name, uid: None }),
                node: id(n),
                phase: PodPhase::Running,
                is_ready: true,
                ..Pod::default()
            }
        }));
    }

    pub fn has_node(&self, n: usize) -> bool {
        self.nodes.contains_key(&id(n))
    }

    /// A second's pass, and all that follows from it.
    pub async fn tick(&mut self) {
        self.replica.pass(self.now());
        while let outputs = self.replica.outputs().collect::<Vec<_>>()
            && !outputs.is_empty()
        {
            for output in outputs {
                let input = match output {
                    Output::Kubernetes(ticket, request) => Input::Reply(ticket, self.answer(request)),
                    Output::Rollcall(ticket, request) => Input::Reply(ticket, Ok(self.ask(request).await)),
                    Output::Happened(_) => continue,
                };
                self.take(input);
            }
            self.replica.follow_up(self.now());
        }
    }

    fn now(&self) -> Now {
        Now { wall: self.world.now(), uptime: Uptime::START + self.world.now().since(self.started_at) }
    }

    fn take(&mut self, input: Input) {
        self.replica.take(input, self.now());
    }

    async fn ask(&mut self, request: RollcallRequest) -> Reply {
        let (client, cluster, is_note) = (&self.client, &self.cluster, matches!(request, RollcallRequest::Notes(_)));
        let is_record = matches!(&request, RollcallRequest::Record(request) if !request.recoveries.is_empty());
        let reply = rollcall_agent::shell::rollcall::carry(Ok(client), cluster, request).await.unwrap();
        let body = match &reply {
            Reply::Status(body) => json!(body),
            Reply::Changes(body) => json!(body),
            Reply::Answers(body) => json!(body),
            Reply::Recorded(body) => json!(body),
            _ => json!({"noted": 1}),
        };
        let mut cost = Usage::default();
        cost.charge(self.world, &body);
        self.usage += cost;
        if is_note {
            self.notes += cost;
        } else if is_record {
            self.records += cost;
        }
        reply
    }

    fn answer(&mut self, request: KubernetesRequest) -> Result<Reply, Failure> {
        let (name, call) = match request {
            KubernetesRequest::Review(_) => return Ok(Reply::Denied(Vec::new())),
            KubernetesRequest::Inquire(Listing::Of(node)) => return Ok(self.list(|pod| pod.node == node)),
            KubernetesRequest::Inquire(Listing::Matching(it)) => return Ok(self.list(|pod| pod.kin == it.selector)),
            KubernetesRequest::CreateEvent(_) => return Ok(Reply::Outcome(Outcome::Done)),
            KubernetesRequest::About(node, call) => (node.name().to_owned(), call),
        };
        let current = self.nodes.get(&name).cloned();
        let edited = match call {
            Call::ReadLease(_) => return Ok(Reply::Outcome(Outcome::Lease(current.map(|_| Lease::default())))),
            Call::ReadNode => return Ok(Reply::Outcome(Outcome::Node(current.map(Box::new)))),
            Call::ListPods => return Ok(self.list(|pod| pod.node == name)),
            Call::DeletePod(pod, _) => {
                self.replace(&pod);
                return Ok(Reply::Outcome(Outcome::Done));
            }
            Call::Patch(_, imprint) => {
                current.map(|node| Node { is_unschedulable: imprint.has_cordon, imprint, ..node })
            }
            Call::DeleteNode => current.map(|node| Node { deletion_began: Some(self.world.now()), ..node }),
            _ => return Ok(Reply::Outcome(Outcome::Done)),
        };
        self.show(edited.ok_or(Failure::Overtaken)?);
        Ok(Reply::Outcome(Outcome::Done))
    }

    fn list(&self, is_wanted: impl Fn(&Pod) -> bool) -> Reply {
        let as_of_now = |pod: &Pod| Pod { is_ready: pod.ready_changed_at <= Some(self.world.now()), ..pod.clone() };
        Reply::Outcome(Outcome::Pods(self.pods.iter().filter(|pod| is_wanted(pod)).map(as_of_now).collect()))
    }

    /// The replacements become Ready 3 seconds apart, since each change to a record is a write.
    fn replace(&mut self, deleted: &Pod) {
        let now = self.world.now();
        for (pod, place) in self.pods.iter_mut().zip(1..).filter(|(pod, _)| pod.uid == deleted.uid) {
            (pod.node, pod.created_at) = ("another".to_owned(), now);
            (pod.uid, pod.name) = (format!("{}+", pod.uid), format!("{}2", pod.name));
            pod.ready_changed_at = Some(now + Span::seconds(3 * place));
        }
    }

    fn show(&mut self, mut node: Node) {
        node.version.push('+');
        if node.deletion_began.is_some() && !node.imprint.is_held {
            self.nodes.remove(node.name());
            return self.take(Input::Nodes(Watched::Deleted(Box::new(node))));
        }
        self.take(Input::Nodes(Watched::Changed(Box::new(node.clone()))));
        self.nodes.insert(node.name().to_owned(), node);
    }
}
