//! The quick set: the checks hold, they were at risk, and each safeguard is needed for them to hold.

use std::process::Command;

use rollcall_simulation::{Check, Coverage, Failure, Sabotage, run_seed, run_seeds};

#[test]
fn every_check_holds_while_every_situation_arises() {
    // In the last, a reboot does not help.
    match [0..30, 55..56].into_iter().map(|seeds| run_seeds(seeds, None)).sum::<Result<Coverage, _>>() {
        Ok(coverage) => assert_eq!(coverage.never_reached(), []),
        Err(Failure { seed, violation }) => panic!("seed {seed}: {violation}"),
    }
}

#[test]
fn a_seed_always_runs_the_same_way() {
    assert_eq!(run_seed(1, None), run_seed(1, None));
}

#[test]
fn a_failure_prints_a_command_that_repeats_it() {
    let fail = |arguments: &str| {
        let output =
            Command::new(env!("CARGO_BIN_EXE_rollcall-simulation")).args(arguments.split_whitespace()).output();
        let output = output.unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };
    let report = fail("--seed 5 --sabotage zero-absence-grace");
    let (_, arguments) = report.split_once("cargo run -p rollcall-simulation --").unwrap();
    assert_eq!(fail(arguments), report);
}

/// Some faults coincide rarely, so each search starts at a seed known to break the check.
/// Editing the simulation reshuffles the seeds; `--sabotage` then prints a new one.
/// Those that seeds meet too rarely are scripted in `agent/sabotages.rs`.
macro_rules! sabotages {
    ($($name:ident: $sabotage:ident breaks $check:ident from $seed:literal,)*) => {$(
        #[test]
        fn $name() {
            let mut failures = ($seed..$seed + 500).filter_map(|seed| run_seed(seed, Some(Sabotage::$sabotage)).err());
            assert!(failures.any(|failure| failure.violation.check == Check::$check));
        }
    )*};
}

sabotages! {
    trusting_a_partial_listing_denies_a_live_instance: TrustPartialListings breaks LiveInstanceExists from 24,
    skipping_the_look_up_denies_a_live_instance: SkipLookUps breaks LiveInstanceExists from 3,
    ignoring_the_groups_denies_a_live_instance: IgnoreGroups breaks LiveInstanceExists from 3,
    pruning_without_grace_denies_a_live_instance: ZeroAbsenceGrace breaks LiveInstanceExists from 0,
    counting_through_a_gap_denies_a_live_instance: HideGaps breaks LiveInstanceExists from 13,
    overlooking_a_lost_write_denies_a_live_instance: HideLostWrites breaks LiveInstanceExists from 542,
    hiding_the_shifts_denies_a_live_instance: HideShifts breaks LiveInstanceExists from 71,
    taking_unreadable_shifts_for_none_denies_a_live_instance: AssumeNoShifts breaks LiveInstanceExists from 299,
    forcing_past_the_breaker_denies_a_live_instance: AlwaysForce breaks LiveInstanceExists from 0,
    forgetting_the_breaker_denies_a_live_instance: ForgetBreaker breaks LiveInstanceExists from 7,
    a_lie_one_minute_past_the_bound_denies_a_live_instance: LieLonger breaks LiveInstanceExists from 13,
    dropping_the_version_guard_prunes_over_a_writer: DropVersionGuard breaks PruneYieldsToWriters from 14,
    hiding_write_times_prunes_over_a_writer: HideWriteTimes breaks PruneYieldsToWriters from 357,
    trusting_reads_to_be_current_undoes_an_event: ZeroReadLag breaks EventOutranksStaleReads from 0,
    without_leaving_grace_a_read_undoes_a_mark: ZeroLeavingGrace breaks MarkOutranksReads from 0,
    without_tombstones_the_terminated_come_back: ZeroTombstoneTtl breaks TerminatedIsFinal from 0,
    a_dropped_mark_is_not_read: DropMarks breaks MarkIsReadAtOnce from 0,
    accepting_a_cut_reply_denies_a_live_instance: AcceptCutReplies breaks LiveInstanceExists from 1322,
    ending_at_a_repeated_token_denies_a_live_instance: EndAtRepeatedToken breaks LiveInstanceExists from 330,
    taking_an_unread_pool_for_empty_denies_a_live_instance: TakeUnreadPoolsForEmpty breaks LiveInstanceExists from 1585,
    counting_through_a_failed_look_up_denies_a_live_instance: KeepUnconfirmedClocks breaks LiveInstanceExists from 1382,
    sweeping_from_memory_while_clocks_run_keeps_the_dead: RecallWhileClocksRun breaks TableEqualsFleet from 183,
    trusting_a_future_date_leaves_a_wrong_answer_for_good: TrustFutureDates breaks TableEqualsFleet from 0,
    many_unseen_deaths_stay_in_the_table_until_a_sweep_is_forced: NeverForce breaks TableEqualsFleet from 8,

    without_rollcalls_word_a_silent_machine_is_fenced: DropFirstWitness breaks NoLiveMachineIsFenced from 0,
    without_the_kubelets_silence_a_forged_event_fences_a_live_machine: DropSecondWitness breaks NoLiveMachineIsFenced from 0,
    forgetting_a_disproof_fences_a_live_machine_at_its_next_pause: ForgetDisproofs breaks NoLiveMachineIsFenced from 2,
    a_disproof_that_never_ends_leaves_a_ghost: HideSecondTerminations breaks DeadNodeIsFenced from 3,
    taking_absence_for_termination_fences_a_live_machine: BackdateNotReady breaks NoLiveMachineIsFenced from 10,
    without_places_too_many_nodes_are_emptied_at_once: IgnoreMaxFencing breaks FencesKeepToTheirPlaces from 0,
    counting_through_a_brownout_fences_a_live_machine: HideBrownouts breaks NoLiveMachineIsFenced from 10,
    taking_every_lease_for_a_usual_one_fences_a_live_machine: HideLongLeases breaks NoLiveMachineIsFenced from 0,
    waiting_no_longer_after_a_contradiction_fences_a_live_machine: ShortenUsualLeases breaks NoLiveMachineIsFenced from 1,
    taking_not_ready_for_silent_frees_a_writing_pod: TakeNotReadyForSilent breaks NoWritingPodIsFreed from 2,
    a_hold_with_no_limit_makes_a_ghost: HideDeletions breaks FinalizerMakesNoGhost from 0,
    overlooking_hibernation_frees_a_writing_pod: HideHibernation breaks NoWritingPodIsFreed from 6,
    trusting_an_old_stop_frees_a_writing_pod: HideRenewalDates breaks NoWritingPodIsFreed from 2,
    trusting_a_stale_zone_acts_in_doubt: ClaimFreshZones breaks DoubtStopsAction from 39,
    a_frozen_view_of_a_lease_has_a_renewing_node_repaired: FreezeALease breaks NoRenewingNodeIsRepaired from 9,
    trusting_an_old_date_repairs_before_the_wait_is_over: BackdateLeases breaks NoRenewingNodeIsRepaired from 3,
    overlooking_a_second_node_repairs_a_healthy_machine: HideTwins breaks NoRenewingNodeIsRepaired from 1,
    overlooking_a_cordon_repairs_without_leave: HideCordons breaks OwnersLeaveIsKept from 17,
    overlooking_an_opt_out_acts_without_leave: HideOptOuts breaks OwnersLeaveIsKept from 2,
    overlooking_do_not_disrupt_repairs_without_leave: HideDoNotDisrupt breaks OwnersLeaveIsKept from 11,
    overlooking_a_pods_word_repairs_without_leave: HidePodsDoNotDisrupt breaks OwnersLeaveIsKept from 2,
    assuming_readiness_repairs_without_leave: ClaimReadiness breaks OwnersLeaveIsKept from 4,
    overlooking_a_local_volume_loses_it: HideLocalVolumes breaks LocalDataIsKept from 71,
    overlooking_a_host_path_loses_it: HideHostPaths breaks LocalDataIsKept from 19,
    overlooking_an_outage_repairs_in_doubt: HideOutages breaks DoubtStopsAction from 12,
    counting_fargate_nodes_dilutes_an_outage: CountFargate breaks DoubtStopsAction from 71,
    assuming_a_peer_repairs_in_doubt: InventAPeer breaks DoubtStopsAction from 174,
    overlooking_labels_disobeys_a_pool: HideLabels breaks PoolsAreObeyed from 4,
    trusting_an_old_reboot_escalates_too_soon: BackdateReboots breaks PoolsAreObeyed from 33,
    skipping_evictions_repairs_an_undrained_node: SkipEvictions breaks PoolsAreObeyed from 160,
    a_false_objection_leaves_a_machine_hung: InventLocalVolumes breaks HungMachineIsRepaired from 0,
    forgetting_earlier_repairs_passes_the_budget: ForgetBudget breaks BudgetHolds from 6,
    forgetting_a_pools_budget_passes_it: DropPoolBudgets breaks BudgetHolds from 23,
    assuming_ownership_repairs_another_clusters_machine: ClaimOwnership breaks OwnersLeaveIsKept from 1,
    assuming_a_replacement_terminates_a_lone_machine: ClaimReplacements breaks OwnersLeaveIsKept from 3,
    overlooking_a_suspension_repairs_without_leave: HideSuspensions breaks OwnersLeaveIsKept from 1,
    overlooking_youth_repairs_a_booting_machine: BackdateLaunches breaks OwnersLeaveIsKept from 1,
    overlooking_a_stop_terminates_a_stopped_machine: HideStops breaks OwnersLeaveIsKept from 0,
    overlooking_a_shift_repairs_in_doubt: RepairInShifts breaks DoubtStopsAction from 81,
    overlooking_the_breaker_repairs_in_doubt: RepairPastBreaker breaks DoubtStopsAction from 31,
    overlooking_a_stale_table_repairs_in_doubt: RepairWhileStale breaks DoubtStopsAction from 25,
}
