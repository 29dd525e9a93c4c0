//! A pool's own waits, actions, budget, exceptions and conditions.

use rollcall_core::Span;
use rollcall_recovery::{Deed, Imprint, Reason};
use rollcall_simulation::cluster::{Change, Cluster, Fault, Flaw, Traits, Workload};
use serde_json::{Value, json};

use crate::support::*;

fn incurable() -> Traits {
    Traits { is_incurable: true, ..Traits::default() }
}

fn ailing(mut pool: Value, victim: Traits) -> Scene {
    pool["conditions"] = json!([{"type": "Ready", "status": "False", "for": "2m"}]);
    let mut scene = Scene::of(with_pool(pool), victim, Workload { set: Some(0), ..Workload::default() });
    scene.change(VICTIM, Change::GoNotReady);
    scene
}

fn time_to_reboot(scene: &mut Scene) -> Span {
    scene.time_until(|cluster| cluster.facts(VICTIM).rebooted_at.is_some(), minutes(10))
}

fn is_cordoned(cluster: &Cluster) -> bool {
    cluster.node(VICTIM).is_some_and(|node| node.is_unschedulable)
}

#[test]
fn a_long_wait_is_a_third_as_long_after_a_failed_check() {
    let mut scene = Scene::with_setup(with_pool(json!({"after": "30m"})));
    scene.change(VICTIM, Change::Silence);
    scene.change(VICTIM, Change::FailCheck);
    assert!((seconds(590)..=seconds(602)).contains(&scene.time_to_repair(1)));
}

#[test]
fn a_pool_can_forbid_repair_limit_it_or_waive_an_objection() {
    let mut scene = Scene::with_setup(with_pool(json!({"actions": []})));
    scene.change(VICTIM, Change::Silence);
    assert_left_running(scene, "no_action:");

    let pool = with_pool(json!({"perHour": 1, "ignore": ["local_data", "cordoned", "do_not_disrupt"]}));
    let traits =
        Traits { has_local_volume: true, is_cordoned: true, is_not_to_be_disrupted: true, ..Traits::default() };
    let mut scene = Scene::of(pool, traits, Workload::default());
    scene.add(1, Traits::default());
    scene.change(VICTIM, Change::Silence);
    scene.schedule(seconds(30), 1, Change::Silence);
    scene.await_words(1, "over_budget:");
    assert_eq!(scene.repaired(), [VICTIM]);
}

#[test]
fn a_pool_that_matches_no_node_is_reported_once() {
    let mut scene = Scene::with_setup(with_pool(json!({})));
    scene.run(minutes(1));
    assert!(scene.warnings().is_empty() && scene.replicas().all(|replica| replica.readings().pools["special"] == 2));
    scene.add(1, Traits { pool: 1, ..Traits::default() });
    scene.change_all(&[VICTIM, 1], Change::Terminate);
    scene.run(minutes(5));
    assert_eq!(scene.warnings(), [r#"pool "special" matches no Node that an earlier pool does not"#; 2]);
}

#[test]
fn a_rebooted_machine_keeps_its_data_and_its_next_hang_starts_at_the_next_action() {
    let pool = with_pool(json!({"actions": ["reboot", "terminate"]}));
    let mut scene = Scene::of(pool, Traits { has_local_volume: true, ..Traits::default() }, Workload::default());
    scene.change(VICTIM, Change::Hang);
    assert!(scene.event(VICTIM, Reason::NodeSilent).message.contains("will ask the stack to reboot it at"));
    time_to_reboot(&mut scene);
    scene.run(minutes(30));
    assert_eq!(
        (scene.writer(DATABASE), scene.reasons(VICTIM)),
        (Some(VICTIM), vec![Reason::NodeSilent, Reason::Repairing])
    );
    scene.restart_both();
    scene.run(seconds(5));
    scene.change(VICTIM, Change::Hang);
    assert!(scene.await_words(VICTIM, "local_data:") <= seconds(185));
}

#[test]
fn one_that_stays_hung_is_terminated_after_the_wait_or_with_no_action_left_asks_for_a_person() {
    let mut scene = Scene::of(with_pool(json!({"actions": ["reboot", "terminate"]})), incurable(), Workload::default());
    scene.change(VICTIM, Change::Hang);
    time_to_reboot(&mut scene);
    assert!((minutes(10)..minutes(10) + seconds(20)).contains(&scene.time_to_repair(1)));
    scene.time_to_move();

    let mut scene = Scene::of(with_pool(json!({"actions": ["reboot"]})), incurable(), Workload::default());
    scene.change(VICTIM, Change::Hang);
    assert!(scene.await_words(VICTIM, "This needs a person.") <= minutes(14));
    assert_left_running(scene, "no_action_left:");
}

#[test]
fn a_check_that_failed_only_after_the_reboot_lifts_no_objection() {
    let mut scene = Scene::of(with_pool(json!({"actions": ["reboot", "terminate"]})), incurable(), Workload::default());
    scene.change(VICTIM, Change::Hang);
    time_to_reboot(&mut scene);
    scene.change(VICTIM, Change::FailCheck);
    scene.workload(DATABASE).is_not_to_be_disrupted = true;
    scene.run(minutes(5));
    assert_left_running(scene, "do_not_disrupt:");
}

#[test]
fn an_ailing_node_is_drained_and_then_shut_down() {
    let mut scene = ailing(json!({}), Traits::default());
    assert!(
        scene.event(VICTIM, Reason::NodeUnhealthy).message.contains("PLEG is not healthy. The agent will drain it")
    );
    assert!((seconds(115)..=seconds(125)).contains(&scene.time_until(is_cordoned, minutes(5))));
    assert!(scene.time_to_repair(1) <= seconds(10));
    assert_eq!(scene.writer(DATABASE), Some(1));
    scene.time_to_go(VICTIM);
    assert_eq!(scene.reasons(VICTIM)[..3], [Reason::NodeUnhealthy, Reason::Draining, Reason::Repairing]);
}

#[test]
fn one_that_a_reboot_cures_is_uncordoned() {
    let mut scene = ailing(json!({"actions": ["reboot", "terminate"]}), Traits::default());
    time_to_reboot(&mut scene);
    assert!(is_cordoned(&scene));
    scene.run(minutes(15));
    assert_eq!((is_cordoned(&scene), imprint(&scene, VICTIM), scene.repaired()), (false, Imprint::default(), vec![]));
}

#[test]
fn a_drain_needs_a_place_first_and_is_taken_back_if_the_stack_then_refuses() {
    for (flaw, cordons) in [(Flaw::InNoGroup, 0..=0), (Flaw::Protected, 1..=2)] {
        let mut scene = ailing(json!({}), Traits { flaw: Some(flaw), ..Traits::default() });
        scene.run(minutes(40));
        assert!(cordons.contains(&scene.deeds().filter(|&deed| deed == Deed::Cordon).count()));
        assert!(!is_cordoned(&scene) && scene.reasons(VICTIM).contains(&Reason::NotRepaired));
    }
}

#[test]
fn a_drain_that_a_budget_blocks_asks_for_a_person_and_ends_with_the_condition() {
    let mut scene = ailing(json!({}), Traits::default());
    scene.inject(Fault::PodDeletesRefused, FOR_EVER);
    let unready = scene.add(1, Traits { is_opted_out: true, ..Traits::default() })[0];
    scene.deploy(unready, Workload { set: Some(0), ..Workload::default() });
    scene.change(unready, Change::Silence);
    scene.await_words(VICTIM, "disruption budgets: shop/db-0. This needs a person.");
    assert_eq!((scene.writer(DATABASE), scene.repaired()), (Some(VICTIM), vec![]));
    scene.change(VICTIM, Change::GetWell);
    scene.time_until(|cluster| !is_cordoned(cluster), seconds(12));
}

#[test]
fn one_bad_rollout_drains_no_pool() {
    let mut scene = ailing(json!({}), Traits::default());
    let others = scene.add(8, Traits::default());
    scene.change_all(&others[..3], Change::GoNotReady);
    scene.run(minutes(5));
    assert_eq!(scene.deeds().next(), None);
    assert_left_running(scene, "outage:");
}

#[test]
fn an_observer_does_not_blame_a_reboot_for_a_pool_with_no_actions() {
    let mut setup = with_pool(json!({"actions": []}));
    setup.agent.policy.levels = <_>::default();
    let mut scene = Scene::with_setup(setup);
    scene.change(VICTIM, Change::Silence);
    assert!(scene.event(VICTIM, Reason::WouldRepair).message.contains("(no_action)"));
}
