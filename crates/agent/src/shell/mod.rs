//! The agent's I/O. It carries a replica's watches and requests, and decides nothing.

mod api;
mod census;
mod clean_up;
mod events;
mod kubernetes;
mod leases;
mod metrics;
mod node_claims;
mod nodes;
mod options;
mod pods;
mod removals;
pub mod rollcall;
mod run;
mod volumes;
mod watches;
mod workloads;

pub use census::{Census, Installed, Roll};
pub use options::Options;
pub use run::run;
pub use volumes::Volumes;
