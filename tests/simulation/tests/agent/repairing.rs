//! A hung machine is terminated only with its owner's leave, and only when the fault is its own.

use rollcall_agent::replica::{Levels, Reason};
use rollcall_simulation::cluster::{Change, Fault, Setup, Traits};

use crate::support::*;

#[track_caller]
fn assert_left_running(mut scene: Scene, why: &str) {
    let refusal = scene.event(VICTIM, Reason::NotRepaired);
    assert!(refusal.message.contains(why), "{refusal:?}");
    scene.run(minutes(10));
    assert!(scene.repaired().is_empty());
}

#[test]
fn one_silent_node_of_two_is_repaired_after_the_wait_and_then_fenced() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Silence);
    assert!((seconds(220)..=seconds(250)).contains(&scene.time_to_move()));
    scene.event(VICTIM, Reason::Fenced);
    let reasons = scene.reasons(VICTIM);
    assert_eq!((reasons[0], scene.repaired()), (Reason::NodeSilent, vec![VICTIM]));
    assert!(reasons.contains(&Reason::Repairing) && !reasons.contains(&Reason::NotRepaired));
}

#[test]
fn a_failed_status_check_shortens_the_wait_to_a_minute() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Silence);
    scene.schedule(seconds(90), VICTIM, Change::FailCheck);
    assert!((seconds(100)..=seconds(130)).contains(&scene.time_to_move()));
}

#[test]
fn a_machine_that_reboots_within_the_wait_or_only_fails_a_check_is_left_alone() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Reboot);
    scene.schedule(seconds(200), VICTIM, Change::Resume);
    scene.schedule(seconds(210), VICTIM, Change::FailCheck);
    scene.run(minutes(10));
    assert_eq!((scene.repaired(), scene.writer(DATABASE)), (vec![], Some(VICTIM)));
}

#[test]
fn each_thing_that_an_owner_can_say_is_kept() {
    let plain = Traits::default();
    for (traits, why) in [
        (Traits { is_cordoned: true, ..plain }, "cordoned"),
        (Traits { is_opted_out: true, ..plain }, "skip-fencing"),
        (Traits { is_not_to_be_disrupted: true, ..plain }, "do-not-disrupt"),
        (Traits { has_local_volume: true, ..plain }, "local PersistentVolume scratch"),
        (Traits { is_never_ready: true, ..plain }, "ever been Ready"),
    ] {
        let mut scene = Scene::with_victim(traits);
        scene.change(VICTIM, Change::Silence);
        assert_left_running(scene, why);
    }
}

#[test]
fn a_replica_that_never_saw_the_node_ready_learns_that_from_its_pods() {
    let mut scene = Scene::new();
    scene.deploy(VICTIM, <_>::default());
    scene.change(VICTIM, Change::Silence);
    scene.run(minutes(2));
    scene.restart_both();
    scene.event(VICTIM, Reason::Repairing);
}

#[test]
fn nothing_is_terminated_when_a_third_of_the_cluster_or_a_zone_is_silent() {
    for (zone, healthy) in [(0, 5), (1, 40)] {
        let mut scene = Scene::with_victim(Traits { zone, ..Traits::default() });
        let silent = scene.add(2, Traits { zone, ..Traits::default() });
        scene.add(healthy, Traits::default());
        scene.change_all(&[VICTIM, silent[0], silent[1]], Change::Silence);
        scene.run(minutes(2));
        assert!(scene.events(VICTIM).any(|event| event.message.contains("is in trouble")));
        assert_left_running(scene, "looks like an outage");
    }
}

#[test]
fn nothing_is_terminated_when_no_other_kubelet_is_renewing() {
    let mut scene = Scene::new();
    scene.change_all(&[VICTIM, 1], Change::Silence);
    assert_left_running(scene, "no other Node's Lease");
}

#[test]
fn an_outage_of_the_api_server_starts_the_wait_again() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Silence);
    scene.run(minutes(3));
    scene.inject(Fault::Brownout, minutes(5));
    assert!(scene.time_until(|cluster| !cluster.repaired().is_empty(), minutes(10)) >= minutes(8));
}

#[test]
fn racing_and_restarting_replicas_whose_replies_are_lost_keep_to_the_budget() {
    let mut scene = Scene::with_setup(Setup { repairs_per_hour: 2, ..Setup::default() });
    let hung = scene.add(20, Traits::default())[..4].to_vec();
    scene.inject(Fault::FlakyRollcall, FOR_EVER);
    scene.change_all(&hung, Change::Silence);
    for _ in 0..3 {
        scene.run(minutes(6));
        scene.restart_both();
    }
    let left: Vec<_> = hung.into_iter().filter(|&machine| scene.node(machine).is_some()).collect();
    assert_eq!(left.len(), 2);
    assert!(scene.event(left[0], Reason::NotRepaired).message.contains("over_budget"));
}

#[test]
fn with_repair_off_it_says_that_it_would() {
    let mut scene = Scene::with_setup(with_levels(Levels::default()));
    scene.change(VICTIM, Change::Silence);
    scene.run(minutes(5));
    assert_eq!((scene.reasons(VICTIM), scene.repaired()), (vec![Reason::NodeSilent, Reason::WouldRepair], vec![]));
}

#[test]
fn an_owners_word_is_kept_although_a_hung_watch_hides_it() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Silence);
    scene.run(seconds(205));
    (0..2).for_each(|host| scene.hang_watches(host));
    scene.change(VICTIM, Change::OptOut);
    assert_left_running(scene, "skip-fencing");
}

#[test]
fn the_time_that_a_machine_spent_stopped_is_no_hang() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Stop);
    scene.run(minutes(20));
    scene.change(VICTIM, Change::Start);
    assert!(scene.time_until(|cluster| !cluster.repaired().is_empty(), minutes(10)) >= minutes(3));
}
