//! A terminated machine's pods and volumes move.

use rollcall_recovery::Reason;
use rollcall_simulation::cluster::{Change, Fault, Setup, Traits, Workload};

use crate::support::*;

#[test]
fn silence_that_built_up_while_shutting_down_counts() {
    for shutdown in [30, 60, 90] {
        let mut scene = Scene::new();
        scene.change(VICTIM, Change::ShutDown);
        scene.change(VICTIM, Change::Silence);
        scene.run(seconds(shutdown));
        assert_eq!(scene.writer(DATABASE), Some(VICTIM));
        scene.change(VICTIM, Change::Terminate);
        assert!(scene.time_to_move() <= seconds(5), "after {shutdown} s");
        scene.time_to_go(VICTIM);
    }
}

#[test]
fn renewals_before_terminated_contradict_nothing() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::ShutDown);
    scene.run(minutes(3));
    scene.change(VICTIM, Change::Terminate);
    assert!(scene.time_to_move() <= seconds(20));
    assert!(!scene.reasons(VICTIM).contains(&Reason::RollcallContradicted));
}

#[test]
fn with_no_warning_it_takes_a_poll_and_a_silence() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Terminate);
    assert!((seconds(15)..=seconds(28)).contains(&scene.time_to_move()));
}

#[test]
fn a_pod_that_tolerates_every_taint_moves_as_the_others_do() {
    let (held, tolerant) = (
        Traits { has_other_finalizer: true, ..Traits::default() },
        Workload { is_tolerant: true, ..Workload::default() },
    );
    let mut scene = Scene::of(Setup::default(), held, tolerant);
    scene.change(VICTIM, Change::Terminate);
    assert!(scene.time_to_move() <= seconds(28));
    scene.run(minutes(1));
    assert_eq!(scene.pods_on(VICTIM), 0);
}

#[test]
fn many_attachments_behind_a_slow_api_server_are_all_deleted() {
    let mut scene = Scene::with_setup(Setup { has_cloud_controller: false, ..Setup::default() });
    for _ in 1..27 {
        scene.deploy(VICTIM, Workload::default());
    }
    scene.run(seconds(2));
    scene.inject(Fault::SlowApi(seconds(1) / 4), FOR_EVER);
    scene.inject(Fault::VolumesStuck, seconds(100));
    scene.change(VICTIM, Change::Terminate);
    assert!(scene.time_to_go(VICTIM) <= seconds(95));
    assert!(scene.event(VICTIM, Reason::Fenced).message.contains("Volumes still detaching: pv-"));
    scene.time_until(|cluster| (0..28).all(|workload| cluster.attached_to(workload) == Some(1)), seconds(20));
}

#[test]
fn pods_do_not_wait_for_other_nodes_volumes() {
    let mut scene = Scene::new();
    let dead = scene.add(40, Traits::default());
    scene.inject(Fault::VolumesStuck, FOR_EVER);
    scene.change_all(&dead, Change::Terminate);
    scene.time_until(|cluster| dead.iter().all(|&machine| cluster.pods_on(machine) == 0), seconds(35));
}

#[test]
fn no_more_nodes_are_tainted_and_not_yet_emptied_than_there_are_places() {
    let mut scene = Scene::with_setup(Setup { has_cloud_controller: false, ..Setup::default() });
    let dead = scene.add(25, Traits::default());
    scene.inject(Fault::PodDeletesRefused, FOR_EVER);
    scene.change_all(&dead, Change::Terminate);
    let tainted = |scene: &Scene| dead.iter().filter(|&&machine| imprint(scene, machine).fence.is_some()).count();
    scene.run(seconds(40));
    assert_eq!(tainted(&scene), 10);
    scene.run(seconds(30));
    assert_eq!(tainted(&scene), 20, "those that made no progress gave their places up");
}

#[test]
fn ten_fences_that_cannot_end_are_reported_and_hold_up_no_other() {
    let refuse: fn(&mut Scene, &[usize]) = |scene, _| scene.inject(Fault::NodeDeletesRefused, FOR_EVER);
    let forget: fn(&mut Scene, &[usize]) = |scene, stuck| {
        scene.inject(Fault::PodDeletesRefused, seconds(30));
        for &machine in stuck {
            scene.schedule(seconds(29), machine, Change::Forget);
        }
    };
    for (obstruct, why) in [(refuse, "cannot delete the Node"), (forget, "no longer says that")] {
        let mut scene = Scene::with_setup(Setup { has_cloud_controller: false, ..Setup::default() });
        let stuck = scene.add(10, Traits::default());
        obstruct(&mut scene, &stuck);
        scene.change_all(&stuck, Change::Terminate);
        scene.run(seconds(30));
        scene.change(VICTIM, Change::Terminate);
        assert!(scene.time_to_move() <= seconds(35));
        scene.run(minutes(1));
        for &machine in &stuck {
            assert!(
                scene.events(machine).any(|event| event.reason == Reason::NotFenced && event.message.contains(why)),
                "{why}"
            );
        }
        assert!(scene.replicas().all(|replica| replica.readings().nodes.stuck >= 10));
    }
}

#[test]
fn a_node_that_was_deleted_while_ready_loses_its_attachments_and_not_its_pods() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::DeleteNode);
    scene.run(seconds(5));
    assert_eq!(scene.attached_to(DATABASE), Some(VICTIM));
    scene.change(VICTIM, Change::Terminate);
    let fenced = scene.event(VICTIM, Reason::Fenced);
    assert!(fenced.message.starts_with("Pods deleted: none. Volumes released: pv-0."), "{fenced:?}");
    assert_eq!(scene.pods_on(VICTIM), 1);
    assert!(scene.reasons(VICTIM).contains(&Reason::Fencing));
}

#[test]
fn a_node_that_the_cloud_controller_deleted_first_is_still_freed_and_reported() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Silence);
    scene.run(seconds(80));
    scene.change(VICTIM, Change::LoseEvents(seconds(8)));
    scene.change(VICTIM, Change::Terminate);
    assert!(scene.time_to_go(VICTIM) <= seconds(5));
    assert!(scene.time_to_move() <= seconds(20));
    assert!(
        scene.event(VICTIM, Reason::Fenced).message.starts_with("Pods deleted: shop/db-0. Volumes released: pv-0.")
    );
    assert!(scene.reasons(VICTIM).contains(&Reason::Fencing));
}

#[test]
fn a_node_that_karpenter_deleted_first_is_freed_as_promptly() {
    for shutdown in [30, 70] {
        let mut scene = Scene::with_victim(Traits { has_other_finalizer: true, ..Traits::default() });
        for change in [Change::ShutDown, Change::DeleteNode, Change::Silence] {
            scene.change(VICTIM, change);
        }
        scene.run(seconds(shutdown));
        scene.change(VICTIM, Change::Terminate);
        scene.change(VICTIM, Change::RemoveOtherFinalizer);
        assert!(scene.time_to_move() <= seconds(5), "after {shutdown} s");
    }
}

#[test]
fn the_taint_comes_with_a_cordon_and_only_the_agents_own_is_taken_back() {
    for is_cordoned in [false, true] {
        let mut scene = Scene::with_victim(Traits { is_cordoned, ..Traits::default() });
        scene.change(VICTIM, Change::Stop);
        scene.time_to_taint();
        assert!(scene.node(VICTIM).unwrap().is_unschedulable);
        scene.change(VICTIM, Change::Start);
        scene.change(VICTIM, Change::Resume);
        scene.time_until(|cluster| imprint(cluster, VICTIM).fence.is_none(), minutes(1));
        assert_eq!(scene.node(VICTIM).unwrap().is_unschedulable, is_cordoned);
    }
}

#[test]
fn an_instance_that_is_only_proved_absent_needs_five_minutes_of_not_ready() {
    let mut scene = Scene::with_setup(Setup { has_cloud_controller: false, ..Setup::default() });
    scene.change(VICTIM, Change::Deny);
    scene.run(minutes(5));
    scene.change(VICTIM, Change::Terminate);
    assert!((minutes(5)..minutes(6)).contains(&scene.time_to_move()));
    assert!(scene.event(VICTIM, Reason::InstanceGone).message.contains("proved absent"));
}
