//! Auto Scaling's query protocol. A group's listing leaves out its warm pool.

use std::collections::BTreeMap;

use super::{Account, Failure, Request, element};

/// An instance's ID and lifecycle state.
type Member<'a> = (&'a str, &'a str);

#[derive(Default)]
struct Group<'a> {
    serving: Vec<Member<'a>>,
    pooled: Vec<Member<'a>>,
}

pub(super) fn handle(account: &Account, action: &str, request: &Request) -> Result<String, Failure> {
    let mut groups = BTreeMap::<&str, Group>::new();
    for (id, (name, lifecycle)) in &account.members {
        let group = groups.entry(name).or_default();
        let members = if lifecycle.starts_with("Warmed:") { &mut group.pooled } else { &mut group.serving };
        members.push((id, lifecycle));
    }

    let body = if action == "DescribeWarmPool" {
        let pooled = &groups[request.get("AutoScalingGroupName").unwrap()].pooled;
        let limit = request.limit("MaxRecords", 50)?.unwrap_or(50);
        let (page, next) = account.page(pooled.iter().copied(), request, limit, "NextToken");
        instances(&page) + &next
    } else {
        let limit = request.limit("MaxRecords", 100)?.unwrap_or(50);
        let named = request.list("AutoScalingGroupNames.member.");
        groups.retain(|name, _| named.is_empty() || named.contains(name));
        let (page, next) = account.page(groups.iter(), request, limit, "NextToken");
        let page: Vec<String> = page.into_iter().map(|(name, group)| describe(account, name, group)).collect();
        format!("<AutoScalingGroups>{}</AutoScalingGroups>{next}", page.concat())
    };
    Ok(format!("<{action}Result>{body}</{action}Result>"))
}

fn describe(account: &Account, name: &str, group: &Group) -> String {
    let pool = if group.pooled.is_empty() {
        ""
    } else {
        "<WarmPoolConfiguration><MinSize>1</MinSize></WarmPoolConfiguration>"
    };
    let process = |process| format!("<member>{}</member>", element("ProcessName", process));
    let suspended: String = account.suspended.get(name).into_iter().flatten().map(process).collect();
    let (name, instances) = (element("AutoScalingGroupName", name), instances(&group.serving));
    format!("<member>{name}{instances}{pool}<SuspendedProcesses>{suspended}</SuspendedProcesses></member>")
}

fn instances(members: &[Member]) -> String {
    let member = |(id, state): &Member| {
        format!("<member>{}{}</member>", element("InstanceId", id), element("LifecycleState", state))
    };
    format!("<Instances>{}</Instances>", members.iter().map(member).collect::<Vec<_>>().concat())
}
