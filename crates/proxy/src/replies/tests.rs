//! The rule for repeating a reply, against a model of EC2 and of Rollcall's cache.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use rollcall_core::{
    Span, Uptime,
    network::{SecurityGroup, Subnet, Tags},
};

use super::{Miss, Replies, Snapshot};
use crate::{
    query::{Kind, Query},
    selection::Selection,
};

const INTERVAL: Span = Span::minutes(1);

const FORMS: [&str; 6] = [
    "Action=DescribeSubnets&Filter.1.Name=tag:tier&Filter.1.Value.1=a",
    "Action=DescribeSubnets&Filter.1.Name=tag-key&Filter.1.Value.1=tier",
    "Action=DescribeSubnets&Filter.1.Name=subnet-id&Filter.1.Value.1=subnet-0&Filter.1.Value.2=subnet-2",
    "Action=DescribeSecurityGroups&Filter.1.Name=tag:tier&Filter.1.Value.1=b*",
    "Action=DescribeSecurityGroups&Filter.1.Name=group-name&Filter.1.Value.1=name-1",
    "Action=DescribeSecurityGroups&Filter.1.Name=group-id&Filter.1.Value.1=sg-3",
];

/// Four subnets and four groups, each with its tier if it exists.
#[derive(Clone)]
struct Account {
    tiers: [Option<&'static str>; 4],
    /// The second at which EC2 was read, so that a count shows its own age.
    free_addresses: i32,
}

impl Account {
    fn each(&self) -> impl Iterator<Item = (usize, Tags)> {
        self.tiers.iter().enumerate().filter_map(|(n, tier)| Some((n, [("tier".into(), (*tier)?.into())].into())))
    }

    fn subnets(&self, query: &Query) -> Vec<Subnet> {
        let subnet = |(n, tags)| Subnet {
            id: format!("subnet-{n}"),
            vpc_id: None,
            zone: None,
            zone_id: None,
            available_ips: Some(self.free_addresses),
            map_public_ip: None,
            tags,
        };
        query.selector.select(&self.each().map(subnet).collect::<Vec<_>>())
    }

    fn groups(&self, query: &Query) -> Vec<SecurityGroup> {
        let group =
            |(n, tags)| SecurityGroup { id: format!("sg-{n}"), name: Some(format!("name-{n}")), vpc_id: None, tags };
        query.selector.select(&self.each().map(group).collect::<Vec<_>>())
    }

    fn selection(&self, query: &Query) -> Selection {
        match query.kind {
            Kind::Subnets => Selection::of_subnets(self.subnets(query)),
            Kind::SecurityGroups => Selection::of_security_groups(self.groups(query)),
        }
    }

    fn reply(&self, query: &Query) -> String {
        let item = |facts: String, tags: &Tags| {
            format!("<item>{facts}<tagSet><item><key>tier</key><value>{}</value></item></tagSet></item>", tags["tier"])
        };
        let count = format!("<availableIpAddressCount>{}</availableIpAddressCount>", self.free_addresses);
        let subnet = |it: &Subnet| item(format!("<subnetId>{}</subnetId>{count}", it.id), &it.tags);
        let group = |it: &SecurityGroup| {
            item(format!("<groupId>{}</groupId><groupName>{}</groupName>", it.id, it.name.as_ref().unwrap()), &it.tags)
        };
        let (list, items): (_, String) = match query.kind {
            Kind::Subnets => ("subnetSet", self.subnets(query).iter().map(subnet).collect()),
            Kind::SecurityGroups => ("securityGroupInfo", self.groups(query).iter().map(group).collect()),
        };
        format!("<Response><{list}>{items}</{list}></Response>")
    }
}

#[derive(Debug, Clone)]
enum Step {
    Wait(i32),
    Change(usize, Option<&'static str>),
    Refresh,
    Poll { is_up: bool },
    Ask,
}

fn step() -> impl Strategy<Value = Step> {
    let tier = prop::sample::select(vec![None, Some("a"), Some("b"), Some("bb")]);
    prop_oneof![
        6 => (1..45).prop_map(Step::Wait),
        1 => (0..4_usize, tier).prop_map(|(n, tier)| Step::Change(n, tier)),
        3 => Just(Step::Refresh),
        4 => prop::bool::weighted(0.9).prop_map(|is_up| Step::Poll { is_up }),
        5 => Just(Step::Ask),
    ]
}

fn count_in(reply: &str) -> Option<i32> {
    reply.split_once("<availableIpAddressCount>")?.1.split_once('<')?.0.parse().ok()
}

fn at(second: i32) -> Uptime {
    Uptime::START + Span::seconds(second.unsigned_abs())
}

/// Returns how many calls were saved.
fn play(query: &Query, steps: Vec<Step>) -> usize {
    let mut account = Account { tiers: [Some("a"), Some("b"), Some("a"), Some("bb")], free_addresses: 0 };
    let (mut replies, mut cache, mut last_asked, mut saved) = (Replies::default(), account.clone(), None, 0);
    let mut past = Vec::new();
    for step in steps {
        let now = account.free_addresses;
        past.push(account.clone());
        match step {
            Step::Wait(seconds) => account.free_addresses += seconds,
            Step::Change(n, tier) => account.tiers[n] = tier,
            Step::Refresh => cache = account.clone(),
            Step::Poll { is_up } => {
                let (selection, taken_at) = (cache.selection(query), at(cache.free_addresses));
                replies.take_snapshot(
                    query,
                    is_up.then_some(Snapshot { selection, taken_at, interval: INTERVAL }),
                    at(now),
                );
            }
            Step::Ask => {
                let Ok(reply) = replies.repeat(query, at(now)) else {
                    replies.keep(query, Some(&account.reply(query)), at(now)..=at(now));
                    last_asked = Some(account.clone());
                    continue;
                };
                saved += 1;
                let (asked, count) = (last_asked.as_ref().unwrap(), count_in(&reply).unwrap_or(now));
                let is_like = |then: &Account| Account { free_addresses: count, ..then.clone() }.reply(query) == reply;
                assert!(is_like(asked), "it is not EC2's latest reply");
                let mut recent = past.iter().filter(|then| at(now).since(at(then.free_addresses)) <= INTERVAL * 2);
                assert!(recent.any(is_like), "it hides a change for over two intervals");
                assert!(count >= asked.free_addresses && at(now).since(at(count)) <= INTERVAL, "its counts are old");
            }
        }
    }
    saved
}

#[test]
fn every_repeated_reply_is_ec2s_latest_with_recent_counts_and_each_change_shows_within_two_intervals() {
    let saved = std::cell::Cell::new(0);
    let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(300) };
    proptest!(config, |(form in prop::sample::select(&FORMS[..]), steps in prop::collection::vec(step(), 0..150))| {
        saved.set(saved.get() + play(&Query::parse(form.as_bytes()).unwrap(), steps));
    });
    assert!(saved.get() > 1000, "only {} calls were saved", saved.get());
}

#[test]
fn only_the_latest_queries_are_kept() {
    let query = |n| Query::parse(format!("{}&Filter.1.Value.3=other-{n}", FORMS[2]).as_bytes()).unwrap();
    let (account, mut replies) = (Account { tiers: [Some("a"); 4], free_addresses: 0 }, Replies::default());
    for query in (0..1000).map(query) {
        replies.keep(&query, Some(&account.reply(&query)), at(0)..=at(0));
    }
    assert_eq!(replies.due(at(0)).len(), 64);
    assert_eq!(replies.repeat(&query(0), at(1)), Err(Miss::FirstTime));
    assert_eq!(replies.repeat(&query(999), at(1)), Err(Miss::NoSnapshot));
}

#[test]
fn a_query_that_no_selector_expresses_is_not_recognised() {
    for rest in ["&NextToken=x", "&DryRun=true", "&Filter.1.Value.2=b", "&Filter.2.Name=vpc-id&Filter.2.Value.1=v"] {
        assert_eq!(Query::parse(format!("{}{rest}", FORMS[0]).as_bytes()), None, "{rest}");
    }
}

#[test]
fn a_pattern_whose_meaning_is_in_doubt_is_not_recognised() {
    for (form, value) in
        [0, 2, 4].into_iter().flat_map(|n| ["prod%3F", "a%5Cb", "", "%FF"].map(|value| (FORMS[n], value)))
    {
        let (start, _) = form.rsplit_once('=').unwrap();
        assert_eq!(Query::parse(format!("{start}={value}").as_bytes()), None, "{start}={value}");
    }
}

#[test]
fn replies_that_overlap_restart_the_wait_for_a_snapshot_only_if_they_differ() {
    let query = Query::parse(FORMS[3].as_bytes()).unwrap();
    let account = Account { tiers: [Some("b"); 4], free_addresses: 0 };
    let changed = Account { tiers: [Some("bb"); 4], free_addresses: 0 };
    for (overlapped, expected) in [(&account, Ok(account.reply(&query))), (&changed, Err(Miss::OldSnapshot))] {
        let mut replies = Replies::default();
        replies.keep(&query, Some(&account.reply(&query)), at(0)..=at(1));
        let snapshot = Snapshot { selection: account.selection(&query), taken_at: at(30), interval: INTERVAL };
        replies.take_snapshot(&query, Some(snapshot), at(31));
        replies.keep(&query, Some(&overlapped.reply(&query)), at(40)..=at(42));
        replies.keep(&query, Some(&account.reply(&query)), at(41)..=at(43));
        assert_eq!(replies.repeat(&query, at(50)), expected);
    }
}
