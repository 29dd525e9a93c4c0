//! Reading instances from EC2.

use aws_sdk_ec2::types::{self, Filter, Reservation};
use rollcall_core::{
    Cause, Check, InstanceId, Profile, Purchase, Sighting, State, Time,
    sweep::{
        Description,
        reader::{Call, Instance, InstanceQuery, Page, Reply},
    },
};

use crate::{Session, name, slim::Slim};

const PAGE: i32 = 1000;

impl Session<'_> {
    pub(crate) async fn describe_instances(&self, query: InstanceQuery<'_>, call: Call) -> Reply<Instance> {
        self.instances_as(translate, query, call).await
    }

    pub(crate) async fn instances_as<T>(
        &self,
        translate: fn(&types::Instance) -> Option<T>,
        query: InstanceQuery<'_>,
        call: Call,
    ) -> Reply<T> {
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

    /// The running instances that fail a status check.
    pub(crate) async fn failing(&self, check: Check, call: Call) -> Reply<InstanceId> {
        let filter = match check {
            Check::Ebs => "attached-ebs-status.status".to_owned(),
            other => format!("{other}-status.status"),
        };
        // With no page size, EC2 gives them all in one reply.
        let request = self.fleet.ec2.describe_instance_status().include_managed_resources(true);
        let request = request.filters(Filter::builder().name(filter).values("impaired").build());
        let send = |inspector| request.set_next_token(call.token).customize().interceptor(inspector).send();
        let page = self.calls.send("DescribeInstanceStatus", call.deadline, send).await?;
        // An emulator may ignore the filter.
        let failing = page.instance_statuses().iter().filter(|status| is_impaired(status, check));
        let items = failing.filter_map(|status| status.instance_id()?.parse().ok()).collect();
        Ok(Page { items, next: page.next_token })
    }
}

fn is_impaired(status: &types::InstanceStatus, check: Check) -> bool {
    let summary = match check {
        Check::System => status.system_status().and_then(|summary| summary.status()),
        Check::Instance => status.instance_status().and_then(|summary| summary.status()),
        _ => status.attached_ebs_status().and_then(|summary| summary.status()),
    };
    summary == Some(&types::SummaryStatus::Impaired)
}

pub(crate) fn tags(instance: &types::Instance) -> impl Iterator<Item = (&str, &str)> + Clone {
    instance.tags().iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default())))
}

pub(crate) fn translate(instance: &types::Instance) -> Option<Instance> {
    let profile = Profile {
        instance_type: name(instance.instance_type().map(types::InstanceType::as_str)),
        purchase: Some(Purchase::from_lifecycle(
            instance.instance_lifecycle().map(types::InstanceLifecycleType::as_str),
        )),
        launched_at: instance.launch_time().and_then(|time| time.to_millis().ok()).map(Time::from_millis),
        private_dns_name: name(instance.private_dns_name()),
        private_ip: name(instance.private_ip_address()),
        hibernation: instance.hibernation_options().and_then(types::HibernationOptions::configured),
        ipv6_address: name(instance.ipv6_address()),
        ..Profile::from_tags(tags(instance))
    };
    let sighting = Sighting {
        state: name(instance.state().and_then(|state| state.name()).map(types::InstanceStateName::as_str))
            .map(State::new),
        zone: name(instance.placement().and_then(|placement| placement.availability_zone())),
        zone_id: name(instance.placement().and_then(|placement| placement.availability_zone_id())),
        cluster: profile.clusters.first().cloned(),
        membership: None,
    };
    let state_reason = name(instance.state_reason().and_then(|reason| reason.code()));
    let cause = state_reason.as_deref().and_then(Cause::from_state_reason);
    Some((
        instance.instance_id()?.parse().ok()?,
        sighting,
        Description { profile: profile.into(), cause, state_reason },
    ))
}
