//! Saying why a Node may be silent although its instance exists, and how old that knowledge is.

use rollcall_core::{Facts, Time, api::StatusReply, silence};

use crate::output::age;

/// `are_many_silent` is whether many Nodes of its zone are not Ready.
pub(super) fn explain(facts: &Facts, status: &StatusReply, are_many_silent: bool, now: Time) -> String {
    let sentence = silence::describe(facts, are_many_silent || status.is_zone_in_trouble(facts)).sentence;
    if status.freshness.vouches_for(facts, &status.fresh_zones) {
        return sentence;
    }
    let place = facts.zone.as_ref().map_or_else(|| "its zone".to_owned(), |zone| format!("zone {zone}"));
    let read_at = facts.zone.as_ref().and_then(|zone| status.stale_zones.get(zone).copied());
    match read_at.or(status.freshness.swept_at) {
        Some(at) => format!("No sweep has read {place} for {}, so this may be old. {sentence}", age(now.since(at))),
        None => format!("No sweep has read {place}, so this rests on events alone. {sentence}"),
    }
}

/// Each zone that sweeps have stopped reading, as in "us-west-2a, last read 12m ago".
pub(super) fn stale_zones(status: &StatusReply, now: Time) -> Vec<String> {
    status.stale_zones.iter().map(|(zone, &at)| format!("{zone}, last read {} ago", age(now.since(at)))).collect()
}
