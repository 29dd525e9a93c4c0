//! The listing and the change feed, from which a client keeps a mirror.

use axum::{
    Json,
    extract::{Query, State, rejection::QueryRejection},
};
use rollcall_core::{
    Answer, InstanceId, Span, Time,
    api::{ChangesQuery, ChangesReply, ListQuery, ListReply, MAX_IDS, Problem},
    cursor::ListCursor,
    entry::Entry,
    text::clip,
};
use rollcall_table::{Audience, FeedPage, Page};

use super::problem::{ApiError, Failures};
use crate::Service;

/// One page of instances, in no particular order unless `since` is given.
#[utoipa::path(get, path = "/v1/instances", tag = "instances", params(ListQuery),
    responses((status = 200, description = "A page", body = ListReply), Failures))]
pub(super) async fn list_instances(
    State(service): State<Service>,
    query: Result<Query<ListQuery>, QueryRejection>,
) -> Result<Json<ListReply>, ApiError> {
    let Query(mut query) = query?;
    query.state = query.state.map(|state| state.to_ascii_lowercase());
    if query.state.as_deref() == Some("terminated") {
        query.gone.get_or_insert(true);
    }
    refuse_empty([
        ("cluster", &query.cluster),
        ("group", &query.group),
        ("zone", &query.zone),
        ("state", &query.state),
        ("name", &query.name),
    ])?;
    let limit = page_limit(query.limit)?;
    let cursor = query.cursor.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    let (page, times) = tokio::join!(page(&service, &query, cursor, limit), service.table.sweep_times());
    let (page, (freshness, fresh_zones)) = (page?, service.trust(times?));
    Ok(Json(ListReply {
        answers: answers(page.entries, service.table.now()),
        next: page.next.map(|cursor| cursor.to_string()),
        freshness,
        fresh_zones,
    }))
}

pub(super) fn page_limit(asked: Option<usize>) -> Result<usize, ApiError> {
    let limit = Some(asked.unwrap_or(MAX_IDS)).filter(|limit| (1..=MAX_IDS).contains(limit));
    limit.ok_or_else(|| ApiError::bad_request(format!("limit: must be from 1 to {MAX_IDS}")))
}

async fn page(service: &Service, query: &ListQuery, cursor: ListCursor, limit: usize) -> Result<Page, ApiError> {
    let table = &service.table;
    let since = query.since.as_deref().map(|text| parse_since(text, table.now())).transpose()?;
    Ok(match (&query.name, since) {
        (Some(name), since) => {
            let mut page = table.named(name, query, &cursor, limit).await?;
            page.entries.retain(|(_, entry)| entry.record.gone_at() >= since);
            page
        }
        (None, Some(since)) => table.losses((since, None), query, &cursor, limit).await?,
        (None, None) => table.list(query, cursor, limit).await?,
    })
}

pub(super) fn parse_since(text: &str, now: Time) -> Result<Time, ApiError> {
    text.parse().or_else(|_| text.parse().map(|span: Span| now - span)).map_err(|_| {
        ApiError::bad_request(format!(
            "since: {:?} is neither an RFC 3339 time nor a duration such as 12h",
            clip(text, 64)
        ))
    })
}

/// The instances whose answer changed after a cursor. It may repeat an answer, and skips none.
#[utoipa::path(get, path = "/v1/changes", tag = "instances", params(ChangesQuery),
    responses(
        (status = 200, description = "The changes, and the cursor to go on from", body = ChangesReply),
        (status = 410, description = "The cursor has expired", body = Problem, content_type = "application/problem+json"),
        Failures))]
pub(super) async fn get_changes(
    State(service): State<Service>,
    query: Result<Query<ChangesQuery>, QueryRejection>,
) -> Result<Json<ChangesReply>, ApiError> {
    let Query(query) = query?;
    refuse_empty([("cluster", &query.cluster)])?;
    let cursor = query.cursor.as_deref().map(str::parse).transpose()?;
    let audience = Audience { cluster: query.cluster.as_deref(), wants_untagged: query.untagged != Some(false) };
    let FeedPage { entries, unreadable, times, cursor, more } = service.table.changes(cursor, audience).await?;
    let mut answers = answers(entries.by_id, service.table.now());
    answers.extend(unreadable.into_iter().map(|(id, at)| Answer::unreadable(id.to_string(), id, Some(at))));
    let (freshness, fresh_zones) = service.trust(times);
    Ok(Json(ChangesReply { answers, cursor: cursor.to_string(), more, freshness, fresh_zones }))
}

fn answers(entries: impl IntoIterator<Item = (InstanceId, Entry)>, now: Time) -> Vec<Answer> {
    entries.into_iter().map(|(id, entry)| Answer::new(id.to_string(), id, Some(&entry), now)).collect()
}

/// An empty filter is usually an unset shell variable, and an empty list would mislead.
pub(super) fn refuse_empty<const N: usize>(filters: [(&str, &Option<String>); N]) -> Result<(), ApiError> {
    match filters.iter().find(|(_, value)| value.as_deref() == Some("")) {
        Some((name, _)) => Err(ApiError::bad_request(format!("{name}: must not be empty"))),
        None => Ok(()),
    }
}
