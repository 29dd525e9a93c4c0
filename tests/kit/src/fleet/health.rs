//! EC2's status checks and console output, and its calls to reboot and to terminate.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;

use super::{Account, Failure, Request, ec2::set, element};

/// A call to terminate that took effect.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Termination {
    pub id: String,
    pub force: bool,
    pub skip_os_shutdown: bool,
}

fn fail(code: &str, message: &str) -> Result<String, Failure> {
    Err(Failure(code.to_owned(), message.to_owned()))
}

pub(super) fn describe_status(account: &Account, request: &Request) -> Result<String, Failure> {
    let (check, summary) = match (request.get("Filter.1.Name"), request.get("Filter.1.Value.1")) {
        (Some("system-status.status"), Some("impaired")) => ("system", "systemStatus"),
        (Some("instance-status.status"), Some("impaired")) => ("instance", "instanceStatus"),
        (Some("attached-ebs-status.status"), Some("impaired")) => ("ebs", "attachedEbsStatus"),
        _ => return fail("InvalidParameterValue", "only a filter on an impaired status is scripted"),
    };
    if !account.impaired.is_empty() {
        return fail("InternalError", "An internal error has occurred");
    }
    let shows_managed = request.get("IncludeManagedResources") == Some("true");
    let failing = account.instances.iter().filter(|(_, instance)| {
        instance.state == "running"
            && (shows_managed || !instance.is_managed)
            && instance.failed_checks.iter().any(|failed| failed == check)
    });
    let status = format!("<{summary}><status>impaired</status></{summary}>");
    Ok(set("instanceStatusSet", failing.map(|(id, _)| element("instanceId", id) + &status)))
}

pub(super) fn console_output(account: &Account, request: &Request) -> Result<String, Failure> {
    match account.instances.get(request.get("InstanceId").unwrap()) {
        Some(instance) if instance.is_xen => {
            fail("UnsupportedOperation", "This instance type does not support Latest.")
        }
        Some(instance) => Ok(element("output", BASE64_STANDARD.encode(&instance.console))),
        None => fail("InvalidInstanceID.NotFound", "The instance ID does not exist"),
    }
}

pub(super) fn reboot(account: &mut Account, request: &Request) -> Result<String, Failure> {
    if request.get("DryRun") == Some("true") {
        return fail("DryRunOperation", "Request would have succeeded, but DryRun flag is set.");
    }
    account.reboots.extend(request.get("InstanceId.1").map(str::to_owned));
    Ok(element("return", true))
}

pub(super) fn terminate(account: &mut Account, request: &Request) -> Result<String, Failure> {
    let is_set = |name| request.get(name) == Some("true");
    let id = request.get("InstanceId.1").unwrap();
    let Some(instance) = account.instances.get_mut(id) else {
        return fail("InvalidInstanceID.NotFound", &format!("The instance ID '{id}' does not exist"));
    };
    if is_set("DryRun") {
        return fail("DryRunOperation", "Request would have succeeded, but DryRun flag is set.");
    }
    if instance.is_protected {
        return fail("OperationNotPermitted", "Modify its 'disableApiTermination' instance attribute and try again.");
    }
    if instance.is_xen && is_set("SkipOsShutdown") {
        return fail("OperationNotPermitted", "SkipOsShutdown is not supported for this instance type.");
    }
    if instance.state != "terminated" {
        instance.state = "shutting-down";
        instance.reason = Some("Client.UserInitiatedShutdown".to_owned());
    }
    let state = format!("<currentState>{}</currentState>", element("name", instance.state));
    account.terminations.push(Termination {
        id: id.to_owned(),
        force: is_set("Force"),
        skip_os_shutdown: is_set("SkipOsShutdown"),
    });
    Ok(set("instancesSet", [element("instanceId", id) + &state]))
}
