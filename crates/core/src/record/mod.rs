//! The merge.
//!
//! Each field of a [`Record`] only ever moves one way along a total order of its own. Taking a maximum
//! is commutative, associative and idempotent, so the same observations give the same record in any
//! order and any number of times. Rules that seem to need an order ("a later launch restores it")
//! are comparisons between fields, made when the record is read.

mod condition;
mod dated;
mod explain;
mod leaving;
mod rule;

use std::{collections::BTreeMap, sync::Arc};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{
    Cause, Check, Lifecycle, Membership, Movement, NoticeKind, Observation, Profile, Sighting, Span, Stage, State,
    Time, cause::Clues,
};
use dated::{Dated, DatedProfile, DatedState, lower, raise, raise_in, raise_text};

/// All that is known about one instance. Its serialised form is part of the stored format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<DatedState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<Dated<CompactString>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone_id: Option<Dated<CompactString>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<Dated<CompactString>>,
    /// The latest word on its group, other than that it is leaving.
    #[serde(skip_serializing_if = "Option::is_none")]
    membership: Option<Dated<Membership>>,
    /// The latest word that it is leaving its group, for good or for the warm pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    departure: Option<Dated<Membership>>,
    /// The latest mark, and who made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    mark: Option<Dated<CompactString>>,
    /// The mark that later ones repeat. They lapse when it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    first_mark: Option<Dated<CompactString>>,
    /// Voids every earlier departure and mark.
    #[serde(rename = "reprieve", skip_serializing_if = "Option::is_none")]
    staying_at: Option<Time>,
    /// Voids earlier marks and returns to the warm pool, but does not show that a termination has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    serving_at: Option<Time>,
    /// Voids earlier marks only.
    #[serde(skip_serializing_if = "Option::is_none")]
    unmarked_at: Option<Time>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    notices: BTreeMap<NoticeKind, Time>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    notices_ended: BTreeMap<NoticeKind, Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_event: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_listed: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    absence_clock: Option<Dated<Clock>>,
    /// When a sweep last proved it absent, and the time as of which that proof counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    absent: Option<Dated<Time>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<DatedProfile>,
    #[serde(skip_serializing_if = "Clues::is_empty")]
    clues: Clues,
    /// The status checks that it fails, if they could be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    checks: Option<Dated<Option<Vec<Check>>>>,
    /// EC2's code for its stop, or none once it runs again.
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_reason: Option<Dated<Option<CompactString>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_reason: Option<Dated<CompactString>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_name: Option<Dated<CompactString>>,
    /// Why its controller last said that it is removing the Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    noted_cause: Option<Dated<Cause>>,
    /// A Spot warning said that it would hibernate. That is its request's setting, which it keeps for life.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    hibernates: bool,
    /// The latest event, and the first listing, that called it `terminated`.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_terminated: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    listed_terminated: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rebooted_at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Clock {
    Started,
    Stopped,
}

impl Record {
    pub fn merge(&mut self, observation: &Observation) {
        let at = observation.at();
        match observation {
            Observation::State { state, .. } => {
                raise(&mut self.last_event, at);
                raise(&mut self.state, DatedState(at, state.clone()));
                self.last_terminated = self.last_terminated.max(state.is_terminated().then_some(at));
            }
            Observation::Group { group, movement, zone, .. } => {
                raise(&mut self.last_event, at);
                raise_text(&mut self.zone, at, zone.as_ref());
                self.merge_movement(at, group, *movement);
            }
            Observation::Notice { kind, .. } => {
                raise(&mut self.last_event, at);
                raise_in(&mut self.notices, *kind, at);
            }
            Observation::WillHibernate { .. } => self.hibernates = true,
            Observation::NoticeEnded { kind, .. } => raise_in(&mut self.notices_ended, *kind, at),
            Observation::TerminateCall { by, .. } | Observation::Mark { by, .. } | Observation::LateMark { by, .. } => {
                lower(&mut self.first_mark, Dated(at, by.into()));
                raise(&mut self.mark, Dated(at, by.into()));
            }
            Observation::Listed { as_of, overrules, sighting, .. } => {
                raise(&mut self.last_listed, at);
                self.merge_sighting(at, *as_of, *overrules, sighting);
            }
            Observation::Described { profile, .. } => raise(&mut self.profile, DatedProfile(at, Arc::clone(profile))),
            Observation::Explained(clue) => self.clues.insert(clue.clone(), self.first_mark.as_ref().map(|it| it.0)),
            Observation::Checked { failed, .. } => raise(&mut self.checks, Dated(at, failed.clone())),
            Observation::StopReason { code, .. } => {
                raise(&mut self.stop_reason, Dated(at, code.as_ref().map(Into::into)));
            }
            Observation::EndReason { code, .. } => raise_text(&mut self.end_reason, at, Some(code)),
            Observation::Noted { node_name, cause, .. } => {
                raise_text(&mut self.node_name, at, Some(node_name));
                if let Some(cause) = cause.filter(|cause| cause.is_karpenters()) {
                    raise(&mut self.noted_cause, Dated(at, cause));
                }
            }
            Observation::RepairAsked { .. } => {}
            Observation::Rebooted { .. } => raise(&mut self.rebooted_at, at),
            Observation::Missing { .. } => raise(&mut self.absence_clock, Dated(at, Clock::Started)),
            Observation::Held { .. } => raise(&mut self.absence_clock, Dated(at, Clock::Stopped)),
            Observation::Absent { as_of, .. } => raise(&mut self.absent, Dated(at, *as_of)),
            Observation::MarkLapsed { marked_at, .. } => raise(&mut self.unmarked_at, *marked_at + Span::MILLISECOND),
        }
    }

    fn merge_movement(&mut self, at: Time, group: &str, movement: Movement) {
        let membership = movement
            .lifecycle()
            .map_or(Membership::Outside, |lifecycle| Membership::Inside { lifecycle, group: group.to_owned() });
        match movement {
            Movement::Terminate(_) | Movement::ReturnToWarmPool(_) => raise(&mut self.departure, Dated(at, membership)),
            _ => raise(&mut self.membership, Dated(at, membership)),
        }
        match movement {
            Movement::LaunchFromWarmPool(Stage::Hook) => raise(&mut self.staying_at, at),
            // A launch can be reported successful after the group has begun to terminate the instance.
            Movement::LaunchFromWarmPool(Stage::Done) => raise(&mut self.serving_at, at),
            _ => {}
        }
    }

    fn merge_sighting(&mut self, at: Time, as_of: Time, overrules: Time, sighting: &Sighting) {
        if let Some(state) = &sighting.state {
            // An irreversible state keeps its earliest date, so backdating it would displace the event's.
            let date = if state.is_irreversible() { at } else { as_of };
            raise(&mut self.state, DatedState(date, state.clone()));
            if state.is_terminated() {
                lower(&mut self.listed_terminated, at);
            }
        }
        raise_text(&mut self.zone, as_of, sighting.zone.as_ref());
        raise_text(&mut self.zone_id, as_of, sighting.zone_id.as_ref());
        raise_text(&mut self.cluster, as_of, sighting.cluster.as_ref());

        let Some(membership) = &sighting.membership else { return };
        if membership.lifecycle().is_some_and(Lifecycle::is_terminating) {
            raise(&mut self.departure, Dated(as_of, membership.clone()));
            return;
        }
        raise(&mut self.membership, Dated(as_of, membership.clone()));
        // Staying takes both EC2's word that it is alive and the groups' that it is not leaving.
        if sighting.state.as_ref().is_some_and(|state| !state.is_irreversible()) {
            match membership {
                Membership::Inside { .. } => raise(&mut self.staying_at, overrules),
                // A group can leave out a member that it is still draining.
                Membership::Outside => raise(&mut self.serving_at, overrules),
            }
        }
    }

    /// Re-dates, to `arrived`, whatever an event dated after `limit`. The first release stored such dates.
    pub(crate) fn redate_after(&mut self, limit: Time, arrived: Time) {
        let marks = [&mut self.mark, &mut self.first_mark, &mut self.zone].into_iter().flatten().map(|it| &mut it.0);
        let groups = [&mut self.membership, &mut self.departure].into_iter().flatten().map(|it| &mut it.0);
        let others = [&mut self.last_event, &mut self.staying_at].into_iter().flatten();
        let state = self.state.iter_mut().map(|it| &mut it.0);
        for time in marks.chain(groups).chain(others).chain(state).chain(self.notices.values_mut()) {
            if *time > limit {
                *time = arrived;
            }
        }
    }

    pub fn state(&self) -> Option<&State> {
        self.state.as_ref().map(|dated| &dated.1)
    }

    pub fn zone(&self) -> Option<&str> {
        self.zone.as_ref().map(|dated| dated.1.as_str())
    }

    pub fn zone_id(&self) -> Option<&str> {
        self.zone_id.as_ref().map(|dated| dated.1.as_str())
    }

    /// The first choice among its clusters. A profile can land without its sighting, and a released
    /// mirror, which reads only this, would then keep another cluster's instance and never hear of it again.
    pub fn cluster(&self) -> Option<&str> {
        let sighted = self.cluster.as_ref().map(|dated| dated.1.as_str());
        sighted.or_else(|| self.profile()?.clusters.first().map(String::as_str))
    }

    /// Every cluster that its tags name. `None` means that no sweep has read its tags yet.
    pub fn clusters(&self) -> Option<Vec<&str>> {
        let tagged = self.profile().into_iter().flat_map(|profile| &profile.clusters).map(String::as_str);
        let clusters: Vec<_> =
            self.cluster().into_iter().chain(tagged.filter(|&name| Some(name) != self.cluster())).collect();
        (self.profile.is_some() || !clusters.is_empty()).then_some(clusters)
    }

    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref().map(|dated| &*dated.1)
    }

    pub fn group(&self) -> Option<&str> {
        self.membership()?.group()
    }

    /// The warnings that have not ended, each with the time of its latest.
    pub(crate) fn notices(&self) -> impl Iterator<Item = (NoticeKind, Time)> {
        let is_open = |(kind, at): &(&NoticeKind, &Time)| self.notices_ended.get(kind).is_none_or(|ended| ended < at);
        self.notices.iter().filter(is_open).map(|(&kind, &at)| (kind, at))
    }

    /// AWS itself has spoken of this instance. A mark is only somebody's claim.
    pub fn is_attested(&self) -> bool {
        self.last_event.is_some() || self.last_listed.is_some()
    }

    /// A release that kept no profile has listed it.
    pub(crate) fn awaits_profile(&self) -> bool {
        self.last_listed.is_some() && self.profile.is_none()
    }

    /// No listing since `at` has shown it, and no event is dated after `as_of`.
    pub(crate) fn is_silent_since(&self, at: Time, as_of: Time) -> bool {
        self.is_attested() && self.last_listed < Some(at) && self.last_event <= Some(as_of)
    }

    /// When its absence clock started, unless a hold or a sign of life has stopped it since.
    pub fn missing_since(&self) -> Option<Time> {
        match self.absence_clock {
            Some(Dated(at, Clock::Started)) if self.is_silent_since(at, at) => Some(at),
            _ => None,
        }
    }

    /// When it was proved absent, unless a sign of life has undone that since.
    pub(crate) fn absent_since(&self) -> Option<Time> {
        let Dated(at, as_of) = *self.absent.as_ref()?;
        self.is_silent_since(at, as_of).then_some(at)
    }

    /// When it was terminated or proved absent.
    pub fn gone_at(&self) -> Option<Time> {
        self.state_since(State::is_terminated).or_else(|| self.absent_since())
    }
}
