//! Rollcall's rules. Nothing here does I/O, reads a clock or links the AWS SDK.
//!
//! Data moves one way:
//!
//! 1. [`event::parse`], a mark or [`sweep::plan`] yields an [`Observation`].
//! 2. [`Record::merge`] folds it into a record, with the same result in any order.
//! 3. [`Record::facts`] turns the record into an answer.
//!
//! ```
//! use rollcall_core::{Observation, Reason, Record, State};
//!
//! let mut record = Record::default();
//! record.merge(&Observation::State { at: "2026-06-09T17:15:00Z".parse()?, state: State::new("terminated") });
//! record.merge(&Observation::State { at: "2026-06-09T17:16:00Z".parse()?, state: State::new("running") });
//!
//! assert_eq!(record.reason(), Reason::Terminated);
//! assert_eq!(record.facts().exists, Some(false));
//! # Ok::<(), rollcall_core::time::TimeError>(())
//! ```

mod answer;
pub mod api;
pub mod bulletin;
mod cause;
mod check;
pub mod chronicle;
pub mod console;
pub mod cursor;
pub mod entry;
pub mod event;
mod facts;
pub mod follower;
pub mod history;
mod home;
mod id;
pub mod network;
pub mod node;
mod notice;
mod observation;
mod open_set;
pub mod profile;
mod reason;
mod record;
pub mod repair;
pub mod schedule;
pub mod settings;
pub mod silence;
mod source;
mod state;
pub mod sweep;
pub mod text;
pub mod time;
mod uptime;
pub mod web;
mod wildcard;

pub use answer::{Answer, Heard};
pub use cause::{Cause, Clue};
pub use check::Check;
pub use facts::{Facts, Notice};
pub use home::Home;
pub use id::{IdError, InstanceId};
pub use notice::NoticeKind;
pub use observation::{Membership, Movement, Observation, Sighting, Stage};
pub use open_set::UnknownName;
pub use profile::{Profile, Purchase};
pub use reason::Reason;
pub use record::Record;
pub use settings::Settings;
pub use state::{Lifecycle, State};
pub use time::{Span, Time};
pub use uptime::Uptime;
