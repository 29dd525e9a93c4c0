//! What goes into a replica and what comes out, with what each request is for.

use std::sync::Arc;

use rollcall_core::{Uptime, api::Note, chronicle::Chronicle};
use rollcall_recovery::{Attachment, Failure, Node, Request};

use super::{
    link::Errand,
    messages::{Happening, KubernetesRequest, Removal, Reply, RollcallRequest, Watched},
    node_claim::NodeClaim,
    outbox::Letter,
    records::Inquiry,
};

/// These bound the load on the API server. Reads that can wait never hold up a fence in progress.
const MAX_ROUTINE: usize = 32;
const MAX_URGENT: usize = 64;

#[derive(Debug)]
pub enum Input {
    Nodes(Watched<Box<Node>>),
    Attachments(Watched<Attachment>),
    /// `None` for the autoscaler's other Events.
    Removals(Watched<Option<Removal>>),
    NodeClaims(Watched<NodeClaim>),
    Reply(Ticket, Result<Reply, Failure>),
}

#[derive(Debug)]
pub enum Output {
    Kubernetes(Ticket, KubernetesRequest),
    Rollcall(Ticket, RollcallRequest),
    Happened(Happening),
}

/// It goes out with a request, and comes back with the reply.
#[derive(Debug)]
pub struct Ticket(Box<Purpose>, Uptime);

#[derive(Debug)]
pub(super) enum Purpose {
    Recovery(Arc<Node>, Request),
    /// A healthy Node's Lease, by the Node's name.
    Peer(String),
    Review,
    RepairProbe,
    Event(Letter),
    Link(Errand),
    Notes(Vec<Note>),
    Inquiry(Inquiry),
    Records(Vec<Chronicle>),
}

#[derive(Default)]
pub(super) struct Port {
    pub outputs: Vec<Output>,
    /// The recoveries' requests that are under way.
    running: usize,
}

impl Port {
    pub fn is_full(&self, is_urgent: bool) -> bool {
        self.running >= if is_urgent { MAX_URGENT } else { MAX_ROUTINE }
    }

    /// Others may be waiting for a request to end.
    pub fn is_crowded(&self) -> bool {
        self.running >= MAX_ROUTINE / 2
    }

    pub fn kubernetes(&mut self, purpose: Purpose, request: KubernetesRequest, now: Uptime) {
        let ticket = self.issue(purpose, now);
        self.outputs.push(Output::Kubernetes(ticket, request));
    }

    pub fn rollcall(&mut self, purpose: Purpose, request: RollcallRequest, now: Uptime) {
        let ticket = self.issue(purpose, now);
        self.outputs.push(Output::Rollcall(ticket, request));
    }

    pub fn tell(&mut self, happenings: impl IntoIterator<Item = Happening>) {
        self.outputs.extend(happenings.into_iter().map(Output::Happened));
    }

    fn issue(&mut self, purpose: Purpose, now: Uptime) -> Ticket {
        self.running += usize::from(matches!(purpose, Purpose::Recovery(..)));
        Ticket(Box::new(purpose), now)
    }

    /// What the request was for, and when it was made.
    pub fn redeem(&mut self, Ticket(purpose, sent_at): Ticket) -> (Purpose, Uptime) {
        self.running -= usize::from(matches!(*purpose, Purpose::Recovery(..)));
        (*purpose, sent_at)
    }
}
