//! Holding a dying Node with a finalizer.
//!
//! The cloud controller deletes a Node within seconds of `terminated`. The out-of-service taint would go
//! with it, and its volumes would then wait for minutes.

use rollcall_core::{Span, State, node::Verdict};

use crate::{
    imprint::Phase,
    request::{Deed, Request},
    view::{FRESH, View},
    word::Word,
};

/// The finalizer must never make a ghost, so this limit depends on nothing but the API server.
const LONGEST_HOLD: Span = Span::minutes(2);

/// A replica that has let go may have seen a renewal. This is time enough to see one too.
const BEFORE_HOLDING_AGAIN: Span = Span::seconds(20);

pub(crate) fn step(word: Option<Word>, view: &View<'_>) -> Option<Request> {
    let View { node, evidence, now, .. } = *view;
    let is_ending = view.facts().and_then(|facts| facts.state.as_ref()).is_some_and(State::is_irreversible);
    let is_done = word.is_some_and(|word| word.phase(view) == Some(Phase::Done));
    let is_unwanted = view.is_opted_out()
        || word.is_some_and(|word| word.is_contradicted(view))
        || is_done && node.deletion_began.is_some();
    if node.imprint.is_held {
        // Either clock will do: letting go early costs only time.
        let by_own_clock = evidence.deletion_seen_at.map(|at| now.uptime.since(at));
        let deleted_for = by_own_clock.max(node.deletion_began.map(|at| now.wall.since(at)));
        let release = || view.patch(Deed::Release, |imprint| imprint.is_held = false);
        if is_unwanted || deleted_for >= Some(LONGEST_HOLD) {
            return Some(release().into());
        }
        return (view.verdict == Verdict::Alive && !is_ending).then(|| view.once_asked_within(FRESH, release()));
    }
    let is_ghost = view.verdict == Verdict::Ghost;
    let may_be_renewing = is_ghost
        && evidence.released_at > Some(now.uptime - BEFORE_HOLDING_AGAIN)
        && !word.is_some_and(|word| word.was_silent(view));
    let is_wanted = is_ending || is_ghost && node.imprint.fence.is_some();
    (is_wanted && !is_unwanted && !may_be_renewing && node.deletion_began.is_none())
        .then(|| view.patch(Deed::Hold, |imprint| imprint.is_held = true).into())
}
