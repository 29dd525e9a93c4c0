//! Carrying out one request.
//!
//! The order is what makes it safe: read, check, take a place in the budget, write the history, and only
//! then call EC2. A failure at any step stops the later ones. Saving the console output is no such step.

use super::{
    Books, Budget, CallOutcome, Desk, Method, Receipt, RepairRefusal, Repairer,
    situation::{Situation, Verdict},
};
use crate::{
    Cause, Clue, InstanceId, Observation, Record, Span,
    api::{RepairAction, RepairReply, RepairRequest},
    console::Console,
    history::Source,
    text::clip,
};

const MAX_WHY_CHARS: usize = 300;

/// EC2 forces a reboot after about four minutes, and a second would only interrupt the boot.
const REBOOT_TAKES: Span = Span::minutes(5);

/// One request, for one instance.
pub struct Attempt<'a, B, T> {
    pub desk: Desk<'a, B, T>,
    pub id: &'a InstanceId,
    pub caller: Option<&'a str>,
    pub request: &'a RepairRequest,
}

impl<B: Books, T: Repairer> Attempt<'_, B, T> {
    pub async fn run(&self) -> Result<RepairReply, B::Error> {
        let Desk { books, cluster, .. } = self.desk;
        let situation = self.desk.situations(std::slice::from_ref(self.id)).await?.remove(0);
        let verdict = self.decide(&situation).await?;
        match verdict {
            _ if self.request.dry_run => {}
            // An ID that is nobody's gets no record, or made-up ones could fill the table.
            Ok(()) | Err(RepairRefusal::UnknownInstance | RepairRefusal::WorkloadBusy) => {}
            Err(RepairRefusal::Ec2Failed) if situation.record.is_none() => {}
            Err(refusal) => books.merge(self.id, self.asked(Some(refusal))).await?,
        }
        let Err(refusal) = verdict else { return Ok(RepairReply::granted(self.request)) };
        let mut reply = RepairReply::refused(refusal);
        if refusal == RepairRefusal::WorkloadBusy {
            reply.earlier = books.budget(cluster).await?.others(self.id, books.now()).collect();
        } else if refusal == RepairRefusal::Paused
            && let Some(pause) = books.budget(cluster).await?.pause(books.now())
        {
            reply.message = format!("The cluster's repairs are {}.", pause.in_words());
        }
        Ok(reply)
    }

    async fn decide(&self, situation: &Situation) -> Result<Verdict, B::Error> {
        let Self { desk: ref desk @ Desk { books, ec2, cluster, .. }, id, request, .. } = *self;
        let (now, is_reboot, record) = (books.now(), request.action == RepairAction::Reboot, situation.record.as_ref());
        let is_termination = !is_reboot && !request.reserve;
        let is_stuck_in_repair = matches!(&situation.target, Ok(Some(target)) if target.state.is_irreversible())
            && record.and_then(Record::cause) == Some(Cause::Repair);
        let is_rebooting = record.and_then(Record::rebooted_at).is_some_and(|at| now.since(at) < REBOOT_TAKES);
        let mut budget = books.budget(cluster).await?;
        Ok(match desk.check(request.action, situation) {
            // An earlier call took effect, though its reply may never have arrived.
            Err(RepairRefusal::AlreadyLeaving) if is_termination && budget.holds(id, now) => Ok(()),
            Err(refusal) => Err(refusal),
            Ok(()) if is_reboot && is_rebooting => Ok(()),
            Ok(()) if budget.pause(now).is_some() => Err(RepairRefusal::Paused),
            // It has been paid for. A few bad hosts would otherwise hold the budget for as long as they are stuck.
            Ok(()) if is_termination && is_stuck_in_repair => {
                desk.judge(&ec2.call(id, Method::CutPower, request.dry_run).await)
            }
            Ok(()) if request.dry_run => match self.spend(&mut budget) {
                Ok(_) => desk.judge(&ec2.call(id, self.method(), true).await),
                Err(refusal) => Err(refusal),
            },
            Ok(()) => {
                // Before the place is taken, so that a pause which comes meanwhile still holds.
                if !request.reserve && self.spend(&mut budget).is_ok() {
                    self.save_console().await;
                }
                self.pay_and_call().await?
            }
        })
    }

    fn spend(&self, budget: &mut Budget) -> Result<Receipt, RepairRefusal> {
        budget.spend(self.id, self.request, self.desk.policy.per_hour, self.desk.books.now())
    }

    async fn save_console(&self) {
        let Desk { books, ec2, cluster, .. } = self.desk;
        let output = ec2.console_output(self.id).await;
        let output = output.inspect_err(|error| books.log("cannot read the console output", error)).unwrap_or_default();
        if let Some(console) = Console::new(cluster, &output, books.now())
            && let Err(error) = books.save_console(self.id, console).await
        {
            books.log("cannot save the console output", &error);
        }
    }

    fn method(&self) -> Method {
        match self.request.action {
            RepairAction::Reboot => Method::Reboot,
            RepairAction::Terminate if self.request.graceful => Method::ShutDown,
            RepairAction::Terminate => Method::CutPower,
        }
    }

    async fn pay_and_call(&self) -> Result<Verdict, B::Error> {
        let Self { desk: Desk { books, ec2, cluster, .. }, id, request, .. } = *self;
        let receipt = match books.change_budget(cluster, |budget| self.spend(budget)).await? {
            Ok(receipt) => receipt,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let at = books.now();
        books.merge(id, self.asked(None)).await?;
        let outcome = ec2.call(id, self.method(), request.reserve).await;
        match (&outcome, request.action) {
            (CallOutcome::Protected | CallOutcome::Denied | CallOutcome::NotFound, _) => {
                books.change_budget(cluster, |budget| budget.refund(&receipt)).await?;
            }
            _ if request.reserve => {}
            // Only one that is known to be accepted, since the next action is a termination.
            (CallOutcome::Accepted, RepairAction::Reboot) => books.merge(id, Observation::Rebooted { at }).await?,
            (CallOutcome::Accepted | CallOutcome::Uncertain(_), RepairAction::Terminate) => {
                let caller = self.caller.map(str::to_owned);
                let clue = Clue { at, source: Source::Mark, cause: Some(Cause::Repair), caller };
                // The caller must hear of the termination, even if its cause goes unrecorded.
                if let Err(error) = books.merge(id, Observation::Explained(clue)).await {
                    books.log("cannot record the repair as the cause", &error);
                }
            }
            _ => {}
        }
        Ok(self.desk.judge(&outcome))
    }

    fn asked(&self, refused: Option<RepairRefusal>) -> Observation {
        use RepairRefusal::{AlreadyLeaving, Ec2Failed, OtherCluster};
        // One cluster does not get to write in another's history.
        let may_be_foreign = matches!(refused, Some(OtherCluster | Ec2Failed | AlreadyLeaving));
        let why = Some(clip(self.request.why.trim(), MAX_WHY_CHARS)).filter(|why| !why.is_empty() && !may_be_foreign);
        let (action, is_reservation) = (self.request.action, self.request.reserve);
        Observation::RepairAsked {
            at: self.desk.books.now(),
            by: self.caller.map(str::to_owned),
            why,
            action,
            is_reservation,
            refused,
        }
    }
}
