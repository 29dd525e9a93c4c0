//! The owner's rules for repair, by the labels of a Node. A mistake in them is an error, and never a default.

use std::{num::NonZeroU32, str::FromStr};

use rollcall_core::{
    Span,
    api::{
        PoolBudget,
        RepairAction::{self, Reboot, Terminate},
    },
};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use crate::{
    node::{Ailment, Node},
    selector::Selector,
};

/// A machine that reboots is back in about this long.
const LEAST_WAIT: Span = Span::minutes(1);

/// EC2 forces a reboot only after about four minutes.
const ESCALATE_AFTER: Span = Span::minutes(10);

const NEVER: Span = Span::hours(1_000_000);

const MAX_NAME_CHARS: usize = 63;

#[derive(Debug, Clone)]
pub struct Pools {
    pub listed: Vec<Pool>,
    /// For a Node in none of those.
    rest: Pool,
}

#[derive(Debug, Clone, Default)]
pub struct Pool {
    pub name: String,
    selector: Selector,
    pub actions: Vec<RepairAction>,
    /// Both count from the last heartbeat.
    pub after: Span,
    pub after_failed_check: Span,
    pub escalate_after: Span,
    pub budget: Option<PoolBudget>,
    pub ignore: Vec<Ignorable>,
    conditions: Vec<Rule>,
}

/// The objections that a pool may waive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ignorable {
    LocalData,
    DoNotDisrupt,
    Cordoned,
}

/// A pool as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a pool, with at least a name and a selector")]
struct Entry {
    name: String,
    selector: String,
    #[serde(default, deserialize_with = "given")]
    actions: Option<Vec<RepairAction>>,
    #[serde(default, deserialize_with = "given")]
    after: Option<Patience>,
    #[serde(default, deserialize_with = "given")]
    after_failed_check: Option<Patience>,
    #[serde(default, deserialize_with = "given")]
    escalate_after: Option<Patience>,
    #[serde(default, deserialize_with = "given")]
    per_hour: Option<NonZeroU32>,
    #[serde(default)]
    ignore: Vec<Ignorable>,
    #[serde(default)]
    conditions: Vec<Rule>,
}

/// A field that is left blank is a mistake, unlike one that is left out.
fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(field: D) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a condition, with type, status and for")]
struct Rule {
    r#type: String,
    #[serde(deserialize_with = "status")]
    status: String,
    r#for: Patience,
}

/// YAML reads `False` without quotes as a boolean.
fn status<'de, D: Deserializer<'de>>(field: D) -> Result<String, D::Error> {
    let given = Value::deserialize(field)?;
    let text = given.as_str().map_or_else(|| given.to_string(), str::to_owned);
    let known = ["True", "False", "Unknown"].into_iter().find(|known| known.eq_ignore_ascii_case(&text));
    known.map(str::to_owned).ok_or_else(|| D::Error::custom(format!("{given} is not True, False or Unknown")))
}

/// A duration that is long enough to wait before a repair.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Patience(pub Span);

impl FromStr for Patience {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wait = text.parse::<Span>().map_err(|error| error.to_string())?;
        if wait < LEAST_WAIT { Err(format!("it must be at least {LEAST_WAIT}")) } else { Ok(Self(wait)) }
    }
}

impl TryFrom<Value> for Patience {
    type Error = String;

    fn try_from(given: Value) -> Result<Self, String> {
        given.as_str().map_or_else(|| given.to_string().parse(), str::parse)
    }
}

impl Pools {
    /// `list` is the owner's file. An error names the pool and the field.
    pub fn new(after: Span, after_failed_check: Option<Span>, list: &Value) -> Result<Self, String> {
        let shortened = |after: Span| (after / 3).max(LEAST_WAIT);
        let rest = Pool {
            actions: vec![Terminate],
            after,
            after_failed_check: after_failed_check.unwrap_or(shortened(after)),
            escalate_after: ESCALATE_AFTER,
            ..Pool::default()
        };
        let mut listed: Vec<Pool> = Vec::new();
        for (given, number) in list.as_array().ok_or("it must be a list of pools; for none, write []")?.iter().zip(1..)
        {
            let read = || {
                let entry: Entry = serde_path_to_error::deserialize(given).map_err(|error| error.to_string())?;
                if let Some(mistake) = entry.mistake(&listed) {
                    return Err(mistake.to_owned());
                }
                // A pool that waits longer than the rest must not be hurried by their wait after a failed check.
                let if_own = entry.after.map(|own| shortened(own.0).max(after_failed_check.unwrap_or_default()));
                Ok(Pool {
                    selector: entry.selector.parse().map_err(|error| format!("selector: {error}"))?,
                    actions: entry.actions.unwrap_or(rest.actions.clone()),
                    after: entry.after.map_or(after, |own| own.0),
                    after_failed_check: entry
                        .after_failed_check
                        .map(|own| own.0)
                        .or(if_own)
                        .unwrap_or(rest.after_failed_check),
                    escalate_after: entry.escalate_after.map_or(ESCALATE_AFTER, |own| own.0),
                    budget: entry.per_hour.map(|most| PoolBudget { name: entry.name.clone(), per_hour: most.get() }),
                    name: entry.name,
                    ignore: entry.ignore,
                    conditions: entry.conditions,
                })
            };
            let name = given["name"].as_str().map_or(format!("number {number}"), |name| format!("{name:?}"));
            listed.push(read().map_err(|mistake| format!("pool {name}: {mistake}"))?);
        }
        Ok(Self { listed, rest })
    }

    /// Every Node waits `after`, and is then terminated.
    pub fn none(after: Span) -> Self {
        Self::new(after, None, &Value::Array(Vec::new())).expect("an empty list has no mistake")
    }

    pub fn of(&self, node: &Node) -> &Pool {
        node.repair_pool.map_or(&self.rest, |index| &self.listed[index])
    }

    /// Keeps only what the pools make of a Node's labels and conditions, which are most of its size.
    pub fn classify(&self, node: &mut Node) {
        let Some(details) = node.details.take() else { return };
        node.repair_pool = self.listed.iter().position(|pool| pool.selector.matches(&details.labels));
        let ailments = details.conditions.into_iter().filter_map(|condition| {
            let is_met = |rule: &&Rule| rule.r#type == condition.kind && rule.status == condition.status;
            // Whatever its pool says, the owner may ask for the repair of a Node that is not Ready.
            let is_urged =
                (&*condition.kind, &*condition.status) == ("Ready", "False") && node.urged_at >= Some(condition.since);
            let wait =
                self.of(node).conditions.iter().find(is_met).map(|rule| rule.r#for.0).or(is_urged.then_some(NEVER))?;
            Some(Box::new(Ailment { condition, wait, was_seen_to_begin: false }))
        });
        node.ailment = ailments.min_by_key(|ailment| ailment.condition.since + ailment.wait);
    }

    pub fn has_conditions(&self) -> bool {
        self.listed.iter().any(|pool| !pool.conditions.is_empty())
    }
}

impl Entry {
    fn mistake(&self, earlier: &[Pool]) -> Option<&'static str> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_never_ill = |rule: &Rule| rule.r#type.is_empty() || rule.r#type == "Ready" && rule.status != "False";
        let is_in_order = matches!(self.actions.as_deref(), None | Some([] | [_] | [Reboot, Terminate]));
        [
            (
                !(1..=MAX_NAME_CHARS).contains(&self.name.len()) || !self.name.chars().all(is_plain),
                "name: use 1 to 63 letters, digits, dots, dashes and underscores",
            ),
            (earlier.iter().any(|pool| pool.name == self.name), "name: an earlier pool has it"),
            (!is_in_order, "actions: give each at most once, and terminate last"),
            (self.conditions.iter().any(is_never_ill), "conditions: give a type, and for Ready only the status False"),
        ]
        .into_iter()
        .find_map(|(is_made, mistake)| is_made.then_some(mistake))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(after_failed_check: Option<Span>, mut fields: Value) -> Result<Pool, String> {
        let base = json!({"name": "gpu", "selector": "pool=gpu"});
        for (key, value) in base.as_object().unwrap() {
            fields.as_object_mut().unwrap().entry(key).or_insert(value.clone());
        }
        let first = json!({"name": "first", "selector": "a"});
        Pools::new(Span::minutes(6), after_failed_check, &json!([first, fields]))
            .map(|mut pools| pools.listed.remove(1))
    }

    #[test]
    fn a_failed_check_shortens_the_wait_to_a_third_unless_the_owner_says_otherwise() {
        let five = Some(Span::minutes(5));
        for (for_all, fields, minutes) in [
            (None, json!({}), 2),
            (five, json!({}), 5),
            (None, json!({"after": "90s"}), 1),
            (five, json!({"after": "30m"}), 10),
            (five, json!({"after": "30m", "afterFailedCheck": "3m"}), 3),
        ] {
            assert_eq!(read(for_all, fields).unwrap().after_failed_check, Span::minutes(minutes));
        }
    }

    #[test]
    fn each_mistake_names_the_pool_and_the_field() {
        let condition = |kind, status| json!([{"type": kind, "status": status, "for": "1m"}]);
        for (field, value) in [
            ("action", json!(["reboot"])),
            ("actions", json!(null)),
            ("actions", json!(["restart"])),
            ("actions", json!(["terminate", "reboot"])),
            ("selector", json!("")),
            ("selector", json!({"pool": "gpu"})),
            ("after", json!(30)),
            ("after", json!(null)),
            ("escalateAfter", json!("59s")),
            ("perHour", json!(0)),
            ("ignore", json!(["outage"])),
            ("conditions", condition("Ready", "True")),
            ("conditions", condition("GpuReady", "Bad")),
            ("conditions", json!([{"type": "Ready", "status": false}])),
        ] {
            let error = read(None, json!({field: value})).unwrap_err();
            assert!(error.starts_with(&format!("pool \"gpu\": {field}")), "{error}");
        }
        assert_eq!(read(None, json!({"name": "first"})).unwrap_err(), "pool \"first\": name: an earlier pool has it");
    }
}
