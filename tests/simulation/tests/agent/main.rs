//! Real replicas of the agent in a scripted cluster, on a simulated clock. Every safety check runs throughout.

mod faults;
mod fencing;
mod holding;
mod pools;
mod recording;
mod repairing;
mod reporting;
mod sabotages;
mod steering;
mod stopped;
mod support;
mod workloads;
