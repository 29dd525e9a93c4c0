//! The shared service, through the real SDK, against the embedded table and a scripted account.

mod api;
mod backlogs;
mod conditions;
mod feed;
mod format;
mod incidents;
mod ingest;
mod isolation;
mod listing;
mod memory;
mod network;
mod notes;
mod pruning;
mod reboots;
mod recoveries;
mod repairs;
mod replies;
mod reported;
mod steering;
mod sweeps;
mod template;
mod times;
mod turns;

use std::path::PathBuf;

use serde_json::Value;

const PRESENT: &str = "true/true present";
const MARKED: &str = "false/true marked";
const TERMINATED: &str = "false/false terminated";
const NOT_FOUND: &str = "false/false not_found";
const NEVER_SEEN: &str = "null/null never_seen";

fn in_repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn sample(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(in_repository("events").join(path)).unwrap()).unwrap()
}

/// One field of each element of an array.
fn each(array: &Value, field: &str) -> Vec<Value> {
    array.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}
