//! What the status says of the stack, its events and its sweeps.

use rollcall_core::{
    Span, Time,
    api::{Channel, StatusReply},
};

use super::{Check, Outcome};
use crate::{commands::silence::stale_zones, output::age};

/// The same as the stack's alarm on the queue's age.
const LATE: Span = Span::minutes(2);

pub(super) fn check(status: &StatusReply, has_unannounced_loss: bool, now: Time) -> Vec<Check> {
    let mut checks = vec![stack(status), events(status, has_unannounced_loss, now)];
    for (name, channel, advice) in [
        ("Auto Scaling", Channel::AutoScaling, "that is normal until a group launches or terminates an instance"),
        ("hooks", Channel::Hook, "without a terminate hook, a scale-in is first heard of when the instance shuts down"),
        ("CloudTrail", Channel::CloudTrail, "without a trail that logs management events, caused_by stays null"),
    ] {
        checks.push(match status.arrivals.iter().find(|arrival| arrival.channel == channel) {
            Some(arrival) => {
                Outcome::Ok.of(name, format!("the latest event came {} ago", age(now.since(arrival.arrived_at))))
            }
            None => Outcome::Note.of(name, format!("no event has come; {advice}")),
        });
    }
    checks.extend(sweeps(status));
    let advice = "see AWS Health; answers there may be old, and nothing there is repaired";
    checks.extend(stale_zones(status, now).iter().map(|zone| Outcome::Failed.of("zone", format!("{zone}; {advice}"))));
    let pauses =
        status.repairs.iter().filter_map(|it| Some(format!("{} is {}", it.cluster, it.pause.as_ref()?.in_words())));
    checks.extend(pauses.map(|pause| Outcome::Note.of("pause", pause)));
    checks.extend(status.warnings.iter().map(|warning| Outcome::Failed.of("settings", warning)));
    checks
}

fn stack(status: &StatusReply) -> Check {
    let (own, served) = (env!("CARGO_PKG_VERSION"), status.version.as_deref().unwrap_or("0.1.0"));
    let found = format!("{}, version {served}", status.home());
    if served == own {
        Outcome::Ok.of("stack", found)
    } else {
        Outcome::Note.of("stack", format!("{found}; this command is {own}, and the stack should be upgraded first"))
    }
}

fn events(status: &StatusReply, has_unannounced_loss: bool, now: Time) -> Check {
    const NAME: &str = "EC2 events";
    if has_unannounced_loss {
        return Outcome::Failed.of(NAME, "instances have gone with no event; check that the stack's rules and the ingest function's trigger are enabled");
    }
    let Some(latest) = status.arrivals.iter().find(|arrival| arrival.channel == Channel::Ec2) else {
        return Outcome::Note.of(NAME, "none has come yet; stop or launch an instance, and run this again");
    };
    let lag = latest.arrived_at.since(latest.dated);
    let found = format!("the latest came {} ago, {} after its time", age(now.since(latest.arrived_at)), age(lag));
    if lag > LATE {
        Outcome::Failed.of(NAME, format!("{found}; check the queue's age and the ingest function's log"))
    } else {
        Outcome::Ok.of(NAME, found)
    }
}

fn sweeps(status: &StatusReply) -> Vec<Check> {
    let Some(report) = &status.last_sweep else {
        return vec![
            Outcome::Failed.of("sweeps", "none has run; wait two minutes, then read the reconcile function's log"),
        ];
    };
    let errors = report.errors.join("; ");
    let mut checks = vec![match (status.freshness.stale, report.complete) {
        (_, false) => Outcome::Failed.of("sweeps", format!("the last was incomplete; mend its errors: {errors}")),
        (true, true) => Outcome::Failed.of(
            "sweeps",
            format!("none has run since {}; check the schedule and the reconcile function's log", report.ended_at),
        ),
        (false, true) => Outcome::Ok
            .of("sweeps", format!("the last was complete, and took {}", report.ended_at.since(report.started_at))),
    }];
    let open: Vec<String> = status.breaker.iter().map(ToString::to_string).collect();
    checks.push(if open.is_empty() {
        Outcome::Ok.of("breaker", "closed")
    } else {
        Outcome::Failed
            .of("breaker", format!("open for {}; if those instances are really gone, force a sweep", open.join(", ")))
    });
    if report.shifts.is_none() {
        checks.push(
            Outcome::Failed
                .of("zonal shifts", "they cannot be read, so nothing is pruned; allow ARC, or set ZonalShift to false"),
        );
    }
    if let Some(error) = report.errors.iter().find(|error| error.starts_with("DescribeInstanceStatus")) {
        checks.push(Outcome::Note.of("status checks", format!("they are unknown: {error}")));
    }
    if report.unreadable > 0 {
        let advice = "a corrupt one is rebuilt by itself; one of a later format needs that release";
        checks.push(Outcome::Failed.of("items", format!("{} could not be read; {advice}", report.unreadable)));
    }
    checks
}
