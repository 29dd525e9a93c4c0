//! Telling stock Cluster Autoscaler which Nodes are no longer capacity.

use rollcall_core::{Span, State, Time};

use super::{Action, Evidence, Heard, Leaving, MarkState, Node, Now};

/// A replica that has just started has heard nothing yet, which is not the same as "cannot be confirmed".
const STARTING: Span = Span::minutes(1);

/// The replicas would undo each other's work if either acted on an older answer.
const FRESH: Span = Span::seconds(2);

/// Whether the Node counts as capacity, and on whose word.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// Its kubelet contradicts Rollcall.
    Alive,
    Capacity,
    /// The autoscaler says that it has removed it, and Rollcall does not have the mark.
    JustRemoved,
    Leaving,
    Unconfirmed,
}

pub(super) fn decide(node: &Node, evidence: &Evidence<'_>, now: Now, is_contradicted: bool, actions: &mut Vec<Action>) {
    let is_recent = |at: Time| now.wall.since(at) < evidence.policy.mark_lifetime;
    let removed_at = removed_at(node, evidence).filter(|&at| is_recent(at));
    let standing = match evidence.heard {
        _ if is_contradicted => Standing::Alive,
        // Until Rollcall has the mark, its "true" is only what it said before the autoscaler acted.
        _ if removed_at.is_some() && evidence.mark != MarkState::Stored => Standing::JustRemoved,
        Some(heard) if heard.answer.facts.has_instance == Some(true) => Standing::Capacity,
        Some(heard) if is_leaving_its_group(heard, is_recent) => Standing::Leaving,
        _ if removed_at.is_some() => Standing::Leaving,
        _ => Standing::Unconfirmed,
    };
    let wanted = Leaving { since: removed_at.unwrap_or(now.wall), was_removed: removed_at.is_some() };
    // The other replica may have heard later news than this one.
    let once_asked = |action| if evidence.was_asked_within(FRESH, now) { action } else { Action::AskRollcall };
    let may_lapse = evidence.heard.is_some_and(|heard| heard.is_current) || now.uptime >= STARTING;

    let action = match (standing, node.leaving) {
        (Standing::JustRemoved | Standing::Leaving, Some(noted)) if noted.was_removed || !wanted.was_removed => {
            (!node.has_leaving_signs).then_some(Action::AddLeaving(noted))
        }
        (Standing::JustRemoved, _) => Some(Action::AddLeaving(wanted)),
        (Standing::Leaving, _) => Some(once_asked(Action::AddLeaving(wanted))),
        (Standing::Alive, Some(_)) => Some(Action::RemoveLeaving),
        (_, Some(noted)) if may_lapse && !is_recent(noted.since) => Some(Action::RemoveLeaving),
        (Standing::Capacity, Some(_)) => Some(once_asked(Action::RemoveLeaving)),
        _ => None,
    };
    let mark = removed_at.filter(|_| standing == Standing::JustRemoved && evidence.mark == MarkState::NotSent);
    if (mark.is_some() || action.is_some()) && node.machine.instance_id().is_some() {
        actions.extend(mark.map(Action::Mark).into_iter().chain(action));
    }
}

/// The autoscaler's Event gives only a name. It counts for a Node that is older than it, and that the
/// autoscaler had chosen to delete. A restarted autoscaler takes its taint off, so the Node keeps a record.
fn removed_at(node: &Node, evidence: &Evidence<'_>) -> Option<Time> {
    let announced = evidence.removed_at.filter(|&at| node.created_at < at && node.is_to_be_deleted);
    node.leaving.filter(|noted| noted.was_removed).map(|noted| noted.since).max(announced)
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
