//! Which observations cost a write, and the bookkeeping beside the record.

use rollcall_core::{
    Answer, NoticeKind, Observation, Profile, Purchase, Reason, Settings,
    entry::{Effect, Guard, Proposal},
};

use crate::support::{Slot, absent, listed, mark, notice, state, time};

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
fn listing_an_instance_just_terminated_costs_one_write_and_does_not_backdate_its_end() {
    let mut slot = Slot::holding([listed(0, "running", "InService"), state(100, "terminated")]);
    let effects = [120, 300].map(|second| slot.hear(listed(second, "terminated", "InService")));
    assert_eq!((effects, slot.entry().changed_at), ([Effect::Merged, Effect::Redundant], time(100)));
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

#[test]
fn a_termination_counts_as_said_again_only_minutes_after_the_first() {
    for (again, expected) in [
        (state(30, "terminated"), None),
        (listed(60, "terminated", "Terminated"), None),
        (listed(600, "running", "InService"), None),
        (state(600, "terminated"), Some(time(600))),
        (listed(600, "terminated", "Terminated"), Some(time(600))),
    ] {
        let facts = Slot::holding([state(0, "terminated"), again]).entry().record.facts();
        assert_eq!((facts.gone_at, facts.terminated_again_at), (Some(time(0)), expected));
    }
}

#[test]
fn a_spot_instance_may_hibernate_although_its_options_say_that_it_cannot() {
    let stop_reason = |code: &str| Observation::StopReason { at: time(200), code: Some(code.to_owned()) };
    for (purchase, heard, expected) in [
        (Purchase::Spot, Some(Observation::WillHibernate { at: time(10) }), Some(true)),
        (Purchase::Spot, Some(notice(10, NoticeKind::SpotInterruption)), Some(false)),
        (Purchase::Spot, None, None),
        (Purchase::Spot, Some(stop_reason("Client.UserInitiatedShutdown")), Some(false)),
        (Purchase::OnDemand, None, Some(false)),
        (Purchase::OnDemand, Some(stop_reason("Client.UserInitiatedHibernate")), Some(true)),
    ] {
        let profile = Profile { purchase: Some(purchase), hibernation: Some(false), ..Profile::default() };
        let mut slot =
            Slot::holding([Observation::Described { at: time(0), profile: profile.into() }, state(130, "stopped")]);
        heard.clone().map(|heard| slot.hear(heard));
        assert_eq!(slot.entry().record.facts().hibernation, expected, "{purchase:?}, {heard:?}");
    }
}
