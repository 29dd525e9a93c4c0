//! Values with a date, and the orders in which they displace one another.

use std::{
    cmp::{Ordering, Reverse},
    collections::BTreeMap,
    sync::Arc,
};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{NoticeKind, Profile, State, Time};

/// Later wins; at the same time, the greater value does.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Dated<T>(pub Time, pub T);

/// Like [`Dated`], except that irreversible states win whatever the time, and keep their earliest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct DatedState(pub Time, pub State);

impl Ord for DatedState {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.1.is_irreversible() || other.1.is_irreversible() {
            (&self.1, Reverse(self.0)).cmp(&(&other.1, Reverse(other.0)))
        } else {
            (self.0, &self.1).cmp(&(other.0, &other.1))
        }
    }
}

impl PartialOrd for DatedState {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Like [`Dated`], except that a profile with a name wins whatever the time, so that a tombstone keeps it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct DatedProfile(pub Time, pub Arc<Profile>);

impl Ord for DatedProfile {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.1.has_name(), self.0, &self.1).cmp(&(other.1.has_name(), other.0, &other.1))
    }
}

impl PartialOrd for DatedProfile {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub(super) fn raise<T: Ord>(field: &mut Option<T>, value: T) {
    *field = field.take().max(Some(value));
}

pub(super) fn lower<T: Ord>(field: &mut Option<T>, value: T) {
    *field = field.take().into_iter().chain([value]).min();
}

pub(super) fn raise_text(field: &mut Option<Dated<CompactString>>, at: Time, text: Option<&String>) {
    if let Some(text) = text {
        raise(field, Dated(at, text.into()));
    }
}

pub(super) fn raise_in(times: &mut BTreeMap<NoticeKind, Time>, kind: NoticeKind, at: Time) {
    let latest = times.entry(kind).or_insert(at);
    *latest = at.max(*latest);
}
