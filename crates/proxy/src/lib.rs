//! A sidecar that spares EC2 stock Karpenter's repeated subnet and security-group queries.
//!
//! A wrong reply is drift, and Karpenter replaces nodes for it. So Rollcall's shared cache is only ever
//! used to say "nothing has changed": every reply is one that EC2 itself gave, with its counts of free
//! addresses brought up to date. `replies` holds that rule, and does no I/O. Everything else passes through.

mod budget;
mod ec2;
mod error;
mod metrics;
mod options;
mod query;
mod replies;
mod run;
mod selection;
mod server;
mod snapshots;

pub use options::Options;
pub use run::run;
