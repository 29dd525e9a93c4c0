//! A cluster's request to terminate or reboot an instance. Only a router that is given a [`Repairer`] can grant one.

use std::{fmt::Display, sync::Arc};

use axum::{
    Extension, Json, Router,
    extract::{Path, Request, rejection::PathRejection},
    routing::post,
};
use rollcall_core::{
    Home,
    api::{RepairRefusal, RepairReply, RepairRequest},
    repair::{Attempt, Policy, Repairer},
    text::clip,
};

use super::{
    Caller,
    problem::{ApiError, Failures, Kind, cluster_in, read_write_request, wrong_method},
};
use crate::{Service, metrics::Metric};

/// Asks for one instance's termination or reboot. Repeating a request is safe, and costs no more of the budget.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/repairs", tag = "repairs", request_body = RepairRequest,
    params(("cluster" = String, Path, description = "The caller's own cluster")),
    responses((status = 200, description = "That it was done, or why not", body = RepairReply), Failures))]
pub(super) async fn repair(
    cluster: Result<Path<String>, PathRejection>,
    request: Request,
) -> Result<Json<RepairReply>, ApiError> {
    cluster_in(cluster)?;
    read_write_request::<RepairRequest>(request).await?;
    Ok(Json(RepairReply::refused(RepairRefusal::NotEnabled)))
}

/// The repair route alone, served by `ec2` for the clusters that `policy` names.
pub fn repair_router(service: Service, home: Home, policy: Policy, ec2: impl Repairer + 'static) -> Router {
    let route = Arc::new(Route { service, home, policy, ec2 });
    let handler = async move |cluster, caller: Option<Extension<Caller>>, request| {
        let (cluster, request) = (cluster_in(cluster)?, read_write_request::<RepairRequest>(request).await?);
        let caller = caller.map(|caller| caller.clipped());
        // A task of its own, so that a caller hanging up cannot stop it between the call and its record.
        let task = tokio::spawn(async move { route.serve(&cluster, caller.as_deref(), &request).await });
        task.await.expect("a repair is never cancelled, and does not panic").map(Json)
    };
    Router::new().route("/v1/clusters/{cluster}/repairs", post(handler)).method_not_allowed_fallback(wrong_method)
}

struct Route<T> {
    service: Service,
    home: Home,
    policy: Policy,
    ec2: T,
}

impl<T: Repairer> Route<T> {
    async fn serve(
        &self,
        cluster: &str,
        caller: Option<&str>,
        request: &RepairRequest,
    ) -> Result<RepairReply, ApiError> {
        let Self { service, home, policy, ec2 } = self;
        if let Some(reply) = policy.answer_at_once(cluster, request) {
            return Ok(reply);
        }
        let invalid =
            |why: &dyn Display| ApiError::new(Kind::InvalidId, format!("id: {:?}: {why}", clip(&request.id, 100)));
        let id = &request.id.parse().map_err(|error| invalid(&error))?;
        if home.excludes_arn(&request.id) || home.excludes_zone(&request.id) {
            return Err(invalid(&"names another account or region than this stack's"));
        }
        if let Some(excess) = request.excess() {
            return Err(ApiError::bad_request(excess));
        }
        let reads_shifts = service.settings.zonal_shift;
        let reply = Attempt { books: service, ec2, policy, reads_shifts, cluster, id, caller, request }.run().await?;
        let is_under_way = reply.refused.map_or(request.reserve, |refusal| refusal == RepairRefusal::WorkloadBusy);
        if !request.dry_run && !is_under_way {
            let outcome = match reply.refused {
                None if reply.rebooted => "rebooted",
                None => "terminated",
                Some(RepairRefusal::Denied | RepairRefusal::Ec2Failed) => "failed",
                Some(_) => "refused",
            };
            let refused = reply.refused.map(RepairRefusal::label);
            tracing::info!(%id, cluster, caller, outcome, refused, "repair asked for");
            service.metrics.emit(service.table.now(), Metric::Repairs(outcome), &[1]);
        }
        Ok(reply)
    }
}
