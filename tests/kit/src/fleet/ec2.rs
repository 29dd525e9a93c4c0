//! EC2's query protocol, with its documented limits.

use std::fmt::Display;

use rollcall_core::network::{Resource, Tags};

use super::{Account, Failure, Instance, Request, ZONES, element, health};

pub(super) fn handle(account: &mut Account, action: &str, request: &Request) -> Result<String, Failure> {
    let limit = request.limit("MaxResults", 1000)?.unwrap_or(usize::MAX);
    match action {
        "DescribeInstances" => describe_instances(account, request, limit),
        "DescribeInstanceStatus" => health::describe_status(account, request),
        "GetConsoleOutput" => health::console_output(account, request),
        "RebootInstances" => health::reboot(account, request),
        "TerminateInstances" => health::terminate(account, request),
        "DescribeSubnets" => {
            let (page, next) = account.page(filtered(&account.subnets, request), request, limit, "nextToken");
            let items = page.into_iter().map(|subnet| {
                [
                    element("subnetId", &subnet.id),
                    optional("vpcId", subnet.vpc_id.as_ref()),
                    optional("availabilityZone", subnet.zone.as_ref()),
                    optional("availabilityZoneId", subnet.zone_id.as_ref()),
                    optional("availableIpAddressCount", subnet.available_ips),
                    optional("mapPublicIpOnLaunch", subnet.map_public_ip),
                    tags(&subnet.tags),
                ]
                .concat()
            });
            Ok(set("subnetSet", items) + &next)
        }
        "DescribeSecurityGroups" => {
            let (page, next) = account.page(filtered(&account.security_groups, request), request, limit, "nextToken");
            let items = page.into_iter().map(|group| {
                let (name, vpc) =
                    (optional("groupName", group.name.as_ref()), optional("vpcId", group.vpc_id.as_ref()));
                [element("groupId", &group.id), name, vpc, tags(&group.tags)].concat()
            });
            Ok(set("securityGroupInfo", items) + &next)
        }
        "DescribeAvailabilityZones" => {
            Ok(set("availabilityZoneInfo", ZONES.map(|(name, id)| element("zoneName", name) + &element("zoneId", id))))
        }
        _ => Err(Failure("InvalidAction".to_owned(), action.to_owned())),
    }
}

/// The resources that pass every filter. It shares no code with Rollcall's selectors, which it checks.
fn filtered<'a, R: Resource>(resources: &'a [R], request: &'a Request) -> impl Iterator<Item = &'a R> {
    let passes = |resource: &R, n, name: &str| {
        let texts: Vec<&str> = match name {
            "subnet-id" | "group-id" => vec![resource.id()],
            "group-name" => resource.name().into_iter().collect(),
            "tag-key" => resource.tags().keys().map(String::as_str).collect(),
            _ => name
                .strip_prefix("tag:")
                .and_then(|key| resource.tags().get(key))
                .map(String::as_str)
                .into_iter()
                .collect(),
        };
        let patterns = request.list(&format!("Filter.{n}.Value."));
        texts.iter().any(|text| patterns.iter().any(|pattern| glob(pattern.as_bytes(), text.as_bytes())))
    };
    let names = move || (1..).map_while(|n| Some((n, request.get(&format!("Filter.{n}.Name"))?)));
    resources.iter().filter(move |resource| names().all(|(n, name)| passes(resource, n, name)))
}

fn glob(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([b'*', rest @ ..], _) => (0..=text.len()).any(|skipped| glob(rest, &text[skipped..])),
        ([wanted, pattern @ ..], [actual, text @ ..]) => (*wanted == b'?' || wanted == actual) && glob(pattern, text),
        _ => pattern.is_empty() && text.is_empty(),
    }
}

fn describe_instances(account: &mut Account, request: &Request, limit: usize) -> Result<String, Failure> {
    let fail = |code: &str, message: &str| Err(Failure(code.to_owned(), message.to_owned()));
    if account.throttled > 0 {
        account.throttled -= 1;
        return fail("RequestLimitExceeded", "Request limit exceeded.");
    }
    let (named, filtered) = (request.list("InstanceId."), request.list("Filter.1.Value."));
    if !named.is_empty() && request.get("MaxResults").is_some() {
        return fail("InvalidParameterCombination", "instancesSet cannot be used with maxResults");
    }
    if filtered.len() > 200 {
        return fail("FilterLimitExceeded", "too many filter values");
    }
    let is_impaired =
        |id: &&str| account.instances.get(*id).is_some_and(|instance| account.impaired.contains(&instance.zone));
    if !account.impaired.is_empty() && (named.is_empty() || named.iter().any(is_impaired)) {
        return fail("InternalError", "An internal error has occurred");
    }
    let unknown = named.iter().copied().filter(|id| !account.instances.contains_key(*id));
    let unknown: Vec<&str> = unknown.take(if account.names_one_unknown_id { 1 } else { usize::MAX }).collect();
    if !unknown.is_empty() {
        return fail("InvalidInstanceID.NotFound", &format!("The instance IDs '{}' do not exist", unknown.join(", ")));
    }

    let shows_managed = request.get("IncludeManagedResources") == Some("true");
    let shown = account.instances.iter().filter(|(id, instance)| {
        if named.is_empty() {
            !instance.is_unlisted
                && (shows_managed || !instance.is_managed)
                && (filtered.is_empty() || filtered.contains(&id.as_str()))
        } else {
            named.contains(&id.as_str())
        }
    });
    let (page, next) = if named.is_empty() {
        account.page(shown, request, limit, "nextToken")
    } else {
        (shown.collect(), String::new())
    };
    let bulk = if account.is_lifelike { bulk(account.is_dense) } else { (String::new(), Tags::new()) };
    let group = |id| account.members.get(id).map(|(group, _)| group);
    let reservations =
        page.into_iter().map(|(id, instance)| set("instancesSet", [describe(id, instance, group(id), &bulk)]));
    Ok(set("reservationSet", reservations) + &next)
}

/// Two network interfaces with 15 addresses each, and 20 tags: about 8 KB of XML. Dense, about 130 KB.
fn bulk(is_dense: bool) -> (String, Tags) {
    let (interfaces, addresses) = if is_dense { (15, 50) } else { (2, 15) };
    let address = |n| {
        let name = format!("ip-10-0-100-{n}.us-west-2.compute.internal");
        element("privateIpAddress", format!("10.0.100.{n}"))
            + &element("privateDnsName", name)
            + &element("primary", n == 0)
    };
    let interface = |n| {
        element("networkInterfaceId", format!("eni-{n:017}"))
            + &set("privateIpAddressesSet", (0..addresses).map(address))
    };
    let tags = (0..20).map(|n| (format!("example.com/label-{n}"), "x".repeat(80))).collect();
    (set("networkInterfaceSet", (0..interfaces).map(interface)), tags)
}

fn describe(id: &str, instance: &Instance, group: Option<&String>, (interfaces, more_tags): &(String, Tags)) -> String {
    let (zone, zone_id) = ZONES[instance.zone];
    let mut all_tags = more_tags.clone();
    all_tags.extend(instance.tags.clone());
    all_tags.extend(group.map(|group| ("aws:autoscaling:groupName".to_owned(), group.clone())));
    if !instance.cluster.is_empty() {
        all_tags.insert(format!("kubernetes.io/cluster/{}", instance.cluster), "owned".to_owned());
    }
    let address = instance.address.as_ref().filter(|_| instance.state != "terminated");
    let details = [
        optional("privateIpAddress", address),
        optional(
            "privateDnsName",
            address.map(|address| format!("ip-{}.us-west-2.compute.internal", address.replace('.', "-"))),
        ),
        optional("ipv6Address", instance.ipv6_address.as_ref().filter(|_| instance.state != "terminated")),
        format!("<hibernationOptions>{}</hibernationOptions>", element("configured", instance.hibernation)),
        format!("<operator>{}</operator>", element("managed", instance.is_managed)),
        optional("instanceType", instance.instance_type.as_ref()),
        optional("instanceLifecycle", instance.is_spot.then_some("spot")),
        optional("launchTime", instance.launched_at),
        instance
            .reason
            .as_ref()
            .map(|code| format!("<stateReason>{}</stateReason>", element("code", code)))
            .unwrap_or_default(),
    ];
    let details = details.concat();
    format!(
        "{}<instanceState>{}</instanceState><placement>{}{}</placement>{details}{interfaces}{}",
        element("instanceId", id),
        element("name", instance.state),
        element("availabilityZone", zone),
        element("availabilityZoneId", zone_id),
        tags(&all_tags),
    )
}

fn tags(tags: &Tags) -> String {
    set("tagSet", tags.iter().map(|(key, value)| element("key", key) + &element("value", value)))
}

pub(super) fn set(name: &str, items: impl IntoIterator<Item = String>) -> String {
    let items = items.into_iter().fold(String::new(), |all, item| all + "<item>" + &item + "</item>");
    format!("<{name}>{items}</{name}>")
}

fn optional(name: &str, value: Option<impl Display>) -> String {
    value.map(|value| element(name, value)).unwrap_or_default()
}
