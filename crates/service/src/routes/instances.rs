//! Reads by ID.

use std::collections::HashMap;

use axum::{
    Json,
    body::Body,
    extract::{Path, State, rejection::PathRejection},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use rollcall_core::{
    Answer, IdError, InstanceId, Time,
    api::{AnswersReply, FreshZones, Freshness, HasInstanceRequest, HistoryReply, InstanceReply},
    entry::Entry,
    text::clip,
};
use rollcall_table::TableError;
use serde::Serialize;

use super::problem::{ApiError, Failures, Kind, check_id_count, read_request};
use crate::Service;

type IdPath = Result<Path<String>, PathRejection>;

/// The answer for one instance.
#[utoipa::path(get, path = "/v1/instances/{id}", tag = "instances",
    params(("id" = String, Path, description = "An instance ID, a provider ID or an instance ARN")),
    responses((status = 200, description = "An answer, even for an instance never seen", body = InstanceReply), Failures))]
pub(super) async fn get_instance(State(service): State<Service>, id: IdPath) -> Result<Json<InstanceReply>, ApiError> {
    let Path(asked) = id?;
    refuse_invalid(&asked)?;
    let mut read = None;
    let times = service.table.visit(&asked.parse::<InstanceId>(), |_, entry| read = Some(entry)).await?;
    // With no other answer to spoil, the cause can be given: somebody has to upgrade.
    if let Some(Err(error)) = &read
        && !error.is_corruption()
    {
        return Err(error.clone().into());
    }
    let (freshness, fresh_zones) = service.trust(times);
    Ok(Json(InstanceReply { answer: answer(&asked, read.as_ref(), service.table.now()), freshness, fresh_zones }))
}

/// The answers for up to 1,000 instances.
#[utoipa::path(post, path = "/v1/has-instance", tag = "instances", request_body = HasInstanceRequest,
    responses((status = 200, description = "A bad ID affects its own answer only", body = AnswersReply), Failures))]
pub(super) async fn has_instance(State(service): State<Service>, body: Body) -> Result<Response, ApiError> {
    let HasInstanceRequest { ids } = read_request(body).await?;
    check_id_count(&ids)?;
    let mut places = HashMap::<InstanceId, Vec<usize>>::with_capacity(ids.len());
    for (place, id) in ids.iter().enumerate().filter_map(|(place, asked)| Some((place, asked.parse().ok()?))) {
        places.entry(id).or_default().push(place);
    }

    // Each answer is encoded while later entries are still on their way.
    let (mut encoded, now) = (vec![None; ids.len()], service.table.now());
    let fill_in = |id, read| {
        for &place in places.get(&id).into_iter().flatten() {
            encoded[place] = Some(encode(&answer(&ids[place], Some(&read), now)));
        }
    };
    let (freshness, fresh_zones) = service.trust(service.table.visit(places.keys(), fill_in).await?);
    let answers =
        ids.iter().zip(encoded).map(|(asked, found)| found.unwrap_or_else(|| encode(&answer(asked, None, now))));
    Ok(reply_with(&answers.collect::<Vec<_>>(), freshness, fresh_zones))
}

/// An [`AnswersReply`] whose answers are JSON already. As raw values, they would all be parsed again.
fn reply_with(answers: &[String], freshness: Freshness, fresh_zones: FreshZones) -> Response {
    let frame = encode(&AnswersReply { answers: Vec::new(), freshness, fresh_zones });
    let (head, tail) = frame.split_at(frame.find(']').expect("the answers are the first list"));
    ([(CONTENT_TYPE, "application/json")], [head, &answers.join(","), tail].concat()).into_response()
}

fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("replies have only string keys")
}

/// What was learned about an instance, when and from where.
#[utoipa::path(get, path = "/v1/instances/{id}/history", tag = "instances",
    params(("id" = String, Path, description = "An instance ID, a provider ID or an instance ARN")),
    responses((status = 200, description = "Empty for an instance never seen", body = HistoryReply), Failures))]
pub(super) async fn get_history(State(service): State<Service>, id: IdPath) -> Result<Json<HistoryReply>, ApiError> {
    let Path(asked) = id?;
    refuse_invalid(&asked)?;
    let (answer, history) = match asked.parse() {
        Ok(id) => match service.table.stored(&id).await {
            Err(error) if error.is_corruption() => (Answer::unreadable(asked, id, None), Vec::new()),
            stored => {
                let now = service.table.now();
                let stored = stored?.filter(|stored| !stored.entry.is_expired(now));
                let answer = Answer::new(asked, id, stored.as_ref().map(|stored| &stored.entry), now);
                (answer, stored.map(|stored| stored.history.into_moments()).unwrap_or_default())
            }
        },
        Err(error) => (Answer::unanswerable(asked, error), Vec::new()),
    };
    let (freshness, fresh_zones) = service.trust(service.table.sweep_times().await?);
    Ok(Json(HistoryReply { history, rule: answer.facts.reason.rule().to_owned(), answer, freshness, fresh_zones }))
}

/// Provider IDs and ARNs contain slashes, and API Gateway decodes even the escaped ones.
pub(super) async fn get_with_slashes(service: State<Service>, path: IdPath) -> Response {
    match path.as_ref().ok().and_then(|path| path.strip_suffix("/history")) {
        Some(id) => get_history(service, Ok(Path(id.to_owned()))).await.into_response(),
        None => get_instance(service, path).await.into_response(),
    }
}

/// An empty ID is invalid. A 404 could be read as "gone".
pub(super) async fn get_without_id(service: State<Service>) -> Response {
    get_instance(service, Ok(Path(String::new()))).await.into_response()
}

fn refuse_invalid(asked: &str) -> Result<(), ApiError> {
    match asked.parse::<InstanceId>() {
        Err(error @ IdError::Invalid) => {
            Err(ApiError::new(Kind::InvalidId, format!("invalid_id: {:?} is {error}", clip(asked, 100))))
        }
        _ => Ok(()),
    }
}

/// `read` is what the table holds for the instance, if anything.
fn answer(asked: &str, read: Option<&Result<Entry, TableError>>, now: Time) -> Answer {
    match (asked.parse(), read.map(Result::as_ref).transpose()) {
        (Ok(id), Ok(entry)) => Answer::new(asked, id, entry, now),
        (Ok(id), Err(_)) => Answer::unreadable(asked, id, None),
        (Err(error), _) => Answer::unanswerable(asked, error),
    }
}
