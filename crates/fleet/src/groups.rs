//! Reading Auto Scaling groups and their warm pools.

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance, LifecycleState};
use rollcall_core::{
    Lifecycle, Membership, Sighting, Span,
    sweep::reader::{Call, FleetError, Group, Member, Page, Reply},
};

use crate::{Session, name};

impl Session<'_> {
    pub(crate) async fn describe_groups(&self, call: Call) -> Reply<Group> {
        let request =
            self.fleet.auto_scaling.describe_auto_scaling_groups().max_records(100).set_next_token(call.token);
        let send = |inspector| request.customize().interceptor(inspector).send();
        let page = self.calls.send("DescribeAutoScalingGroups", call.deadline, send).await?;
        Ok(Page { items: page.auto_scaling_groups().iter().map(group).collect(), next: page.next_token })
    }

    /// `None` if there is no such group.
    pub(crate) async fn suspended_processes(
        &self,
        group: &str,
        deadline: Span,
    ) -> Result<Option<Vec<String>>, FleetError> {
        let request = self.fleet.auto_scaling.describe_auto_scaling_groups().auto_scaling_group_names(group);
        let send = |inspector| request.customize().interceptor(inspector).send();
        let page = self.calls.send("DescribeAutoScalingGroups", deadline, send).await?;
        let found = page.auto_scaling_groups().iter().find(|found| found.auto_scaling_group_name() == Some(group));
        Ok(found.map(|found| found.suspended_processes().iter().filter_map(|it| name(it.process_name())).collect()))
    }

    pub(crate) async fn describe_warm_pool(&self, group: &str, call: Call) -> Reply<Member> {
        let request = self.fleet.auto_scaling.describe_warm_pool().auto_scaling_group_name(group).max_records(50);
        let send = |inspector| request.set_next_token(call.token).customize().interceptor(inspector).send();
        let page = self.calls.send("DescribeWarmPool", call.deadline, send).await?;
        Ok(Page { items: members(group, page.instances()), next: page.next_token })
    }
}

fn group(group: &AutoScalingGroup) -> Group {
    let name = name(group.auto_scaling_group_name()).unwrap_or_default();
    Group { members: members(&name, group.instances()), has_warm_pool: group.warm_pool_configuration().is_some(), name }
}

fn members(group: &str, instances: &[Instance]) -> Vec<Member> {
    let member = |instance: &Instance| {
        let lifecycle = name(instance.lifecycle_state().map(LifecycleState::as_str)).map(Lifecycle::new);
        let sighting = Sighting {
            zone: name(instance.availability_zone()),
            zone_id: name(instance.availability_zone_id()),
            membership: lifecycle.map(|lifecycle| Membership::Inside { lifecycle, group: group.to_owned() }),
            ..Sighting::default()
        };
        Some((instance.instance_id()?.parse().ok()?, sighting))
    };
    instances.iter().filter_map(member).collect()
}
