//! Counting the Nodes by their reports.

use std::collections::BTreeMap;

use rollcall_core::{NoticeKind, node::Suspicion, silence::SilenceKind};

use crate::{
    imprint::Phase,
    report::{Reason, Report},
    view::View,
    wait::Awaited,
};

/// How many Nodes are in each condition.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Gauges {
    pub ghosts: usize,
    pub contradicted: usize,
    pub fencing: usize,
    pub stuck: usize,
    pub leaving: usize,
    pub needing_attention: usize,
    pub suspects: BTreeMap<Suspicion, usize>,
    pub notices: BTreeMap<NoticeKind, usize>,
    pub silent: BTreeMap<SilenceKind, usize>,
}

impl Gauges {
    pub fn count(&mut self, reports: &[Report<'_>], view: &View<'_>) {
        self.fencing += usize::from(matches!(view.node.imprint.phase(), Some(Phase::Claimed | Phase::Tainted)));
        self.leaving += usize::from(view.node.imprint.leaving.is_some());
        for report in reports {
            *match report {
                Report::Gone => &mut self.ghosts,
                Report::Awaiting(_, Awaited::Correction) => &mut self.contradicted,
                Report::Stuck(_) | Report::Failing(Reason::NotFenced, ..) => &mut self.stuck,
                Report::Hopeless(_) => &mut self.needing_attention,
                Report::Suspect(kind) => self.suspects.entry(*kind).or_default(),
                Report::Notice(notice) => self.notices.entry(notice.kind).or_default(),
                Report::Silent { silence, .. } => self.silent.entry(silence.kind).or_default(),
                _ => continue,
            } += 1;
        }
    }
}
