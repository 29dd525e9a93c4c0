//! Can the table be trusted right now?

use std::collections::BTreeMap;

use axum::{Extension, Json, extract::State};
use rollcall_core::{api::StatusReply, repair::Policy};

use super::{
    Api,
    problem::{ApiError, Failures},
};
use crate::reconcile::SweepState;

/// The account and region, the last sweep's report, active shifts, the breaker and the settings in force.
#[utoipa::path(get, path = "/v1/status", tag = "status",
    responses((status = 200, description = "The status", body = StatusReply), Failures))]
pub(super) async fn get_status(
    State(Api { service, home, .. }): State<Api>,
    repair: Option<Extension<Policy>>,
) -> Result<Json<StatusReply>, ApiError> {
    let table = &service.table;
    let (job, times, arrivals) = tokio::try_join!(table.job(SweepState::JOB), table.sweep_times(), table.arrivals())?;
    let SweepState { ledger, last_report, clear_since, zones: mut stale_zones, .. } = job.state;
    stale_zones.retain(|_, at| service.freshness(Some(*at)).stale);
    let policy = repair.as_ref().filter(|policy| !policy.clusters.is_empty());
    let mut budgets = if policy.is_some() { table.budgets().await? } else { BTreeMap::new() };
    let clusters = policy.iter().flat_map(|policy| policy.clusters.iter().map(move |cluster| (policy, cluster)));
    let repairs =
        clusters.map(|(policy, name)| policy.status(name, &budgets.remove(name).unwrap_or_default(), table.now()));
    let repairs = repairs.collect();
    let mut settings = service.settings.describe();
    settings.extend(repair.iter().flat_map(|policy| policy.describe()));
    let (freshness, fresh_zones) = service.trust(times);
    Ok(Json(StatusReply {
        freshness,
        fresh_zones,
        shifts: last_report.as_ref().and_then(|report| report.shifts.clone()),
        last_sweep: last_report,
        breaker: ledger.breaker.into_iter().collect(),
        settings,
        account: home.account.clone(),
        region: home.region.clone(),
        version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        clear_since,
        arrivals,
        stale_zones,
        repairs,
        warnings: service.settings.warnings(),
    }))
}
