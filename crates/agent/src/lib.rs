//! The agent: it acts on Rollcall's answers in a stock Kubernetes cluster.
//!
//! [`decide()`] says what to do about one Node. A `replica` holds all else that is policy: what to read
//! and when, the limits, the retries and the reports. Neither does I/O or reads a clock, so a simulation
//! can drive them. The `shell` only carries a replica's requests.
//!
//! Replicas have no leader. Each write is guarded by a UID or a resource version, and each step is
//! recorded on the Node, so that any replica can finish what another began.

mod decide;
/// Public for the simulation and the benchmarks alone. It may change in any release.
#[doc(hidden)]
pub mod replica;
#[cfg(feature = "shell")]
pub mod shell;
mod uptime;

pub use decide::{
    Action, Decision, Evidence, FencePhase, Finding, Heard, LeaseRead, LeaseWatch, Leaving, MarkState, Node, Now,
    Policy, Progress, Slots, decide,
};
