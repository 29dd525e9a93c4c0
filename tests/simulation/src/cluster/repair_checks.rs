//! Holding each repair to the truth: the agent's request, the stack's call, and what the two take down.

use std::collections::BTreeSet;

use rollcall_core::{
    Span, Time,
    api::{RepairAction, RepairRequest},
    repair::Method,
};
use rollcall_recovery::{Details, Ignorable, Node, Pool, Readiness};

use super::{
    Cluster, Fault, MachineId,
    api::{Pod, Workload},
    checks::BLINDNESS,
    machines::{Flaw, Machine, Power},
};
use crate::{Check, Reached};

/// A read of the Lease can be this old when the stack is asked.
const LAST_WORD: Span = Span::seconds(8);

const TURN: Span = Span::minutes(10);
const HOUR: Span = Span::hours(1);

/// One request that the stack granted.
pub(super) struct Taking {
    at: Time,
    machine: MachineId,
    action: RepairAction,
    /// It only reserved a place, so that a drain could begin.
    is_reservation: bool,
    is_graceful: bool,
    /// The workloads that had run there, and those of them that have not been Ready since.
    workloads: Vec<usize>,
    unreplaced: Vec<usize>,
}

impl Cluster {
    fn pool(&self, id: MachineId) -> &Pool {
        let labels = [("pool".to_owned(), format!("pool-{}", self.machines[id].traits.pool))].into();
        let mut node = Node { details: Some(Box::new(Details { labels, conditions: Vec::new() })), ..Node::default() };
        self.setup.agent.policy.pools.classify(&mut node);
        self.setup.agent.policy.pools.of(&node)
    }

    fn pods_of(&self, id: MachineId) -> impl Iterator<Item = (&Pod, Workload)> {
        self.api.slots[self.machines[id].slot].pods.iter().map(|pod| (pod, self.api.workloads[pod.workload].spec))
    }

    fn takings_within(&self, span: Span) -> impl Iterator<Item = &Taking> {
        self.takings.iter().rev().take_while(move |taking| self.now.since(taking.at) < span)
    }

    pub(super) fn check_request(&mut self, id: MachineId, request: &RepairRequest) {
        let (machine, pool, now) = (&self.machines[id], self.pool(id), self.now);
        let (traits, heeds) = (machine.traits, |objection| !pool.ignore.contains(&objection));
        let wait = if machine.has_failed_check { pool.after.min(pool.after_failed_check) } else { pool.after };
        let wait = if self.is_urged(id) { Span::seconds(15) } else { wait };
        let is_renewing = now.since(machine.renewed_at) < wait && now.since(machine.resumed_at) > LAST_WORD;
        let runs = |is: fn(Workload) -> bool| self.pods_of(id).any(|(pod, spec)| pod.has_run && is(spec));
        // A kubelet that is alive can start a pod after the agent has looked.
        let is_kept = !request.graceful && !machine.has_failed_check && runs(|spec| spec.is_not_to_be_disrupted);
        let objects = traits.is_never_ready
            || traits.is_cordoned && heeds(Ignorable::Cordoned)
            || is_kept && heeds(Ignorable::DoNotDisrupt);
        let is_urged = self.is_urged(id);
        let says_no = traits.is_opted_out
            || traits.is_not_to_be_disrupted && heeds(Ignorable::DoNotDisrupt)
            || objects && !is_urged;
        let has_data = traits.has_local_volume || !request.reserve && runs(|spec| spec.has_host_path);
        let loses_data = has_data && request.action == RepairAction::Terminate && heeds(Ignorable::LocalData);
        let has_peer =
            self.machines.iter().any(|other| other.serial != id && now.since(other.renewed_at) <= Span::seconds(31));
        let is_outage = self.is_long_outage(|_| true)
            || self.is_long_outage(|it| it.traits.zone == traits.zone)
            || self.is_long_outage(|it| it.traits.pool == traits.pool);
        let is_undrained = self.pods_of(id).any(|(pod, spec)| pod.has_run && !pod.is_terminating && !spec.is_tolerant);
        let is_allowed = (pool.actions.contains(&request.action) || is_urged && pool.actions.is_empty())
            && !(request.graceful && !request.reserve && is_undrained);

        self.require(Check::NoRenewingNodeIsRepaired, request.graceful || !is_renewing, id);
        self.require(Check::OwnersLeaveIsKept, !says_no, id);
        self.require(Check::LocalDataIsKept, !loses_data, id);
        self.require(Check::DoubtStopsAction, has_peer && !is_outage || is_urged, id);
        self.require(Check::PoolsAreObeyed, is_allowed, id);
    }

    fn is_urged(&self, id: MachineId) -> bool {
        let node = self.api.node_of(&self.machines[id]).map(|node| &node.object);
        node.is_some_and(|node| node.urged_at >= node.machine.not_ready_since.max(Some(self.now - Span::minutes(15))))
    }

    fn is_long_outage(&self, is_in_scope: impl Fn(&Machine) -> bool) -> bool {
        let here = || self.machines.iter().filter(|it| is_in_scope(it));
        let is_lately = |at: Time| self.now.since(at) < BLINDNESS;
        // Machines that went lately may still be in a replica's count of the whole.
        let all = here().filter(|it| it.power != Power::Terminated || is_lately(it.powered_at.max(it.unheard_until)));
        let is_silent = |it: &&Machine| {
            let is_known_on = it.power == Power::Running && !is_lately(it.powered_at.max(it.unheard_until));
            self.api.node_of(it).filter(|_| is_known_on && !it.is_lied_about).is_some_and(|node| {
                node.object.readiness == Readiness::Unknown && node.object.machine.is_not_ready_for(BLINDNESS, self.now)
            })
        };
        let silent = here().filter(is_silent).count();
        silent >= 3 && silent * 5 > all.count()
    }

    /// For the stack's call to EC2, whoever asked for it.
    pub(super) fn check_call(&mut self, id: MachineId, method: Method) {
        let Machine { traits, power, launched_at, .. } = self.machines[id];
        let is_stopped = matches!(power, Power::Stopping | Power::Stopped);
        let is_young = self.now.since(launched_at) <= Span::minutes(10);
        let is_flawed = match traits.flaw {
            None | Some(Flaw::Young) => false,
            Some(Flaw::InNoGroup | Flaw::Protected) => method != Method::Reboot,
            Some(Flaw::OtherClusters | Flaw::GroupSuspended) => true,
        };
        self.require(Check::OwnersLeaveIsKept, !is_stopped && !is_young && !is_flawed, id);
        let is_doubtful =
            [Fault::ZonesStale, Fault::ZoneShifted(traits.zone)].into_iter().any(|it| self.faults.has(it));
        self.require(Check::DoubtStopsAction, !is_doubtful && self.stack.ledger.breaker.is_empty(), id);

        let terminated = self.stack.terminations.iter().filter(|(at, _)| self.now.since(*at) < HOUR).map(|&(_, id)| id);
        let machines: BTreeSet<_> =
            terminated.chain(self.takings_within(HOUR).map(|it| it.machine)).chain([id]).collect();
        self.require(Check::BudgetHolds, machines.len() <= self.setup.repairs_per_hour as usize, id);
    }

    pub(super) fn taking(&self, machine: MachineId, request: &RepairRequest) -> Taking {
        // A kubelet that is alive can start a pod after the agent has looked.
        let is_known = |pod: &Pod| !request.graceful || request.reserve && self.now.since(pod.bound_at) > BLINDNESS;
        let pods = self.pods_of(machine).filter(|(pod, _)| pod.has_run && is_known(pod));
        let workloads: Vec<_> = pods.map(|(pod, _)| pod.workload).collect();
        let RepairRequest { action, reserve: is_reservation, graceful: is_graceful, .. } = *request;
        Taking { at: self.now, machine, action, is_reservation, is_graceful, unreplaced: workloads.clone(), workloads }
    }

    pub(super) fn check_taking(&mut self, taking: Taking) {
        let (id, pool) = (taking.machine, self.pool(taking.machine));
        // The stack grants a repeated request again, and does nothing more.
        let is_repeat =
            |it: &Taking| (it.machine, it.action, it.is_reservation) == (id, taking.action, taking.is_reservation);
        if self.takings_within(Span::minutes(5)).any(is_repeat) {
            return;
        }
        let others = |span, is_counted: &dyn Fn(&Taking) -> bool| {
            let counted = self.takings_within(span).filter(|it| it.machine != id && is_counted(it));
            counted.map(|it| it.machine).collect::<BTreeSet<_>>().len()
        };
        let is_busy = |&workload: &usize| {
            others(TURN - Span::seconds(2), &|it| {
                self.api.siblings(workload).any(|sibling| it.unreplaced.contains(&sibling))
            }) >= self.setup.spare_pods
        };
        let is_out_of_turn = !self.machines[id].has_failed_check && taking.workloads.iter().any(is_busy);
        let is_third = |&workload: &usize| {
            self.api.workloads[workload].spec.is_poison && others(HOUR / 2, &|it| it.workloads.contains(&workload)) >= 2
        };
        let spreads_harm = taking.workloads.iter().any(is_third);
        let in_pool = others(HOUR, &|it| self.pool(it.machine).name == pool.name);
        let is_in_budget = pool.budget.as_ref().is_none_or(|budget| in_pool < budget.per_hour as usize);
        let is_reboot = |it: &&Taking| it.machine == id && it.action == RepairAction::Reboot && !it.is_reservation;
        let rebooted_for = self.takings.iter().find(is_reboot).map(|it| self.now.since(it.at));
        let is_next = match taking.action {
            RepairAction::Reboot => rebooted_for.is_none(),
            RepairAction::Terminate => {
                !pool.actions.contains(&RepairAction::Reboot) || rebooted_for >= Some(pool.escalate_after)
            }
        };

        self.require(Check::WorkloadsTakeTurns, !is_out_of_turn || self.is_urged(id), id);
        self.require(Check::HarmIsNotSpread, !spreads_harm || self.is_urged(id), id);
        self.require(Check::BudgetHolds, is_in_budget, id);
        self.require(Check::PoolsAreObeyed, is_next || self.is_urged(id), id);
        self.coverage.add(Reached::RebootEscalated, rebooted_for.is_some().into());
        self.coverage.add(Reached::DrainedMachineRepaired, (taking.is_graceful && !taking.is_reservation).into());
        self.coverage
            .add(Reached::HungMachineRepairedInCalm, (self.stack.is_forced && self.machines[id].is_hung).into());
        self.takings.push(taking);
    }

    pub(super) fn note_replacements(&mut self) {
        let mut takings = std::mem::take(&mut self.takings);
        for taking in takings.iter_mut().filter(|taking| !taking.unreplaced.is_empty()) {
            let machine = &self.machines[taking.machine];
            let is_back = machine.is_well && machine.is_kubelet_up && machine.power == Power::Running;
            let is_elsewhere = |workload: usize| {
                self.api.workloads[workload].bound_to != Some(machine.slot) || self.api.node_of(machine).is_none()
            };
            taking.unreplaced.retain(|&workload| !(self.is_ready(workload) && (is_back || is_elsewhere(workload))));
        }
        self.takings = takings;
    }

    /// Nothing that lasts forbids the repair of this hung machine.
    pub(super) fn is_repairable(&self, id: MachineId) -> bool {
        let (machine, pool) = (&self.machines[id], self.pool(id));
        let node = self.api.node_of(machine).map(|node| &node.object);
        let taken_with = |workload| {
            let has_sibling = |it: &&Taking| self.api.siblings(workload).any(|sibling| it.workloads.contains(&sibling));
            self.takings_within(HOUR).filter(has_sibling).count()
        };
        let is_harmless = |(pod, spec): (&Pod, Workload)| {
            !spec.has_host_path && !spec.is_not_to_be_disrupted && taken_with(pod.workload) < 2
        };
        // A replica that started later knows only by such a pod that the Node has been Ready.
        let was_chosen =
            |(pod, spec): (&Pod, Workload)| !spec.is_tolerant && Some(pod.bound_at) > node.map(|it| it.created_at);
        let (troubled, well): (Vec<_>, Vec<_>) =
            self.living.iter().map(|&it| &self.machines[it]).partition(|it| it.is_hung || !it.is_well);
        let request = RepairRequest { pool: pool.budget.clone(), ..RepairRequest::default() };
        machine.power == Power::Running
            && !machine.traits.may_forbid_repair()
            && machine.traits.flaw.is_none()
            && pool.actions.contains(&RepairAction::Terminate)
            && node.is_some_and(|node| node.imprint.holds_data.is_none())
            && self.pods_of(id).all(is_harmless)
            && self.pods_of(id).any(was_chosen)
            && troubled.len() < 3
            && well.iter().any(|it| self.api.node_of(it).is_some())
            && self.stack.budget.clone().spend(&machine.id, &request, self.setup.repairs_per_hour, self.now).is_ok()
    }
}
