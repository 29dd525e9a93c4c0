//! `pause` and `resume`: steering a cluster's repairs from outside it.

use std::process::ExitCode;

use anyhow::Result;
use rollcall_core::{
    Span,
    api::{PauseRequest, RepairStatus},
    text::escape,
};
use serde_json::json;

use super::{Format, stacks::Stacks};
use crate::output;

/// A `length` of zero resumes.
pub(super) async fn run(
    stacks: &Stacks,
    cluster: &str,
    length: Span,
    reason: String,
    format: Format,
) -> Result<ExitCode> {
    let request = PauseRequest { seconds: length.in_seconds(), reason, by: std::env::var("USER").unwrap_or_default() };
    let (replies, roster) = stacks.ask(async |client| Ok(client.pause(cluster, &request).await?)).await?;
    match format {
        Format::Json if stacks.are_many() => {
            let mut merged = json!(roster);
            merged["repairs"] = json!(replies);
            output::json(&merged)?;
        }
        Format::Json => output::json(&replies[0].said)?,
        Format::Table => {
            for reply in replies.iter().filter(|reply| reply.said.enabled) {
                let place = reply.origin.as_ref().map(|origin| format!("{}: ", origin.target)).unwrap_or_default();
                output::line(escape(&format!("{place}{cluster}: {}", in_words(&reply.said))))?;
            }
        }
    }
    // A misspelt name must not pass for a pause.
    let is_known = replies.iter().any(|reply| reply.said.enabled);
    if !is_known && roster.is_complete() {
        output::warn(format!("RepairClusters does not name {cluster:?}, so it has no repairs; check the spelling"));
    }
    Ok(roster.finish(u8::from(!is_known)))
}

pub(super) fn in_words(RepairStatus { used, per_hour, pause, .. }: &RepairStatus) -> String {
    let state = pause.as_ref().map_or_else(|| "on".to_owned(), rollcall_core::api::Pause::in_words);
    format!("repairs are {state}; {used} of {per_hour} used in the last hour")
}
