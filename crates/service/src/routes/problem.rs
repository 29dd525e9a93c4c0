//! Errors as RFC 9457 problem documents, and the reading of requests that can cause them.

use std::fmt::Display;

use axum::{
    Json,
    body::Body,
    extract::{
        Path, Request,
        rejection::{PathRejection, QueryRejection},
    },
    http::{Method, StatusCode, Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use http_body_util::LengthLimitError;
use rollcall_core::{
    api::{self, MAX_BODY_BYTES, MAX_IDS, Problem},
    cursor::CursorError,
    text::{clip, error_chain},
};
use rollcall_table::{FeedError, ListError, TableError};
use serde::de::DeserializeOwned;
use utoipa::IntoResponses;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    BadRequest,
    InvalidId,
    FromWebPage,
    NoSuchRoute,
    WrongMethod,
    CursorExpired,
    TooLarge,
    TableUnavailable,
    CacheEmpty,
    CacheOff,
}

impl Kind {
    fn describe(self) -> (StatusCode, &'static str, &'static str) {
        match self {
            Self::BadRequest => (StatusCode::BAD_REQUEST, "bad-request", "Bad request"),
            Self::InvalidId => (StatusCode::BAD_REQUEST, "invalid-id", "Invalid ID"),
            Self::FromWebPage => (StatusCode::FORBIDDEN, "from-web-page", "Sent by a web page"),
            Self::NoSuchRoute => (StatusCode::NOT_FOUND, "no-such-route", "No such route"),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "wrong-method", "Wrong method"),
            Self::CursorExpired => (StatusCode::GONE, "cursor-expired", "Cursor expired"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too-large", "Over a limit"),
            Self::TableUnavailable => (StatusCode::SERVICE_UNAVAILABLE, "table-unavailable", "Table unavailable"),
            Self::CacheEmpty => (StatusCode::SERVICE_UNAVAILABLE, "cache-empty", "Cache never filled"),
            Self::CacheOff => (StatusCode::SERVICE_UNAVAILABLE, "cache-off", "Cache is off"),
        }
    }
}

#[derive(Debug)]
pub struct ApiError {
    kind: Kind,
    detail: String,
}

impl ApiError {
    pub fn new(kind: Kind, detail: impl Display) -> Self {
        Self { kind, detail: clip(&detail.to_string(), 1000) }
    }

    pub fn bad_request(detail: impl Display) -> Self {
        Self::new(Kind::BadRequest, detail)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, name, title) = self.kind.describe();
        let problem = Problem {
            kind: format!("urn:rollcall:problem:{name}"),
            title: title.to_owned(),
            status: status.as_u16(),
            detail: self.detail,
        };
        (status, [(CONTENT_TYPE, "application/problem+json")], axum::Extension(self.kind), Json(problem))
            .into_response()
    }
}

/// The failures that any route can have, for the OpenAPI document.
#[derive(IntoResponses)]
#[expect(dead_code, reason = "it is only described, never built")]
pub(super) enum Failures {
    /// The request is malformed.
    #[response(status = 400, content_type = "application/problem+json")]
    BadRequest(Problem),
    /// The request, or its reply, is over a limit.
    #[response(status = 413, content_type = "application/problem+json")]
    TooLarge(Problem),
    /// There is no answer to give. This says nothing about any instance.
    #[response(status = 503, content_type = "application/problem+json")]
    Unavailable(Problem),
}

impl From<TableError> for ApiError {
    fn from(error: TableError) -> Self {
        let cause = error_chain(&error);
        tracing::error!(cause, "the table is unavailable");
        Self::new(Kind::TableUnavailable, cause)
    }
}

impl From<FeedError> for ApiError {
    fn from(error: FeedError) -> Self {
        match error {
            FeedError::Expired => Self::new(Kind::CursorExpired, error),
            FeedError::Table(error) => error.into(),
        }
    }
}

impl From<ListError> for ApiError {
    fn from(error: ListError) -> Self {
        match error {
            ListError::Cursor(_) => Self::bad_request("the cursor belongs to a listing with other filters"),
            ListError::Table(error) => error.into(),
        }
    }
}

impl From<CursorError> for ApiError {
    fn from(error: CursorError) -> Self {
        Self::bad_request(error)
    }
}

impl From<PathRejection> for ApiError {
    fn from(rejection: PathRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

pub(super) async fn no_such_route(uri: Uri) -> ApiError {
    ApiError::new(Kind::NoSuchRoute, format!("{} is not a route; this says nothing about any instance", uri.path()))
}

pub async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    ApiError::new(Kind::WrongMethod, format!("{} does not take {method}", uri.path()))
}

/// Reads a JSON object of at most `limit` bytes, whatever content type it claims.
pub async fn read_body<T: DeserializeOwned>(body: Body, limit: usize) -> Result<T, ApiError> {
    let bytes = axum::body::to_bytes(body, limit).await.map_err(|error| match error.into_inner() {
        cause if cause.is::<LengthLimitError>() => {
            ApiError::new(Kind::TooLarge, format!("the body is over {} MiB", limit >> 20))
        }
        cause => ApiError::bad_request(cause),
    })?;
    api::parse_body(&bytes).map_err(ApiError::bad_request)
}

pub(super) async fn read_request<T: DeserializeOwned>(body: Body) -> Result<T, ApiError> {
    read_body(body, MAX_BODY_BYTES).await
}

/// A write takes all of its request from its body. An option that was overlooked, such as `?dry_run=true`, must
/// not leave the write to go ahead.
pub(super) async fn read_write_request<T: DeserializeOwned>(request: Request) -> Result<T, ApiError> {
    if let Some(query) = request.uri().query().filter(|query| !query.is_empty()) {
        return Err(ApiError::bad_request(format!(
            "this route takes no query; put {:?} in the body",
            clip(query, 100)
        )));
    }
    read_request(request.into_body()).await
}

pub(super) fn cluster_in(path: Result<Path<String>, PathRejection>) -> Result<String, ApiError> {
    Some(path?.0)
        .filter(|cluster| !cluster.is_empty())
        .ok_or_else(|| ApiError::bad_request("cluster: must not be empty"))
}

pub(super) fn check_id_count(ids: &[String]) -> Result<(), ApiError> {
    refuse_excess("ids", ids.len(), MAX_IDS)
}

/// Refuses a list in a request that has more than `limit` entries.
pub(super) fn refuse_excess(field: &str, sent: usize, limit: usize) -> Result<(), ApiError> {
    if sent > limit {
        return Err(ApiError::new(Kind::TooLarge, format!("{field}: {sent} were sent, and the limit is {limit}")));
    }
    Ok(())
}
