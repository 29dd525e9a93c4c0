//! The gauges.

use std::collections::BTreeMap;

use rollcall_core::{NoticeKind, Span, node::Suspicion, silence::SilenceKind};

use crate::Finding;

/// The Nodes in each condition, and the state of Rollcall, as of the latest pass.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Readings {
    pub ghosts: usize,
    pub contradicted: usize,
    pub fencing: usize,
    pub stuck: usize,
    pub leaving: usize,
    pub suspects: BTreeMap<Suspicion, usize>,
    pub notices: BTreeMap<NoticeKind, usize>,
    pub silent: BTreeMap<SilenceKind, usize>,
    pub is_reachable: bool,
    pub is_table_stale: bool,
    pub sweep_age: Option<Span>,
    pub open_breakers: usize,
}

impl Readings {
    pub(super) fn count(&mut self, finding: Finding) {
        *match finding {
            Finding::Ghost(_) => &mut self.ghosts,
            Finding::Contradiction => &mut self.contradicted,
            Finding::Suspect(kind) => self.suspects.entry(kind).or_default(),
            Finding::Notice(kind, _) => self.notices.entry(kind).or_default(),
            _ => return,
        } += 1;
    }
}
