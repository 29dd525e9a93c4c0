//! The one call that changes anything, and the reads that go before it. Only the repair function may make it.

use aws_sdk_ec2::types;
use rollcall_core::{
    InstanceId, Span,
    repair::{Target, Termination, Terminator},
    sweep::{
        Shift,
        reader::{self, Call, FleetError, InstanceQuery},
    },
};

use crate::{AwsFleet, instances};

/// API Gateway waits 29 seconds for the reads, the call and the table together.
const TIME_TO_READ: Span = Span::seconds(6);
const TIME_TO_TERMINATE: Span = Span::seconds(12);

impl Terminator for AwsFleet {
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

    async fn terminate(&self, id: &InstanceId, dry_run: bool) -> Termination {
        let session = self.session();
        let call = |skip_os_shutdown: Option<bool>| {
            let request = self.ec2.terminate_instances().instance_ids(id.as_str()).force(true);
            let request = request.set_skip_os_shutdown(skip_os_shutdown).set_dry_run(dry_run.then_some(true));
            let send = |inspector| request.customize().interceptor(inspector).send();
            session.calls.send("TerminateInstances", TIME_TO_TERMINATE, send)
        };
        let mut reply = call(Some(true)).await;
        // Xen types refuse `SkipOsShutdown` with the same code as termination protection does.
        if reply.as_ref().is_err_and(|error| matches!(error.code(), Some(NOT_PERMITTED | "UnsupportedOperation"))) {
            reply = call(None).await;
        }
        let Err(error) = reply else { return Termination::Accepted };
        match error.code() {
            Some("DryRunOperation") => Termination::Accepted,
            Some(NOT_PERMITTED) => Termination::Protected,
            Some("UnauthorizedOperation") => Termination::Denied,
            Some("RequestLimitExceeded") => Termination::Throttled,
            _ if is_unknown_id(&error) => Termination::NotFound,
            _ => Termination::Uncertain(error),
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
    Some((id, Target { launched_at, zone: sighting.zone, zone_id: sighting.zone_id, ..tagged }))
}
