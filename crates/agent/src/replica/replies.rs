//! Taking in the reply to each kind of request.

use super::{
    Deed, Failure, Happening, NodeObject, Replica, Reply, Ticket, Topic,
    emptying::Target,
    link::Errand,
    mismatch,
    reports::Report,
    requests::{NodeKey, Purpose, Task, Work},
    tracked::{TakingBack, Tracked},
};
use crate::{LeaseRead, Now, uptime::Uptime};

impl Replica {
    /// Returns whether it was news.
    pub(super) fn take_reply(&mut self, ticket: Ticket, reply: Result<Reply, Failure>, now: Now) -> bool {
        self.requests.redeem(&ticket);
        let at = now.instant();
        match ticket.purpose {
            Purpose::Node(key, Task::ReadLease) => return self.take_lease(&key, reply, ticket.sent_at, at),
            Purpose::Node(key, Task::Work { work, version }) => {
                self.with_node(&key, |replica, tracked| replica.take_work(tracked, work, &version, reply, now));
            }
            Purpose::Node(key, Task::Delete { round, uid }) => {
                self.with_node(&key, |replica, tracked| replica.take_delete(tracked, round, &uid, reply.err(), now));
            }
            Purpose::Review => self.health.take_review(reply, at),
            Purpose::Link(errand) => self.take_link_reply(errand, reply, now),
            Purpose::Notes(batch) => self.notes.take(batch, reply.err(), &mut self.requests, at),
            Purpose::RepairProbe => self.probe.take(reply, &mut self.health, at),
            Purpose::Event(letter) => {
                self.outbox.take(*letter, reply.err(), &mut self.requests, at);
                return false;
            }
        }
        true
    }

    /// Lends out a Node, unless another has taken its name.
    fn with_node(&mut self, key: &NodeKey, take: impl FnOnce(&mut Self, &mut Tracked)) {
        let mut nodes = std::mem::take(&mut self.nodes);
        if let Some(tracked) = nodes.get(key) {
            take(self, tracked);
            tracked.wake();
        }
        self.nodes = nodes;
    }

    fn take_link_reply(&mut self, errand: Errand, reply: Result<Reply, Failure>, now: Now) {
        let is_status = matches!(errand, Errand::Status);
        match reply {
            Ok(reply) => self.link.take(errand, reply, &mut self.nodes, &mut self.requests, now.instant()),
            Err(failure) => return self.link.take_failure(&errand, failure, &mut self.health, now.instant()),
        }
        self.health.report(Topic::Stack, mismatch::wrong_stack(&self.link, &self.nodes, now.wall));
        if let Some(status) = self.link.status().filter(|_| is_status) {
            self.policy.mark_lifetime = status.parsed_settings().leaving_grace;
        }
        if self.link.is_proven() {
            self.health.report(Topic::Rollcall, None);
        }
        let warning = mismatch::wrong_cluster(&self.link, &self.config.cluster);
        if let Some(warning) = warning.clone().filter(|_| warning != self.cluster_warning) {
            self.requests.tell(Happening::Warning(warning));
        }
        self.cluster_warning = warning;
    }

    /// Returns whether it was news. Most reads only add to a silence, or show a renewal that was expected.
    fn take_lease(&mut self, key: &NodeKey, reply: Result<Reply, Failure>, began: Uptime, ended: Uptime) -> bool {
        if !self.pulse.take(reply.is_ok(), began, ended) {
            let leases = self.nodes.by_name.values_mut().map(|tracked| &mut tracked.lease);
            leases.filter(|lease| lease.is_measuring()).for_each(crate::LeaseWatch::interrupt);
        }
        let Some(tracked) = self.nodes.get(key) else { return false };
        tracked.is_reading_lease = false;
        let (span_began, span_ended) = (began.since_start(), ended.since_start());
        match reply {
            Ok(Reply::Lease(Some(lease))) => tracked.lease.record_lease(lease, began, ended),
            Ok(_) if tracked.node.is_deleted => {
                tracked.lease.record(LeaseRead::DeletedWithNode, span_began, span_ended);
            }
            _ => tracked.lease.record(LeaseRead::Unreadable, span_began, span_ended),
        }
        self.outages.note_renewal(tracked.lease.renewed_after());
        let lease = &tracked.lease;
        let is_news = !lease.is_measuring() || lease.has_renewed() || tracked.node.is_deleted;
        if is_news {
            tracked.wake();
        }
        is_news || self.requests.is_crowded()
    }

    fn take_work(&mut self, tracked: &mut Tracked, work: Work, version: &str, reply: Result<Reply, Failure>, now: Now) {
        let (failure, at) = (reply.as_ref().err(), now.instant());
        tracked.worker.end(work, failure, at);
        self.log(tracked, work, failure);
        let has_written = matches!(failure, None | Some(Failure::Overtaken));
        match (work, reply) {
            (
                Work::ListPodsForRepair | Work::FindLocalVolume | Work::ConfirmForRepair | Work::Write(Deed::Repair),
                reply,
            ) => {
                self.take_repair_reply(tracked, work, reply, now);
            }
            (Work::ListPods, Ok(Reply::Pods(pods))) if tracked.node.fence.is_some() || tracked.node.is_deleted => {
                let aim = self.aim(tracked);
                tracked.emptying().take_pods(pods, aim, at);
                self.end_round_if_over(tracked, now);
            }
            (Work::ConfirmNode, Ok(Reply::Node(current))) => confirm(tracked, current.as_deref(), at),
            (Work::CloseRoom, _) => {
                tracked.emptying().round.iter_mut().for_each(|round| round.has_tried_closing = true);
            }
            (Work::Write(_) | Work::OpenRoom, reply) => {
                if has_written && tracked.object.version == version && !tracked.node.is_deleted {
                    tracked.worker.await_watch(work, at);
                }
                match reply.map(|_| work) {
                    Ok(Work::Write(Deed::DeleteNode | Deed::Finish)) => self.report_fenced(tracked, now),
                    Ok(Work::Write(Deed::Release | Deed::Unfence | Deed::RemoveLeaving))
                        if tracked.taking_back == TakingBack::UnderWay =>
                    {
                        tracked.taking_back = TakingBack::DoneAt(at);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    fn log(&mut self, tracked: &Tracked, work: Work, failure: Option<&Failure>) {
        let node = || tracked.name().to_owned();
        self.requests.tell(match (work, failure) {
            // A repair is counted once the stack has agreed to it.
            (_, Some(Failure::Overtaken)) | (Work::Write(Deed::Repair), None) => return,
            (Work::Write(deed), failure) => {
                Happening::Did { node: node(), deed, error: failure.map(Failure::to_string) }
            }
            (Work::ListPods, Some(failure)) => {
                Happening::Did { node: node(), deed: Deed::DeletePods, error: Some(failure.to_string()) }
            }
            (_, Some(failure)) => Happening::Warning(format!("Node {}: cannot {}: {failure}", node(), work.in_words())),
            (_, None) => return,
        });
    }

    fn take_delete(&mut self, tracked: &mut Tracked, round: u32, uid: &str, failure: Option<Failure>, now: Now) {
        if let Some(target) = tracked.emptying().take_delete(round, uid, failure) {
            tracked.progressed_at = now.instant();
            if let Target::Pod(pod, _) = target {
                self.report_pod(tracked, pod, now);
            }
        }
        self.end_round_if_over(tracked, now);
    }

    pub(super) fn end_round_if_over(&mut self, tracked: &mut Tracked, now: Now) {
        let (is_past_taint, was_emptied) = (tracked.is_past_taint(), tracked.emptying().emptied_at.is_some());
        let Some(round) = tracked.emptying().end_round(is_past_taint, now.instant()) else { return };
        let work = Work::Write(round.deed);
        tracked.worker.note(work, round.failure.as_ref(), now.instant());
        let is_first = !was_emptied && tracked.emptying().emptied_at.is_some();
        if round.frees_something || round.failure.is_some() || is_first {
            self.log(tracked, work, round.failure.as_ref());
        }
        if is_first && let Some(gone_at) = self.facts(tracked, now).and_then(|facts| facts.gone_at) {
            self.requests.tell(Happening::Freed(now.wall.since(gone_at)));
        }
        if tracked.node.is_deleted && round.deed == Deed::DeleteAttachments && round.failure.is_none() {
            self.report_fenced(tracked, now);
        }
    }

    fn report_fenced(&mut self, tracked: &mut Tracked, now: Now) {
        tracked.emptying().finish();
        self.report(tracked, &Report::Fenced, now);
    }
}

/// What was listed is the Node's own if the name is still that Node's, or nobody's.
fn confirm(tracked: &mut Tracked, current: Option<&NodeObject>, now: Uptime) {
    let known = &tracked.object;
    if current.is_none_or(|it| it.uid == known.uid && it.marks.phase() >= known.marks.phase() && !it.is_opted_out) {
        tracked.emptying().round.iter_mut().for_each(|round| round.is_confirmed = true);
    } else {
        tracked.emptying().round = None;
        tracked.worker.await_watch(Work::ConfirmNode, now);
    }
}
