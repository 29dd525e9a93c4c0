//! The repairs that are gentler than cutting the power: a reboot, a shutdown and a reservation.

use rollcall_core::Span;
use rollcall_testkit::{
    events,
    fleet::{Fault, Termination},
    id,
};
use serde_json::json;

use crate::{
    PRESENT, each,
    repairs::{DONE, ROUTE, ask, history, outcome, reboot, repairable},
};

#[tokio::test]
async fn a_reboot_is_made_once_is_stored_and_changes_no_answer() {
    let world = repairable(1).await;
    world.account().members.clear();
    assert_eq!(
        [reboot(&world, 0).await, reboot(&world, 0).await, ask(&world, 0).await],
        [DONE, DONE, "no_replacement"]
    );
    assert_eq!(world.account().reboots, [id(0)]);
    let answer = world.answer(0).await;
    assert_eq!([&answer["rebooted_at"], &answer["cause"]], [&json!(world.now()), &json!(null)]);
    assert_eq!(world.verdict(0).await, PRESENT);
}

#[tokio::test]
async fn a_reboot_passes_the_same_guards_and_is_stored_only_if_ec2_accepts_it() {
    let world = repairable(4).await;
    world.account().instance(0).cluster = "staging".to_owned();
    world.account().instance(1).launched_at = Some(world.now() - Span::minutes(1));
    world.account().instance(2).state = "shutting-down";
    world.account().faults.insert("RebootInstances".to_owned(), Fault::Fail("InternalError".to_owned()));
    for (n, refusal) in ["other_cluster", "too_young", "already_leaving", "ec2_failed"].into_iter().enumerate() {
        assert_eq!((reboot(&world, n).await, world.answer(n).await["rebooted_at"].is_null()), (refusal.into(), true));
    }
    assert_eq!(world.post(ROUTE, &json!({"id": id(3), "action": "restart"})).await.0, 400);
}

#[tokio::test]
async fn a_reservation_a_reboot_and_a_shutdown_of_one_machine_cost_one_place() {
    let world = repairable(4).await;
    for n in 0..3 {
        assert_eq!(outcome(&world, &json!({"id": id(n), "reserve": true})).await, DONE);
    }
    assert_eq!((ask(&world, 3).await, world.account().terminations.len()), ("over_budget".into(), 0));
    assert_eq!(reboot(&world, 0).await, DONE);
    assert_eq!(outcome(&world, &json!({"id": id(0), "graceful": true})).await, DONE);
    assert_eq!(world.account().terminations, [Termination { id: id(0), force: false, skip_os_shutdown: false }]);
}

#[tokio::test]
async fn a_repair_comes_before_its_effect_in_the_history() {
    let world = repairable(1).await;
    let second = world.now() + Span::seconds(1);
    world.advance(Span::MILLISECOND * 1700);
    ask(&world, 0).await;
    world.send(&events::batch([&events::state(&id(0), "shutting-down", second)])).await;
    assert_eq!(each(&history(&world, 0).await, "what")[1..], ["repair asked for", "EC2 state shutting-down"]);
}
