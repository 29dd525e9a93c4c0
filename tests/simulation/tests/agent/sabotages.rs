//! The safeguards whose moment a seed meets too rarely. Without each, a check breaks.

use rollcall_simulation::{
    Check, Sabotage,
    cluster::{Change, Fault, Setup, Traits, Workload},
};

use crate::{support::*, workloads::with_set};

#[test]
fn without_budgets_or_the_stacks_memory_two_replicas_are_taken_at_once() {
    for sabotage in [Sabotage::HideDisruptionBudgets, Sabotage::DropTakings] {
        let (mut scene, [first, second, _]) = with_set(1);
        scene.sabotage(sabotage);
        scene.inject(Fault::VolumesStuck, FOR_EVER);
        scene.change_all(&[first, second], Change::Silence);
        assert_eq!(scene.first_broken_check(minutes(5)), Some(Check::WorkloadsTakeTurns));
    }
}

#[test]
fn overlooking_owners_spreads_a_hang() {
    let mut scene = Scene::new();
    scene.add(20, Traits::default());
    scene.sabotage(Sabotage::HideOwners);
    scene.deploy(VICTIM, Workload { is_poison: true, ..Workload::default() });
    assert_eq!(scene.first_broken_check(minutes(20)), Some(Check::HarmIsNotSpread));
}

#[test]
fn overlooking_pools_hides_an_outage() {
    let mut scene = Scene::new();
    scene.sabotage(Sabotage::HidePools);
    scene.add(30, Traits::default());
    let pool = scene.add(4, Traits { pool: 1, ..Traits::default() });
    scene.change_all(&pool, Change::Silence);
    assert_eq!(scene.first_broken_check(minutes(5)), Some(Check::DoubtStopsAction));
}

#[test]
fn freeing_a_stopped_machines_pod_before_it_terminates_frees_a_writing_pod() {
    let breaks_a_check = |kubelet_after| {
        let tolerant = Workload { is_tolerant: true, ..Workload::default() };
        let mut scene = Scene::of(Setup::default(), Traits::default(), tolerant);
        scene.sabotage(Sabotage::SkipGracefulDeletes);
        scene.inject(Fault::SlowApi(seconds(19) / 10), FOR_EVER);
        scene.change(VICTIM, Change::Stop);
        scene.schedule(seconds(3), VICTIM, Change::LoseEvents(minutes(2)));
        scene.schedule(seconds(4), VICTIM, Change::Start);
        scene.schedule(seconds(kubelet_after), VICTIM, Change::Resume);
        scene.first_broken_check(seconds(90)) == Some(Check::NoWritingPodIsFreed)
    };
    assert!((5..55).any(breaks_a_check));
}
