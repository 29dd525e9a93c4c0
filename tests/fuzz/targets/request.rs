//! A request body reads back as itself, and a selector picks what a plain matcher would.

#![no_main]

use rollcall_core::{
    api::{HasInstanceRequest, MarkRequest, NotesRequest, RepairRequest, parse_body},
    network::{SecurityGroup, Selector, Subnet, Term},
    schedule::Trigger,
};
use serde::{Serialize, de::DeserializeOwned};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    read::<HasInstanceRequest>(body);
    read::<MarkRequest>(body);
    read::<NotesRequest>(body);
    read::<RepairRequest>(body);
    read::<Trigger>(body);
    let Some(selector) = read::<Selector>(body) else { return };
    if selector.check::<SecurityGroup>().is_err() {
        assert!(selector.check::<Subnet>().is_err());
        return;
    }
    let groups = ["", "a", "aab", "a*b?", r"a\", "żółw"].map(group);
    let expected = groups.iter().filter(|group| selector.terms.iter().any(|term| picks(term, group)));
    assert_eq!(selector.select(&groups), expected.cloned().collect::<Vec<_>>());
});

fn read<T: Serialize + DeserializeOwned>(body: &[u8]) -> Option<T> {
    let request: T = parse_body(body).inspect_err(|error| assert!(error.to_string().chars().count() <= 300)).ok()?;
    let written = serde_json::to_vec(&request).unwrap();
    assert_eq!(serde_json::to_vec(&parse_body::<T>(&written).unwrap()).unwrap(), written);
    Some(request)
}

fn group(text: &str) -> SecurityGroup {
    let tags = [("a".to_owned(), text.to_owned()), ("b".to_owned(), "b".to_owned())].into();
    SecurityGroup { id: format!("sg-{text}"), name: Some(text.to_owned()), vpc_id: None, tags }
}

fn picks(term: &Term, group: &SecurityGroup) -> bool {
    let has = |pattern: &String, text: Option<&String>| text.is_some_and(|text| matches(pattern, text));
    term.id.iter().all(|id| has(id, Some(&group.id)))
        && term.name.iter().all(|name| has(name, group.name.as_ref()))
        && term.tags.iter().flatten().all(|(key, value)| has(value, group.tags.get(key)))
}

/// Follows every way of matching at once, where the real matcher backtracks.
fn matches(pattern: &str, text: &str) -> bool {
    let mut rests = vec![text];
    let mut pattern = pattern.chars();
    while let Some(symbol) = pattern.next() {
        rests = match (symbol, rests.first()) {
            (_, None) => return false,
            ('*', Some(longest)) => (0..=longest.len()).filter_map(|start| longest.get(start..)).collect(),
            ('?', _) => rests.iter().filter_map(|rest| rest.strip_prefix(|_| true)).collect(),
            _ => {
                let literal = if symbol == '\\' { pattern.next().unwrap_or(symbol) } else { symbol };
                rests.iter().filter_map(|rest| rest.strip_prefix(literal)).collect()
            }
        };
    }
    rests.contains(&"")
}
