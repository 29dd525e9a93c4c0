//! One replica of the agent, as a state machine with no I/O.
//!
//! Its owner hands it each [`Input`], calls [`Replica::pass`] every [`PASS_INTERVAL`] and
//! [`Replica::follow_up`] soon after any news, and carries out each [`Output`]. Every request must be
//! answered exactly once.

mod case;
mod cluster;
mod config;
mod driver;
mod health;
mod inputs;
mod link;
mod messages;
mod mismatch;
mod node_claim;
mod notes;
mod outbox;
mod port;
mod pulse;
mod records;
mod turn;

pub use config::{Config, EVENT_NAMESPACE, LEASE_NAMESPACE, Permission};
pub use driver::{PASS_INTERVAL, Readings, Replica};
pub use health::{Problem, Topic};
pub use messages::{
    Happening, KubernetesRequest, Listing, REQUEST_TIMEOUT, Removal, Reply, RollcallRequest, WATCH_LENGTH,
    WATCH_TIMEOUT, Watched,
};
pub use node_claim::NodeClaim;
pub use port::{Input, Output, Ticket};
