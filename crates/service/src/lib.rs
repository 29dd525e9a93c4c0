//! The jobs and routes that the functions and local mode share.

mod batch;
pub mod herald;
pub mod ingest;
pub mod lambda;
pub mod metrics;
pub mod reconcile;
mod repair;
pub mod routes;

use rollcall_core::{
    Settings, Time,
    api::{FreshZones, Freshness},
    schedule::is_stale,
};
use rollcall_table::{SweepTimes, Table};

use crate::{herald::Herald, metrics::Metrics};

/// What every job and route works with. Clones are cheap.
#[derive(Clone)]
pub struct Service {
    pub table: Table,
    pub settings: Settings,
    pub metrics: Metrics,
    /// `None` in local mode, which tells nobody.
    pub herald: Option<Herald>,
}

impl Service {
    fn freshness(&self, swept_at: Option<Time>) -> Freshness {
        Freshness { swept_at, stale: is_stale(swept_at, self.table.now(), self.settings.reconcile_interval) }
    }

    /// How far the table can be trusted. Its zones are named only while the whole is stale.
    fn trust(&self, times: SweepTimes) -> (Freshness, FreshZones) {
        let freshness = self.freshness(times.swept_at);
        let is_fresh = |(_, at): &(String, Time)| freshness.stale && !self.freshness(Some(*at)).stale;
        (freshness, FreshZones(times.zones.into_iter().filter(is_fresh).map(|(zone, _)| zone).collect()))
    }
}
