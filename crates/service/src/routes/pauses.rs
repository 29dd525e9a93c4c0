//! Pausing a cluster's repairs, and resuming them.

use axum::{
    Extension, Json,
    extract::{Path, Request, State, rejection::PathRejection},
};
use rollcall_core::{
    Span,
    api::{MAX_MARKER_CHARS, MAX_PAUSE, Pause, PauseRequest, RepairStatus},
    repair::Policy,
    text::clip,
};

use super::{
    Caller,
    problem::{ApiError, Failures, cluster_in, read_write_request},
};
use crate::Service;

const MAX_REASON_CHARS: usize = 200;

/// Refuses the cluster's repairs for a time, or with 0 seconds allows them again. It never stops a fence.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/pause", tag = "repairs", request_body = PauseRequest,
    params(("cluster" = String, Path, description = "The cluster's name")),
    responses((status = 200, description = "The pause is in force, or has ended", body = RepairStatus), Failures))]
pub(super) async fn pause(
    State(service): State<Service>,
    policy: Option<Extension<Policy>>,
    caller: Option<Extension<Caller>>,
    cluster: Result<Path<String>, PathRejection>,
    request: Request,
) -> Result<Json<RepairStatus>, ApiError> {
    let (cluster, PauseRequest { seconds, reason, by }) = (cluster_in(cluster)?, read_write_request(request).await?);
    if Span::seconds(seconds) > MAX_PAUSE {
        return Err(ApiError::bad_request(format!("seconds: a pause lasts at most {MAX_PAUSE}")));
    }
    let (since, reason) = (service.table.now(), clip(reason.trim(), MAX_REASON_CHARS));
    let by = caller.map_or_else(|| clip(by.trim(), MAX_MARKER_CHARS), |caller| caller.clipped());
    tracing::info!(cluster, by, seconds, "pause asked for");
    let pause = (seconds > 0).then(|| Pause { since, until: since + Span::seconds(seconds), by, reason });
    let Extension(policy) = policy.unwrap_or_default();
    let status = service.table.change_budget(&cluster, |budget| {
        budget.set_pause(pause.clone());
        policy.status(&cluster, budget, since)
    });
    Ok(Json(status.await?))
}
