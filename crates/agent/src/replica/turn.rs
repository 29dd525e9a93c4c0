//! One Node's turn in a pass: reporting what the rules found, and starting what they call for.

use rollcall_core::Span;

use super::{
    Deed, KubernetesRequest, Marks, Readings, Replica,
    reports::Report,
    requests::{Purpose, Task, Urgency, Work},
    survey::Places,
    tracked::{Attention, TakingBack, Tracked},
};
use crate::{
    Action, Now,
    decide::{hold, lease::WATCHING_INTERVAL},
    uptime::Uptime,
};

const LEAVE_TO_OTHERS: Span = Span::minutes(1);

/// What the turns of one pass share.
pub(super) struct Pass {
    pub now: Now,
    /// Taking back the agent's own marks does not need this.
    pub may_act: bool,
    pub knows_other_nodes: bool,
    pub places: Places,
    pub peers_wanted: usize,
    pub is_awaiting_an_end: bool,
    pub readings: Readings,
}

pub(super) struct Turn<'a> {
    pub replica: &'a mut Replica,
    pub pass: &'a mut Pass,
    pub tracked: &'a mut Tracked,
}

impl Turn<'_> {
    pub fn now(&self) -> Uptime {
        self.pass.now.instant()
    }

    pub fn take(mut self) {
        if self.replica.is_stopping {
            return self.take_back(Marks { is_held: false, ..self.tracked.object.marks.clone() });
        }
        if self.replica.health.may_patch_nodes {
            self.take_back(self.tracked.object.marks.allowed_by(self.replica.config.levels));
        }
        self.tracked.attention = Attention::AtRest;
        let Some(plan) = self.plan() else { return self.watch_lease(false) };
        self.tracked.attention = plan.attention;

        if self.pass.may_act {
            for report in plan.decision.findings.iter().copied().map(Report::Finding).chain(plan.reports) {
                self.replica.report(self.tracked, &report, self.pass.now);
            }
        }
        self.hold(plan.hold);
        if plan.has_started {
            self.open_room();
        }
        if plan.decision.takes_slot && !self.reserve_place() {
            return self.watch_lease(true);
        }
        plan.decision.actions.into_iter().for_each(|action| self.act(action));
        self.repair(plan.repair);
        self.watch_lease(plan.is_worth_watching);
    }

    /// Takes off the marks that this replica will not look after. If they return at once, a replica with
    /// other levels is looking after them, as in a rollout.
    fn take_back(&mut self, allowed: Marks) {
        let (marks, now) = (&self.tracked.object.marks, self.now());
        match self.tracked.taking_back {
            TakingBack::DoneAt(at) if now.since(at) < LEAVE_TO_OTHERS => {}
            _ if allowed == *marks || self.tracked.node.is_deleted => self.tracked.taking_back = TakingBack::Unneeded,
            _ => {
                let deed = if allowed.leaving == marks.leaving { Deed::Release } else { Deed::RemoveLeaving };
                let is_fence = allowed.fence != marks.fence;
                self.tracked.taking_back = TakingBack::UnderWay;
                if is_fence { self.unfence(allowed) } else { self.write(deed, allowed) }
            }
        }
    }

    /// Returns whether the claim can be made. One that keeps failing must not keep the place from others.
    fn reserve_place(&mut self) -> bool {
        let may_claim = self.tracked.worker.may_start(Work::Write(Deed::Claim), self.now());
        self.pass.places.reserved += usize::from(may_claim);
        may_claim
    }

    fn hold(&mut self, step: Option<hold::Step>) {
        let holding = |is_held| Marks { is_held, ..self.tracked.object.marks.clone() };
        match step {
            Some(hold::Step::Release) => self.write(Deed::Release, holding(false)),
            Some(hold::Step::Hold) if self.pass.may_act => self.write(Deed::Hold, holding(true)),
            Some(hold::Step::AskRollcall) => self.act(Action::AskRollcall),
            _ => {}
        }
    }

    fn act(&mut self, action: Action) {
        let marks = || self.tracked.object.marks.clone();
        match (action, &self.tracked.id) {
            (Action::ReadLease, _) => self.read_lease(),
            (Action::Unfence, _) if self.tracked.is_stop() && !self.replica.config.levels.fence_stopped => {}
            (Action::Unfence, _) => self.unfence(Marks { fence: None, ..marks() }),
            (Action::RemoveLeaving, _) => {
                self.write(Deed::RemoveLeaving, Marks { leaving: None, has_leaving_signs: false, ..marks() });
            }
            (_, None) => {}
            _ if !self.pass.may_act => {}
            // An answer would only go stale while a step waits to be tried again.
            (Action::AskRollcall, _) if self.tracked.worker.is_between_tries(self.now()) => {}
            (Action::AskRollcall, Some(id)) => self.replica.link.ask_again(id, self.pass.now),
            (Action::Mark(at), Some(id)) => self.replica.link.mark(id.clone(), at),
            (Action::AddLeaving(leaving), _) => {
                self.write(Deed::AddLeaving, Marks { leaving: Some(leaving), has_leaving_signs: true, ..marks() });
            }
            (Action::NoteDisproof(is_disproved), _) => {
                self.write(Deed::NoteContradiction, Marks { is_disproved, ..marks() });
            }
            (Action::Advance(phase), _) => self.advance(phase),
            (Action::DeletePods, _) => self.empty(Deed::DeletePods),
            (Action::DeleteAttachments, _) => self.empty(Deed::DeleteAttachments),
            (Action::DeleteNode, _) => self.delete_node(),
        }
    }

    fn watch_lease(&mut self, is_worth_watching: bool) {
        let is_peer = self.pass.peers_wanted > 0 && self.tracked.is_ready();
        self.pass.peers_wanted -= usize::from(is_peer);
        let (lease, now) = (&self.tracked.lease, self.now());
        if !is_worth_watching && !is_peer {
            return self.tracked.forget_lease();
        }
        let is_due = is_peer && lease.is_older_than(WATCHING_INTERVAL, now)
            || is_worth_watching
                && (lease.is_due(now.since_start()) || lease.is_measuring() && self.replica.pulse.is_due(now));
        if is_due {
            self.read_lease();
        }
    }

    pub fn read_lease(&mut self) {
        if !self.tracked.is_reading_lease && self.has_room(self.urgency()) {
            self.tracked.is_reading_lease = true;
            self.replica.pulse.note_sent(self.now());
            self.send(Task::ReadLease, KubernetesRequest::ReadLease { node: self.tracked.name().to_owned() });
        }
    }

    pub fn write(&mut self, deed: Deed, to: Marks) {
        self.work(Work::Write(deed), |tracked| KubernetesRequest::Mark {
            node: tracked.name().to_owned(),
            from: Box::new(tracked.object.clone()),
            to,
        });
    }

    /// Starts the work if it may start now. Otherwise a later pass decides again.
    pub fn work(&mut self, work: Work, request: impl FnOnce(&Tracked) -> KubernetesRequest) {
        if let Some(task) = self.begin(work) {
            self.send(task, request(self.tracked));
        }
    }

    pub fn begin(&mut self, work: Work) -> Option<Task> {
        let urgency = if matches!(work, Work::Write(Deed::Release | Deed::Unfence | Deed::Claim)) {
            Urgency::Urgent
        } else {
            self.urgency()
        };
        (self.tracked.worker.may_start(work, self.now()) && self.has_room(urgency)).then(|| {
            self.tracked.worker.start(work);
            Task::Work { work, version: self.tracked.object.version.clone() }
        })
    }

    /// A Node that finds no room for its request tries again as soon as any reply has made some.
    pub fn has_room(&mut self, urgency: Urgency) -> bool {
        let has_room = self.replica.requests.has_room(urgency);
        if !has_room {
            self.tracked.wake();
        }
        has_room
    }

    pub fn send(&mut self, task: Task, request: KubernetesRequest) {
        self.replica.requests.kubernetes(Purpose::Node(self.tracked.key(), task), request, self.pass.now.instant());
    }

    pub fn urgency(&self) -> Urgency {
        if self.tracked.holds_place(self.now()) { Urgency::Urgent } else { Urgency::Routine }
    }
}
