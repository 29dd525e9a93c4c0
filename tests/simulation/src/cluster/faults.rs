//! What can be wrong with the world around the agent, and for how long.

use std::ops::Range;

use rollcall_core::{Span, Time};

use super::Cluster;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The API server answers everyone 429.
    Brownout,
    /// Each request to it takes this long. Past 2 seconds, kubelets give up.
    SlowApi(Span),
    /// Some requests fail before or after they take effect, and some take effect late.
    FlakyApi,
    NodeDeletesRefused,
    PodDeletesRefused,
    EventsFail,
    VolumesStuck,
    RollcallDown,
    RollcallRefusing,
    SlowRollcall(Span),
    /// Some requests fail after they take effect.
    FlakyRollcall,
    /// Sweeps have been failing for so long that the table is stale.
    ZonesStale,
    /// EC2 and the groups deny every instance, which opens the breaker.
    ListingEmpty,
    ZoneShifted(usize),
    /// As with a role that does not allow them.
    NotesRefused,
}

pub(super) struct Faults {
    active: Vec<(Fault, Range<Time>)>,
    /// Until when something kept a replica from using the API server, or from hearing Rollcall.
    pub kubernetes_troubled_until: Time,
    pub rollcall_troubled_until: Time,
}

impl Faults {
    pub fn new(now: Time) -> Self {
        Self { active: Vec::new(), kubernetes_troubled_until: now, rollcall_troubled_until: now }
    }

    pub fn expire(&mut self, now: Time) {
        self.active.retain(|(_, during)| now < during.end);
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.began(fault).is_some()
    }

    pub fn began(&self, fault: Fault) -> Option<Time> {
        self.active.iter().find(|(active, _)| *active == fault).map(|(_, during)| during.start)
    }

    pub fn api_delay(&self) -> Option<Span> {
        self.active
            .iter()
            .filter_map(|(fault, _)| if let Fault::SlowApi(delay) = fault { Some(*delay) } else { None })
            .max()
    }

    pub fn rollcall_delay(&self) -> Option<Span> {
        self.active
            .iter()
            .filter_map(|(fault, _)| if let Fault::SlowRollcall(delay) = fault { Some(*delay) } else { None })
            .max()
    }

    pub fn is_api_down(&self) -> bool {
        self.has(Fault::Brownout) || self.api_delay() > Some(Span::seconds(2))
    }

    pub fn trouble_kubernetes_until(&mut self, until: Time) {
        self.kubernetes_troubled_until = self.kubernetes_troubled_until.max(until);
    }
}

impl Cluster {
    pub fn inject(&mut self, fault: Fault, span: Span) {
        let until = self.now + span;
        self.faults.active.push((fault, self.now..until));
        match fault {
            Fault::Brownout | Fault::SlowApi(_) | Fault::FlakyApi => self.faults.trouble_kubernetes_until(until),
            Fault::RollcallDown | Fault::RollcallRefusing | Fault::SlowRollcall(_) | Fault::FlakyRollcall => {
                self.faults.rollcall_troubled_until = self.faults.rollcall_troubled_until.max(until);
            }
            _ => {}
        }
    }

    pub fn end_faults(&mut self) {
        self.faults.active.clear();
    }
}
