//! `rollcall/repair=now`, and a pause.

use rollcall_core::Span;
use rollcall_recovery::{Readiness, Reason};
use rollcall_simulation::cluster::{Change, Cluster, Flaw, Setup, Traits, Workload};
use serde_json::json;

use crate::support::*;

fn patient() -> Setup {
    with_pool(json!({"after": "10h"}))
}

/// The victim has hung, and has been annotated since the control plane noticed.
fn urged(setup: Setup, victim: Traits, database: Workload) -> Scene {
    let mut scene = Scene::of(setup, victim, database);
    scene.change(VICTIM, Change::Hang);
    scene.time_until(|cluster| cluster.node(VICTIM).unwrap().readiness == Readiness::Unknown, minutes(2));
    scene.run(seconds(1));
    scene.urge(VICTIM, Span::ZERO);
    scene
}

fn is_clear(cluster: &Cluster) -> bool {
    cluster.node(VICTIM).unwrap().urged_at.is_none()
}

#[test]
fn now_skips_the_wait_and_the_objections_but_not_the_silence() {
    let kept = Workload { is_not_to_be_disrupted: true, ..Workload::default() };
    let cordoned = Traits { is_cordoned: true, ..Traits::default() };
    for setup in [patient(), with_pool(json!({"actions": []}))] {
        let mut scene = urged(setup, cordoned, kept);
        assert!((seconds(13)..=seconds(20)).contains(&scene.time_to_repair(1)));
        assert!(scene.history(VICTIM).contains("rollcall/repair=now"));
        scene.time_to_move();
    }
}

#[test]
fn now_takes_one_machine_out_of_an_outage() {
    let mut scene = Scene::new();
    let others = scene.add(3, Traits::default());
    scene.change_all(&[&others[..], &[VICTIM]].concat(), Change::Hang);
    scene.await_words(VICTIM, "outage:");
    scene.urge(VICTIM, Span::ZERO);
    scene.run(minutes(10));
    assert_eq!(scene.repaired(), [VICTIM]);
}

#[test]
fn now_skips_no_data_no_word_on_the_node_and_no_guard_of_the_stack() {
    let none = Traits::default();
    for (victim, why) in [
        (Traits { has_local_volume: true, ..none }, "local_data:"),
        (Traits { is_opted_out: true, ..none }, "opted_out:"),
        (Traits { is_not_to_be_disrupted: true, ..none }, "do_not_disrupt:"),
        (Traits { flaw: Some(Flaw::GroupSuspended), ..none }, "suspended:"),
    ] {
        assert_left_running(urged(patient(), victim, Workload::default()), why);
    }
}

#[test]
fn now_never_lies_in_wait() {
    let mut scene = Scene::with_setup(patient());
    scene.urge(VICTIM, Span::ZERO);
    assert!(scene.time_until(is_clear, minutes(1)) <= seconds(2), "it is taken off a healthy Node");

    scene.change(VICTIM, Change::Hang);
    scene.run(minutes(2));
    scene.urge(VICTIM, minutes(3));
    assert!(scene.time_until(is_clear, minutes(1)) <= seconds(2), "it is older than the trouble");

    scene.pause(minutes(16));
    scene.urge(VICTIM, Span::ZERO);
    assert!(scene.time_until(is_clear, minutes(16)) > minutes(14), "it lapses");
    scene.run(minutes(30));
    assert!(scene.repaired().is_empty());
}

#[test]
fn now_asks_for_one_action_and_never_terminates_in_a_pool_that_only_reboots() {
    for (actions, terminated) in [(json!(["reboot", "terminate"]), 1), (json!(["reboot"]), 0)] {
        let pool = with_pool(json!({"actions": actions, "after": "10h", "escalateAfter": "10h"}));
        let mut scene = urged(pool, Traits { is_incurable: true, ..Traits::default() }, Workload::default());
        scene.run(minutes(6));
        assert!(scene.facts(VICTIM).rebooted_at.is_some() && is_clear(&scene) && scene.repaired().is_empty());
        scene.urge(VICTIM, Span::ZERO);
        scene.run(minutes(3));
        assert_eq!(scene.repaired().len(), terminated);
    }
}

#[test]
fn now_drains_a_node_that_is_not_ready_although_its_pool_names_no_condition() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::GoNotReady);
    scene.run(minutes(10));
    scene.urge(VICTIM, Span::ZERO);
    scene.event(VICTIM, Reason::Draining);
    scene.time_to_repair(1);
}

#[test]
fn a_pause_stops_repairs_and_no_fence_and_the_agent_stays_ready() {
    let mut scene = Scene::new();
    let dying = scene.add(1, Traits::default())[0];
    scene.pause(minutes(40));
    scene.change(VICTIM, Change::Hang);
    scene.change(dying, Change::Terminate);
    assert!(scene.time_to_go(dying) < minutes(1));
    scene.await_words(VICTIM, "paused until");
    scene.run(minutes(30));
    assert!(scene.is_ready() && scene.repaired().is_empty());
    assert!(scene.time_to_repair(1) < minutes(9));
}
