//! Holding a dying Node with a finalizer.
//!
//! The cloud controller deletes a Node within seconds of `terminated`. The out-of-service taint would go
//! with it, and its volumes would then wait for minutes.

use rollcall_core::{Span, State, node::Verdict};

use super::{Evidence, FencePhase, Node, Now, steps::FRESH};

/// The finalizer must never make a ghost, so this limit depends on nothing but the API server.
const LONGEST_HOLD: Span = Span::minutes(2);

/// A replica that has let go may have seen a renewal. This is time enough to see one too.
const BEFORE_HOLDING_AGAIN: Span = Span::seconds(20);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Grip {
    Held { deleted_for: Option<Span> },
    Free { released_for: Option<Span> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Hold,
    Release,
    AskRollcall,
}

pub(crate) fn decide(
    node: &Node,
    evidence: &Evidence<'_>,
    grip: Grip,
    is_contradicted: bool,
    now: Now,
) -> Option<Step> {
    let state = evidence.heard.and_then(|heard| heard.answer.facts.state.as_ref());
    let is_ending = state.is_some_and(State::is_irreversible);
    let is_ghost = evidence.verdict == Verdict::Ghost;
    let is_unwanted =
        node.is_opted_out || is_contradicted || node.fence == Some(FencePhase::Done) && node.is_finalizing;
    match grip {
        Grip::Held { deleted_for } if is_unwanted || deleted_for >= Some(LONGEST_HOLD) => Some(Step::Release),
        Grip::Held { .. } if evidence.verdict == Verdict::Alive && !is_ending => {
            Some(if evidence.was_asked_within(FRESH, now) { Step::Release } else { Step::AskRollcall })
        }
        Grip::Held { .. } => None,
        Grip::Free { .. } if is_unwanted || node.is_finalizing => None,
        Grip::Free { released_for: Some(span) }
            if is_ghost && span < BEFORE_HOLDING_AGAIN && !evidence.lease.was_silent() =>
        {
            None
        }
        Grip::Free { .. } => (is_ending || is_ghost && node.fence.is_some()).then_some(Step::Hold),
    }
}
