//! The table, as a repair uses it. The rules are in [`rollcall_core::repair`].

use std::{collections::BTreeMap, error::Error};

use rollcall_core::{
    InstanceId, Observation, Record, Time,
    console::Console,
    repair::{Books, Budget, Sweeps},
    text::error_chain,
};
use rollcall_table::{Job, TableError};

use crate::{Service, reconcile::SweepState};

impl Books for Service {
    type Error = TableError;

    fn now(&self) -> Time {
        self.table.now()
    }

    async fn records(&self, ids: &[InstanceId]) -> Result<BTreeMap<InstanceId, Record>, TableError> {
        Ok(self.table.entries(ids).await?.by_id.into_iter().map(|(id, entry)| (id, entry.record)).collect())
    }

    async fn sweeps(&self) -> Result<Sweeps, TableError> {
        let (times, job): (_, Job<SweepState>) =
            tokio::try_join!(self.table.sweep_times(), self.table.job(SweepState::JOB))?;
        let (freshness, fresh_zones) = self.trust(times);
        Ok(Sweeps { freshness, fresh_zones, is_breaker_open: job.was_corrupt || !job.state.ledger.breaker.is_empty() })
    }

    async fn budget(&self, cluster: &str) -> Result<Budget, TableError> {
        self.table.budget(cluster).await
    }

    async fn change_budget<T>(&self, cluster: &str, change: impl Fn(&mut Budget) -> T) -> Result<T, TableError> {
        self.table.change_budget(cluster, change).await
    }

    async fn merge(&self, id: &InstanceId, observation: Observation) -> Result<(), TableError> {
        let request = [(id.clone(), vec![observation.into()])];
        self.table.update(&request, self.settings.tombstone_ttl).await.remove(0).map(drop)
    }

    async fn save_console(&self, id: &InstanceId, console: Console) -> Result<(), TableError> {
        self.table.save_console(id, &console, self.settings.tombstone_ttl).await
    }

    fn log(&self, what: &str, cause: &(dyn Error + 'static)) {
        tracing::error!(cause = error_chain(cause), "{what}");
    }
}
