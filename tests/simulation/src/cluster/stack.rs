//! Rollcall as the agent hears it: a little late, and sometimes wrong. Repair has its real guards.

use rollcall_agent::replica::{Failure, Reply, RollcallRequest};
use rollcall_core::{
    Answer, Check as StatusCheck, Facts, Reason, Span, State, Time,
    api::{
        AnswersReply, ChangesReply, FreshZones, Freshness, MarkAnswer, MarksReply, RepairRefusal, RepairReply,
        StatusReply,
    },
    repair::{Budget, Policy, Surroundings, Target},
};

use super::{
    CLUSTER, Change, Cluster, Fault, MachineId,
    machines::{Machine, Power, ZONES},
};
use crate::{Reached, Sabotage};

pub(super) struct Stack {
    records: Vec<Record>,
    /// A cursor is an index into it. Those before `expired_below` are refused.
    feed: Vec<MachineId>,
    expired_below: usize,
    policy: Policy,
    budget: Budget,
    pub terminations: Vec<(Time, MachineId)>,
}

#[derive(Clone, Copy)]
struct Record {
    power: Power,
    since: Time,
    has_failed_check: bool,
    is_marked: bool,
    lie: Option<Change>,
    deaf_until: Time,
}

impl Stack {
    pub fn new(repairs_per_hour: u32) -> Self {
        let policy = Policy::new(vec![CLUSTER.to_owned()], repairs_per_hour);
        Self {
            records: Vec::new(),
            feed: Vec::new(),
            expired_below: 0,
            policy,
            budget: Budget::default(),
            terminations: Vec::new(),
        }
    }
}

fn state(power: Power) -> State {
    State::new(match power {
        Power::Running => "running",
        Power::Stopping => "stopping",
        Power::Stopped => "stopped",
        Power::ShuttingDown => "shutting-down",
        Power::Terminated => "terminated",
    })
}

pub(super) fn machine_named(id: &str) -> MachineId {
    usize::from_str_radix(id.trim_start_matches("i-"), 16).expect("the agent names only the cluster's instances")
}

impl Cluster {
    pub(super) fn announce(&mut self, id: MachineId) {
        let Machine { power, powered_at, has_failed_check, .. } = self.machines[id];
        let since = Time::from_millis(powered_at.millis() / 1000 * 1000);
        let new = Record { power, since, has_failed_check, is_marked: false, lie: None, deaf_until: since };
        match self.stack.records.get_mut(id) {
            None => self.stack.records.push(new),
            Some(record) if self.now < record.deaf_until => return,
            Some(record) => *record = Record { is_marked: record.is_marked, lie: record.lie, ..new },
        }
        self.stack.feed.push(id);
    }

    pub(super) fn tell_stack(&mut self, id: MachineId, change: Change) {
        let record = &mut self.stack.records[id];
        match change {
            Change::LoseEvents(span) => {
                record.deaf_until = self.now + span;
                return self.schedule(span, id, Change::Announce);
            }
            Change::Forge | Change::Forget => record.lie = Some(change),
            // `terminated` is final, so only a table restored from a backup takes it back.
            Change::Correct => (record.lie, self.stack.expired_below) = (None, self.stack.feed.len() + 1),
            _ => return self.announce(id),
        }
        self.stack.feed.push(id);
    }

    pub(super) fn facts(&self, id: MachineId) -> Facts {
        let (record, traits) = (self.stack.records[id], self.machines[id].traits);
        let power = match record.lie {
            Some(Change::Forget) => return Facts::default(),
            Some(_) => Power::Terminated,
            None => record.power,
        };
        let reason = match power {
            Power::Terminated => Reason::Terminated,
            Power::ShuttingDown => Reason::ShuttingDown,
            _ if record.is_marked => Reason::Marked,
            _ => Reason::Present,
        };
        Facts {
            has_instance: Some(reason == Reason::Present),
            exists: Some(power != Power::Terminated),
            reason,
            state: Some(state(power)),
            group: Some("workers".to_owned()),
            zone: Some(ZONES[traits.zone].to_owned()),
            clusters: Some(vec![CLUSTER.to_owned()]),
            gone_at: (power == Power::Terminated).then_some(record.since),
            stopped_at: (power == Power::Stopped).then_some(record.since),
            hibernation: Some(traits.hibernates && !self.is_sabotaged(Sabotage::HideHibernation)),
            failed_checks: Some(Vec::from_iter(record.has_failed_check.then_some(StatusCheck::System))),
            ..Facts::default()
        }
    }

    fn answer(&self, id: MachineId) -> Answer {
        let instance_id = Some(self.machines[id].id.clone());
        Answer { id: String::new(), instance_id, facts: self.facts(id), changed_at: Some(self.stack.records[id].since) }
    }

    pub(super) fn answer_rollcall(&mut self, request: RollcallRequest) -> Result<Reply, Failure> {
        let stale = self.faults.has(Fault::ZonesStale) && !self.is_sabotaged(Sabotage::ClaimFreshZones);
        let (freshness, fresh_zones) = (Freshness { swept_at: Some(self.now), stale }, FreshZones::default());
        Ok(match request {
            RollcallRequest::Status => Reply::Status(Box::new(status(freshness))),
            RollcallRequest::Changes(query) => {
                let end = self.stack.feed.len();
                let start = query.cursor.map_or(end, |cursor| cursor.parse().expect("a cursor of this feed"));
                if start < self.stack.expired_below {
                    return Err(Failure::Overtaken);
                }
                let answers = self.stack.feed[start..].iter().map(|&id| self.answer(id)).collect();
                Reply::Changes(ChangesReply { answers, cursor: end.to_string(), more: false, freshness, fresh_zones })
            }
            RollcallRequest::Answers(ids) => {
                let answers = ids.iter().map(|id| self.answer(machine_named(id))).collect();
                Reply::Answers(AnswersReply { answers, freshness, fresh_zones })
            }
            RollcallRequest::Mark(request) => {
                let mark = |id: &String| {
                    self.stack.records[machine_named(id)].is_marked = true;
                    self.stack.feed.push(machine_named(id));
                    MarkAnswer { answer: self.answer(machine_named(id)), already_marked: false, refused: None }
                };
                Reply::Marks(MarksReply { answers: request.ids.iter().map(mark).collect(), freshness, fresh_zones })
            }
            RollcallRequest::Namesakes(_) => Reply::Namesakes(Vec::new()),
            RollcallRequest::Notes(_) if self.faults.has(Fault::NotesRefused) => {
                return Err(Failure::Refused("403".to_owned()));
            }
            RollcallRequest::Notes(request) => {
                self.journal.iter_mut().for_each(|journal| journal.notes.extend(request.notes.iter().cloned()));
                Reply::Done
            }
            RollcallRequest::Repair(request) if request.is_probe() => Reply::Repair(RepairReply::allowed()),
            RollcallRequest::Repair(request) => Reply::Repair(match self.repair(machine_named(&request.id)) {
                Ok(()) => RepairReply::terminated("EC2 accepted the call."),
                Err(refusal) => {
                    self.coverage.add(Reached::RepairOverBudget, (refusal == RepairRefusal::OverBudget).into());
                    RepairReply::refused(refusal)
                }
            }),
        })
    }

    fn repair(&mut self, id: MachineId) -> Result<(), RepairRefusal> {
        let (machine, now) = (&self.machines[id], self.now);
        let mut target = Target::new(state(machine.power), []);
        (target.owner, target.has_replacement) = (Some(CLUSTER.to_owned()), true);
        target.launched_at = Some(now - Span::hours(1));
        let mut surroundings = Surroundings::default();
        surroundings.is_zone_fresh = !self.faults.has(Fault::ZonesStale);
        (surroundings.is_zone_shifted, surroundings.is_breaker_open) = (false, false);
        surroundings.shutting_down_since = (machine.power == Power::ShuttingDown).then_some(machine.powered_at);
        if self.is_sabotaged(Sabotage::ForgetBudget) {
            self.stack.budget = Budget::default();
        }
        match self.stack.policy.check(CLUSTER, Some(&target), &surroundings, now) {
            Err(RepairRefusal::AlreadyLeaving) if self.stack.budget.holds(&machine.id, now) => return Ok(()),
            checked => checked?,
        }
        self.stack.budget.spend(&machine.id, self.stack.policy.per_hour, now)?;
        self.stack.terminations.push((now, id));
        self.check_budget(id);
        self.coverage.count(Reached::MachineRepaired);
        self.change(id, Change::ShutDown);
        self.schedule(Span::seconds(5), id, Change::Terminate);
        Ok(())
    }

    /// The machines that the stack has terminated.
    pub fn repaired(&self) -> Vec<MachineId> {
        self.stack.terminations.iter().map(|&(_, id)| id).collect()
    }
}

fn status(freshness: Freshness) -> StatusReply {
    let reply = serde_json::json!({"swept_at": freshness.swept_at, "stale": freshness.stale, "breaker": [], "settings": {}, "region": "us-east-1"});
    serde_json::from_value(reply).expect("a status")
}
