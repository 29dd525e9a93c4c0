//! The budget under any interleaving of calls, and the policy's settings.

use std::collections::BTreeSet;

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use rollcall_core::{
    InstanceId, Span,
    repair::{Budget, Policy},
};

use crate::support::time;

const PER_HOUR: u32 = 2;

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// A call that EC2 refuses is refunded some steps later, so that others come between.
    #[test]
    fn no_hour_holds_more_instances_than_the_budget(steps in vec((0..5_u8, 0..3_u32, any::<[bool; 2]>()), 1..40)) {
        let (mut budget, mut now, mut refused, mut terminated) = (Budget::default(), time(0), Vec::new(), Vec::new());
        for (instance, pause, [is_refused, refunds]) in steps {
            now = now + Span::minutes(pause * 13);
            let id: InstanceId = format!("i-{instance:08x}").parse()?;
            match budget.spend(&id, &<_>::default(), PER_HOUR, now) {
                Ok(receipt) if is_refused => refused.push(receipt),
                Ok(_) => terminated.push((now, id)),
                Err(_) => {}
            }
            if refunds && !refused.is_empty() {
                budget.refund(&refused.remove(0));
            }
            let recent: BTreeSet<_> = terminated.iter().filter(|(at, _)| now.since(*at) <= Span::hours(1)).map(|(_, id)| id).collect();
            prop_assert!(recent.len() <= PER_HOUR as usize);
            prop_assert!(recent.into_iter().all(|id| budget.holds(id, now)));
        }
    }
}

#[test]
fn a_policy_names_clusters_exactly_and_refuses_a_count_that_it_cannot_read() {
    let read = |clusters: &str, count: &str| {
        Policy::read(|name| Some(if name == "REPAIR_CLUSTERS" { clusters } else { count }.to_owned()))
    };
    let policy = read(" prod,,dev ", "5").unwrap();
    assert_eq!(
        ["prod", "dev", "", "pro", "Prod", "*"].map(|name| policy.covers(name)),
        [true, true, false, false, false, false]
    );
    assert_eq!(Policy::read(|name| policy.describe().remove(name)).unwrap(), policy);
    for count in ["", "0", "-1", "2.5", "1001", "many"] {
        assert!(read("prod", count).unwrap_err().to_string().starts_with("REPAIRS_PER_HOUR: "), "{count}");
    }
}
