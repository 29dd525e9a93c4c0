//! Taking a [`Survey`]: which calls to make, in what order, and what their replies prove.

mod aws;
mod checks;
mod groups;
mod instances;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use aws::{Aws, Call, FleetError, Group, Instance, InstanceQuery, Member, Page, Reply, ShiftListing, read_pages};
pub use checks::failed_checks;

use super::{Shift, Survey};
use crate::{InstanceId, Span, entry::Entry};

/// A bookmark is stored, so it must be small. Real tokens are about a kilobyte.
const MAX_TOKEN_BYTES: usize = 16 << 10;

/// Where each stage after EC2's listing goes on in the next sweep, if it ran out of time.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bookmarks {
    /// The next instance to look up in each zone.
    look_ups: BTreeMap<String, InstanceId>,
    /// The next page of the groups.
    groups: Option<String>,
    /// The next group whose warm pool to read.
    warm_pools: Option<String>,
}

/// What a survey read, and what went wrong.
#[derive(Debug, Default)]
pub struct SurveyOutcome {
    pub survey: Survey,
    /// Where EC2's listing goes on, if it ran out of time.
    pub resume: Option<String>,
    pub bookmarks: Bookmarks,
    /// Requests by operation, without and with retries. Whoever implements [`Aws`] counts them.
    pub calls: BTreeMap<String, u32>,
    pub attempts: BTreeMap<String, u32>,
    pub errors: Vec<FleetError>,
}

struct Reader<'a, A> {
    aws: &'a A,
    live: &'a BTreeMap<InstanceId, Entry>,
    from: &'a Bookmarks,
    read: SurveyOutcome,
}

/// Reads as much as it can within `time`. A failure leaves part of the survey incomplete, and the rest stands.
///
/// The order matters. Groups are read after EC2, so that "in no group" is never older than the
/// instance. Shifts are read last, so that one which began during the listing is seen.
pub async fn survey(
    aws: &impl Aws,
    live: &BTreeMap<InstanceId, Entry>,
    (resume, from): (Option<String>, &Bookmarks),
    read_shifts: bool,
    time: Span,
) -> SurveyOutcome {
    // Each stage must end by its share of the time, so that a slow one cannot starve the rest.
    let percent = |share| time * share / 100;
    let mut reader = Reader { aws, live, from, read: SurveyOutcome::default() };
    reader.read_instances(resume, percent(65), percent(85)).await;
    reader.read_groups(percent(95)).await;
    let shifts = if read_shifts { shifts(aws, time).await } else { Ok(Vec::new()) };
    reader.read.survey.shifts = shifts.map_err(|error| reader.read.errors.push(error)).ok();
    reader.read
}

/// The active shifts. One of any resource counts: it is a sign that the zone itself is in doubt.
pub async fn shifts(aws: &impl Aws, deadline: Span) -> Result<Vec<Shift>, FleetError> {
    let mut shifts = BTreeSet::<Shift>::new();
    for (listing, operation) in
        [(ShiftListing::Manual, "ListZonalShifts"), (ShiftListing::Autoshifts, "ListAutoshifts")]
    {
        let fetch = |token| aws.shifts(listing, Call { token, deadline });
        read_pages(operation, &mut None, fetch, |page| shifts.extend(page)).await?;
    }
    Ok(shifts.into_iter().collect())
}

/// The page at which a listing goes on: only one that ran out of time does.
fn bookmark(outcome: &Result<(), FleetError>, token: Option<String>) -> Option<String> {
    token.filter(|token| matches!(outcome, Err(FleetError::OutOfTime(_))) && token.len() <= MAX_TOKEN_BYTES)
}

/// Moves the items before `first` to the end of a sorted list.
fn start_at<T: Ord>(items: &mut [T], first: Option<&T>) {
    let before = first.map_or(0, |first| items.partition_point(|item| item < first));
    items.rotate_left(before);
}
