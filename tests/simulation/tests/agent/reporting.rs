//! What the Events, the gauges and the notes say.

use rollcall_agent::replica::Happening;
use rollcall_core::{Cause, silence::SilenceKind};
use rollcall_recovery::{Levels, Reason, Subject};
use rollcall_simulation::cluster::{Change, Fault, Setup, Traits, Workload};

use crate::support::*;

#[test]
fn two_replicas_write_each_event_once_and_name_what_was_freed() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Terminate);
    scene.run(minutes(1));
    assert_eq!(scene.reasons(VICTIM), [Reason::InstanceGone, Reason::Fencing, Reason::Fenced]);
    assert!(scene.event(VICTIM, Reason::InstanceGone).is_warning);
    assert_eq!(
        scene.event(VICTIM, Reason::Fenced).message,
        "Pods deleted: shop/db-0. Volumes released: pv-0. The Node is deleted."
    );
    let [event] = scene.pod_events().collect::<Vec<_>>()[..] else { panic!("one pod was deleted") };
    assert!(matches!(&event.subject, Subject::Pod(pod) if pod.name == "db-0"));
    assert!(event.message.contains("of Node node-0 is gone"));
}

#[test]
fn a_pod_that_a_finalizer_keeps_is_named() {
    let mut scene =
        Scene::of(Setup::default(), Traits::default(), Workload { has_finalizer: true, ..Workload::default() });
    scene.change(VICTIM, Change::Terminate);
    assert!(scene.event(VICTIM, Reason::Fenced).message.contains("a finalizer can make them: shop/db-0."));
}

#[test]
fn a_routine_scale_down_gives_no_warning() {
    for levels in [Setup::default().agent.policy.levels, Levels::default()] {
        let mut scene = Scene::with_setup(with_levels(levels));
        for change in [Change::ScaleDown, Change::ShutDown, Change::Silence] {
            scene.change(VICTIM, change);
        }
        scene.run(seconds(70));
        scene.change(VICTIM, Change::Terminate);
        scene.event(VICTIM, if levels.fence { Reason::Fenced } else { Reason::WouldFence });
        assert_eq!(scene.events(VICTIM).chain(scene.pod_events()).find(|event| event.is_warning), None);
    }
}

#[test]
fn every_kind_of_silence_is_reported_and_counted_while_only_observing() {
    for (change, kind, words) in [
        (Change::Silence, SilenceKind::Running, "fails no status check"),
        (Change::FailCheck, SilenceKind::Impaired, "its host has failed"),
        (Change::Stop, SilenceKind::Stopped, "is stopped"),
        (Change::ShutDown, SilenceKind::ShuttingDown, "is shutting down"),
        (Change::Forget, SilenceKind::Unknown, "not known to Rollcall"),
    ] {
        let mut scene = Scene::with_setup(with_levels(Levels::default()));
        scene.change(VICTIM, Change::Silence);
        scene.change(VICTIM, change);
        assert!(scene.event(VICTIM, Reason::NodeSilent).message.contains(words), "{words}");
        scene.run(seconds(15));
        assert!(scene.replicas().all(|replica| replica.readings().nodes.silent == [(kind, 1)].into()), "{words}");
    }
}

#[test]
fn a_misspelt_cluster_gets_one_warning_that_names_the_real_one() {
    let mut setup = Setup { replicas: 1, ..Setup::default() };
    setup.agent.cluster = "prdo".to_owned();
    let mut scene = Scene::with_setup(setup);
    scene.run(minutes(2));
    let [warning] = scene.warnings()[..] else { panic!("{:?}", scene.warnings()) };
    assert!(warning.contains(r#"tagged for "prod""#));
    assert_eq!(Scene::new().warnings(), [""; 0]);
}

#[test]
fn karpenters_reason_is_sent_once_and_names_the_loss() {
    let mut scene = Scene::with_setup(Setup { replicas: 1, ..Setup::default() });
    for change in [Change::Disrupt("Drifted"), Change::Disrupt("Drifted"), Change::ShutDown, Change::Terminate] {
        scene.change(VICTIM, change);
        scene.run(seconds(15));
    }
    assert!(scene.event(VICTIM, Reason::InstanceGone).message.ends_with("Cause: drift."));
    let [note] = scene.notes() else { panic!("{:?}", scene.notes()) };
    assert_eq!((note.node_name.as_str(), note.cause), ("node-0", Some(Cause::Drift)));
    assert!(scene.happenings().contains(&Happening::Lost(Some(Cause::Drift))));
}

#[test]
fn a_replica_whose_notes_are_refused_works_as_before() {
    let mut scene = Scene::new();
    scene.inject(Fault::NotesRefused, FOR_EVER);
    scene.change(VICTIM, Change::Terminate);
    scene.time_to_move();
    assert!(scene.is_ready() && scene.notes().is_empty());
}

#[test]
fn each_fence_is_reported_although_both_replicas_are_killed_again_and_again() {
    for lifetime in [17, 18, 19, 22] {
        let mut scene = Scene::with_setup(Setup { has_cloud_controller: false, ..Setup::default() });
        let dead = scene.add(40, Traits::default());
        scene.inject(Fault::SlowApi(seconds(1) / 3), FOR_EVER);
        scene.change_all(&dead, Change::Terminate);
        for _ in 0..20 {
            scene.run(seconds(lifetime));
            scene.restart_both();
        }
        scene.run(minutes(1));
        let is_reported = |&it: &usize| scene.node(it).is_none() && scene.reasons(it).contains(&Reason::Fenced);
        assert_eq!(dead.into_iter().filter(is_reported).count(), 40, "killed every {lifetime} s");
    }
}

#[test]
fn a_finalizer_that_keeps_the_node_is_named() {
    let mut scene = Scene::with_victim(Traits { has_other_finalizer: true, ..Traits::default() });
    scene.change(VICTIM, Change::Terminate);
    let message = scene.event(VICTIM, Reason::Fenced).message;
    assert!(message.ends_with("The Node stays until these finalizers let go of it: karpenter.sh/termination."));
}

#[test]
fn a_node_that_stays_not_ready_gets_an_event_with_its_kubelets_message() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::GoNotReady);
    assert!(scene.event(VICTIM, Reason::NodeUnhealthy).message.ends_with("says: PLEG is not healthy"));
    scene.run(minutes(20));
    assert_eq!((scene.reasons(VICTIM), scene.repaired()), (vec![Reason::NodeUnhealthy], vec![]));
}

#[test]
fn each_stage_is_logged_with_what_it_waits_for() {
    let mut scene = Scene::with_setup(Setup { replicas: 1, has_cloud_controller: false, ..Setup::default() });
    scene.change(VICTIM, Change::Silence);
    scene.time_to_go(VICTIM);
    let mut stages = Vec::new();
    for happening in scene.happenings() {
        if let Happening::Waits { node, stage, waiting_for, until } = happening
            && node == "node-0"
        {
            assert!(until.is_some() || !waiting_for.contains("long enough"), "{waiting_for}");
            stages.push(*stage);
        }
    }
    stages.dedup();
    assert_eq!(stages[..5], ["silent", "repairing", "off", "fencing", "freed"]);
}
