//! Order and repetition change nothing. Times and names come from tiny sets, so that they collide.

use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use rollcall_core::{
    Cause, Check, Clue, Membership, Movement, NoticeKind, Observation, Profile, Reason, Record, Sighting, Stage, State,
    Time, entry::Effect, history::Source,
};

use crate::support::{Slot, inside, merged, time};

fn instant() -> impl Strategy<Value = Time> {
    (0..4_i64).prop_map(time)
}

fn name() -> impl Strategy<Value = String> {
    select(&["a", "b"]).prop_map(str::to_owned)
}

fn state() -> impl Strategy<Value = State> {
    select([&State::KNOWN[..], &["dozing", "unheard-of"]].concat()).prop_map(State::new)
}

fn movement() -> impl Strategy<Value = Movement> {
    use Movement::{Detach, Launch, LaunchFromWarmPool, LaunchIntoWarmPool, ReturnToWarmPool, Terminate};
    let staged = [Launch, LaunchIntoWarmPool, LaunchFromWarmPool, ReturnToWarmPool, Terminate];
    select(staged.iter().flat_map(|kind| [kind(Stage::Hook), kind(Stage::Done)]).chain([Detach]).collect::<Vec<_>>())
}

fn sighting() -> impl Strategy<Value = Sighting> {
    let lifecycle = select(&["Pending", "InService", "Standby", "Terminating", "Terminated", "Warmed:Stopped"]);
    let membership = prop_oneof![1 => Just(Membership::Outside), 4 => lifecycle.prop_map(inside)];
    (option::of(state()), option::of(name()), option::of(name()), option::of(name()), option::of(membership))
        .prop_map(|(state, zone, zone_id, cluster, membership)| Sighting { state, zone, zone_id, cluster, membership })
}

fn event() -> impl Strategy<Value = Observation> {
    let kind = select(&[NoticeKind::SpotInterruption, NoticeKind::ScheduledChange]);
    prop_oneof![
        (instant(), state()).prop_map(|(at, state)| Observation::State { at, state }),
        (instant(), name(), movement(), option::of(name()), option::of(name()))
            .prop_map(|(at, group, movement, zone, cause)| Observation::Group { at, group, movement, zone, cause }),
        (instant(), kind).prop_map(|(at, kind)| Observation::Notice { at, kind }),
        (instant(), name()).prop_map(|(at, by)| Observation::TerminateCall { at, by }),
    ]
}

/// What describes or explains an instance, and must decide nothing.
fn detail() -> impl Strategy<Value = Observation> {
    let source = select(&[Source::Event, Source::Mark, Source::Sweep]);
    prop_oneof![
        (instant(), source, option::of(select(Cause::KNOWN)), option::of(name()))
            .prop_map(|(at, source, cause, caller)| Observation::Explained(Clue { at, source, cause, caller })),
        (instant(), option::of(name()), vec(name(), 0..3)).prop_map(|(at, private_ip, clusters)| {
            Observation::Described { at, profile: Profile { private_ip, clusters, ..Profile::default() }.into() }
        }),
        (instant(), name(), option::of(select(Cause::KNOWN))).prop_map(|(at, node_name, cause)| Observation::Noted {
            at,
            node_name,
            cause
        }),
        (instant(), option::of(vec(select(Check::KNOWN), 0..2)))
            .prop_map(|(at, failed)| Observation::Checked { at, failed }),
        (instant(), option::of(name())).prop_map(|(at, code)| Observation::StopReason { at, code }),
        (instant(), name()).prop_map(|(at, code)| Observation::EndReason { at, code }),
        instant().prop_map(|at| Observation::WillHibernate { at }),
        instant().prop_map(|at| Observation::NoticeEnded { at, kind: NoticeKind::ScheduledChange }),
    ]
}

fn observation() -> impl Strategy<Value = Observation> {
    prop_oneof![
        5 => event(),
        3 => detail(),
        1 => (instant(), name()).prop_map(|(at, by)| Observation::Mark { at, by }),
        1 => (instant(), name()).prop_map(|(at, by)| Observation::LateMark { at, by }),
        3 => (instant(), instant(), instant(), sighting())
            .prop_map(|(at, as_of, overrules, sighting)| Observation::Listed { at, as_of, overrules, sighting }),
        1 => instant().prop_map(|at| Observation::Missing { at }),
        1 => instant().prop_map(|at| Observation::Held { at }),
        1 => (instant(), instant()).prop_map(|(at, as_of)| Observation::Absent { at, as_of }),
        1 => (instant(), instant()).prop_map(|(at, marked_at)| Observation::MarkLapsed { at, marked_at }),
    ]
}

/// A list, and the same again in another order with some items repeated.
fn two_deliveries(
    item: impl Strategy<Value = Observation>,
    most: usize,
) -> impl Strategy<Value = (Vec<Observation>, Vec<Observation>)> {
    vec((item, 1..3_usize), 1..most).prop_flat_map(|items| {
        let once: Vec<_> = items.iter().map(|(item, _)| item.clone()).collect();
        let repeated: Vec<_> = items.into_iter().flat_map(|(item, times)| vec![item; times]).collect();
        (Just(once), Just(repeated).prop_shuffle())
    })
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn observations_give_one_record_in_any_order((once, again) in two_deliveries(observation(), 12)) {
        prop_assert_eq!(merged(&once), merged(&again));
    }

    /// The lists run long enough to overflow the clues that a record keeps.
    #[test]
    fn details_give_one_record_in_any_order((once, again) in two_deliveries(detail(), 200)) {
        prop_assert_eq!(merged(&once), merged(&again));
    }

    #[test]
    fn details_change_neither_answer(others in vec(observation(), 0..8), details in vec(detail(), 1..8)) {
        let (without, with) = (merged(&others).facts(), merged(others.iter().chain(&details)).facts());
        prop_assert_eq!((with.has_instance, with.exists, with.reason), (without.has_instance, without.exists, without.reason));
    }

    #[test]
    fn the_cluster_is_the_first_of_the_clusters(observations in vec(observation(), 0..8)) {
        let facts = merged(&observations).facts();
        prop_assert_eq!(facts.cluster.as_ref(), facts.clusters.iter().flatten().next());
    }

    #[test]
    fn applied_events_give_one_record_in_any_order((once, again) in two_deliveries(event(), 12)) {
        let applied = Slot::holding(again);
        prop_assert_eq!(applied.record(), &merged(&once));
    }

    /// The lists run long enough to overflow the history, which is what remembers a superseded event.
    #[test]
    fn a_duplicate_event_costs_no_write((once, again) in two_deliveries(event(), 70)) {
        let mut slot = Slot::holding(once);
        for event in again {
            prop_assert_eq!(slot.hear(event), Effect::Redundant);
        }
    }

    #[test]
    fn a_mark_takes_effect_whatever_came_before(before in vec(observation(), 0..12), at in instant()) {
        let mut slot = Slot::holding(before);
        slot.hear(Observation::Mark { at, by: "a".to_owned() });
        prop_assert_eq!(slot.record().facts().has_instance, Some(false));
    }

    #[test]
    fn only_a_termination_or_a_proof_denies_an_instance(observations in vec(observation(), 1..8)) {
        let is_terminated = observations.iter().any(|observation| match observation {
            Observation::State { state, .. }
            | Observation::Listed { sighting: Sighting { state: Some(state), .. }, .. } => state.is_terminated(),
            _ => false,
        });
        let has_proof = observations.iter().any(|observation| matches!(observation, Observation::Absent { .. }));
        let facts = merged(&observations).facts();
        prop_assert_eq!(facts.reason == Reason::Terminated, is_terminated);
        prop_assert!(facts.exists != Some(false) || is_terminated || has_proof);
    }

    #[test]
    fn a_record_survives_storage(observations in vec(observation(), 0..12)) {
        let record = merged(&observations);
        prop_assert_eq!(serde_json::from_str::<Record>(&serde_json::to_string(&record)?)?, record);
    }
}
