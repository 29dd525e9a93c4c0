//! Repair knows what runs on the machine.

use rollcall_recovery::{Reason, Subject};
use rollcall_simulation::cluster::{Change, Fault, MachineId, Setup, Traits, Workload};
use serde_json::json;

use crate::support::*;

/// A StatefulSet of three among many Nodes. Its lowest ordinal is on the Node that comes last by name.
pub fn with_set(spare_pods: usize) -> (Scene, [MachineId; 3]) {
    let mut scene = Scene::with_setup(Setup { spare_pods, ..Setup::default() });
    scene.add(15, Traits::default());
    let machines = [9, 8, 7];
    for machine in machines {
        scene.deploy(machine, Workload { set: Some(0), ..Workload::default() });
    }
    scene.run(seconds(5));
    (scene, machines)
}

#[test]
fn of_two_replicas_the_lower_goes_first_and_the_other_once_its_replacement_is_ready() {
    let (mut scene, [first, second, _]) = with_set(1);
    scene.change(second, Change::Silence);
    scene.schedule(seconds(20), first, Change::Silence);
    scene.inject(Fault::VolumesStuck, minutes(6));
    scene.run(minutes(6));
    assert_eq!(scene.repaired(), [first]);
    assert!(scene.event(second, Reason::NotRepaired).message.starts_with("workload_busy:"));
    assert!(scene.time_to_repair(2) <= seconds(15));
}

#[test]
fn a_pod_that_stays_ready_on_a_repaired_machine_is_no_replacement() {
    for next in [Change::Terminate, Change::OptOut, Change::DeleteNode] {
        let (mut scene, [first, second, _]) = with_set(1);
        scene.inject(Fault::VolumesStuck, FOR_EVER);
        scene.change_all(&[first, second], Change::Silence);
        scene.time_to_repair(1);
        scene.change(first, next);
        scene.run(minutes(5));
        assert_eq!(scene.repaired(), [first], "{next:?}");
    }
}

#[test]
fn the_next_goes_after_ten_minutes_although_no_replacement_is_ready_and_the_agents_restart() {
    let (mut scene, [first, second, _]) = with_set(1);
    scene.inject(Fault::VolumesStuck, FOR_EVER);
    scene.change_all(&[first, second], Change::Silence);
    scene.time_to_repair(1);
    scene.run(minutes(2));
    scene.restart_both();
    assert!((minutes(8)..minutes(8) + seconds(5)).contains(&(scene.time_to_repair(2) + seconds(1))));
}

#[test]
fn two_go_at_once_if_their_budget_allows_it_or_they_fail_a_check() {
    for (spare_pods, change) in [(2, Change::Silence), (1, Change::FailCheck)] {
        let (mut scene, [first, second, _]) = with_set(spare_pods);
        scene.inject(Fault::VolumesStuck, FOR_EVER);
        scene.change_all(&[first, second], Change::Silence);
        scene.change_all(&[first, second], change);
        scene.time_to_repair(1);
        assert!(scene.time_to_repair(2) <= seconds(2));
    }
}

#[test]
fn a_lower_replica_that_is_not_to_be_repaired_holds_up_no_other() {
    let (mut scene, [first, second, _]) = with_set(1);
    scene.change(first, Change::OptOut);
    scene.change_all(&[first, second], Change::Silence);
    assert!(scene.time_to_repair(1) <= seconds(185));
    assert_eq!(scene.repaired(), [second]);
}

#[test]
fn a_pods_word_outlasts_its_eviction_and_gives_way_to_a_failed_check_while_its_data_does_not() {
    let kept = Workload { is_not_to_be_disrupted: true, ..Workload::default() };
    let storing = Workload { has_host_path: true, ..Workload::default() };
    let claiming = Workload { claims_host_path: true, ..storing };
    for (workload, objection, repairs) in
        [(kept, "do_not_disrupt:", 1), (storing, "local_data:", 0), (claiming, "local_data:", 0)]
    {
        let mut scene = Scene::of(Setup::default(), Traits::default(), workload);
        scene.change(VICTIM, Change::Silence);
        assert!(scene.event(VICTIM, Reason::NotRepaired).message.starts_with(objection));
        scene.run(minutes(10));
        assert!(scene.repaired().is_empty());
        scene.change(VICTIM, Change::FailCheck);
        scene.run(minutes(2));
        assert_eq!(scene.repaired().len(), repairs);
    }
}

#[test]
fn data_is_remembered_after_its_pod_has_gone_and_the_agents_have_restarted() {
    for claims_host_path in [false, true] {
        let setup = with_pool(json!({"conditions": [{"type": "Ready", "status": false, "for": "10m"}]}));
        let mut scene = Scene::of(
            setup,
            Traits::default(),
            Workload { has_host_path: true, claims_host_path, ..Workload::default() },
        );
        scene.deploy(VICTIM, Workload { has_finalizer: true, ..Workload::default() });
        scene.change(VICTIM, Change::GoNotReady);
        scene.time_to_move();
        scene.restart_both();
        assert_left_running(
            scene,
            "local_data: Instance i-00000000000000000 is left running, because it holds the data",
        );
    }
}

#[test]
fn a_volume_that_is_made_during_the_wait_is_kept() {
    let setup = with_pool(json!({"conditions": [{"type": "Ready", "status": false, "for": "3m"}]}));
    let mut scene = Scene::of(setup, Traits::default(), Workload::default());
    scene.change(VICTIM, Change::GoNotReady);
    scene.run(minutes(2));
    scene.change(VICTIM, Change::AddLocalVolume);
    assert_left_running(scene, "local PersistentVolume scratch");
}

#[test]
fn a_workload_that_hangs_each_node_is_named_after_two_and_leaves_the_budget_for_another_hang() {
    let mut scene = Scene::new();
    let others = scene.add(20, Traits::default());
    scene.deploy(VICTIM, Workload { is_poison: true, ..Workload::default() });
    scene.run(minutes(20));
    assert_eq!(scene.repaired().len(), 2);
    let named = scene.pod_events().find(|event| event.reason == Reason::SuspectWorkload).unwrap();
    assert!(matches!(&named.subject, Subject::Workload(owner) if named.message.starts_with(&owner.full_name())));
    assert!(named.message.contains("lacks a memory limit"));
    let third = (0..22).find(|&machine| scene.reasons(machine).contains(&Reason::SuspectWorkload)).unwrap();
    assert!(scene.reasons(third).contains(&Reason::NeedsAttention));

    scene.change(others[19], Change::Silence);
    assert!(scene.time_to_repair(3) <= seconds(185));
}
