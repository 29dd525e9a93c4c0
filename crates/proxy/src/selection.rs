//! What a query selects, in one form for EC2's reply and for Rollcall's snapshot.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
};

use rollcall_core::network::{SecurityGroup, Subnet, Tags};
use roxmltree::{Document, Node};

use crate::query::Kind;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selection {
    /// Of the resources and all their facts but the free addresses.
    digest: u64,
    /// By subnet.
    pub(crate) free_addresses: BTreeMap<String, i32>,
}

/// Where each subnet's count of free addresses is in a reply, in order.
pub(crate) type CountPositions = Vec<(String, Range<usize>)>;

impl Selection {
    pub fn of_subnets(mut subnets: Vec<Subnet>) -> Self {
        subnets.sort_by(|a, b| a.id.cmp(&b.id));
        let mut hasher = DefaultHasher::new();
        for Subnet { id, vpc_id, zone, zone_id, available_ips, map_public_ip, tags } in &subnets {
            (id, vpc_id, zone, zone_id, available_ips.is_some(), map_public_ip, tags).hash(&mut hasher);
        }
        let free_addresses =
            subnets.into_iter().filter_map(|subnet| Some((subnet.id, subnet.available_ips?))).collect();
        Self { digest: hasher.finish(), free_addresses }
    }

    pub fn of_security_groups(mut groups: Vec<SecurityGroup>) -> Self {
        groups.sort_by(|a, b| a.id.cmp(&b.id));
        let mut hasher = DefaultHasher::new();
        for SecurityGroup { id, name, vpc_id, tags } in &groups {
            (id, name, vpc_id, tags).hash(&mut hasher);
        }
        Self { digest: hasher.finish(), free_addresses: BTreeMap::new() }
    }

    pub(crate) fn has_same_facts(&self, other: &Self) -> bool {
        self.digest == other.digest
    }

    /// `None` unless the reply is whole, has something in it, and has no further page.
    pub(crate) fn of_reply(kind: Kind, reply: &str) -> Option<(Self, CountPositions)> {
        let document = Document::parse(reply).ok()?;
        let root = document.root_element();
        let list = child(root, if kind == Kind::Subnets { "subnetSet" } else { "securityGroupInfo" })?;
        let items: Vec<Node> = list.children().filter(Node::is_element).collect();
        if items.is_empty() || text(root, "nextToken").is_some_and(|token| !token.is_empty()) {
            return None;
        }
        if kind == Kind::SecurityGroups {
            let groups = items.into_iter().map(security_group).collect::<Option<_>>()?;
            return Some((Self::of_security_groups(groups), Vec::new()));
        }
        let position = |item: &Node| Some((text(*item, "subnetId")?, child(*item, COUNT)?.first_child()?.range()));
        let positions = items.iter().filter_map(position).collect();
        Some((Self::of_subnets(items.into_iter().map(subnet).collect::<Option<_>>()?), positions))
    }
}

const COUNT: &str = "availableIpAddressCount";

fn subnet(item: Node) -> Option<Subnet> {
    Some(Subnet {
        id: text(item, "subnetId")?,
        vpc_id: text(item, "vpcId"),
        zone: text(item, "availabilityZone"),
        zone_id: text(item, "availabilityZoneId"),
        available_ips: text(item, COUNT).map(|count| count.parse()).transpose().ok()?,
        map_public_ip: text(item, "mapPublicIpOnLaunch").map(|flag| flag.parse()).transpose().ok()?,
        tags: tags(item),
    })
}

fn security_group(item: Node) -> Option<SecurityGroup> {
    Some(SecurityGroup {
        id: text(item, "groupId")?,
        name: text(item, "groupName"),
        vpc_id: text(item, "vpcId"),
        tags: tags(item),
    })
}

fn tags(item: Node) -> Tags {
    let tags = child(item, "tagSet").into_iter().flat_map(|set| set.children());
    tags.filter_map(|tag| Some((text(tag, "key")?, text(tag, "value").unwrap_or_default()))).collect()
}

fn child<'a, 'input>(parent: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    parent.children().find(|child| child.has_tag_name(name))
}

fn text(parent: Node, name: &str) -> Option<String> {
    child(parent, name).map(|element| element.text().unwrap_or_default().to_owned())
}
