//! The stack: the real merge, sweep plan and answers, over a table in memory.

use std::collections::BTreeMap;

use rollcall_agent::replica::{Reply, RollcallRequest};
use rollcall_core::{
    Answer, Facts, InstanceId, Observation, Settings, Span, Time,
    api::{
        AnswersReply, ChangesReply, FreshZones, Freshness, MarkAnswer, MarkRequest, MarksReply, RecordReply, Refusal,
        StatusReply,
    },
    chronicle::Chronicle,
    entry::{self, Effect, Guard, Proposal, Stored},
    repair::{Budget, Policy},
    schedule::is_stale,
    sweep::{self, Ledger, Progress, Survey},
};
use rollcall_recovery::{Failure, Outcome};

use super::{CLUSTER, Cluster, Fault, MachineId};
use crate::{Entries, Sabotage};

pub(super) struct Stack {
    pub table: BTreeMap<InstanceId, Stored>,
    /// A cursor is an index into it. Those before `expired_below` are refused.
    feed: Vec<InstanceId>,
    expired_below: usize,
    pub ledger: Ledger,
    /// An operator forces sweeps, as the manual says to when the dead keep the breaker open.
    pub is_forced: bool,
    swept_at: Time,
    clear_since: Option<Time>,
    pub policy: Policy,
    pub budget: Budget,
    pub terminations: Vec<(Time, MachineId)>,
    recoveries: Vec<Chronicle>,
}

impl Stack {
    pub fn new(repairs_per_hour: u32, now: Time) -> Self {
        Self {
            table: BTreeMap::new(),
            feed: Vec::new(),
            expired_below: 0,
            ledger: Ledger::default(),
            is_forced: false,
            swept_at: now,
            clear_since: Some(now - Span::hours(1)),
            policy: Policy::new(vec![CLUSTER.to_owned()], repairs_per_hour),
            budget: Budget::default(),
            terminations: Vec::new(),
            recoveries: Vec::new(),
        }
    }

    pub fn write(&mut self, id: &InstanceId, proposals: &[Proposal], now: Time) -> Vec<Effect> {
        let earlier = self.table.get(id);
        let applied = entry::apply(earlier, proposals, now, Settings::default().tombstone_ttl);
        if let Some(stored) = applied.write {
            let is_news = earlier.is_none_or(|earlier| earlier.entry.changed_at != stored.entry.changed_at);
            self.feed.extend(is_news.then(|| id.clone()));
            self.table.insert(id.clone(), stored);
        }
        applied.effects
    }

    fn record(&mut self, accounts: Vec<Chronicle>) -> RecordReply {
        let open = self.recoveries.iter().filter(|it| accounts.is_empty() && it.ended_at.is_none()).cloned().collect();
        let recorded = accounts.len();
        for account in accounts {
            match self.recoveries.iter_mut().find(|it| it.instance == account.instance && it.covers(&account)) {
                Some(record) => record.merge(account),
                None => self.recoveries.push(account),
            }
        }
        RecordReply { recorded, open }
    }

    fn reconcile(&mut self, ledger: &mut Ledger, entries: &Entries, survey: &Survey, now: Time) {
        let settings = Settings::default();
        let plan =
            sweep::plan(&ledger.begin(now, settings.reconcile_interval, self.is_forced), entries, survey, &settings);
        for steps in [&plan.urgent, &plan.routine].into_iter().flat_map(|all| all.chunk_by(|a, b| a.0 == b.0)) {
            self.write(&steps[0].0, &steps.iter().map(|step| step.1.clone()).collect::<Vec<_>>(), now);
        }
        sweep::end(ledger, &plan, Progress { read_every_record: true, stored_urgent: true, stored_routine: true }, now);
    }
}

impl Cluster {
    pub(super) fn run_sweeps(&mut self) {
        let now = self.now;
        if now.since(self.stack.swept_at) < Settings::default().reconcile_interval || self.faults.has(Fault::ZonesStale)
        {
            return;
        }
        let is_empty = self.faults.has(Fault::ListingEmpty);
        let mut survey = self.survey(self.machines.iter().filter(|machine| !is_empty && self.is_listed(machine)));
        let read = self.stack.table.iter().filter(|(id, it)| it.entry.record.is_live() || survey.has_seen(id));
        let entries: Entries = read.map(|(id, stored)| (id.clone(), stored.entry.clone())).collect();
        survey.denied = entries.keys().filter(|id| !survey.has_seen(id)).cloned().collect();

        let mut ledger = std::mem::take(&mut self.stack.ledger);
        self.stack.reconcile(&mut ledger, &entries, &survey, now);
        let is_clear = ledger.breaker.is_empty() && self.shifts().is_empty();
        self.stack.clear_since = self.stack.clear_since.or(Some(now)).filter(|_| is_clear);
        (self.stack.ledger, self.stack.swept_at) = (ledger, now);
    }

    /// Gives the table what a sweep before the machine joined would have.
    pub(super) fn introduce(&mut self, id: MachineId) {
        let survey = self.survey([&self.machines[id]].into_iter());
        self.stack.reconcile(&mut Ledger::default(), &Entries::new(), &survey, self.now);
    }

    pub(super) fn forget(&mut self, id: MachineId) {
        self.machines[id].is_denied = true;
        self.stack.table.remove(&self.machines[id].id);
        self.stack.feed.push(self.machines[id].id.clone());
    }

    /// `terminated` is final, so only a table restored from a backup takes it back.
    pub(super) fn correct(&mut self, id: MachineId) {
        self.forget(id);
        (self.machines[id].is_denied, self.stack.expired_below) = (false, self.stack.feed.len());
        self.introduce(id);
        self.announce(id);
    }

    /// What the table says of a machine.
    pub fn facts(&self, id: MachineId) -> Facts {
        self.answer(&self.machines[id].id).facts
    }

    pub fn recoveries(&self, id: MachineId) -> Vec<&Chronicle> {
        self.stack.recoveries.iter().filter(|it| it.instance == self.machines[id].id).collect()
    }

    /// A machine's history in the table, as JSON.
    pub fn history(&self, id: MachineId) -> String {
        serde_json::json!(self.stack.table[&self.machines[id].id].history.clone().into_moments()).to_string()
    }

    fn answer(&self, id: &InstanceId) -> Answer {
        let entry = self.stack.table.get(id).map(|stored| &stored.entry);
        self.answer_view(Answer::new(String::new(), id.clone(), entry, self.now))
    }

    pub(super) fn freshness(&self) -> Freshness {
        let failing_for = if self.faults.has(Fault::ZonesStale) { Span::minutes(6) } else { Span::ZERO };
        let swept_at = Some(self.stack.swept_at - failing_for);
        Freshness { swept_at, stale: is_stale(swept_at, self.now, Settings::default().reconcile_interval) }
    }

    pub(super) fn answer_rollcall(&mut self, request: RollcallRequest) -> Result<Reply, Failure> {
        let (mut freshness, fresh_zones) = (self.freshness(), FreshZones::default());
        freshness.stale &= !self.is_sabotaged(Sabotage::ClaimFreshZones);
        Ok(match request {
            RollcallRequest::Status => Reply::Status(Box::new(self.status(freshness))),
            RollcallRequest::Changes(query) => {
                let end = self.stack.feed.len();
                let start = query.cursor.map_or(end, |cursor| cursor.parse().expect("a cursor of this feed"));
                if start < self.stack.expired_below {
                    return Err(Failure::Overtaken);
                }
                let answers = self.stack.feed[start..].iter().map(|id| self.answer(id)).collect();
                Reply::Changes(ChangesReply { answers, cursor: end.to_string(), more: false, freshness, fresh_zones })
            }
            RollcallRequest::Answers(ids) => {
                let answers = ids.iter().map(|id| self.answer(&parse(id))).collect();
                Reply::Answers(AnswersReply { answers, freshness, fresh_zones })
            }
            RollcallRequest::Mark(request) => {
                let answers = request.ids.iter().map(|id| self.mark(&parse(id), &request)).collect();
                Reply::Marks(MarksReply { answers, freshness, fresh_zones })
            }
            RollcallRequest::Namesakes(_) => Reply::Outcome(Outcome::Namesakes(Vec::new())),
            RollcallRequest::Notes(_) | RollcallRequest::Record(_) if self.faults.has(Fault::NotesRefused) => {
                return Err(Failure::Refused("403".to_owned()));
            }
            RollcallRequest::Notes(request) => {
                self.journal.iter_mut().for_each(|journal| journal.notes.extend(request.notes.iter().cloned()));
                Reply::Outcome(Outcome::Done)
            }
            RollcallRequest::Record(request) => Reply::Recorded(self.stack.record(request.recoveries)),
            RollcallRequest::Repair(request) => Reply::Outcome(Outcome::Repair(self.repair_for_agent(request))),
        })
    }

    fn mark(&mut self, id: &InstanceId, MarkRequest { by, age_seconds, .. }: &MarkRequest) -> MarkAnswer {
        let observation = Observation::LateMark { at: self.now - Span::seconds(*age_seconds), by: by.clone() };
        let proposal = Proposal { observation, guard: Some(Guard::Cluster(CLUSTER.to_owned())) };
        let is_refused = self.stack.write(id, &[proposal], self.now) == [Effect::Refused];
        MarkAnswer {
            answer: self.answer(id),
            already_marked: false,
            refused: is_refused.then_some(Refusal::OtherCluster),
        }
    }

    fn status(&self, Freshness { swept_at, stale }: Freshness) -> StatusReply {
        let reply = serde_json::json!({
            "swept_at": swept_at, "stale": stale, "clear_since": self.stack.clear_since, "region": "us-east-1",
            "shifts": self.shifts(), "breaker": self.stack.ledger.breaker, "settings": {},
        });
        serde_json::from_value(reply).expect("a status")
    }
}

pub(super) fn parse(id: &str) -> InstanceId {
    id.parse().expect("the agent sends only instance IDs")
}
