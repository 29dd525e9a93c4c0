//! Telling stock Cluster Autoscaler which Nodes are no longer capacity.

use rollcall_core::{Heard, Span, State, Time, Uptime};

use crate::{
    evidence::MarkState,
    imprint::Leaving,
    request::{Ask, Deed, Request},
    view::View,
};

/// A replica that has just started has heard nothing yet, which is not the same as "cannot be confirmed".
const STARTING: Span = Span::minutes(1);

/// The replicas would undo each other's work if either acted on an older answer.
const FRESH: Span = Span::seconds(2);

/// Whether the Node counts as capacity, and on whose word.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Capacity {
    /// Its kubelet contradicts Rollcall.
    Alive,
    Counts,
    /// The autoscaler says that it has removed it, and Rollcall does not have the mark.
    JustRemoved,
    Leaving,
    Unconfirmed,
}

pub(crate) fn step(is_contradicted: bool, view: &View<'_>) -> impl Iterator<Item = Request> {
    let View { node, heard, now, .. } = *view;
    let is_recent = |at: Time| now.wall.since(at) < view.around.mark_lifetime;
    let removed_at = removed_at(view).filter(|&at| is_recent(at));
    let mark = view.evidence.mark.filter(|&(at, _)| Some(at) >= removed_at).map(|(_, state)| state);
    let capacity = match heard {
        _ if is_contradicted => Capacity::Alive,
        // Until Rollcall has the mark, its "true" is only what it said before the autoscaler acted.
        _ if removed_at.is_some() && mark != Some(MarkState::Stored) => Capacity::JustRemoved,
        Some(heard) if heard.answer.facts.has_instance == Some(true) => Capacity::Counts,
        Some(heard) if is_leaving_its_group(heard, is_recent) => Capacity::Leaving,
        _ if removed_at.is_some() => Capacity::Leaving,
        _ => Capacity::Unconfirmed,
    };
    let signs = |leaving: Option<Leaving>| {
        let deed = if leaving.is_some() { Deed::AddLeaving } else { Deed::RemoveLeaving };
        view.patch(deed, |imprint| (imprint.leaving, imprint.has_leaving_signs) = (leaving, leaving.is_some()))
    };
    let wanted = Leaving { since: removed_at.unwrap_or(now.wall), was_removed: removed_at.is_some() };
    let may_lapse = heard.is_some_and(|heard| heard.is_current) || now.uptime >= Uptime::START + STARTING;

    let patch = match (capacity, node.imprint.leaving) {
        (Capacity::JustRemoved | Capacity::Leaving, Some(noted)) if noted.was_removed || !wanted.was_removed => {
            (!node.imprint.has_leaving_signs).then(|| signs(Some(noted)).into())
        }
        (Capacity::JustRemoved, _) => Some(signs(Some(wanted)).into()),
        (Capacity::Leaving, _) => Some(view.once_asked_within(FRESH, signs(Some(wanted)))),
        (Capacity::Alive, Some(_)) => Some(signs(None).into()),
        (_, Some(noted)) if may_lapse && !is_recent(noted.since) => Some(signs(None).into()),
        (Capacity::Counts, Some(_)) => Some(view.once_asked_within(FRESH, signs(None))),
        _ => None,
    };
    let marking = removed_at.filter(|_| capacity == Capacity::JustRemoved && mark.is_none());
    marking.map(|at| Ask::Mark(at).into()).into_iter().chain(patch)
}

/// The autoscaler's Event gives only a name. It counts for a Node that is older than it, and that the
/// autoscaler had chosen to delete. A restarted autoscaler takes its taint off, so the Node keeps a record.
fn removed_at(View { node, removed_at, .. }: &View<'_>) -> Option<Time> {
    let announced = removed_at.filter(|&at| node.created_at < at && node.is_to_be_deleted);
    node.imprint.leaving.filter(|noted| noted.was_removed).map(|noted| noted.since).max(announced)
}

/// A stale table cannot lapse a mark or see a return from the warm pool, so its word counts only for as
/// long as a mark would, unless it is final.
fn is_leaving_its_group(heard: Heard<'_>, is_recent: impl Fn(Time) -> bool) -> bool {
    let facts = &heard.answer.facts;
    let is_final = facts.state.as_ref().is_some_and(State::is_irreversible);
    facts.has_instance == Some(false)
        && facts.group.is_some()
        && (heard.is_current || is_final || heard.answer.changed_at.is_some_and(is_recent))
}
