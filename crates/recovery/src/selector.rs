//! Choosing Nodes by their labels, as kubectl's `--selector` does.

use std::{collections::BTreeMap, str::FromStr};

#[derive(Debug, Clone, Default)]
pub(crate) struct Selector(Vec<Requirement>);

#[derive(Debug, Clone)]
struct Requirement {
    key: String,
    /// `None` for any value.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|Requirement { key, values, is_negated }| {
            labels.get(key).is_some_and(|value| values.as_ref().is_none_or(|all| all.contains(value))) != *is_negated
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut is_in_set = false;
        let terms = text.split(|c| {
            is_in_set = c == '(' || is_in_set && c != ')';
            c == ',' && !is_in_set
        });
        let parse = |term: &str| {
            requirement(term.trim())
                .ok_or_else(|| format!("{term:?} is not a term such as a=b, a!=b, a, !a or a in (b,c)"))
        };
        terms.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, values, is_negated) = if let Some((head, set)) = term.split_once('(') {
        let (key, operator) =
            head.trim().rsplit_once(' ').filter(|(_, operator)| ["in", "notin"].contains(operator))?;
        (key, Some(set.strip_suffix(')')?), operator == "notin")
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Some(value), true)
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, Some(value), false)
    } else {
        (term.strip_prefix('!').unwrap_or(term), None, term.starts_with('!'))
    };
    let is_made_of = |text: &str, marks: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    let values = values.map(|values| values.split(',').map(|value| value.trim().to_owned()).collect::<Vec<_>>());
    let key = key.trim().to_owned();
    (!key.is_empty() && is_made_of(&key, "-_./") && values.iter().flatten().all(|value| is_made_of(value, "-_.")))
        .then_some(Requirement { key, values, is_negated })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_mean_what_they_do_to_kubectl() {
        let labels = [("pool", "gpu"), ("a.io/tier", "web")].map(|(key, value)| (key.into(), value.into())).into();
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
        for text in ["pool=gpu, tier != test", "pool==gpu", "pool in (cpu, gpu),a.io/tier", "!zone", "zone notin (a)"] {
            assert!(matches(text), "{text}");
        }
        for text in ["pool=gpu,a.io/tier!=web", "pool=", "pool notin (gpu)", "!pool", "zone"] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "pool=gpu,", "pool: gpu", "pool=gpu tier=web", "pool=a=b", "pool in (a", "pool=(a)", "=gpu"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
