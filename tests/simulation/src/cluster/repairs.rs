//! The stack's real repair, with the simulated table as its books and the machines as its EC2.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    error::Error,
    sync::{Mutex, MutexGuard},
};

use futures::FutureExt;
use rollcall_core::{
    InstanceId, Observation, Record, Span, Time,
    api::{FreshZones, Pause, RepairRefusal, RepairReply, RepairRequest},
    console::Console,
    repair::{Attempt, Books, Budget, CallOutcome, Desk, Method, Repairer, Sweeps, Target},
    sweep::{Shift, reader::FleetError},
};

use super::{
    CLUSTER, Change, Cluster, MachineId, ec2,
    machines::{Flaw, Power, ZONES, machine_named},
    stack::parse,
};
use crate::{Reached, Sabotage};

impl Cluster {
    pub(super) fn repair_for_agent(&mut self, mut request: RepairRequest) -> RepairReply {
        request.takes.take_if(|_| self.is_sabotaged(Sabotage::DropTakings));
        request.pool.take_if(|_| self.is_sabotaged(Sabotage::DropPoolBudgets));
        let id = (!request.dry_run).then(|| machine_named(&request.id));
        let taking = id.filter(|&id| self.machines[id].power == Power::Running).map(|id| self.taking(id, &request));
        let reply = self.repair(&request);
        if let Some(taking) = taking.filter(|_| reply.refused.is_none()) {
            self.check_taking(taking);
        }
        reply
    }

    fn reboot(&mut self, id: MachineId) {
        self.coverage.count(Reached::MachineRebooted);
        self.change(id, Change::Reboot);
        let machine = &mut self.machines[id];
        if !machine.traits.is_incurable {
            (machine.is_hung, machine.is_well) = (false, true);
        }
        let boot = self.dice.seconds(20..=55);
        self.schedule(boot, id, Change::Resume);
    }

    fn repair(&mut self, request: &RepairRequest) -> RepairReply {
        let policy = self.stack.policy.clone();
        let reply = policy.answer_at_once(CLUSTER, request).unwrap_or_else(|| {
            let (aws, id) = (&Aws(Mutex::new(self)), &parse(&request.id));
            let desk = Desk { books: aws, ec2: aws, policy: &policy, reads_shifts: true, cluster: CLUSTER };
            let attempt = Attempt { desk, id, caller: None, request };
            let Ok(reply) = attempt.run().now_or_never().expect("nothing here waits");
            reply
        });
        match reply.refused {
            Some(RepairRefusal::OverBudget) => self.coverage.count(Reached::RepairOverBudget),
            Some(_) => self.coverage.count(Reached::RepairRefusedByGuard),
            None => {}
        }
        reply
    }

    pub(super) fn ask_repair_by_hand(&mut self, id: MachineId) {
        self.repair(&RepairRequest::new(self.machines[id].id.as_str()));
    }

    pub fn pause(&mut self, length: Span) {
        let (by, reason) = ("on call".to_owned(), String::new());
        self.stack.budget.set_pause(Some(Pause { since: self.now, until: self.now + length, by, reason }));
    }

    /// The machines that the stack has terminated.
    pub fn repaired(&self) -> Vec<MachineId> {
        self.stack.terminations.iter().map(|&(_, id)| id).collect()
    }

    fn target(&self, id: MachineId) -> Target {
        let machine = &self.machines[id];
        let mut target = Target {
            suspended: Vec::from_iter((machine.traits.flaw == Some(Flaw::GroupSuspended)).then(|| "Launch".to_owned())),
            launched_at: Some(machine.launched_at),
            zone: Some(ZONES[machine.traits.zone].to_owned()),
            zone_id: Some(ec2::zone_id(machine.traits.zone)),
            ..Target::new(machine.power.state(), machine.tags())
        };
        match self.sabotage {
            Some(Sabotage::ClaimOwnership) => target.owner = Some(CLUSTER.to_owned()),
            Some(Sabotage::ClaimReplacements) => target.has_replacement = true,
            Some(Sabotage::HideSuspensions) => target.suspended.clear(),
            Some(Sabotage::BackdateLaunches) => target.launched_at = Some(self.now - Span::hours(1)),
            Some(Sabotage::HideStops) if machine.power == Power::Stopped => target.state = Power::Running.state(),
            _ => {}
        }
        target
    }
}

struct Aws<'a>(Mutex<&'a mut Cluster>);

impl<'a> Aws<'a> {
    fn cluster(&self) -> MutexGuard<'_, &'a mut Cluster> {
        self.0.lock().expect("nothing panics while holding the cluster")
    }
}

impl Books for Aws<'_> {
    type Error = Infallible;

    fn now(&self) -> Time {
        self.cluster().now
    }

    async fn records(&self, ids: &[InstanceId]) -> Result<BTreeMap<InstanceId, Record>, Infallible> {
        let table = &self.cluster().stack.table;
        Ok(ids.iter().filter_map(|id| Some((id.clone(), table.get(id)?.entry.record.clone()))).collect())
    }

    async fn sweeps(&self) -> Result<Sweeps, Infallible> {
        let cluster = self.cluster();
        let mut freshness = cluster.freshness();
        freshness.stale &= !cluster.is_sabotaged(Sabotage::RepairWhileStale);
        let is_breaker_open =
            !cluster.stack.ledger.breaker.is_empty() && !cluster.is_sabotaged(Sabotage::RepairPastBreaker);
        Ok(Sweeps { freshness, fresh_zones: FreshZones::default(), is_breaker_open })
    }

    async fn budget(&self, _: &str) -> Result<Budget, Infallible> {
        Ok(self.cluster().stack.budget.clone())
    }

    async fn change_budget<T>(&self, _: &str, change: impl Fn(&mut Budget) -> T) -> Result<T, Infallible> {
        let is_forgotten = self.cluster().is_sabotaged(Sabotage::ForgetBudget);
        let mut budget = if is_forgotten { Budget::default() } else { self.cluster().stack.budget.clone() };
        let outcome = change(&mut budget);
        self.cluster().stack.budget = budget;
        Ok(outcome)
    }

    async fn merge(&self, id: &InstanceId, observation: Observation) -> Result<(), Infallible> {
        let now = self.now();
        self.cluster().stack.write(id, &[observation.into()], now);
        Ok(())
    }

    async fn save_console(&self, id: &InstanceId, _: Console) -> Result<(), Infallible> {
        panic!("no machine prints anything here, yet {id} has");
    }

    fn log(&self, what: &str, cause: &(dyn Error + 'static)) {
        panic!("no call fails here, yet {what}: {cause}");
    }
}

impl Repairer for Aws<'_> {
    async fn describe(&self, ids: &[InstanceId]) -> Result<BTreeMap<InstanceId, Target>, FleetError> {
        let cluster = self.cluster();
        let listed =
            ids.iter().map(|id| &cluster.machines[machine_named(id.as_str())]).filter(|it| cluster.is_listed(it));
        Ok(listed.map(|machine| (machine.id.clone(), cluster.target(machine.serial))).collect())
    }

    async fn console_output(&self, _: &InstanceId) -> Result<String, FleetError> {
        Ok(String::new())
    }

    async fn active_shifts(&self) -> Result<Vec<Shift>, FleetError> {
        let cluster = self.cluster();
        Ok(if cluster.is_sabotaged(Sabotage::RepairInShifts) { Vec::new() } else { cluster.shifts() })
    }

    async fn call(&self, id: &InstanceId, method: Method, dry_run: bool) -> CallOutcome {
        let (mut cluster, id) = (self.cluster(), machine_named(id.as_str()));
        match method {
            _ if dry_run => {}
            Method::Reboot => {
                cluster.check_call(id, method);
                cluster.reboot(id);
            }
            _ if cluster.machines[id].traits.flaw == Some(Flaw::Protected) => return CallOutcome::Protected,
            Method::CutPower | Method::ShutDown => {
                let now = cluster.now;
                cluster.stack.terminations.push((now, id));
                cluster.check_call(id, method);
                cluster.coverage.count(Reached::MachineRepaired);
                cluster.change(id, Change::ShutDown);
                cluster.schedule(Span::seconds(5), id, Change::Terminate);
            }
        }
        CallOutcome::Accepted
    }
}
