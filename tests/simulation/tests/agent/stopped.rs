//! A stopped machine's pods move, and its Node is kept for its return.

use rollcall_recovery::{Deed, Imprint, Levels, Phase, Reason};
use rollcall_simulation::cluster::{Change, Fault, Setup, Traits, Workload};

use crate::support::*;

#[test]
fn its_pods_move_and_it_returns_to_service_without_them() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Stop);
    assert!(scene.time_to_move() <= seconds(28));
    assert!(scene.event(VICTIM, Reason::Fenced).message.contains("The Node is kept"));
    scene.run(minutes(10));
    scene.restart_both();
    scene.change(VICTIM, Change::Start);
    scene.run(seconds(30));
    assert!(imprint(&scene, VICTIM).fence.is_some(), "running is not enough");
    scene.change(VICTIM, Change::Resume);
    scene.time_until(|cluster| imprint(cluster, VICTIM) == Imprint::default(), seconds(15));
    assert_eq!(scene.writer(DATABASE), Some(1));
}

#[test]
fn it_keeps_its_taint_until_its_old_volumes_have_detached() {
    let mut scene = Scene::new();
    scene.inject(Fault::VolumesStuck, minutes(2));
    scene.change(VICTIM, Change::Stop);
    scene.time_to_taint();
    scene.change(VICTIM, Change::Start);
    scene.change(VICTIM, Change::Resume);
    assert!(scene.event(VICTIM, Reason::NotFenced).message.ends_with("have detached: pv-0."));
    assert!(imprint(&scene, VICTIM).fence.is_some());
    scene.time_until(|cluster| imprint(cluster, VICTIM) == Imprint::default(), minutes(2));
}

#[test]
fn its_kubelet_may_come_up_at_any_moment_of_the_fence() {
    for after in 5..55 {
        let mut scene =
            Scene::of(Setup::default(), Traits::default(), Workload { is_tolerant: true, ..Workload::default() });
        scene.inject(Fault::SlowApi(seconds(19) / 10), FOR_EVER);
        scene.change(VICTIM, Change::Stop);
        scene.schedule(seconds(3), VICTIM, Change::LoseEvents(minutes(2)));
        scene.schedule(seconds(4), VICTIM, Change::Start);
        scene.schedule(seconds(after), VICTIM, Change::Resume);
        scene.run(seconds(90));
        assert_eq!(
            (imprint(&scene, VICTIM), scene.writer(DATABASE).is_some()),
            (Imprint::default(), true),
            "{after} s"
        );
    }
}

#[test]
fn one_that_is_then_terminated_loses_its_node() {
    let mut scene = Scene::with_setup(Setup { has_cloud_controller: false, ..Setup::default() });
    scene.change(VICTIM, Change::Stop);
    scene.event(VICTIM, Reason::Fenced);
    scene.change(VICTIM, Change::Terminate);
    assert!(scene.time_to_go(VICTIM) <= seconds(15));
}

#[test]
fn each_doubt_leaves_it_alone_and_is_named() {
    let hibernating = Scene::with_victim(Traits { hibernates: true, ..Traits::default() });
    let mut stale = Scene::new();
    stale.inject(Fault::ZonesStale, FOR_EVER);
    let opted_out = Scene::with_victim(Traits { is_opted_out: true, ..Traits::default() });
    for (mut scene, why) in [(hibernating, "hibernate"), (stale, "is stale"), (opted_out, "skip-fencing")] {
        scene.change(VICTIM, Change::Stop);
        assert!(scene.event(VICTIM, Reason::NotFenced).message.contains(why));
        scene.run(minutes(2));
        assert_eq!((imprint(&scene, VICTIM), scene.pods_on(VICTIM)), (Imprint::default(), 1));
    }
}

#[test]
fn a_stop_from_before_the_last_renewal_is_no_witness() {
    let mut scene = Scene::new();
    for (after, change) in [Change::Stop, Change::Announce, Change::LoseEvents(FOR_EVER), Change::Start, Change::Resume]
        .into_iter()
        .enumerate()
    {
        scene.schedule(seconds(after.try_into().unwrap()), VICTIM, change);
    }
    scene.run(seconds(8));
    scene.change(VICTIM, Change::Silence);
    scene.restart_both();
    assert!(scene.event(VICTIM, Reason::NotFenced).message.contains("may be running again"));
    assert_eq!(scene.writer(DATABASE), Some(VICTIM));
}

#[test]
fn it_is_only_reported_unless_the_level_is_on() {
    let mut scene = Scene::with_setup(with_levels(Levels { fence: true, ..Levels::default() }));
    scene.change(VICTIM, Change::Stop);
    scene.run(minutes(4));
    assert_eq!((scene.reasons(VICTIM), scene.pods_on(VICTIM)), (vec![Reason::NodeSilent], 1));
}

#[test]
fn it_is_not_tainted_while_it_has_a_pod_that_its_kubelet_would_start() {
    let mut scene = Scene::new();
    scene.inject(Fault::PodDeletesRefused, FOR_EVER);
    scene.change(VICTIM, Change::Stop);
    assert!(scene.event(VICTIM, Reason::NotFenced).message.contains("cannot delete a pod"));
    assert_eq!(imprint(&scene, VICTIM).phase(), Some(Phase::Claimed));
}

#[test]
fn a_replica_that_does_not_yet_have_the_level_does_not_fight_one_that_does() {
    let mut scene = Scene::with_setup(with_levels(Levels { fence: true, ..Levels::default() }));
    scene.setup.agent.policy.levels.fence_stopped = true;
    scene.restart(0, seconds(1), seconds(0));
    scene.change(VICTIM, Change::Stop);
    scene.time_to_move();
    scene.run(minutes(3));
    assert!(matches!(scene.deeds().filter(|&deed| deed == Deed::Claim).count(), 1..=5));
}
