//! Whatever is observed can be stored, read back and repeated for free, and only EC2's `terminated`
//! denies an instance.

#![no_main]

use rollcall_core::{
    Home, Observation, Settings, Time,
    entry::{Entry, Stored, apply},
    event::{Parsed, parse_text},
    history::History,
};

/// A full history of the largest moments must leave room in a 400 KB item.
const MAX_MOMENT_BYTES: usize = 300_000 / History::LIMIT;

libfuzzer_sys::fuzz_target!(|body: &str| {
    let home = Home { account: Some("111122223333".to_owned()), region: Some("us-west-2".to_owned()) };
    match parse_text(body, &home) {
        Ok(Parsed::Observed(observations)) => {
            assert!(!observations.is_empty());
            assert_eq!(parse_text(body, &Home::default()).unwrap(), Parsed::Observed(observations.clone()));
            for (_, observation) in observations {
                store(observation);
            }
        }
        Ok(Parsed::Irrelevant | Parsed::Foreign) => {}
        Err(error) => assert!(error.to_string().chars().count() < 500),
    }
});

fn store(observation: Observation) {
    let (now, ttl) = (Time::from_millis(1_781_025_163_000), Settings::default().tombstone_ttl);
    let says_terminated = matches!(&observation, Observation::State { state, .. } if state.as_str() == "terminated");
    let changes = [observation.into()];
    let stored = apply(None, &changes, now, ttl).write.unwrap();
    assert_eq!(stored.entry.record.facts().exists == Some(false), says_terminated);

    let json = serde_json::to_string(&(&stored.entry, &stored.history)).unwrap();
    assert!(json.len() < MAX_MOMENT_BYTES, "{} bytes", json.len());
    let (entry, history): (Entry, History) = serde_json::from_str(&json).unwrap();
    let read_back = Stored { entry, history };
    assert_eq!(read_back, stored);
    assert_eq!(apply(Some(&read_back), &changes, now, ttl).write, None);
}
