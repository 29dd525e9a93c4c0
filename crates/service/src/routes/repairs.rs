//! A cluster's request to terminate or reboot an instance. Only a router that is given a [`Repairer`] can grant one.

use std::{fmt::Display, sync::Arc};

use axum::{
    Extension, Json, Router,
    extract::{Path, Request, rejection::PathRejection},
    routing::post,
};
use rollcall_core::{
    Home, InstanceId,
    api::{MAX_REHEARSED, RehearsalReply, RehearsalRequest, RepairRefusal, RepairReply, RepairRequest},
    bulletin::Bulletin,
    repair::{Attempt, Books, Desk, Policy, Repairer},
    text::clip,
};
use rollcall_table::TableError;
use tracing::Instrument;

use super::{
    Caller,
    problem::{ApiError, Failures, Kind, cluster_in, read_write_request, refuse_excess, wrong_method},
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

/// Says what a request for each instance's repair would meet, IAM included. It changes nothing.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/rehearsals", tag = "repairs", request_body = RehearsalRequest,
    params(("cluster" = String, Path, description = "The cluster's name")),
    responses((status = 200, description = "It cannot see termination protection", body = RehearsalReply), Failures))]
pub(super) async fn rehearse(
    cluster: Result<Path<String>, PathRejection>,
    request: Request,
) -> Result<Json<RehearsalReply>, ApiError> {
    cluster_in(cluster)?;
    Ok(Json(none_enabled(&read_rehearsal(request).await?)))
}

async fn read_rehearsal(request: Request) -> Result<RehearsalRequest, ApiError> {
    let request: RehearsalRequest = read_write_request(request).await?;
    refuse_excess("repairs", request.repairs.len(), MAX_REHEARSED)?;
    Ok(request)
}

fn none_enabled(request: &RehearsalRequest) -> RehearsalReply {
    RehearsalReply { refused: vec![Some(RepairRefusal::NotEnabled); request.repairs.len()], earlier: Vec::new() }
}

/// Those two routes alone, served by `ec2` for the clusters that `policy` names.
pub fn repair_router(service: Service, home: Home, policy: Policy, ec2: impl Repairer + 'static) -> Router {
    let route = Arc::new(Route { service, home, policy, ec2 });
    let rehearser = Arc::clone(&route);
    let rehearse = async move |cluster, request| {
        let (cluster, request) = (cluster_in(cluster)?, read_rehearsal(request).await?);
        if !rehearser.policy.covers(&cluster) {
            return Ok::<_, ApiError>(Json(none_enabled(&request)));
        }
        Ok(Json(rehearser.desk(&cluster).rehearse(&request.repairs).await?))
    };
    let repair = async move |cluster, caller: Option<Extension<Caller>>, request| {
        let (cluster, request) = (cluster_in(cluster)?, read_write_request::<RepairRequest>(request).await?);
        let caller = caller.map(|caller| caller.clipped());
        // A task of its own, so that a caller hanging up cannot stop it between the call and its record.
        let task = tokio::spawn(async move { route.serve(&cluster, caller.as_deref(), &request).await });
        task.await.expect("a repair is never cancelled, and does not panic").map(Json)
    };
    Router::new()
        .route("/v1/clusters/{cluster}/repairs", post(repair))
        .route("/v1/clusters/{cluster}/rehearsals", post(rehearse))
        .method_not_allowed_fallback(wrong_method)
}

struct Route<T> {
    service: Service,
    home: Home,
    policy: Policy,
    ec2: T,
}

impl<T: Repairer> Route<T> {
    fn desk<'a>(&'a self, cluster: &'a str) -> Desk<'a, Service, T> {
        let Self { service, policy, ec2, .. } = self;
        Desk { books: service, ec2, policy, reads_shifts: service.settings.zonal_shift, cluster }
    }

    async fn serve(
        &self,
        cluster: &str,
        caller: Option<&str>,
        request: &RepairRequest,
    ) -> Result<RepairReply, ApiError> {
        let Self { service, home, policy, .. } = self;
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
        let attempt = Attempt { desk: self.desk(cluster), id, caller, request };
        let reply = attempt.run().instrument(tracing::info_span!("repair", %id)).await?;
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
        if !request.dry_run
            && (reply.terminated || reply.rebooted)
            && let Err(error) = self.announce((cluster, id), caller, request).await
        {
            service.log("cannot announce the repair", &error);
        }
        Ok(reply)
    }

    async fn announce(
        &self,
        (cluster, id): (&str, &InstanceId),
        caller: Option<&str>,
        request: &RepairRequest,
    ) -> Result<(), TableError> {
        let Service { table, settings, .. } = &self.service;
        if table.change_budget(cluster, |budget| budget.announce(id, request.action)).await? {
            // Nothing would announce it later, so it goes without the finding if that cannot be read.
            let console = table.console(id, settings.tombstone_ttl).await.ok().flatten();
            let finding = console.filter(|it| it.is_recent(table.now())).and_then(|it| it.finding);
            let bulletin = Bulletin::of_repair((cluster, id), request, caller, finding);
            self.service.announce(&[bulletin]).await;
        }
        Ok(())
    }
}
