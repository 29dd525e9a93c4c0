//! A scripted account: EC2, Auto Scaling and ARC, with the ways in which they mislead.

mod auto_scaling;
mod ec2;
mod faults;
mod health;
mod script;
mod server;

use std::collections::{BTreeMap, BTreeSet};

use rollcall_core::{
    Time,
    network::{SecurityGroup, Subnet, Tags},
};
use serde::Deserialize;

pub use faults::Fault;
pub use health::Termination;
pub use server::ScriptedFleet;

use crate::{id, proxy::Gate};

/// Each zone's name and ID.
pub const ZONES: [(&str, &str); 3] =
    [("us-west-2a", "usw2-az2"), ("us-west-2b", "usw2-az1"), ("us-west-2c", "usw2-az3")];

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent trait of an instance")]
pub struct Instance {
    #[serde(skip)]
    pub state: &'static str,
    /// An index into [`ZONES`].
    pub zone: usize,
    /// Tagged as `kubernetes.io/cluster/NAME`, unless it is empty.
    pub cluster: String,
    pub tags: Tags,
    /// Its DNS name is made from this. EC2 drops both once it is terminated.
    pub address: Option<String>,
    pub instance_type: Option<String>,
    pub is_spot: bool,
    pub launched_at: Option<Time>,
    /// The code of its `StateReason`.
    pub reason: Option<String>,
    /// Listed only on request, as EKS Auto Mode's are.
    pub is_managed: bool,
    /// Left out of listings, but found by ID.
    pub is_unlisted: bool,
    pub ipv6_address: Option<String>,
    /// Any of `system`, `instance` and `ebs`.
    pub failed_checks: Vec<String>,
    pub hibernation: bool,
    /// It has termination protection.
    pub is_protected: bool,
    /// It refuses `SkipOsShutdown`.
    pub is_xen: bool,
    /// What it has printed on its console.
    pub console: String,
}

#[derive(Default)]
pub struct Account {
    pub instances: BTreeMap<String, Instance>,
    /// Each member's group and lifecycle state, by instance ID.
    pub members: BTreeMap<String, (String, &'static str)>,
    /// The processes that each group has suspended.
    pub suspended: BTreeMap<String, Vec<String>>,
    pub subnets: Vec<Subnet>,
    pub security_groups: Vec<SecurityGroup>,
    /// Zone IDs under a manual shift, and under an autoshift.
    pub shifts: Vec<&'static str>,
    pub autoshifts: Vec<&'static str>,

    /// The error code with which an action fails, and from which offset into its listing.
    pub failing: BTreeMap<&'static str, (&'static str, usize)>,
    /// By action. `DescribeInstances by ID` and `DescribeWarmPool GROUP` are for those calls alone.
    pub faults: BTreeMap<String, Fault>,
    /// How many more `DescribeInstances` calls are throttled.
    pub throttled: usize,
    /// Zones whose outage fails any `DescribeInstances` call that could touch them.
    pub impaired: BTreeSet<usize>,
    /// An error names only the first of several unknown IDs.
    pub names_one_unknown_id: bool,
    /// Instances carry about as many tags and addresses as an EKS node does.
    pub is_lifelike: bool,
    /// Lifelike instances have 15 interfaces with 50 addresses each, the most that EC2 allows.
    pub is_dense: bool,
    /// Pages are no longer than this, and an empty page comes before each.
    pub page_size: Option<usize>,
    /// Holds back the `DescribeInstances` reply from this offset, once it has been worked out.
    pub gate: Option<(usize, Gate)>,
    /// The number of requests, by action.
    pub calls: BTreeMap<String, usize>,
    /// Oldest first. Each leaves its instance `shutting-down`, for the test to finish.
    pub terminations: Vec<Termination>,
    pub reboots: Vec<String>,
}

impl Account {
    /// Adds running instances of the cluster `prod`, spread over the zones.
    pub fn launch(&mut self, numbers: impl IntoIterator<Item = usize>) {
        for n in numbers {
            let cluster = "prod".to_owned();
            let instance = Instance { state: "running", zone: n % 3, cluster, ..Instance::default() };
            self.instances.insert(id(n), instance);
        }
    }

    /// Puts an instance in the group `workers`, or its warm pool.
    pub fn enrol(&mut self, n: usize, lifecycle: &'static str) {
        self.members.insert(id(n), ("workers".to_owned(), lifecycle));
    }

    pub fn instance(&mut self, n: usize) -> &mut Instance {
        self.instances.get_mut(&id(n)).unwrap()
    }

    /// Removes every trace, as an hour after termination.
    pub fn forget(&mut self, numbers: impl IntoIterator<Item = usize>) {
        for n in numbers {
            self.instances.remove(&id(n));
            self.members.remove(&id(n));
        }
    }

    pub fn calls(&self, action: &str) -> usize {
        self.calls.get(action).copied().unwrap_or_default()
    }

    fn fault(&self, action: &str, request: &Request) -> Option<&Fault> {
        let is_by_id = request.get("InstanceId.1").is_some() || request.get("Filter.1.Name") == Some("instance-id");
        let which = request.get("AutoScalingGroupName").or(is_by_id.then_some("by ID"));
        which.and_then(|which| self.faults.get(&format!("{action} {which}"))).or(self.faults.get(action))
    }

    fn admit(&mut self, action: &str, request: &Request) -> Result<(), Failure> {
        *self.calls.entry(action.to_owned()).or_default() += 1;
        let failing = self.failing.get(action).filter(|(_, from)| request.offset() >= *from).map(|(code, _)| *code);
        let code = failing.or(self.fault(action, request).and_then(|fault| fault.error_code(self.calls(action))));
        code.map_or(Ok(()), |code| Err(Failure(code.to_owned(), "injected".to_owned())))
    }

    /// One page of `items`, and the element that leads to the next.
    fn page<T>(
        &self,
        items: impl Iterator<Item = T>,
        request: &Request,
        limit: usize,
        element: &str,
    ) -> (Vec<T>, String) {
        let token = |token: String| format!("<{element}>{token}</{element}>");
        if matches!(self.fault(request.get("Action").unwrap(), request), Some(Fault::Repeat)) {
            return (items.take(limit).collect(), token("0".to_owned()));
        }
        let offset = request.offset();
        if self.page_size.is_some() && !request.get("NextToken").is_some_and(|token| token.ends_with('+')) {
            return (Vec::new(), token(format!("{offset}+")));
        }
        let mut rest = items.skip(offset);
        let page: Vec<T> = rest.by_ref().take(self.page_size.unwrap_or(limit).min(limit)).collect();
        let next = rest.next().map(|_| token((offset + page.len()).to_string()));
        (page, next.unwrap_or_default())
    }
}

/// An error's code and message.
struct Failure(String, String);

struct Request(Vec<(String, String)>);

impl Request {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn list(&self, prefix: &str) -> Vec<&str> {
        self.0.iter().filter(|(key, _)| key.starts_with(prefix)).map(|(_, value)| value.as_str()).collect()
    }

    fn offset(&self) -> usize {
        self.get("NextToken").map_or(0, |token| token.trim_end_matches('+').parse().unwrap())
    }

    /// The page size asked for, which must not be over `max`.
    fn limit(&self, name: &str, max: usize) -> Result<Option<usize>, Failure> {
        match self.get(name).map(|limit| limit.parse().unwrap()) {
            Some(limit) if limit > max => Err(Failure("ValidationError".to_owned(), format!("{name} is over {max}"))),
            limit => Ok(limit),
        }
    }
}

fn element(name: &str, text: impl std::fmt::Display) -> String {
    format!("<{name}>{}</{name}>", text.to_string().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}
