//! The calls that change an instance, and the reads that go before them. Only the repair function may make them.

use aws_sdk_ec2::types;
use rollcall_core::{
    InstanceId, Span,
    repair::{CallOutcome, Method, Repairer, Target},
    sweep::{
        Shift,
        reader::{self, Call, FleetError, InstanceQuery},
    },
};

use crate::{AwsFleet, instances};

/// API Gateway waits 29 seconds for the reads, the call and the table together.
const TIME_TO_READ: Span = Span::seconds(6);
const TIME_TO_CALL: Span = Span::seconds(12);

impl Repairer for AwsFleet {
    async fn describe(&self, id: &InstanceId) -> Result<Option<Target>, FleetError> {
        let (query, call) =
            (InstanceQuery::ById(std::slice::from_ref(id)), Call { token: None, deadline: TIME_TO_READ });
        let session = self.session();
        let found = match session.instances_as(target, query, call).await {
            Err(error) if is_unknown_id(&error) => None,
            page => page?.items.into_iter().find(|(found, _)| found == id),
        };
        let Some((_, mut target)) = found else { return Ok(None) };
        if let Some(group) = &target.group {
            let suspended = session.suspended_processes(group, TIME_TO_READ).await?;
            target.has_replacement &= suspended.is_some();
            target.suspended = suspended.unwrap_or_default();
        }
        Ok(Some(target))
    }

    async fn active_shifts(&self) -> Result<Vec<Shift>, FleetError> {
        reader::shifts(&self.session(), TIME_TO_READ).await
    }

    async fn call(&self, id: &InstanceId, method: Method, dry_run: bool) -> CallOutcome {
        let (session, dry_run) = (self.session(), dry_run.then_some(true));
        let is_forced = (method == Method::CutPower).then_some(true);
        let terminate = async |skip_os_shutdown: Option<bool>| {
            let request = self.ec2.terminate_instances().instance_ids(id.as_str()).set_force(is_forced);
            let request = request.set_skip_os_shutdown(skip_os_shutdown).set_dry_run(dry_run);
            let send = |inspector| request.customize().interceptor(inspector).send();
            session.calls.send("TerminateInstances", TIME_TO_CALL, send).await.map(drop)
        };
        let reply = if method == Method::Reboot {
            let request = self.ec2.reboot_instances().instance_ids(id.as_str()).set_dry_run(dry_run);
            let send = |inspector| request.customize().interceptor(inspector).send();
            session.calls.send("RebootInstances", TIME_TO_CALL, send).await.map(drop)
        } else {
            match terminate(is_forced).await {
                // Xen types refuse `SkipOsShutdown` with the same code as termination protection does.
                Err(error)
                    if is_forced.is_some() && matches!(error.code(), Some(NOT_PERMITTED | "UnsupportedOperation")) =>
                {
                    terminate(None).await
                }
                reply => reply,
            }
        };
        let Err(error) = reply else { return CallOutcome::Accepted };
        match error.code() {
            Some("DryRunOperation") => CallOutcome::Accepted,
            Some(NOT_PERMITTED) if method != Method::Reboot => CallOutcome::Protected,
            Some("UnauthorizedOperation") => CallOutcome::Denied,
            Some("RequestLimitExceeded") => CallOutcome::Throttled,
            _ if is_unknown_id(&error) => CallOutcome::NotFound,
            _ => CallOutcome::Uncertain(error),
        }
    }
}

const NOT_PERMITTED: &str = "OperationNotPermitted";

fn is_unknown_id(error: &FleetError) -> bool {
    error.code().is_some_and(|code| code.starts_with("InvalidInstanceID."))
}

fn target(instance: &types::Instance) -> Option<(InstanceId, Target)> {
    let (id, sighting, description) = instances::translate(instance)?;
    let tagged = Target::new(sighting.state?, instances::tags(instance));
    let launched_at = description.profile.launched_at;
    let is_managed = instance.operator().and_then(types::OperatorResponse::managed).unwrap_or_default();
    Some((id, Target { is_managed, launched_at, zone: sighting.zone, zone_id: sighting.zone_id, ..tagged }))
}
