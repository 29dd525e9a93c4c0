//! The calls that change an instance, and the reads that go before them. Only the repair function may make them.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types;
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, TryStreamExt, stream};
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
const TIME_FOR_CONSOLE: Span = Span::seconds(3);
const TIME_TO_CALL: Span = Span::seconds(12);

/// A rehearsal makes no call that changes anything, so it has that time to read in too.
const TIME_TO_READ_MANY: Span = Span::seconds(18);

/// EC2's limit.
const IDS_IN_A_FILTER: usize = 200;
const GROUPS_AT_ONCE: usize = 8;

impl Repairer for AwsFleet {
    async fn describe(&self, ids: &[InstanceId]) -> Result<BTreeMap<InstanceId, Target>, FleetError> {
        let (session, mut targets, is_one) = (self.session(), BTreeMap::new(), ids.len() == 1);
        let deadline = if is_one { TIME_TO_READ } else { TIME_TO_READ_MANY };
        for ids in ids.chunks(IDS_IN_A_FILTER) {
            // By ID, one that EC2 does not know would fail them all.
            let query = if is_one { InstanceQuery::ById(ids) } else { InstanceQuery::ByFilter(ids) };
            let fetch = |token| session.instances_as(target, query, Call { token, deadline });
            let keep =
                |page: Vec<(InstanceId, Target)>| targets.extend(page.into_iter().filter(|it| ids.contains(&it.0)));
            match reader::read_pages("DescribeInstances", &mut None, fetch, keep).await {
                Err(error) if is_one && is_unknown_id(&error) => {}
                read => read?,
            }
        }
        let groups: BTreeSet<_> = targets.values().filter_map(|target| target.group.clone()).collect();
        let read = async |group: String| session.suspended_processes(&group, deadline).await.map(|it| (group, it));
        let groups: BTreeMap<_, _> =
            stream::iter(groups).map(read).buffer_unordered(GROUPS_AT_ONCE).try_collect().await?;
        for target in targets.values_mut() {
            if let Some(suspended) = target.group.as_ref().map(|group| &groups[group]) {
                target.has_replacement &= suspended.is_some();
                target.suspended = suspended.clone().unwrap_or_default();
            }
        }
        Ok(targets)
    }

    /// Only Nitro has `Latest`. Without it EC2 gives what was printed around the last boot, which explains no hang.
    async fn console_output(&self, id: &InstanceId) -> Result<String, FleetError> {
        const OPERATION: &str = "GetConsoleOutput";
        let request = self.ec2.get_console_output().instance_id(id.as_str()).latest(true);
        let send = |inspector| request.customize().interceptor(inspector).send();
        let encoded = self.session().calls.send(OPERATION, TIME_FOR_CONSOLE, send).await?.output.unwrap_or_default();
        let bytes = BASE64_STANDARD.decode(encoded.trim());
        let bytes =
            bytes.map_err(|error| FleetError::Request { operation: OPERATION, code: None, source: error.into() })?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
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
