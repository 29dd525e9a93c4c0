//! The edges of the absence guards. The simulation covers how they combine.

use std::{collections::BTreeMap, ops::Range};

use rollcall_core::{
    InstanceId, Reason, Settings, Sighting,
    sweep::{self, HeldCounts, Ledger, Scope, Shift, Survey},
};

use crate::support::{Slot, read, sighting, state, time};

fn id(serial: u32) -> InstanceId {
    format!("i-{serial:08x}").parse().unwrap()
}

/// Each zone holds ten instances, and each cluster fifty.
fn running(serial: u32) -> Sighting {
    let name = |kind, size| Some(format!("{kind}-{}", serial / size));
    Sighting { zone: name("zone", 10), zone_id: name("az", 10), cluster: name("cluster", 50), ..sighting("running") }
}

fn shift(zone_id: &str) -> Shift {
    Shift { zone_id: zone_id.to_owned(), kind: "PRACTICE_RUN".to_owned() }
}

struct Account {
    slots: BTreeMap<u32, Slot>,
    ledger: Ledger,
    shifts: Option<Vec<Shift>>,
    minute: i64,
}

impl Account {
    fn of(size: u32) -> Self {
        let slots = (0..size).map(|serial| (serial, Slot::holding([read(0, running(serial))]))).collect();
        Self { slots, ledger: Ledger::default(), shifts: Some(Vec::new()), minute: 2 }
    }

    /// Sweeps once a minute while EC2 denies some instances, and returns what the last sweep held.
    fn deny(&mut self, denied: Range<u32>, sweeps: usize) -> HeldCounts {
        let held: Vec<HeldCounts> = (0..sweeps).map(|_| self.sweep(&denied, false)).collect();
        held[sweeps - 1]
    }

    fn sweep(&mut self, denied: &Range<u32>, force: bool) -> HeldCounts {
        self.minute += 1;
        let (now, settings) = (time(self.minute * 60), Settings::default());
        let shown = self.slots.keys().filter(|serial| !denied.contains(serial));
        let instances: BTreeMap<_, _> = shown.map(|&serial| (id(serial), running(serial))).collect();
        let survey = Survey {
            listed: Some(instances.len()),
            instances,
            denied: denied.clone().map(id).collect(),
            shifts: self.shifts.clone(),
            ..Survey::default()
        };
        let entries = self.slots.iter().map(|(&serial, slot)| (id(serial), slot.entry().clone())).collect();
        let sweep = self.ledger.begin(now, settings.reconcile_interval, force);
        let plan = sweep::plan(&sweep, &entries, &survey, &settings);
        for (instance, change) in plan.urgent.iter().chain(&plan.routine) {
            let (_, slot) = self.slots.iter_mut().find(|(serial, _)| id(**serial) == *instance).unwrap();
            slot.apply(now, change.clone());
        }
        self.ledger.end(&plan, true, now);
        plan.held
    }

    fn pruned(&self) -> usize {
        self.slots.values().filter(|slot| slot.record().reason() == Reason::NotFound).count()
    }
}

#[test]
fn an_instance_is_pruned_by_the_first_sweep_after_its_grace() {
    let mut account = Account::of(10);
    assert_eq!(account.deny(0..1, 5), HeldCounts { grace: 1, ..HeldCounts::default() });
    assert_eq!(account.pruned(), 0);
    account.deny(0..1, 1);
    assert_eq!(account.pruned(), 1);
}

#[test]
fn a_sighting_an_event_a_shift_or_a_pause_restarts_the_grace() {
    let interruptions: [fn(&mut Account); 4] = [
        |account| _ = account.deny(0..0, 1),
        |account| _ = account.slots.get_mut(&0).unwrap().hear(state(account.minute * 60, "running")),
        |account| {
            account.shifts = Some(vec![shift("az-0")]);
            account.deny(0..1, 1);
            account.shifts = Some(Vec::new());
            assert_eq!(account.deny(0..1, 1).zonal_shift, 1, "the shift may have ended after the listing");
        },
        |account| account.minute += 2,
    ];
    for interrupt in interruptions {
        let mut account = Account::of(10);
        account.deny(0..1, 5);
        interrupt(&mut account);
        assert_eq!(account.deny(0..1, 5).grace, 1);
        account.deny(0..1, 1);
        assert_eq!(account.pruned(), 1);
    }
}

#[test]
fn the_breaker_opens_for_three_or_more_that_are_over_a_fifth_and_for_an_empty_listing() {
    let zone = |name: &str| Scope::Zone(name.to_owned());
    for (size, denied, open) in [
        (3, 0..2, vec![]),
        (2, 0..2, vec![Scope::Account]),
        (15, 8..11, vec![]),
        (14, 8..11, vec![Scope::Account, Scope::Cluster("cluster-0".to_owned())]),
        (100, 0..3, vec![zone("zone-0")]),
        (100, 0..11, vec![zone("zone-0"), Scope::Cluster("cluster-0".to_owned())]),
    ] {
        let mut account = Account::of(size);
        account.deny(denied.clone(), 1);
        assert_eq!(Vec::from_iter(account.ledger.breaker), open, "{denied:?} of {size}");
    }
}

#[test]
fn an_open_zone_holds_its_own_records_alone() {
    let mut account = Account::of(100);
    assert_eq!(account.deny(7..11, 10).breaker, 3);
    assert_eq!(account.pruned(), 1);
}

#[test]
fn an_open_zone_holds_a_record_of_unknown_zone() {
    let mut account = Account::of(100);
    account.slots.insert(0, Slot::holding([state(0, "pending")]));
    assert_eq!(account.deny(0..10, 10).breaker, 10);
    assert_eq!(account.pruned(), 0);
}

#[test]
fn new_launches_do_not_close_the_breaker() {
    let mut account = Account::of(4);
    account.deny(0..3, 1);
    account.slots.extend((4..100).map(|serial| (serial, Slot::holding([read(0, running(serial))]))));
    account.deny(0..3, 10);
    assert!(account.ledger.breaker.contains(&Scope::Account));
}

#[test]
fn a_new_launch_does_not_close_a_breaker_that_an_empty_listing_opened() {
    let mut account = Account::of(2);
    account.deny(0..2, 1);
    account.slots.insert(2, Slot::holding([read(0, running(2))]));
    assert_eq!(account.deny(0..2, 10).breaker, 2);
    account.deny(0..0, 1);
    assert!(account.ledger.breaker.is_empty());
}

#[test]
fn a_shift_does_not_close_the_breaker() {
    let mut account = Account::of(12);
    account.deny(8..11, 1);
    account.shifts = Some(vec![shift("az-1")]);
    assert_eq!(account.deny(8..11, 10), HeldCounts { breaker: 2, zonal_shift: 1, ..HeldCounts::default() });
}

#[test]
fn a_shift_that_has_ended_does_not_keep_the_breaker_from_opening() {
    let mut account = Account::of(12);
    account.shifts = Some(vec![shift("az-1")]);
    account.deny(8..11, 1);
    assert!(account.ledger.breaker.is_empty());
    account.shifts = Some(Vec::new());
    account.deny(8..11, 1);
    assert!(account.ledger.breaker.contains(&Scope::Account));
}

#[test]
fn an_open_cluster_holds_a_record_of_unknown_cluster() {
    let mut account = Account::of(100);
    account.slots.insert(20, Slot::holding([read(0, Sighting { cluster: None, ..running(20) })]));
    assert_eq!(account.deny(9..21, 10).breaker, 12);
    assert!(!account.ledger.breaker.contains(&Scope::Account));
}

#[test]
fn the_last_to_reappear_after_an_incident_get_a_fresh_grace() {
    let mut account = Account::of(10);
    assert_eq!(account.deny(0..10, 20).breaker, 10);
    assert_eq!(account.deny(0..2, 5), HeldCounts { grace: 2, ..HeldCounts::default() });
    account.deny(0..1, 1);
    assert_eq!(account.pruned(), 1);
}

#[test]
fn force_overrides_the_breaker_alone() {
    let mut account = Account::of(10);
    assert_eq!(account.sweep(&(0..5), true).grace, 5);
    account.deny(0..5, 10);
    account.shifts = None;
    assert_eq!(account.sweep(&(0..5), true).shifts_unreadable, 5);
    assert_eq!(account.pruned(), 0);
    account.shifts = Some(Vec::new());
    assert_eq!(account.sweep(&(0..5), true).grace, 5, "a shift may have come and gone unseen");
    account.deny(0..5, 5);
    account.sweep(&(0..5), true);
    assert_eq!(account.pruned(), 5);
}
