//! Deciding what a sweep does.
//!
//! A sweep reads the live records, has the [`reader`] take a [`Survey`] of the fleet, and carries out
//! the [`Plan`] that [`plan`] makes of the two. What it saw is always merged. What it did not see is
//! weak evidence, and passes every guard in `absence` before a record is pruned. The [`Ledger`] is what
//! one sweep tells the next about those guards, and a [`Memory`] spares the next most of its reads.

mod absence;
mod breaker;
mod ending;
mod fleet;
mod ledger;
mod memory;
mod plan;
pub mod reader;
mod report;
mod survey;
mod under_way;
pub mod whole;

pub use breaker::Scope;
pub use ending::{Ending, Progress, end};
pub use fleet::{Fleet, SurveyRequest};
pub use ledger::Ledger;
pub use memory::Memory;
pub use plan::{Plan, Step, plan};
pub use report::{HeldCounts, Report, Tally};
pub use survey::{Description, Shift, Survey};
pub use under_way::Sweep;
