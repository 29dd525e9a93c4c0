//! Instants on a replica's own monotonic clock.

use std::ops::Add;

use rollcall_core::Span;

/// An instant that no other machine's clock can shift.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Uptime(Span);

impl Uptime {
    pub const START: Self = Self(Span::ZERO);

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Span {
        self.0 - earlier.0
    }

    /// The form that instants have in the public API.
    pub fn since_start(self) -> Span {
        self.0
    }
}

impl Default for Uptime {
    fn default() -> Self {
        Self::START
    }
}

impl Add<Span> for Uptime {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0 + span)
    }
}
