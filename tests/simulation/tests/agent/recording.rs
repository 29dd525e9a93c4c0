//! The record of a recovery.

use rollcall_core::{Span, chronicle::Chronicle};
use rollcall_recovery::Levels;
use rollcall_simulation::cluster::{Change, Cluster, Fault, Traits, Workload};

use crate::support::*;

fn is_at(stage: &str) -> impl Fn(&Cluster) -> bool {
    move |cluster| cluster.recoveries(VICTIM).last().is_some_and(|it| it.stage == stage)
}

/// Waits for the victim's one record to reach a stage.
#[track_caller]
fn record(scene: &mut Scene, stage: &str) -> Chronicle {
    scene.time_until(is_at(stage), minutes(40));
    let [record] = scene.recoveries(VICTIM)[..] else { panic!("{:#?}", scene.recoveries(VICTIM)) };
    record.clone()
}

fn steps(record: &Chronicle) -> Vec<&str> {
    record.steps.iter().map(|it| &*it.step).collect()
}

#[test]
fn a_hang_says_what_it_waits_for_and_ends_when_its_pod_is_ready() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Hang);
    let is_patient =
        |cluster: &Cluster| cluster.recoveries(VICTIM).iter().any(|it| it.until > Some(cluster.now() + minutes(1)));
    scene.time_until(is_patient, minutes(2));
    let open = record(&mut scene, "silent");
    assert!(open.waiting_for.unwrap().contains("not lasted"));
    assert!((seconds(179)..=seconds(182)).contains(&open.until.unwrap().since(open.began_at)));

    let ended = record(&mut scene, "recovered");
    assert_eq!(scene.writer(DATABASE), Some(1));
    assert_eq!(
        steps(&ended),
        [
            "last_heartbeat",
            "silent/running",
            "repaired",
            "silent/shutting_down",
            "gone",
            "fencing",
            "pods_deleted",
            "freed"
        ]
    );
    assert_eq!(
        (&*ended.pods[0].name, &ended.volumes[..], ended.waiting_for.as_ref()),
        ("db-0", &["pv-0".to_owned()][..], None)
    );
    assert!((seconds(185)..=seconds(215)).contains(&ended.longest_downtime().unwrap()), "{ended:#?}");
    assert_eq!(ended.savings(scene.now()), None);
}

#[test]
fn a_machine_that_comes_back_has_returned_and_its_next_hang_is_another_recovery() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Silence);
    scene.schedule(seconds(100), VICTIM, Change::Resume);
    assert_eq!(record(&mut scene, "returned").pods[0].replacement.as_deref(), Some("db-0"));
    scene.change(VICTIM, Change::Silence);
    scene.time_until(is_at("recovered"), minutes(10));
    assert_eq!(scene.recoveries(VICTIM).len(), 2);
}

#[test]
fn a_routine_scale_down_writes_nothing() {
    let mut scene = Scene::with_victim(Traits { is_cordoned: true, ..Traits::default() });
    scene.change(VICTIM, Change::ShutDown);
    scene.schedule(seconds(90), VICTIM, Change::Terminate);
    scene.time_to_go(VICTIM);
    scene.run(minutes(5));
    assert!(scene.recoveries(VICTIM).is_empty());
}

#[test]
fn a_stack_that_refuses_records_delays_no_fence_and_gets_them_afterwards() {
    let times = [Span::ZERO, minutes(20)].map(|refusing_for| {
        let mut scene = Scene::new();
        scene.inject(Fault::NotesRefused, refusing_for);
        scene.change(VICTIM, Change::Terminate);
        let time = scene.time_to_move();
        assert_eq!(scene.recoveries(VICTIM).is_empty(), refusing_for > Span::ZERO);
        assert!(scene.is_ready());
        (time, record(&mut scene, "recovered").longest_downtime().unwrap())
    });
    assert_eq!(times[0], times[1]);
}

#[test]
fn what_happened_while_the_stack_was_down_is_recorded_afterwards() {
    let mut scene = Scene::new();
    scene.inject(Fault::RollcallDown, minutes(10));
    scene.change(VICTIM, Change::Silence);
    scene.schedule(seconds(100), VICTIM, Change::Resume);
    assert!(record(&mut scene, "returned").longest_downtime() < Some(minutes(2)));
}

#[test]
fn new_replicas_finish_a_record_whose_node_is_gone_and_ask_for_a_person_meanwhile() {
    let mut scene = Scene::new();
    scene.change(1, Change::Cordon);
    scene.change(VICTIM, Change::Terminate);
    assert_eq!(record(&mut scene, "restarting").waiting_for.unwrap(), "Pod shop/db-0 is not Ready again yet.");
    scene.restart_both();
    scene.run(minutes(5));
    scene.launch(Traits::default());
    assert!(record(&mut scene, "recovered").longest_downtime() > Some(minutes(5)));

    let mut scene =
        Scene::of(<_>::default(), Traits::default(), Workload { has_finalizer: true, ..Workload::default() });
    scene.change(VICTIM, Change::Terminate);
    scene.run(minutes(18));
    let stuck = record(&mut scene, "restarting");
    assert!(stuck.needs_attention && steps(&stuck).contains(&"needs_attention"));
}

#[test]
fn an_observer_records_when_it_would_have_acted() {
    for (change, step, takes) in
        [(Change::Terminate, "would_fence", minutes(1)), (Change::Hang, "would_repair", minutes(3))]
    {
        let mut scene = Scene::with_setup(with_levels(Levels::default()));
        scene.change(VICTIM, change);
        scene.run(minutes(10));
        let observed = scene.recoveries(VICTIM)[0];
        let down_until = observed.pods[0].ready_at.unwrap_or(scene.now());
        assert_eq!(
            observed.savings(scene.now()),
            Some(vec![down_until.since(observed.time_of(step).unwrap() + takes)])
        );
    }
}

#[test]
fn three_hundred_deaths_give_three_hundred_records() {
    let mut scene = Scene::new();
    let machines = scene.add(300, Traits::default());
    scene.change_all(&machines, Change::Terminate);
    let has_ended = |cluster: &Cluster, machine| matches!(cluster.recoveries(machine)[..], [only] if only.longest_downtime().is_some() && only.ended_at.is_some());
    scene.time_until(|cluster| machines.iter().all(|&machine| has_ended(cluster, machine)), minutes(10));
}
