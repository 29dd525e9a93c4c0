//! Rollcall is wrong, slow or down, or the API server is.

use rollcall_agent::replica::{Problem, Topic};
use rollcall_recovery::{Imprint, Reason};
use rollcall_simulation::cluster::{Change, Fault, Setup, Traits, Workload};

use crate::support::*;

#[test]
fn a_brownout_of_the_api_server_is_not_the_kubelets_silence() {
    for delay in 0..25 {
        let mut scene = Scene::new();
        let live = scene.add(20, Traits::default());
        scene.change_all(&live, Change::Forge);
        scene.run(seconds(delay));
        scene.inject(Fault::Brownout, seconds(8));
        scene.run(minutes(1));
        assert!(live.iter().all(|&machine| scene.pods_on(machine) == 1 && imprint(&scene, machine).fence.is_none()));
    }
}

#[test]
fn a_kubelet_that_renews_every_thirty_seconds_keeps_its_pods() {
    let mut scene = Scene::with_victim(Traits { has_long_lease: true, ..Traits::default() });
    scene.change(VICTIM, Change::Forge);
    scene.run(minutes(5));
    assert_eq!(scene.writer(DATABASE), Some(VICTIM));
    assert!(scene.reasons(VICTIM).contains(&Reason::RollcallContradicted));
}

#[test]
fn a_slow_rollcall_and_a_leaving_node_only_delay_a_fence() {
    for delay in [seconds(5) / 2, seconds(8)] {
        let mut scene = Scene::new();
        let leaving = scene.add(1, Traits::default())[0];
        scene.inject(Fault::SlowRollcall(delay), FOR_EVER);
        scene.change(leaving, Change::ShutDown);
        scene.run(seconds(45));
        assert!(imprint(&scene, leaving).has_leaving_signs);
        scene.change(VICTIM, Change::Terminate);
        assert!(scene.time_to_move() <= seconds(20) + delay * 5);
    }
}

#[test]
fn a_hung_watch_makes_a_replica_unready_until_it_has_listed_again() {
    let mut scene = Scene::new();
    (0..2).for_each(|host| scene.hang_watches(host));
    scene.change(VICTIM, Change::Terminate);
    let says_why = |problem: &Problem| matches!(problem, Problem::Found(why) if why.contains("watch of Nodes failed"));
    scene.time_until(
        |it| it.replicas().all(|replica| replica.problems().get(&Topic::Nodes).is_some_and(says_why)),
        minutes(1),
    );
    assert!(scene.time_to_move() <= seconds(10));
    assert!(scene.is_ready());
}

#[test]
fn a_replica_whose_reads_are_never_prompt_is_not_ready() {
    let mut scene = Scene::new();
    scene.inject(Fault::SlowApi(seconds(3)), minutes(2));
    scene.change(VICTIM, Change::Terminate);
    scene.run(seconds(90));
    assert!(scene.replicas().all(|replica| replica.problems().contains_key(&Topic::Leases)));
    assert_eq!(scene.pods_on(VICTIM), 1);
    scene.time_to_move();
    scene.run(seconds(15));
    assert!(scene.is_ready());
}

#[test]
fn nothing_is_fenced_while_rollcall_is_down() {
    let mut scene = Scene::with_setup(Setup { has_cloud_controller: false, ..Setup::default() });
    scene.change(VICTIM, Change::Terminate);
    scene.event(VICTIM, Reason::InstanceGone);
    scene.inject(Fault::RollcallDown, minutes(2));
    scene.run(seconds(119));
    assert_eq!((imprint(&scene, VICTIM).fence, scene.is_ready()), (None, false));
    assert!(scene.time_to_move() <= seconds(15));
}

#[test]
fn an_event_that_fails_is_written_soon_after() {
    let mut scene = Scene::new();
    scene.inject(Fault::EventsFail, seconds(40));
    scene.change(VICTIM, Change::Terminate);
    scene.time_to_go(VICTIM);
    assert_eq!(scene.reasons(VICTIM), []);
    scene.run(seconds(45));
    assert!(
        [Reason::InstanceGone, Reason::Fencing, Reason::Fenced].iter().all(|it| scene.reasons(VICTIM).contains(it))
    );
    assert_eq!(scene.warnings(), ["cannot write an Event: etcd is full"; 2]);
}

#[test]
fn a_renewal_takes_the_taint_off_within_fifteen_seconds_although_rollcall_refuses() {
    let mut scene =
        Scene::of(Setup::default(), Traits::default(), Workload { is_tolerant: true, ..Workload::default() });
    scene.change(VICTIM, Change::Silence);
    scene.inject(Fault::RollcallRefusing, FOR_EVER);
    scene.restart_both();
    scene.leave_fence_on(VICTIM);
    scene.run(seconds(20));
    assert!(imprint(&scene, VICTIM).fence.is_some());
    scene.change(VICTIM, Change::Resume);
    scene.time_until(|cluster| imprint(cluster, VICTIM) == Imprint::default(), seconds(15));
}

#[test]
fn a_ghost_whose_silence_never_builds_up_is_reported() {
    let mut scene = Scene::of(
        Setup { has_cloud_controller: false, ..Setup::default() },
        Traits { has_long_lease: true, ..Traits::default() },
        Workload::default(),
    );
    scene.change(VICTIM, Change::Terminate);
    for _ in 0..6 {
        scene.inject(Fault::Brownout, seconds(4));
        scene.run(seconds(30));
    }
    assert!(scene.events(VICTIM).any(|event| event.message.ends_with("reads of the Lease are failing or slow.")));
}

#[test]
fn an_outage_of_the_api_server_starts_the_count_of_silence_again() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Terminate);
    scene.event(VICTIM, Reason::InstanceGone);
    scene.inject(Fault::Brownout, seconds(20));
    assert!(scene.time_to_taint() >= seconds(35));
}

#[test]
fn a_disproof_outlasts_restarts_until_rollcall_corrects_itself_or_ec2_says_it_again() {
    for ending in [Change::Correct, Change::Terminate] {
        let mut scene = Scene::with_setup(Setup { has_cloud_controller: false, ..Setup::default() });
        scene.change(VICTIM, Change::Forge);
        scene.time_until(|cluster| imprint(cluster, VICTIM).is_disproved, minutes(3));
        scene.change(VICTIM, Change::Silence);
        scene.restart_both();
        scene.run(seconds(100));
        assert_eq!(imprint(&scene, VICTIM), Imprint { is_disproved: true, ..Imprint::default() });
        scene.change(VICTIM, ending);
        scene.time_until(|cluster| !imprint(cluster, VICTIM).is_disproved, seconds(40));
        assert_eq!(scene.node(VICTIM).is_none(), ending == Change::Terminate);
    }
}

#[test]
fn a_replica_that_has_yet_to_hear_the_news_does_not_undo_the_others_work() {
    for change in [Change::ShutDown, Change::Terminate] {
        for offset in 0..10 {
            let mut scene = Scene::new();
            scene.restart(0, seconds(offset), seconds(0));
            scene.run(seconds(20));
            scene.inject(Fault::NodeDeletesRefused, FOR_EVER);
            scene.change(VICTIM, change);
            scene.run(seconds(40));
            assert!(imprint(&scene, VICTIM).has_leaving_signs && imprint(&scene, VICTIM).is_held);
            assert_eq!(scene.deeds().find(|deed| deed.is_undoing()), None);
        }
    }
}

#[test]
fn an_answer_that_cannot_be_confirmed_neither_adds_the_autoscalers_signs_nor_undoes_a_fence() {
    let mut scene =
        Scene::of(Setup::default(), Traits::default(), Workload { is_tolerant: true, ..Workload::default() });
    scene.inject(Fault::RollcallDown, seconds(30));
    scene.change(VICTIM, Change::Silence);
    scene.leave_fence_on(VICTIM);
    scene.change(1, Change::ShutDown);
    scene.run(seconds(29));
    assert_eq!(scene.deeds().next(), None);
    scene.run(seconds(10));
    assert!(imprint(&scene, VICTIM).fence.is_none() && imprint(&scene, 1).has_leaving_signs);
}
