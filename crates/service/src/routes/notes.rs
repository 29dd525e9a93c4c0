//! Notes: what only a cluster knows of an instance that is leaving.

use axum::{
    Json,
    extract::{Path, Request, State, rejection::PathRejection},
};
use rollcall_core::{
    Observation,
    api::{MAX_NODE_NAME_CHARS, MAX_NOTES, Note, NotesReply, NotesRequest},
    entry::{Effect, Guard, Proposal},
};
use rollcall_table::TableError;

use super::{
    Api,
    problem::{ApiError, Failures, cluster_in, read_write_request, refuse_excess},
};
use crate::batch::Batch;

/// Records Nodes' names, and why Karpenter is removing them. Repeating a request is safe.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/notes", tag = "notes", request_body = NotesRequest,
    params(("cluster" = String, Path, description = "The caller's own cluster")),
    responses((status = 200, description = "Notes on another cluster's instances are left out", body = NotesReply), Failures))]
pub(super) async fn note(
    State(Api { service, home, .. }): State<Api>,
    cluster: Result<Path<String>, PathRejection>,
    request: Request,
) -> Result<Json<NotesReply>, ApiError> {
    let guard = Guard::Cluster(cluster_in(cluster)?);
    let NotesRequest { notes } = read_write_request(request).await?;
    check(&notes)?;

    let (at, mut batch) = (service.table.now(), Batch::default());
    let add = |Note { id, node_name, cause }| {
        let observation = Observation::Noted { at, node_name, cause: cause.filter(|cause| cause.is_karpenters()) };
        Some(batch.add(id.parse().ok()?, Proposal { observation, guard: Some(guard.clone()) }))
    };
    let tickets: Vec<_> = notes.into_iter().filter(|note| !home.excludes_arn(&note.id)).filter_map(add).collect();
    let (written, mut noted) = (batch.write(&service).await, 0);
    for ticket in tickets {
        match written.get(ticket) {
            Ok((Effect::Refused, _)) | Err(TableError::NewerFormat { .. }) => {}
            Ok(_) => noted += 1,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Json(NotesReply { noted }))
}

fn check(notes: &[Note]) -> Result<(), ApiError> {
    refuse_excess("notes", notes.len(), MAX_NOTES)?;
    let is_misnamed =
        |note: &Note| note.node_name.trim().is_empty() || note.node_name.chars().count() > MAX_NODE_NAME_CHARS;
    notes.iter().position(is_misnamed).map_or(Ok(()), |index| {
        Err(ApiError::bad_request(format!("notes[{index}].node_name: must be 1 to {MAX_NODE_NAME_CHARS} characters")))
    })
}
