//! Reading instances from EC2, by listing and by ID.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{Aws, Call, FleetError, Instance, InstanceQuery, Reader, bookmark, read_pages, start_at};
use crate::{InstanceId, Span, text::error_chain};

/// EC2's limit on the values of a filter.
const IDS_PER_LOOK_UP: usize = 200;

/// An error may name only one bad ID, and a call for each would exhaust the sweep.
const MAX_REFUSALS: usize = 3;

/// More than any region has. It bounds what is stored when events name zones that do not exist.
const MAX_ZONES: usize = 64;

/// One zone's live instances that the listing did not show.
#[derive(Default)]
struct Unlisted {
    /// Their absence clocks stop unless they are asked for in every sweep, so they go first.
    missing: Vec<InstanceId>,
    others: Vec<InstanceId>,
}

/// What a look-up by ID left open.
struct SetAside {
    ids: Vec<InstanceId>,
    /// EC2's errors named each of them. If not, some may be alive and unread.
    were_named: bool,
}

impl<A: Aws> Reader<'_, A> {
    pub(super) async fn read_instances(&mut self, mut token: Option<String>, listed_by: Span, deadline: Span) {
        let is_from_start = token.is_none();
        let listing = self.describe(InstanceQuery::All, &mut token, listed_by).await;
        let survey = &mut self.read.survey;
        if listing.is_ok() && is_from_start {
            survey.listed = Some(survey.instances.len());
            let zones = survey.instances.values().filter_map(|sighting| sighting.zone.as_deref());
            let zones: BTreeSet<&str> = zones.collect();
            survey.zones_read = zones.into_iter().map(str::to_owned).collect();
        }
        self.read.resume = bookmark(&listing, token);

        let may_be_zonal = listing.as_ref().is_err_and(|error| may_be_zonal(error, survey.instances.is_empty()));
        if survey.listed.is_some() || may_be_zonal {
            self.look_up_unlisted(deadline).await;
        }
        self.read.errors.extend(listing.err());
    }

    /// During a zone's outage EC2 fails any call that names an instance there, so each zone is asked for
    /// on its own. Each gets its share of the time left, smallest first, so that one that hangs starves no other.
    async fn look_up_unlisted(&mut self, deadline: Span) {
        let mut by_zone = BTreeMap::<_, Unlisted>::new();
        for (id, entry) in self.live {
            let zone = by_zone.entry(entry.record.zone()).or_default();
            if self.read.survey.instances.contains_key(id) {
                continue;
            }
            if entry.record.missing_since().is_some() { &mut zone.missing } else { &mut zone.others }.push(id.clone());
        }
        let mut zones: Vec<_> = by_zone.into_iter().collect();
        zones.sort_by_key(|(_, unlisted)| Reverse(unlisted.missing.len() + unlisted.others.len()));
        while let Some((zone, unlisted)) = zones.pop() {
            let (now, shares) = (self.aws.elapsed().min(deadline), u32::try_from(zones.len() + 1).unwrap_or(u32::MAX));
            let is_read = self.look_up_zone(zone.unwrap_or_default(), unlisted, now + (deadline - now) / shares).await;
            match zone {
                Some(zone) if is_read => self.read.survey.zones_read.insert(zone.to_owned()),
                zone => self.read.survey.zones_read.remove(zone.unwrap_or_default()),
            };
        }
    }

    /// Returns whether EC2 answered for every instance. What it learns before a failure stands.
    async fn look_up_zone(&mut self, zone: &str, unlisted: Unlisted, deadline: Span) -> bool {
        let Unlisted { missing: mut ids, mut others } = unlisted;
        start_at(&mut others, self.from.look_ups.get(zone));
        ids.append(&mut others);

        let mut is_read = true;
        for ids in ids.chunks(IDS_PER_LOOK_UP) {
            match self.look_up(ids, deadline).await {
                Ok(is_answered) => is_read &= is_answered,
                Err(error) => {
                    if self.read.bookmarks.look_ups.len() < MAX_ZONES {
                        self.read.bookmarks.look_ups.insert(zone.to_owned(), ids[0].clone());
                    }
                    self.read.errors.push(error);
                    return false;
                }
            }
        }
        is_read
    }

    /// An instance counts as denied only once a filter has left it out too. A filter fails during any
    /// zone's outage, as the listing does, so it is tried only after a complete listing.
    async fn look_up(&mut self, ids: &[InstanceId], deadline: Span) -> Result<bool, FleetError> {
        let set_aside = self.describe_by_id(ids, deadline).await?;
        if self.read.survey.listed.is_none() {
            return Ok(set_aside.were_named);
        }
        if !set_aside.ids.is_empty() {
            self.describe(InstanceQuery::ByFilter(&set_aside.ids), &mut None, deadline).await?;
        }
        let survey = &mut self.read.survey;
        survey.denied.extend(ids.iter().filter(|id| !survey.instances.contains_key(id)).cloned());
        Ok(true)
    }

    /// One unknown ID fails a whole call. The error's text only suggests which to set aside.
    async fn describe_by_id(&mut self, ids: &[InstanceId], deadline: Span) -> Result<SetAside, FleetError> {
        let mut asking = ids.to_vec();
        let (mut set_aside, mut refusals) = (SetAside { ids: Vec::new(), were_named: true }, 0);
        // An empty list of IDs would describe the whole account.
        while !asking.is_empty() {
            match self.describe(InstanceQuery::ById(&asking), &mut None, deadline).await {
                Ok(()) => break,
                Err(error) if error.code().is_some_and(|code| code.starts_with("InvalidInstanceID.")) => {
                    let text = error_chain(&error);
                    let is_named = |id: &InstanceId| text.contains(id.as_str());
                    refusals += 1;
                    let is_helpful = refusals < MAX_REFUSALS && asking.iter().any(is_named);
                    set_aside.were_named &= is_helpful || asking.iter().all(is_named);
                    set_aside.ids.extend(asking.extract_if(.., |id| !is_helpful || is_named(id)));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(set_aside)
    }

    async fn describe(
        &mut self,
        query: InstanceQuery<'_>,
        token: &mut Option<String>,
        deadline: Span,
    ) -> Result<(), FleetError> {
        let (aws, live, survey) = (self.aws, self.live, &mut self.read.survey);
        let keep = |instances: Vec<Instance>| {
            for (id, sighting, description) in instances {
                if !live.get(&id).is_some_and(|entry| description.is_all_in(&entry.record)) {
                    survey.descriptions.insert(id.clone(), description);
                }
                survey.instances.insert(id, sighting);
            }
        };
        read_pages("DescribeInstances", token, |token| aws.instances(query, Call { token, deadline }), keep).await
    }
}

/// Could a zone's outage have failed the listing? If not, asking by ID would only add to the load.
fn may_be_zonal(error: &FleetError, gave_nothing: bool) -> bool {
    const ACCOUNT_WIDE: [&str; 4] = ["RequestLimitExceeded", "Throttling", "UnauthorizedOperation", "AuthFailure"];
    match error {
        FleetError::Request { .. } => !error.code().is_some_and(|code| ACCOUNT_WIDE.contains(&code)),
        // A listing that hangs gives nothing, whereas one that is merely long gives pages.
        FleetError::OutOfTime(_) => gave_nothing,
        FleetError::EndlessPaging(_) => true,
    }
}
