//! Which observations cost a write, and the bookkeeping beside the record.

use rollcall_core::{
    Answer, Observation, Reason, Settings,
    entry::{Effect, Guard, Proposal},
};

use crate::support::{Slot, absent, listed, mark, state, time};

#[test]
fn a_read_that_changes_nothing_costs_no_write() {
    let mut slot = Slot::holding([listed(0, "running", "InService")]);
    assert_eq!(slot.hear(listed(60, "running", "InService")), Effect::Redundant);
    assert_eq!(slot.hear(Observation::Held { at: time(120) }), Effect::Redundant);
    assert_eq!(slot.hear(listed(180, "running", "Standby")), Effect::Merged);
}

#[test]
fn a_read_that_stops_the_absence_clock_is_written_but_changes_no_answer() {
    let mut slot = Slot::holding([listed(0, "running", "InService"), Observation::Missing { at: time(60) }]);
    assert_eq!(slot.hear(listed(120, "running", "InService")), Effect::Merged);
    assert_eq!((slot.record().missing_since(), slot.entry().changed_at), (None, time(0)));
}

#[test]
fn listing_an_instance_just_terminated_costs_no_write_and_does_not_backdate_its_end() {
    let mut slot = Slot::holding([listed(0, "running", "InService"), state(100, "terminated")]);
    assert_eq!(slot.hear(listed(120, "terminated", "InService")), Effect::Redundant);
    assert_eq!(slot.record().facts().gone_at, Some(time(100)));
}

#[test]
fn a_second_mark_counts_only_once_the_first_has_lapsed() {
    let mut slot = Slot::holding([mark(0)]);
    assert_eq!(slot.hear(mark(500)), Effect::Repeated);
    slot.hear(listed(1000, "running", "InService"));
    assert_eq!(slot.record().reason(), Reason::Present);
    assert_eq!(slot.hear(mark(1001)), Effect::Merged);
    assert_eq!(slot.record().facts().marked_at, Some(time(1001)));
}

#[test]
fn a_change_is_refused_unless_its_guard_holds() {
    for (guard, effect) in [
        (Guard::Version(1), Effect::Merged),
        (Guard::Version(0), Effect::Refused),
        (Guard::Cluster("prod".to_owned()), Effect::Merged),
        (Guard::Cluster("test".to_owned()), Effect::Refused),
    ] {
        let mut slot = Slot::holding([listed(0, "running", "InService")]);
        assert_eq!(slot.apply(time(5), Proposal { observation: mark(5), guard: Some(guard) }), effect);
    }
}

#[test]
fn the_time_of_a_change_advances_although_the_writers_clock_is_behind() {
    let mut slot = Slot::holding([state(10, "running")]);
    slot.apply(time(5), state(11, "stopping"));
    assert!(slot.entry().changed_at > time(10));
}

#[test]
fn a_tombstone_expires_counting_from_its_write_and_a_live_record_never() {
    let mut slot = Slot::holding([state(0, "running")]);
    assert_eq!(slot.entry().expires_at, None);
    slot.apply(time(9000), state(10, "terminated"));
    slot.apply(time(9500), state(5, "shutting-down"));

    let expiry = time(9000) + Settings::default().tombstone_ttl;
    let reason_at = |now| Answer::new("", "i-0123abcd".parse().unwrap(), Some(slot.entry()), now).facts.reason;
    assert_eq!(slot.entry().expires_at, Some(expiry));
    assert_eq!((reason_at(time(9500)), reason_at(expiry)), (Reason::Terminated, Reason::NeverSeen));
}

#[test]
fn a_record_that_comes_back_no_longer_expires() {
    let slot = Slot::holding([state(0, "running"), absent(600), listed(660, "running", "InService")]);
    assert_eq!(slot.entry().expires_at, None);
}

#[test]
fn a_tombstone_does_not_inherit_the_expiry_of_a_lapsed_mark() {
    let lapse = Observation::MarkLapsed { at: time(1000), marked_at: time(0) };
    let slot = Slot::holding([mark(0), lapse, state(600_000, "terminated")]);
    assert_eq!(slot.entry().expires_at, Some(time(600_000) + Settings::default().tombstone_ttl));
}
