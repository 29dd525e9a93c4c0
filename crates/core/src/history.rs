//! The bounded timeline kept beside each record. It explains answers and never decides one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use crate::source::Source;
use crate::{Cause, Clue, Facts, Movement, Observation, Stage, Time, api::RepairAction, check};

const NOTE: &str = "note";
const REPAIR: &str = "repair";

/// The lines that a cluster can add at will, by their first word, and how many of each are kept.
const RATIONED: [(&str, usize); 2] = [(NOTE, 2), (REPAIR, 6)];

impl Source {
    pub fn of(observation: &Observation) -> Self {
        use Observation as O;
        match observation {
            O::State { .. }
            | O::Group { .. }
            | O::Notice { .. }
            | O::WillHibernate { .. }
            | O::NoticeEnded { .. }
            | O::TerminateCall { .. } => Self::Event,
            O::Mark { .. } | O::LateMark { .. } | O::Noted { .. } | O::RepairAsked { .. } | O::Rebooted { .. } => {
                Self::Mark
            }
            O::Explained(clue) => clue.source,
            O::Listed { .. }
            | O::Described { .. }
            | O::Checked { .. }
            | O::StopReason { .. }
            | O::EndReason { .. }
            | O::Missing { .. }
            | O::Held { .. }
            | O::Absent { .. }
            | O::MarkLapsed { .. } => Self::Sweep,
        }
    }
}

/// One line of an instance's timeline.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Moment {
    pub at: Time,
    pub source: Source,
    /// For people; its wording may change.
    pub what: String,
    /// Who asked for the termination.
    #[schema(required)]
    pub by: Option<String>,
    /// Auto Scaling's stated cause, or the reason given for a repair.
    #[schema(required)]
    pub cause: Option<String>,
}

impl Moment {
    /// An event's line depends on the event alone, so that a duplicate gives the same line.
    /// A profile has no line, nor has a clue that only restates its event's.
    pub(crate) fn new(observation: &Observation, before: &Facts, after: &Facts) -> Option<Self> {
        let (mut at, mut author, mut stated_cause) = (observation.at(), None, None);
        let what = match observation {
            Observation::State { state, .. } => format!("EC2 state {state}"),
            Observation::Group { group, movement, cause, .. } => {
                stated_cause.clone_from(cause);
                describe_movement(*movement, group)
            }
            Observation::Notice { kind, .. } => format!("notice: {kind}"),
            Observation::WillHibernate { .. } => "notice: it will hibernate".to_owned(),
            Observation::NoticeEnded { kind, .. } => format!("notice ended: {kind}"),
            Observation::Explained(Clue { source: Source::Sweep, cause: Some(cause), .. }) => {
                format!("EC2 gave the cause as {cause}")
            }
            // Its request has a line.
            Observation::Explained(Clue { cause: Some(Cause::Repair), .. }) => return None,
            Observation::Explained(Clue { source, caller: Some(caller), .. }) => {
                author = Some(caller.clone());
                if *source == Source::Mark { "mark signed" } else { "call signed" }.to_owned()
            }
            Observation::Explained(_) | Observation::Described { .. } => return None,
            Observation::TerminateCall { by, .. } => {
                author = Some(by.clone());
                "terminate call through Auto Scaling".to_owned()
            }
            Observation::Mark { by, .. } | Observation::LateMark { by, .. } => {
                author = Some(by.clone());
                "marked as leaving".to_owned()
            }
            Observation::Checked { .. } => match (before.fails_a_check(), after.failed_checks.as_deref()) {
                (true, Some([])) => "fails no status check".to_owned(),
                (_, None | Some([])) => return None,
                (_, Some(failed)) => format!("fails status checks: {}", check::in_words(failed)),
            },
            Observation::StopReason { code, .. } => format!("EC2 gave the reason for its stop as {}", code.as_ref()?),
            // A code that names a cause has that cause's line.
            Observation::EndReason { code, .. } if Cause::from_state_reason(code).is_some() => return None,
            Observation::EndReason { code, .. } => format!("EC2 gave the reason as {code}"),
            Observation::Noted { node_name, cause: None, .. } => format!("{NOTE}: Node {node_name:?} is leaving"),
            Observation::Noted { node_name, cause: Some(cause), .. } => {
                format!("{NOTE}: Node {node_name:?} is leaving, for {cause}")
            }
            Observation::RepairAsked { by, why, action, is_reservation, refused, .. } => {
                (author, stated_cause) = (by.clone(), why.clone());
                // EC2 drops the fraction from its dates, and its `shutting-down` must not come before its cause.
                at = at.whole_seconds();
                let how = if *action == RepairAction::Reboot { " by reboot" } else { "" };
                match refused {
                    Some(refusal) => format!("{REPAIR}{how} refused ({refusal}), asked for"),
                    None if *is_reservation => format!("{REPAIR}{how} reserved"),
                    None => format!("{REPAIR}{how} asked for"),
                }
            }
            Observation::Rebooted { .. } => format!("{REPAIR}: EC2 accepted the reboot"),
            Observation::Listed { .. } => describe_read(before, after),
            Observation::Missing { .. } => "missing from EC2; absence clock started".to_owned(),
            Observation::Held { .. } => "held by a zonal shift or a failed read; absence clock stopped".to_owned(),
            Observation::Absent { .. } => "proved absent".to_owned(),
            Observation::MarkLapsed { .. } => "mark lapsed; AWS never reported this instance".to_owned(),
        };
        Some(Self { at, source: Source::of(observation), what, by: author, cause: stated_cause })
    }

    /// Its source for people. The API's list of sources is closed, so there a cluster's repairs and notes are marks.
    pub fn origin(&self) -> &str {
        RATIONED.iter().map(|&(word, _)| word).find(|word| self.what.starts_with(word)).unwrap_or(self.source.as_str())
    }
}

fn describe_movement(movement: Movement, group: &str) -> String {
    use Stage::{Done, Hook};
    let action = match movement {
        Movement::Launch(Hook) => "launching into",
        Movement::Launch(Done) => "launched into",
        Movement::LaunchIntoWarmPool(Hook) => "launching into the warm pool of",
        Movement::LaunchIntoWarmPool(Done) => "launched into the warm pool of",
        Movement::LaunchFromWarmPool(Hook) => "leaving the warm pool for",
        Movement::LaunchFromWarmPool(Done) => "left the warm pool for",
        Movement::ReturnToWarmPool(Hook) => "returning to the warm pool of",
        Movement::ReturnToWarmPool(Done) => "returned to the warm pool of",
        Movement::Terminate(Hook) => "terminating in",
        Movement::Terminate(Done) => "terminated by",
        Movement::Detach => "detached from",
    };
    format!("{action} group {group}")
}

fn describe_read(before: &Facts, after: &Facts) -> String {
    fn fields(facts: &Facts) -> [(&'static str, Option<&str>); 7] {
        [
            ("state", facts.state.as_ref().map(crate::State::as_str)),
            ("group", facts.group.as_deref()),
            ("lifecycle", facts.lifecycle.as_ref().map(crate::Lifecycle::as_str)),
            ("zone", facts.zone.as_deref()),
            ("zone ID", facts.zone_id.as_deref()),
            ("cluster", facts.cluster.as_deref()),
            ("mark", facts.marked_by.as_deref()),
        ]
    }
    let changes: Vec<String> = std::iter::zip(fields(before), fields(after))
        .filter(|(old, new)| old != new)
        .map(|(_, (name, value))| value.map_or_else(|| format!("no {name}"), |value| format!("{name} {value}")))
        .collect();
    if changes.is_empty() { "listed again".to_owned() } else { format!("listed: {}", changes.join(", ")) }
}

/// The latest moments, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History(Vec<Moment>);

impl History {
    pub const LIMIT: usize = 32;

    pub fn into_moments(self) -> Vec<Moment> {
        self.0
    }

    /// Returns whether the moment was new, and recent enough to keep.
    pub(crate) fn insert(&mut self, moment: Moment) -> bool {
        if !self.make_room_for(&moment) {
            return false;
        }
        let is_full = self.0.len() >= Self::LIMIT;
        if self.0.contains(&moment) || is_full && moment.at <= self.0[0].at {
            return false;
        }
        if is_full {
            self.0.remove(0);
        }
        self.0.insert(self.0.partition_point(|kept| kept.at <= moment.at), moment);
        true
    }

    /// Keeps rationed lines from pushing out the others. One that only repeats the last of its kind gets no room.
    fn make_room_for(&mut self, moment: &Moment) -> bool {
        let Some((word, most)) = RATIONED.into_iter().find(|(word, _)| moment.what.starts_with(word)) else {
            return true;
        };
        let alike: Vec<usize> = (0..self.0.len()).filter(|&index| self.0[index].what.starts_with(word)).collect();
        if alike.last().is_some_and(|&last| (&self.0[last].what, &self.0[last].by) == (&moment.what, &moment.by)) {
            return false;
        }
        if alike.len() >= most {
            self.0.remove(alike[0]);
        }
        true
    }
}
