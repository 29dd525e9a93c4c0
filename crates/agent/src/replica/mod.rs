//! One replica of the agent, as a state machine with no I/O.
//!
//! Its owner hands it each [`Input`], calls [`Replica::pass`] every [`PASS_INTERVAL`] and
//! [`Replica::follow_up`] soon after any news, and carries out each [`Output`]. Every request must be
//! answered exactly once.

mod attachments;
mod claims;
mod config;
mod emptying;
mod fencing;
mod health;
mod link;
mod messages;
mod mismatch;
mod nodes;
mod notes;
mod objects;
mod outbox;
mod pass;
mod plan;
mod pulse;
mod readings;
mod repairing;
mod replies;
mod reports;
mod requests;
mod survey;
mod tracked;
mod turn;
mod worker;

use std::collections::BTreeMap;

use rollcall_core::{Span, Time};

pub use claims::Claim;
pub use config::{Config, EVENT_NAMESPACE, LEASE_NAMESPACE, Levels, Permission};
pub use health::{Problem, Topic};
pub use messages::{
    Deed, Event, Failure, Grace, Happening, Input, KubernetesRequest, Output, REQUEST_TIMEOUT, Reason, Reply,
    RollcallRequest, SEARCH_TIMEOUT, Subject, WATCH_LENGTH, WATCH_TIMEOUT, Watched,
};
pub use objects::{
    Attachment, Contents, Fence, Kept, Marks, NodeObject, NodeView, Pod, PodKind, Readiness, Removal, Room, Taint,
};
pub use readings::Readings;
pub use requests::Ticket;

pub use crate::decide::lease::Lease;
use crate::{Now, Policy, uptime::Uptime};
use attachments::Attachments;
use health::Health;
use link::Link;
use nodes::Nodes;
use notes::Notes;
use outbox::Outbox;
use pulse::Pulse;
use repairing::Probe;
use requests::Requests;
use survey::Outages;
use tracked::TakingBack;

pub const PASS_INTERVAL: Span = Span::seconds(1);

pub struct Replica {
    config: Config,
    policy: Policy,
    nodes: Nodes,
    attachments: Attachments,
    /// When the autoscaler last said that it had removed a Node of each name.
    removals: BTreeMap<String, Time>,
    link: Link,
    health: Health,
    pulse: Pulse,
    outages: Outages,
    probe: Probe,
    outbox: Outbox,
    notes: Notes,
    requests: Requests,
    readings: Readings,
    tidied_at: Uptime,
    reports_reset_at: Uptime,
    /// Some Node may come up for repair.
    wants_peers: bool,
    /// Some machine is on its way off, so the feed is polled more often.
    is_awaiting_an_end: bool,
    /// The warnings that stand, so that each is logged once.
    cluster_warning: Option<String>,
    claims_warning: Option<String>,
    is_stopping: bool,
}

impl Replica {
    pub fn new(config: Config) -> Self {
        Self {
            policy: config.policy(),
            nodes: Nodes::default(),
            attachments: Attachments::default(),
            removals: BTreeMap::new(),
            link: Link::new(&config),
            health: Health::new(&config),
            pulse: Pulse::default(),
            outages: Outages::default(),
            probe: Probe::new(&config),
            outbox: Outbox::default(),
            notes: Notes::default(),
            requests: Requests::default(),
            readings: Readings::default(),
            tidied_at: Uptime::START,
            reports_reset_at: Uptime::START,
            wants_peers: false,
            is_awaiting_an_end: false,
            cluster_warning: None,
            claims_warning: None,
            is_stopping: false,
            config,
        }
    }

    /// Returns whether it was news, to be followed up.
    pub fn take(&mut self, input: Input, now: Now) -> bool {
        match input {
            Input::Nodes(change) => {
                self.health.follow(Topic::Nodes, "Nodes", &change, &mut self.requests);
                self.nodes.take(change, now.instant())
            }
            Input::Attachments(change) => {
                self.health.follow(Topic::Attachments, "VolumeAttachments", &change, &mut self.requests);
                let tracked = if let Watched::Deleted(attachment) = &change {
                    self.nodes.by_name.get_mut(&attachment.node)
                } else {
                    None
                };
                let is_awaited =
                    tracked.filter(|tracked| tracked.node.fence.is_some()).map(|tracked| tracked.wake()).is_some();
                self.attachments.take(change);
                is_awaited
            }
            Input::Removals(change) => {
                self.health.follow(Topic::Autoscaler, "the autoscaler's Events", &change, &mut self.requests);
                let (Watched::Listed(Some(removal)) | Watched::Changed(Some(removal))) = change else { return false };
                self.nodes.wake(|tracked| tracked.name() == removal.node);
                let latest = self.removals.entry(removal.node).or_insert(removal.at);
                *latest = removal.at.max(*latest);
                true
            }
            Input::Claims(change) => self.take_claim(change),
            Input::Reply(ticket, reply) => self.take_reply(ticket, reply, now),
        }
    }

    /// NodeClaims only explain, so a replica that cannot watch them is still ready.
    fn take_claim(&mut self, change: Watched<Claim>) -> bool {
        match change {
            Watched::Listed(claim) | Watched::Changed(claim) | Watched::Deleted(claim)
                if claim.deletion_began.is_some() =>
            {
                let tracked = self.nodes.by_name.get_mut(&claim.node);
                let tracked = tracked.filter(|tracked| tracked.node.machine.provider_id == claim.provider_id);
                return tracked.is_some_and(|tracked| self.notes.note_departure(tracked, claim.cause()));
            }
            Watched::ListingEnded => self.claims_warning = None,
            Watched::Broke(failure) => {
                let warning = match failure {
                    Failure::Overtaken => {
                        "the cluster has no NodeClaims, so Karpenter's reasons are not read".to_owned()
                    }
                    failure => format!("cannot watch NodeClaims, so Karpenter's reasons are not read: {failure}"),
                };
                if self.claims_warning.replace(warning.clone()).is_none() {
                    self.requests.tell(Happening::Notice(warning));
                }
            }
            _ => {}
        }
        false
    }

    /// From now on it only takes the finalizer off, since it cannot know that another replica will be left to.
    pub fn stop(&mut self) {
        self.is_stopping = true;
        self.nodes.by_name.values_mut().for_each(|tracked| tracked.taking_back = TakingBack::Unneeded);
    }

    pub fn has_stopped(&self, now: Now) -> bool {
        self.is_stopping
            && self.outbox.is_empty()
            && !self.nodes.present().any(|tracked| tracked.may_be_held(now.instant()))
    }

    pub fn outputs(&mut self) -> impl Iterator<Item = Output> {
        self.requests.drain()
    }

    pub fn readings(&self) -> &Readings {
        &self.readings
    }

    /// The replica is ready when there are none.
    pub fn problems(&self) -> &BTreeMap<Topic, Problem> {
        &self.health.problems
    }
}
