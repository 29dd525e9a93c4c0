//! The finalizer keeps a dying Node, and never makes a ghost.

use rollcall_recovery::{Imprint, Levels};
use rollcall_simulation::cluster::{Change, Fault};

use crate::support::*;

fn held() -> Scene {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::ShutDown);
    scene.time_until(|cluster| imprint(cluster, VICTIM).is_held, seconds(15));
    scene
}

#[test]
fn a_deleted_node_is_let_go_after_two_minutes_whatever_rollcall_does() {
    for fault in [Fault::RollcallDown, Fault::RollcallRefusing] {
        let mut scene = held();
        scene.inject(fault, FOR_EVER);
        scene.change(VICTIM, Change::DeleteNode);
        scene.run(minutes(1));
        scene.restart_both();
        assert!((seconds(58)..=seconds(62)).contains(&scene.time_to_go(VICTIM)));
    }
}

#[test]
fn a_node_that_opts_out_is_let_go() {
    let mut scene = held();
    scene.change(VICTIM, Change::OptOut);
    scene.time_until(|cluster| !imprint(cluster, VICTIM).is_held, seconds(2));
}

#[test]
fn a_node_whose_instance_proves_alive_is_let_go_and_stays_so() {
    let mut scene = Scene::new();
    scene.change(VICTIM, Change::Forge);
    scene.time_until(|cluster| imprint(cluster, VICTIM).is_held, seconds(12));
    scene.time_until(|cluster| !imprint(cluster, VICTIM).is_held, seconds(15));
    scene.run(seconds(15));
    let version = scene.node(VICTIM).unwrap().version.clone();
    scene.run(minutes(1));
    assert_eq!(scene.node(VICTIM).unwrap().version, version);
}

#[test]
fn a_replica_that_is_told_to_stop_lets_go() {
    let mut scene = held();
    (0..2).for_each(|host| scene.send_sigterm(host));
    scene.time_until(|cluster| !imprint(cluster, VICTIM).is_held, seconds(2));
}

#[test]
fn the_other_replica_takes_hold_again() {
    let mut scene = held();
    scene.send_sigterm(0);
    scene.run(seconds(2));
    scene.restart(0, minutes(1), seconds(0));
    scene.time_until(|cluster| imprint(cluster, VICTIM).is_held, seconds(2));
}

#[test]
fn replicas_whose_levels_are_off_take_every_mark_back() {
    let mut scene = held();
    scene.inject(Fault::PodDeletesRefused, FOR_EVER);
    scene.change(VICTIM, Change::Terminate);
    scene.time_to_taint();
    scene.inject(Fault::RollcallDown, FOR_EVER);
    scene.setup.agent.policy.levels = Levels::default();
    scene.restart_both();
    scene.time_until(|cluster| cluster.node(VICTIM).is_some_and(|node| node.imprint == Imprint::default()), seconds(5));
}
