//! What a replica hears from the servers, and says to them.

use std::sync::Arc;

use rollcall_core::{
    Cause, Span, Time,
    api::{
        AnswersReply, ChangesQuery, ChangesReply, MarkRequest, MarksReply, NotesRequest, RecordReply, RecordRequest,
        RepairRequest, StatusReply,
    },
    chronicle::Chronicle,
    node::NodeSummary,
};
use rollcall_recovery::{Call, Deed, Event, Failure, Node, Outcome, Reason, Search};

use super::config::Permission;

/// The shell gives up on a request after this long, and repeats none to the API server.
pub const REQUEST_TIMEOUT: Span = Span::seconds(10);

/// The shell asks the API server to end each watch after this long.
pub const WATCH_LENGTH: Span = Span::seconds(40);

/// So a watch that has said nothing for this long has hung.
pub const WATCH_TIMEOUT: Span = Span::seconds(43);

/// A watch begins with a listing, and begins again after it breaks.
#[derive(Debug, Clone)]
pub enum Watched<T> {
    ListingBegan,
    Listed(T),
    ListingEnded,
    Changed(T),
    Deleted(T),
    Broke(Failure),
}

/// Cluster Autoscaler's word that it has terminated a Node's instance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Removal {
    pub node: String,
    pub at: Time,
}

#[derive(Debug, Clone)]
pub enum KubernetesRequest {
    Review(Vec<Permission>),
    About(Arc<Node>, Call),
    CreateEvent(Event),
    /// For a record. Nothing is decided by it, so it may come from the API server's cache.
    Inquire(Listing),
}

/// Of pods.
#[derive(Debug, Clone)]
pub enum Listing {
    /// Those on the Node of this name.
    Of(String),
    Matching(Search),
}

#[derive(Debug, Clone)]
pub enum RollcallRequest {
    Status,
    Changes(ChangesQuery),
    Answers(Vec<String>),
    Mark(MarkRequest),
    Namesakes(NodeSummary),
    Notes(NotesRequest),
    Record(RecordRequest),
    Repair(RepairRequest),
}

#[derive(Debug)]
pub enum Reply {
    /// To a request about one Node, or one that has nothing to say.
    Outcome(Outcome),
    Denied(Vec<Permission>),
    Status(Box<StatusReply>),
    Changes(ChangesReply),
    Answers(AnswersReply),
    Marks(MarksReply),
    Recorded(RecordReply),
}

impl Reply {
    pub(super) fn into_outcome(self) -> Outcome {
        if let Self::Outcome(outcome) = self { outcome } else { Outcome::Done }
    }
}

/// For the log and the counters.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Happening {
    Did {
        node: String,
        deed: Deed,
        error: Option<String>,
    },
    Reported {
        node: String,
        reason: Reason,
        text: String,
    },
    /// A Node's stage or its wait has changed.
    Waits {
        node: String,
        stage: &'static str,
        waiting_for: String,
        until: Option<Time>,
    },
    /// What came of a request for repair: `terminated`, `rebooted` or `refused`.
    Repair(&'static str),
    Ended(Box<Chronicle>),
    Lost(Option<Cause>),
    /// A Node's pods were deleted this long after its instance's end.
    Freed(Span),
    Warning(String),
    Notice(String),
}
