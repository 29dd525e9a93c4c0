//! The agent: it acts on Rollcall's answers in a stock Kubernetes cluster.
//!
//! The rules for one Node are [`rollcall_recovery`]'s. A [`replica`] runs a recovery for each Node, and keeps what
//! they share: the view of the cluster, the link to the stack, and the limits. Neither does I/O or reads a clock,
//! so a simulation can drive them. The `shell` only carries a replica's requests.

pub mod replica;
#[cfg(feature = "shell")]
pub mod shell;
