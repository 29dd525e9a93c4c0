//! `--replay`: ingesting saved events, and showing what each did to the answers.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rollcall_core::{Home, InstanceId, entry::Entry, text::error_chain};
use rollcall_process::input;
use rollcall_service::{Service, ingest::IngestError};
use serde_json::Value;

use super::saved;
use crate::output::{self, Cell, HEADING, Table};

const MAX_FILE_MIB: u64 = 64;

/// Replays a file, or a folder's files by name. A bad event is reported and the rest go on.
/// Returns the last instance that an event named.
pub(super) async fn run(service: &Service, path: &Path) -> Result<Option<InstanceId>> {
    if !path.is_dir() {
        return replay(service, path, &input::read_file(path, MAX_FILE_MIB)?).await;
    }
    let files = event_files(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!files.is_empty(), "{} holds no .json, .jsonl, .ndjson or .gz file", path.display());
    let mut last = None;
    for file in files {
        match input::read_file(&file, MAX_FILE_MIB) {
            Ok(text) => last = replay(service, &file, &text).await?.or(last),
            Err(error) => output::error(&error),
        }
    }
    Ok(last)
}

fn event_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let has_extension = |wanted: &str| path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(wanted));
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            files.extend(event_files(&path)?);
        } else if ["json", "jsonl", "ndjson", "gz"].into_iter().any(has_extension) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

async fn replay(service: &Service, file: &Path, text: &str) -> Result<Option<InstanceId>> {
    output::line(format!("{HEADING}{}{HEADING:#}", rollcall_core::text::escape(&file.display().to_string())))?;
    let mut table = Table::new("LINE INSTANCE EVENT HAS_INSTANCE EXISTS REASON");
    let mut last = None;
    let events = saved::split(text)
        .with_context(|| format!("{} has over {} events; split it", file.display(), saved::MAX_EVENTS))?;
    if events.is_empty() {
        output::warn(format!("{} holds no events", file.display()));
    }
    let mut other_calls = 0;
    for (line, event) in events {
        let skip = |problem: &str| output::warn(format!("{}:{line}: skipped: {problem}", file.display()));
        let event = event.and_then(|text| saved::parse(text, line)).inspect_err(|problem| skip(problem));
        other_calls += usize::from(matches!(event, Ok(None)));
        let Ok(Some(event)) = event else { continue };
        let ingested = match service.ingest(&event, &Home::default()).await {
            Ok(ingested) => ingested,
            Err(IngestError::Table(error)) => return Err(error.into()),
            Err(error) => {
                skip(&error_chain(&error));
                continue;
            }
        };
        for (message, error) in &ingested.failures {
            skip(&format!("message {message}: {}", error_chain(error)));
        }
        if ingested.updates.is_empty() {
            table.row([Cell::new(line), Cell::new("-"), Cell::new(format!("{} (ignored)", label(&event)))]);
        }
        for (id, updated) in ingested.updates {
            let facts = |entry: Option<Entry>| entry.map(|entry| entry.record.facts()).unwrap_or_default();
            let (before, after) = (facts(updated.before), facts(updated.after));
            let note = if before == after { " (no change)" } else { "" };
            let head = [Cell::new(line), Cell::new(&id), Cell::new(format!("{}{note}", label(&event)))];
            table.row(head.into_iter().chain(Cell::verdict(&after)));
            last = Some(id);
        }
    }
    table.print()?;
    if other_calls > 0 {
        output::line(format!("Left out {} of calls that terminate nothing.", output::count(other_calls, "record")))?;
    }
    output::line("")?;
    Ok(last)
}

fn label(event: &Value) -> String {
    let detail = &event["detail"];
    let names =
        [&detail["state"], &detail["eventName"], &event["detail-type"], &event["LifecycleTransition"], &event["Event"]];
    let name = names.into_iter().find_map(Value::as_str).unwrap_or("wrapped message");
    let name = name.trim_start_matches("EC2 ").trim_start_matches("Instance ").trim_start_matches("Instance-");
    match (detail["Origin"].as_str(), detail["Destination"].as_str()) {
        (_, Some("WarmPool")) => format!("{name}, to warm pool"),
        (Some("WarmPool"), _) => format!("{name}, from warm pool"),
        _ => name.to_owned(),
    }
}
