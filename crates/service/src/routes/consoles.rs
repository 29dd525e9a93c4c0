//! The console output that was saved before a repair.

use axum::{
    Extension, Json,
    extract::{Path, State, rejection::PathRejection},
};
use rollcall_core::{InstanceId, api::ConsoleReply};

use super::{
    AuthorisedPath,
    problem::{ApiError, Failures, Kind},
};
use crate::Service;

/// The end of an instance's console output, as saved before its repair. It can hold secrets.
#[utoipa::path(get, path = "/v1/instances/{id}/console", tag = "recoveries",
    params(("id" = String, Path, description = "A bare instance ID, in lower case")),
    responses((status = 200, description = "The output, if any was saved", body = ConsoleReply), Failures))]
pub(super) async fn get_console(
    State(service): State<Service>,
    authorised: Option<Extension<AuthorisedPath>>,
    id: Result<Path<String>, PathRejection>,
) -> Result<Json<ConsoleReply>, ApiError> {
    // IAM tells this route from its neighbours by the shape of the path, so it has one spelling only.
    let Path(asked) = id?;
    let id = asked.parse::<InstanceId>().ok().filter(|id| {
        id.as_str() == asked && authorised.is_none_or(|Extension(path)| path.0 == format!("/v1/instances/{id}/console"))
    });
    let id = id.ok_or_else(|| ApiError::new(Kind::InvalidId, "this route takes a bare instance ID, in lower case"))?;
    Ok(Json(ConsoleReply { console: service.table.console(&id, service.settings.tombstone_ttl).await? }))
}
