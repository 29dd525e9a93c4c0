//! Marks: a controller's word that it has asked for an instance's termination.

use axum::{
    Extension, Json,
    extract::{Path, Request, State, rejection::PathRejection},
};
use rollcall_core::{
    Answer, Clue, IdError, InstanceId, Observation, Span,
    api::{MAX_MARKER_CHARS, MarkAnswer, MarkRequest, MarksReply, Refusal},
    entry::{Effect, Guard, Proposal},
    history::Source,
};
use rollcall_table::TableError;

use super::{
    Api, Caller,
    problem::{ApiError, Failures, check_id_count, cluster_in, read_write_request},
};
use crate::batch::Batch;

/// Marks instances as leaving. Repeating a request is safe.
#[utoipa::path(post, path = "/v1/marks", tag = "marks", request_body = MarkRequest,
    responses((status = 200, description = "Every later read by ID sees the marks", body = MarksReply), Failures))]
pub(super) async fn mark(
    State(api): State<Api>,
    caller: Option<Extension<Caller>>,
    request: Request,
) -> Result<Json<MarksReply>, ApiError> {
    write_marks(&api, read_write_request(request).await?, caller, None).await
}

/// Marks instances as leaving, except those known to belong to another cluster.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/marks", tag = "marks", request_body = MarkRequest,
    params(("cluster" = String, Path, description = "The caller's own cluster")),
    responses((status = 200, description = "Every later read by ID sees the marks", body = MarksReply), Failures))]
pub(super) async fn mark_in_cluster(
    State(api): State<Api>,
    cluster: Result<Path<String>, PathRejection>,
    caller: Option<Extension<Caller>>,
    request: Request,
) -> Result<Json<MarksReply>, ApiError> {
    let cluster = cluster_in(cluster)?;
    write_marks(&api, read_write_request(request).await?, caller, Some(Guard::Cluster(cluster))).await
}

async fn write_marks(
    Api { service, home, .. }: &Api,
    request: MarkRequest,
    caller: Option<Extension<Caller>>,
    guard: Option<Guard>,
) -> Result<Json<MarksReply>, ApiError> {
    let MarkRequest { ids, by, age_seconds } = request;
    check_id_count(&ids)?;
    if by.trim().is_empty() || by.chars().count() > MAX_MARKER_CHARS {
        return Err(ApiError::bad_request(format!("by: name who is marking, in 1 to {MAX_MARKER_CHARS} characters")));
    }

    let now = service.table.now();
    let observation = match age_seconds {
        0 => Observation::Mark { at: now, by },
        age => Observation::LateMark { at: now - Span::seconds(age), by },
    };
    let signature = caller.map(|caller| {
        let caller = Some(caller.clipped());
        Observation::Explained(Clue { at: observation.at(), source: Source::Mark, cause: None, caller })
    });
    let mut batch = Batch::default();
    let mut add = |id: InstanceId| {
        let mut add = |observation| batch.add(id.clone(), Proposal { observation, guard: guard.clone() });
        let ticket = add(observation.clone());
        signature.clone().map(add);
        (ticket, id)
    };
    let local = |asked: &String| {
        asked.parse().and_then(|id| if home.excludes_arn(asked) { Err(IdError::Invalid) } else { Ok(id) })
    };
    let tickets: Vec<_> = ids.iter().map(|asked| local(asked).map(&mut add)).collect();
    let (written, times) = tokio::join!(batch.write(service), service.table.sweep_times());

    let mut answers = Vec::with_capacity(ids.len());
    for (asked, ticket) in ids.into_iter().zip(tickets) {
        let unmarked = |answer| MarkAnswer { answer, already_marked: false, refused: None };
        answers.push(match ticket.map(|(ticket, id)| (written.get(ticket), id)) {
            Ok((Err(TableError::NewerFormat { .. }), id)) => unmarked(Answer::unreadable(asked, id, None)),
            Ok((outcome, id)) => {
                let (effect, updated) = outcome?;
                let answer = Answer::new(asked, id, updated.after.as_ref(), now);
                let is_repeat = matches!(effect, Effect::Redundant | Effect::Repeated);
                MarkAnswer {
                    already_marked: is_repeat && answer.facts.marked_at.is_some(),
                    refused: (effect == Effect::Refused).then_some(Refusal::OtherCluster),
                    answer,
                }
            }
            Err(error) => unmarked(Answer::unanswerable(asked, error)),
        });
    }
    let (freshness, fresh_zones) = service.trust(times?);
    Ok(Json(MarksReply { answers, freshness, fresh_zones }))
}
