//! A hung machine is terminated only with its owner's leave, and only when the fault is its own.

use rollcall_recovery::{Levels, Reason};
use rollcall_simulation::cluster::{Change, Cluster, Fault, Flaw, Setup, Traits};

use crate::support::*;

#[test]
fn one_silent_node_of_two_is_repaired_after_the_wait_and_then_fenced() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Silence);
    assert!((seconds(180)..=seconds(195)).contains(&scene.time_to_move()));
    scene.event(VICTIM, Reason::Fenced);
    let reasons = scene.reasons(VICTIM);
    assert_eq!((reasons[0], scene.repaired()), (Reason::NodeSilent, vec![VICTIM]));
    assert!(reasons.contains(&Reason::Repairing) && !reasons.contains(&Reason::NotRepaired));
}

#[test]
fn a_failed_status_check_shortens_the_wait_to_a_minute() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Silence);
    scene.schedule(seconds(60), VICTIM, Change::FailCheck);
    scene.time_until(|cluster| cluster.facts(VICTIM).fails_a_check(), minutes(2));
    assert!(scene.time_to_move() <= seconds(30));
}

#[test]
fn a_machine_that_reboots_within_the_wait_or_only_fails_a_check_is_left_alone() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Reboot);
    scene.schedule(seconds(165), VICTIM, Change::Resume);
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
    scene.run(seconds(150));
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
    scene.run(seconds(160));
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
    let has_asked = |cluster: &Cluster| cluster.events(VICTIM).any(|event| event.message.starts_with("too_young:"));
    assert!(scene.time_until(has_asked, minutes(10)) >= minutes(3));
    scene.time_until(|cluster| cluster.repaired() == [VICTIM], minutes(10));
}

#[test]
fn each_guard_of_the_stack_is_named() {
    for (flaw, why) in [
        (Flaw::OtherClusters, "other_cluster:"),
        (Flaw::InNoGroup, "no_replacement:"),
        (Flaw::GroupSuspended, "suspended:"),
        (Flaw::Protected, "protected:"),
    ] {
        let mut scene = Scene::with_victim(Traits { flaw: Some(flaw), ..Traits::default() });
        scene.change(VICTIM, Change::Silence);
        assert_left_running(scene, why);
    }
    for (fault, why) in [(Fault::ZonesStale, "zone_stale:"), (Fault::ZoneShifted(0), "zone_shifted:")] {
        let mut scene = Scene::new();
        scene.inject(fault, FOR_EVER);
        scene.change(VICTIM, Change::Silence);
        assert_left_running(scene, why);
    }
}

#[test]
fn a_node_whose_kubelet_has_registered_again_is_a_leftover() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::RegisterAgain);
    scene.run(minutes(10));
    assert!(scene.events(VICTIM).any(|event| event.message.starts_with("This Node is a leftover")));
    assert!(scene.repaired().is_empty());
}

#[test]
fn neither_fargate_nodes_nor_other_pools_hide_an_outage() {
    for (fargate_nodes, pool, others) in [(40, 0, 0), (0, 1, 45)] {
        let traits = Traits { pool, ..Traits::default() };
        let mut scene = Scene::of(Setup { fargate_nodes, ..Setup::default() }, traits, <_>::default());
        let silent = [scene.add(4, traits), vec![VICTIM]].concat();
        scene.add(others, Traits::default());
        scene.change_all(&silent, Change::Silence);
        assert_left_running(scene, "looks like an outage");
    }
}

#[test]
fn stopped_machines_that_are_kept_make_no_outage() {
    let mut scene = Scene::new();
    let stopped = scene.add(10, Traits::default())[..4].to_vec();
    scene.change_all(&stopped, Change::Stop);
    scene.run(minutes(5));
    scene.change(VICTIM, Change::Silence);
    assert!(scene.time_to_move() <= seconds(195));
}

#[test]
fn the_wait_and_the_history_count_from_the_last_heartbeat_across_a_restart() {
    let mut scene = Scene::new();
    scene.deploy(VICTIM, <_>::default());
    scene.change(VICTIM, Change::Silence);
    scene.run(seconds(110));
    scene.restart_both();
    assert!((seconds(60)..=seconds(72)).contains(&scene.time_until(|it| !it.repaired().is_empty(), minutes(5))));
    assert!(scene.history(VICTIM).contains("has been silent for 3m"), "{}", scene.history(VICTIM));
}

#[test]
fn a_hung_nodes_event_says_when_it_will_be_repaired_and_how_to_stop_that() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Silence);
    let message = scene.event(VICTIM, Reason::NodeSilent).message;
    let (_, plan) = message.split_once("will ask the stack to terminate it at ").unwrap();
    let due: rollcall_core::Time = plan.split(',').next().unwrap().parse().unwrap();
    assert!(plan.ends_with("kubectl annotate node node-0 rollcall/skip-fencing=true"));
    scene.time_until(|cluster| !cluster.repaired().is_empty(), minutes(5));
    assert!(due <= scene.now() && scene.now().since(due) <= seconds(3));
}

#[test]
fn a_drain_of_a_hung_node_is_answered_at_once() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Silence);
    scene.run(seconds(70));
    scene.change(VICTIM, Change::Cordon);
    scene.run(seconds(2));
    assert_eq!(scene.reasons(VICTIM).last(), Some(&Reason::NotRepaired));
    assert_left_running(scene, "Uncordon it, or annotate it with rollcall/repair=now");
}

#[test]
fn an_observer_says_what_would_really_happen() {
    let plain = Traits::default();
    for (traits, words) in [
        (plain, "It would be terminated."),
        (Traits { flaw: Some(Flaw::InNoGroup), ..plain }, "and would refuse with no_replacement"),
        (Traits { has_local_volume: true, ..plain }, "would be left running (local_data)"),
    ] {
        let mut scene = Scene::of(with_levels(Levels::default()), traits, <_>::default());
        scene.change(VICTIM, Change::Silence);
        assert!(scene.event(VICTIM, Reason::WouldRepair).message.contains(words), "{words}");
        scene.run(minutes(20));
        assert_eq!((scene.deeds().next(), scene.repaired()), (None, vec![]));
    }
}

#[test]
fn an_objection_or_a_refusal_that_has_stood_for_fifteen_minutes_asks_for_a_person() {
    for traits in [
        Traits { has_local_volume: true, ..Traits::default() },
        Traits { flaw: Some(Flaw::Protected), ..Traits::default() },
    ] {
        let mut scene = Scene::with_victim(traits);
        scene.change(VICTIM, Change::Silence);
        scene.event(VICTIM, Reason::NotRepaired);
        assert!((seconds(898)..=seconds(903)).contains(&scene.await_words(VICTIM, "This needs a person.")));
        scene.run(seconds(30));
        assert!(scene.replicas().all(|replica| replica.readings().nodes.needing_attention == 1));
    }
}
