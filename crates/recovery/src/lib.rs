//! The recovery of one Kubernetes Node, as a state machine with no I/O and no clock.
//!
//! A [`Recovery`] is the stage that a Node is at. Its [`step`](Recovery::step) takes a read-only [`View`], and
//! says which [`Request`]s to make and what it then [waits](Wait) for. The owner carries the requests, files the
//! replies in the Node's [`Evidence`], and steps again. Events and gauges are [`Report`]s of the stage and the wait, and so is
//! what a [`Chronicler`] records. A [`Rehearsal`] takes the same steps for a Node that only might hang.
//!
//! Replicas have no leader. Each write is guarded by a UID or a resource version, and each step is recorded in
//! the Node's [`Imprint`], so that any replica can finish what another began.

mod attempts;
mod autoscaler;
mod casualties;
mod chronicler;
mod drain;
mod emptying;
mod event;
mod evidence;
mod fence;
mod gauges;
mod hold;
mod imprint;
mod lease;
mod leave;
mod levels;
pub mod manifest;
mod node;
mod objection;
mod outage;
mod places;
mod pod;
mod policy;
mod pool;
mod rehearsal;
mod report;
mod request;
mod selector;
mod stage;
mod trouble;
mod turns;
mod undo;
mod urge;
mod view;
mod wait;
mod word;
mod workload;

pub use attempts::backoff;
pub use casualties::Search;
pub use chronicler::Chronicler;
pub use event::{Event, News, Subject};
pub use evidence::{Evidence, MarkState};
pub use gauges::Gauges;
pub use imprint::{Contents, Fence, Imprint, Leaving, OUT_OF_SERVICE, Phase, Taint};
pub use lease::{Heartbeat, Lease, LeaseWatch, PROMPT, WATCHING_INTERVAL};
pub use levels::Levels;
pub use node::{Condition, Details, Node, Readiness, Room};
pub use outage::{Outages, Tallies};
pub use places::{Place, Places};
pub use pod::{Attachment, LocalVolumes, Owner, Pod, PodKind, PodPhase};
pub use policy::Policy;
pub use pool::{Ignorable, Patience, Pool, Pools};
pub use rehearsal::{Cast, Rehearsal, Trial};
pub use report::{Reason, Report};
pub use request::{Ask, Call, Deed, Failure, Grace, Outcome, Request};
pub use stage::Recovery;
pub use view::{Now, Surroundings, View};
pub use wait::{Awaited, Next, Wait};
pub use workload::{Troubled, Workload};
