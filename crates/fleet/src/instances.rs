//! Reading instances from EC2.

use aws_sdk_ec2::types::{self, Filter, Reservation};
use rollcall_core::{
    Cause, InstanceId, Profile, Purchase, Sighting, State, Time,
    sweep::{
        Description,
        reader::{Call, Instance, InstanceQuery, Page, Reply},
    },
};

use crate::{Session, name, slim::Slim};

const PAGE: i32 = 1000;

impl Session<'_> {
    pub(crate) async fn describe_instances(&self, query: InstanceQuery<'_>, call: Call) -> Reply<Instance> {
        let texts = |ids: &[InstanceId]| Some(ids.iter().map(ToString::to_string).collect());
        // EC2 hides managed instances, such as EKS Auto Mode's, unless asked.
        let request = self.fleet.ec2.describe_instances().include_managed_resources(true).set_next_token(call.token);
        let request = match query {
            InstanceQuery::All => request.max_results(PAGE),
            InstanceQuery::ById(ids) => request.set_instance_ids(texts(ids)),
            InstanceQuery::ByFilter(ids) => {
                request.max_results(PAGE).filters(Filter::builder().name("instance-id").set_values(texts(ids)).build())
            }
        };
        let send = |inspector| request.customize().interceptor(Slim).interceptor(inspector).send();
        let page = self.calls.send("DescribeInstances", call.deadline, send).await?;
        let items = page.reservations().iter().flat_map(Reservation::instances).filter_map(translate).collect();
        Ok(Page { items, next: page.next_token })
    }
}

fn translate(instance: &types::Instance) -> Option<Instance> {
    let tags = instance.tags().iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default())));
    let profile = Profile {
        instance_type: name(instance.instance_type().map(types::InstanceType::as_str)),
        purchase: Some(Purchase::from_lifecycle(
            instance.instance_lifecycle().map(types::InstanceLifecycleType::as_str),
        )),
        launched_at: instance.launch_time().and_then(|time| time.to_millis().ok()).map(Time::from_millis),
        private_dns_name: name(instance.private_dns_name()),
        private_ip: name(instance.private_ip_address()),
        ..Profile::from_tags(tags)
    };
    let sighting = Sighting {
        state: name(instance.state().and_then(|state| state.name()).map(types::InstanceStateName::as_str))
            .map(State::new),
        zone: name(instance.placement().and_then(|placement| placement.availability_zone())),
        zone_id: name(instance.placement().and_then(|placement| placement.availability_zone_id())),
        cluster: profile.clusters.first().cloned(),
        membership: None,
    };
    let cause = instance.state_reason().and_then(|reason| reason.code()).and_then(Cause::from_state_reason);
    Some((instance.instance_id()?.parse().ok()?, sighting, Description { profile: profile.into(), cause }))
}
