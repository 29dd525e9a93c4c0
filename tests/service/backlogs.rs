//! Each stage of a sweep keeps its progress. The survey runs on a clock that only its own calls move, so
//! what one run can do does not depend on the machine.

use std::{collections::BTreeSet, sync::Mutex, time::Duration};

use rollcall_core::{
    InstanceId, Lifecycle, Membership, Sighting, Span, State,
    network::{SecurityGroup, Subnet},
    schedule::Trigger,
    sweep::{
        Description, Fleet, Report, Shift, SurveyRequest,
        reader::{
            self, Aws, Call, FleetError, Group, Instance, InstanceQuery, Member, Page, Reply, ShiftListing,
            SurveyOutcome,
        },
    },
};
use rollcall_testkit::{World, fleet::ZONES, id};

use crate::replies::hasty_world;

const TIME_TO_SURVEY: Span = Span::seconds(20);

/// The world's account, in which a look-up and the listing of a warm pool each take `delay`.
struct SlowFleet<'a> {
    world: &'a World,
    delay: Span,
    elapsed: Mutex<Span>,
}

impl SlowFleet<'_> {
    fn wait(&self, call: &Call) -> Result<(), FleetError> {
        let mut elapsed = self.elapsed.lock().unwrap();
        let replied_at = *elapsed + self.delay;
        *elapsed = replied_at.min(call.deadline).max(*elapsed);
        if replied_at <= call.deadline { Ok(()) } else { Err(FleetError::OutOfTime("a slow call")) }
    }
}

fn page<T>(items: impl IntoIterator<Item = T>) -> Page<T> {
    Page { items: items.into_iter().collect(), next: None }
}

impl Aws for SlowFleet<'_> {
    fn elapsed(&self) -> Span {
        *self.elapsed.lock().unwrap()
    }

    async fn instances(&self, query: InstanceQuery<'_>, call: Call) -> Reply<Instance> {
        let asked = match query {
            InstanceQuery::All => None,
            InstanceQuery::ById(ids) | InstanceQuery::ByFilter(ids) => self.wait(&call).map(|()| Some(ids))?,
        };
        let account = self.world.account();
        Ok(page(account.instances.iter().filter_map(|(id, instance)| {
            let (id, zone): (InstanceId, _) = (id.parse().unwrap(), Some(ZONES[instance.zone].0.to_owned()));
            let sighting = Sighting { state: Some(State::new(instance.state)), zone, ..Sighting::default() };
            asked.map_or(!instance.is_unlisted, |ids| ids.contains(&id)).then(|| (id, sighting, Description::default()))
        })))
    }

    async fn groups(&self, _: Call) -> Reply<Group> {
        let pooled = |(name, _): &(String, _)| Group { name: name.clone(), members: Vec::new(), has_warm_pool: true };
        Ok(page(self.world.account().members.values().map(pooled)))
    }

    async fn warm_pool(&self, group: &str, call: Call) -> Reply<Member> {
        self.wait(&call)?;
        let account = self.world.account();
        Ok(page(account.members.iter().filter(|(_, (name, _))| name == group).map(|(id, (group, lifecycle))| {
            let membership = Some(Membership::Inside { lifecycle: Lifecycle::new(*lifecycle), group: group.clone() });
            (id.parse().unwrap(), Sighting { membership, ..Sighting::default() })
        })))
    }

    async fn shifts(&self, _: ShiftListing, _: Call) -> Reply<Shift> {
        Ok(page([]))
    }
}

impl Fleet for SlowFleet<'_> {
    async fn survey(&self, request: SurveyRequest<'_>) -> SurveyOutcome {
        reader::survey(self, request.live, (request.resume, request.bookmarks), true, TIME_TO_SURVEY).await
    }

    async fn subnets(&self) -> Result<Vec<Subnet>, FleetError> {
        Ok(Vec::new())
    }

    async fn security_groups(&self) -> Result<Vec<SecurityGroup>, FleetError> {
        Ok(Vec::new())
    }
}

async fn slow_run(world: &World, delay: Span) -> Report {
    world.advance(Span::minutes(1));
    let fleet = SlowFleet { world, delay, elapsed: Span::ZERO.into() };
    world
        .service
        .reconcile(&<_>::default(), &fleet, Trigger { tick: false, force: true }, Duration::from_hours(1))
        .await
        .report
}

/// Instances `0..=last`, all in one zone.
async fn one_zone(last: usize) -> World {
    let world = hasty_world(1).await;
    world.account().launch(1..=last);
    (1..=last).for_each(|n| world.account().instance(n).zone = 0);
    world.sweep().await;
    world
}

/// There is time for one look-up of 200 IDs.
const SLOW_LOOK_UP: Span = Span::seconds(10);

#[tokio::test]
async fn a_backlog_of_three_runs_of_look_ups_ends_in_three_runs() {
    let world = one_zone(600).await;
    world.account().forget(1..=600);
    for _ in 0..3 {
        assert_eq!(slow_run(&world, SLOW_LOOK_UP).await.tally.pruned, 200);
    }
}

#[tokio::test]
async fn instances_that_cannot_be_pruned_do_not_keep_the_rest_from_being_looked_up() {
    let world = one_zone(401).await;
    (1..=400).for_each(|n| world.account().instance(n).is_unlisted = true);
    world.account().forget([401]);
    for pruned in [0, 0, 1] {
        assert_eq!(slow_run(&world, SLOW_LOOK_UP).await.tally.pruned, pruned);
    }
}

#[tokio::test]
async fn every_warm_pool_is_read_although_no_one_run_can_read_them_all() {
    let world = World::swept(50).await;
    world.account().members = (0..50).map(|n| (id(n), (format!("group-{n:02}"), "Warmed:Stopped"))).collect();
    let mut pooled = BTreeSet::new();
    for _ in 0..3 {
        assert!(!slow_run(&world, Span::seconds(1)).await.complete);
        let entries = world.service.table.live().await.unwrap().by_id;
        pooled.extend(entries.into_iter().filter(|(_, entry)| entry.record.group().is_some()).map(|(id, _)| id));
    }
    assert_eq!(pooled.len(), 50);
}
