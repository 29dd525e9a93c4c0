//! Handing each input to the part that it concerns.

use std::{collections::BTreeMap, mem};

use rollcall_core::{
    Uptime,
    api::{AnswersReply, ChangesReply, RecordReply, RepairRefusal, RepairReply},
};
use rollcall_recovery::{Call, Deed, Failure, MarkState, Node, Now, Outcome, Request, Subject};

use super::{
    case::Case,
    cluster::{self, Change},
    driver::Replica,
    health::Topic,
    link::Errand,
    messages::{Happening, Reply, Watched},
    mismatch,
    node_claim::NodeClaim,
    port::{Input, Purpose, Ticket},
    turn::Shared,
};

impl Replica {
    /// Returns whether it was news, to be followed up.
    pub fn take(&mut self, input: Input, now: Now) -> bool {
        let Shared { cluster, config, health, port, .. } = &mut self.shared;
        match input {
            Input::Nodes(change) => {
                port.tell(health.follow(Topic::Nodes, "Nodes", &change));
                let changes = cluster.take_node(change, &config.policy.pools, now.uptime);
                changes.into_iter().map(|change| self.take_node(change, now.uptime)).filter(|&is_news| is_news).count()
                    > 0
            }
            Input::Attachments(change) => {
                port.tell(health.follow(Topic::Attachments, "VolumeAttachments", &change));
                let case = cluster.take_attachment(change, now.uptime).and_then(|node| self.cases.get_mut(&node));
                case.map(|case| case.is_awake = true).is_some()
            }
            Input::Removals(change) => {
                port.tell(health.follow(Topic::Autoscaler, "the autoscaler's Events", &change));
                let (Watched::Listed(Some(removal)) | Watched::Changed(Some(removal))) = change else { return false };
                let latest = cluster.removals.entry(removal.node.clone()).or_insert(removal.at);
                *latest = removal.at.max(*latest);
                wake(&mut self.cases, &removal.node);
                true
            }
            Input::NodeClaims(change) => self.take_node_claim(change),
            Input::Reply(ticket, reply) => self.take_reply(ticket, reply, now),
        }
    }

    fn take_node(&mut self, Change { node, is_new, is_news }: Change, now: Uptime) -> bool {
        if is_new {
            self.cases.remove(node.name());
            node.instance.iter().for_each(|id| self.shared.link.follower.want(id));
        } else if !is_news && !self.cases.contains_key(node.name()) {
            return false;
        }
        let case = wake(&mut self.cases, node.name());
        case.evidence.observe(&node, now);
        // At once, so that no turn is taken in ignorance of a claim that the watch has shown.
        self.have_places_moved |= self.shared.places.set(node.name(), case.place(&node, now));
        true
    }

    /// NodeClaims only explain, so a replica that cannot watch them is still ready.
    fn take_node_claim(&mut self, change: Watched<NodeClaim>) -> bool {
        let Shared { cluster, notes, port, .. } = &mut self.shared;
        match change {
            Watched::Listed(claim) | Watched::Changed(claim) | Watched::Deleted(claim) => {
                let node = cluster.node(&claim.node).filter(|node| node.machine.provider_id == claim.provider_id);
                let Some(node) = node.filter(|_| claim.deletion_began.is_some()) else { return false };
                notes.add(node, &mut wake(&mut self.cases, node.name()).departure, claim.cause());
                return true;
            }
            Watched::ListingBegan => {}
            Watched::ListingEnded => self.is_without_node_claims = false,
            Watched::Broke(failure) => {
                let cause =
                    if failure == Failure::Overtaken { "the cluster has none".to_owned() } else { failure.to_string() };
                let notice = format!("cannot watch NodeClaims, so Karpenter's reasons are not read: {cause}");
                port.tell((!mem::replace(&mut self.is_without_node_claims, true)).then_some(Happening::Notice(notice)));
            }
        }
        false
    }

    fn take_reply(&mut self, ticket: Ticket, reply: Result<Reply, Failure>, now: Now) -> bool {
        let ((purpose, sent_at), at) = (self.shared.port.redeem(ticket), now.uptime);
        let Shared { cluster, health, notes, outbox, port, pulse, records, .. } = &mut self.shared;
        let is_lease =
            matches!(purpose, Purpose::Peer(_) | Purpose::Recovery(_, Request::Kubernetes(Call::ReadLease(_))));
        if is_lease && !pulse.take(reply.is_ok(), sent_at, at) {
            self.cases.values_mut().for_each(|case| case.evidence.interrupt_silence());
        }
        match purpose {
            Purpose::Recovery(node, request) => {
                return self.take_outcome(&node, request, reply.map(Reply::into_outcome), (sent_at, at));
            }
            Purpose::Peer(name) => {
                if let Ok(Reply::Outcome(Outcome::Lease(Some(lease)))) = reply {
                    pulse.take_peer(&name, lease, sent_at, at);
                }
                return false;
            }
            Purpose::Event(letter) => {
                if let (Subject::Node { name, uid }, 0) = (&letter.event.subject, letter.failures)
                    && cluster.node(name).is_some_and(|node| node.uid == *uid)
                {
                    let untried = &mut wake(&mut self.cases, name).evidence.untried_events;
                    *untried = untried.saturating_sub(1);
                }
                port.tell(outbox.take(letter, reply.err(), at));
            }
            Purpose::Review => health.take_review(reply, at),
            Purpose::RepairProbe => health.take_repair_probe(reply.map(Reply::into_outcome), at),
            Purpose::Notes(batch) => port.tell(notes.take(batch, reply.err(), at)),
            Purpose::Inquiry(inquiry) => {
                let pods = if let Ok(Reply::Outcome(Outcome::Pods(pods))) = &reply { Some(&pods[..]) } else { None };
                records.take_pods(inquiry, pods, sent_at, now);
                return false;
            }
            Purpose::Records(sent) => {
                port.tell(records.take(sent, reply.as_ref().err().cloned(), at));
                if let Ok(Reply::Recorded(RecordReply { open, .. })) = reply {
                    records.adopt(open).iter().for_each(|node| _ = wake(&mut self.cases, node));
                }
                return false;
            }
            Purpose::Link(errand) => self.take_link_reply(errand, reply, now),
        }
        true
    }

    /// `earlier` is the version that the request was made for.
    fn take_outcome(
        &mut self,
        earlier: &Node,
        request: Request,
        reply: Result<Outcome, Failure>,
        times: (Uptime, Uptime),
    ) -> bool {
        let (Shared { cluster, port, .. }, name, deed) = (&mut self.shared, earlier.name(), request.key().0);
        let did = |error| Happening::Did { node: name.to_owned(), deed, error };
        port.tell(match (&reply, deed) {
            // Pods are counted by the Node, and a repair once the stack has agreed to it.
            (Ok(_), Deed::CondemnPods | Deed::DeletePods)
            | (Err(Failure::Overtaken) | Ok(Outcome::Repair(RepairReply { terminated: false, rebooted: false, .. })), _)
            | (_, Deed::ReadLease | Deed::Rehearse)
            // That is how a disruption budget says no.
            | (Err(Failure::Transient(_)), Deed::Evict) => None,
            (reply, _) if deed.is_write() => Some(did(reply.as_ref().err().map(Failure::to_string))),
            (Err(failure), _) => {
                Some(Happening::Warning(format!("Node {name}: {} failed: {failure}", <&str>::from(deed))))
            }
            (Ok(_), _) => None,
        });
        if let (Ok(Outcome::Repair(reply)), Deed::Repair) = (&reply, deed) {
            let is_refused = reply.refused.is_some_and(|refusal| refusal != RepairRefusal::WorkloadBusy);
            let outcomes = [("terminated", reply.terminated), ("rebooted", reply.rebooted), ("refused", is_refused)];
            port.tell(outcomes.into_iter().find_map(|(outcome, holds)| holds.then_some(Happening::Repair(outcome))));
        }
        let node = cluster.node(name).filter(|node| cluster::is_same(node, earlier));
        let Some((node, case)) = node.zip(self.cases.get_mut(name)) else { return true };
        let has_succeeded = reply.is_ok();
        case.evidence.take(&request, (&earlier.version, node), reply, times);
        if let (Request::Kubernetes(Call::DeletePod(pod, _)), true) = (request, has_succeeded) {
            case.deleted_pods.push(*pod);
        }
        case.is_awake |= deed != Deed::ReadLease || case.awaits_lease(times.1);
        case.is_awake || port.is_crowded()
    }

    fn take_link_reply(&mut self, errand: Errand, reply: Result<Reply, Failure>, now: Now) {
        let Shared { cluster, config, health, link, port, .. } = &mut self.shared;
        let reply = match reply {
            Ok(reply) => reply,
            Err(failure) => {
                let problem = link.take_failure(errand, failure, now.uptime);
                return problem.into_iter().for_each(|problem| health.report(Topic::Rollcall, Some(problem)));
            }
        };
        match (&reply, errand) {
            (Reply::Changes(ChangesReply { answers, .. }) | Reply::Answers(AnswersReply { answers, .. }), _) => {
                for node in answers.iter().flat_map(|answer| cluster.naming(answer.instance_id.as_ref())) {
                    wake(&mut self.cases, node.name());
                }
            }
            (Reply::Marks(reply), Errand::Mark(at)) => {
                for marked in &reply.answers {
                    for node in cluster.naming(marked.answer.instance_id.as_ref()) {
                        let state = if marked.refused.is_some() { MarkState::Refused } else { MarkState::Stored };
                        wake(&mut self.cases, node.name()).evidence.mark = Some((at, state));
                        let error = marked.refused.map(|refusal| format!("refused: {refusal}"));
                        port.tell([Happening::Did { node: node.name().to_owned(), deed: Deed::Mark, error }]);
                    }
                }
            }
            _ => {}
        }
        link.take(errand, reply, now.uptime);
        health.report(Topic::Stack, mismatch::wrong_stack(link, cluster, now.wall));
        if link.is_proven() {
            health.report(Topic::Rollcall, None);
        }
        let warning = mismatch::wrong_cluster(link, &config.cluster);
        port.tell(warning.clone().filter(|_| warning != self.cluster_warning).map(Happening::Warning));
        self.cluster_warning = warning;
    }
}

fn wake<'a>(cases: &'a mut BTreeMap<String, Box<Case>>, node: &str) -> &'a mut Case {
    let case = cases.entry(node.to_owned()).or_default();
    case.is_awake = true;
    case
}
