//! The core's rules, tested through its public API.

mod answers;
mod events;
mod history;
mod merging;
mod order;
mod repair;
mod schedule;
mod support;
mod sweeps;
mod writes;
