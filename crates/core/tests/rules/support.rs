//! Builders. Times are seconds from an arbitrary start, and settings are the defaults.

use rollcall_core::{
    Lifecycle, Membership, Movement, NoticeKind, Observation, Record, Settings, Sighting, State, Time,
    entry::{Effect, Entry, Proposal, Stored, apply},
};

pub const GROUP: &str = "workers";

pub fn time(second: i64) -> Time {
    Time::from_millis((1_781_000_000 + second) * 1000)
}

pub fn state(second: i64, name: &str) -> Observation {
    Observation::State { at: time(second), state: State::new(name) }
}

pub fn moved(second: i64, movement: Movement) -> Observation {
    Observation::Group { at: time(second), group: GROUP.to_owned(), movement, zone: None, cause: None }
}

pub fn notice(second: i64, kind: NoticeKind) -> Observation {
    Observation::Notice { at: time(second), kind }
}

pub fn mark(second: i64) -> Observation {
    Observation::Mark { at: time(second), by: "autoscaler".to_owned() }
}

pub fn terminate_call(second: i64) -> Observation {
    Observation::TerminateCall { at: time(second), by: "cloudtrail".to_owned() }
}

pub fn absent(second: i64) -> Observation {
    Observation::Absent { at: time(second), as_of: time(second) - Settings::default().read_lag }
}

pub fn inside(lifecycle: &str) -> Membership {
    Membership::Inside { lifecycle: Lifecycle::new(lifecycle), group: GROUP.to_owned() }
}

pub fn sighting(state: &str) -> Sighting {
    Sighting {
        state: Some(State::new(state)),
        zone: Some("us-west-2a".to_owned()),
        zone_id: Some("usw2-az2".to_owned()),
        cluster: Some("prod".to_owned()),
        membership: None,
    }
}

/// What the sweep that began at `second` read.
pub fn read(second: i64, sighting: Sighting) -> Observation {
    let Settings { read_lag, leaving_grace, .. } = Settings::default();
    let (at, as_of) = (time(second), time(second) - read_lag);
    Observation::Listed { at, as_of, overrules: as_of - leaving_grace, sighting }
}

pub fn listed(second: i64, state: &str, lifecycle: &str) -> Observation {
    read(second, Sighting { membership: Some(inside(lifecycle)), ..sighting(state) })
}

pub fn merged<'a>(observations: impl IntoIterator<Item = &'a Observation>) -> Record {
    let mut record = Record::default();
    for observation in observations {
        record.merge(observation);
    }
    record
}

/// One instance's place in the table.
#[derive(Debug, Default)]
pub struct Slot(pub Option<Stored>);

impl Slot {
    pub fn holding(observations: impl IntoIterator<Item = Observation>) -> Self {
        let mut slot = Self::default();
        for observation in observations {
            slot.hear(observation);
        }
        slot
    }

    /// Applies an observation as soon as it is made.
    pub fn hear(&mut self, observation: Observation) -> Effect {
        self.apply(observation.at(), observation)
    }

    pub fn apply(&mut self, now: Time, change: impl Into<Proposal>) -> Effect {
        let applied = apply(self.0.as_ref(), &[change.into()], now, Settings::default().tombstone_ttl);
        assert_eq!(applied.write.is_some(), matches!(applied.effects[..], [Effect::Merged | Effect::Repeated]));
        self.0 = applied.write.or(self.0.take());
        applied.effects[0]
    }

    pub fn entry(&self) -> &Entry {
        &self.0.as_ref().expect("something was written").entry
    }

    pub fn record(&self) -> &Record {
        &self.entry().record
    }
}
