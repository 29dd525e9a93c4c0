//! `doctor`: checking a deployment from end to end. It changes nothing.

mod account;
mod cluster;
mod health;
mod routes;

use std::process::ExitCode;

use anyhow::Result;
use rollcall_core::text::escape;
use rollcall_table::Clock;
use serde::Serialize;
use serde_json::json;

use super::{Format, stacks::Stacks};
use crate::{
    output::{self, BAD, Cell, DOUBTFUL, GOOD, HEADING, Table},
    target::Target,
};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Ok,
    /// Worth knowing, but a sound stack can be so.
    Note,
    Skipped,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    outcome: Outcome,
    /// What was found and, unless all is well, what to do.
    detail: String,
}

impl Outcome {
    fn of(self, name: &'static str, detail: impl Into<String>) -> Check {
        Check { name, outcome: self, detail: detail.into() }
    }
}

#[derive(Serialize)]
struct Report {
    /// With several targets, the flags that name this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<String>,
    ok: bool,
    checks: Vec<Check>,
}

pub(super) async fn run(stacks: &Stacks, cluster: Option<&str>, format: Format) -> Result<ExitCode> {
    let (mut reports, mut is_complete) = (Vec::new(), true);
    for (target, checks) in stacks.each(async |target| examine(target, cluster).await).await {
        is_complete &= checks.is_ok();
        let checks = checks.unwrap_or_else(|error| vec![Outcome::Failed.of("endpoint", output::describe(&error))]);
        let ok = checks.iter().all(|check| check.outcome != Outcome::Failed);
        reports.push(Report { target: stacks.are_many().then(|| target.to_string()), ok, checks });
    }
    let ok = reports.iter().all(|report| report.ok);
    match format {
        Format::Json if stacks.are_many() => {
            output::json(&json!({"ok": ok, "complete": is_complete, "stacks": reports}))?;
        }
        Format::Json => output::json(&reports[0])?,
        Format::Table => reports.iter().try_for_each(print)?,
    }
    Ok(ExitCode::from(if stacks.are_many() && !is_complete { 2 } else { u8::from(!ok) }))
}

fn print(report: &Report) -> Result<()> {
    if let Some(target) = &report.target {
        output::line(format!("\n{HEADING}{}{HEADING:#}", escape(target)))?;
    }
    let mut table = Table::default();
    for Check { name, outcome, detail } in &report.checks {
        let outcome = match outcome {
            Outcome::Ok => Cell::styled("ok", GOOD),
            Outcome::Note => Cell::styled("note", DOUBTFUL),
            Outcome::Skipped => Cell::new("skipped"),
            Outcome::Failed => Cell::styled("FAILED", BAD),
        };
        table.row([outcome, Cell::new(name), Cell::new(detail)]);
    }
    table.print()
}

/// An error means that the stack could not be asked at all.
async fn examine(target: &Target, cluster: Option<&str>) -> Result<Vec<Check>> {
    let (client, deployment) = target.connect().await?;
    let status = client.status().await?;
    let signed = if client.is_signing() { "accepts your credentials" } else { "answers, unsigned" };
    let mut checks = vec![Outcome::Ok.of("endpoint", format!("{} {signed}", client.endpoint()))];
    // The first release reports neither a region nor a version.
    let has_account = status.region.is_some() || status.version.is_none();
    checks.extend(routes::check(&client, cluster, has_account).await);
    if let Some(cluster) = cluster {
        checks.extend(Box::pin(cluster::check(&client, &status, cluster)).await);
    }
    if !has_account {
        let why = "local mode has no account, so there are no events, sweeps or caches to check; start it with --aws";
        checks.push(Outcome::Skipped.of("account", why));
        return Ok(checks);
    }
    checks.extend(health::check(&status, routes::has_unannounced_loss(&client, &status).await, Clock::system().now()));
    checks.push(account::dead_letters(deployment.as_ref()).await);
    checks.push(Box::pin(account::agreement(&client, &status, target, deployment.as_ref())).await);
    Ok(checks)
}
