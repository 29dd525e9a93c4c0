//! A cluster's request to terminate an instance. Only a router that is given a [`Terminator`] can grant one.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{Path, rejection::PathRejection},
    routing::post,
};
use rollcall_core::{
    api::{RepairRefusal, RepairReply, RepairRequest},
    repair::{Policy, Terminator},
    text::clip,
};

use super::{
    Caller,
    problem::{ApiError, Failures, Kind, cluster_in, read_request, wrong_method},
};
use crate::{Service, repair::Repair};

/// Asks for one instance's termination. Repeating a request is safe, and costs no more of the budget.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/repairs", tag = "repairs", request_body = RepairRequest,
    params(("cluster" = String, Path, description = "The caller's own cluster")),
    responses((status = 200, description = "That it was done, or why not", body = RepairReply), Failures))]
pub(super) async fn repair(
    cluster: Result<Path<String>, PathRejection>,
    body: Body,
) -> Result<Json<RepairReply>, ApiError> {
    cluster_in(cluster)?;
    read_request::<RepairRequest>(body).await?;
    Ok(Json(RepairReply::refused(RepairRefusal::NotEnabled)))
}

/// The repair route alone, served by `ec2` for the clusters that `policy` names.
pub fn repair_router(service: Service, policy: Policy, ec2: impl Terminator + 'static) -> Router {
    let shared = Arc::new((service, policy, ec2));
    let handler = async move |cluster, caller: Option<Extension<Caller>>, body| {
        let (cluster, request) = (cluster_in(cluster)?, read_request::<RepairRequest>(body).await?);
        if !shared.1.covers(&cluster) {
            return Ok(Json(RepairReply::refused(RepairRefusal::NotEnabled)));
        }
        if request.is_probe() {
            return Ok(Json(RepairReply::allowed()));
        }
        let invalid = |error| ApiError::new(Kind::InvalidId, format!("id: {:?}: {error}", clip(&request.id, 100)));
        let id = request.id.parse().map_err(invalid)?;
        // A task of its own, so that a caller hanging up cannot stop it between the call and its record.
        let task = tokio::spawn(async move {
            let ((service, policy, ec2), caller) = (&*shared, caller.map(|caller| caller.clipped()));
            Repair { service, policy, ec2, cluster: &cluster, id: &id, caller, request: &request }.run().await
        });
        Ok::<_, ApiError>(Json(task.await.expect("a repair is never cancelled, and does not panic")?))
    };
    Router::new().route("/v1/clusters/{cluster}/repairs", post(handler)).method_not_allowed_fallback(wrong_method)
}
