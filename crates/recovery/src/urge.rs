//! `rollcall/repair=now`: the owner's word that a repair should not wait. It must never lie in wait itself.

use rollcall_core::{Span, Time, Uptime};

use crate::view::View;

const LAPSES_AFTER: Span = Span::minutes(15);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Urge {
    pub dated: Time,
    pub seen_at: Uptime,
}

impl Urge {
    pub fn follow(earlier: Option<Self>, view: &View<'_>) -> Option<Self> {
        let dated = view.node.urged_at?;
        earlier.filter(|urge| urge.dated == dated).or(Some(Self { dated, seen_at: view.now.uptime }))
    }

    /// It asks for one action, so a reboot spends it: the stack's, or one that this replica asked for at `rebooted_at`.
    pub fn stands(self, rebooted_at: Option<Uptime>, view: &View<'_>) -> bool {
        let age = view.now.wall.since(self.dated).max(view.now.uptime.since(self.seen_at));
        age < LAPSES_AFTER
            && view.node.troubled_since().is_some_and(|since| since <= self.dated)
            && view.facts().and_then(|facts| facts.rebooted_at) < Some(self.dated)
            && rebooted_at < Some(self.seen_at)
    }
}
