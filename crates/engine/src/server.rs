//! DynamoDB's wire protocol in front of the engine. The engine's own server admits every web page, and
//! takes no middleware.

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, HeaderValue, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use dynoxide::{Database, DynoxideError};
use rollcall_core::web::{has_foreign_host, is_from_web_page};
use serde::{Serialize, de::DeserializeOwned};

/// DynamoDB's own limit.
const MAX_BODY_BYTES: usize = 16 << 20;

pub(crate) fn router(database: Database) -> Router {
    Router::new().route("/", post(handle)).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).with_state(database)
}

async fn handle(State(database): State<Database>, headers: HeaderMap, body: Bytes) -> Response {
    let header = |name: &str| headers.get(name).map(HeaderValue::as_bytes);
    if is_from_web_page(header) || has_foreign_host(header) {
        return StatusCode::FORBIDDEN.into_response();
    }
    let target = headers.get("x-amz-target").and_then(|target| target.to_str().ok()).unwrap_or_default();
    let (status, reply) = match dispatch(&database, target.trim_start_matches("DynamoDB_20120810."), &body) {
        Ok(reply) => (StatusCode::OK, reply),
        Err(error) => (StatusCode::from_u16(error.status_code()).unwrap_or(StatusCode::BAD_REQUEST), error.to_json()),
    };
    (status, [(CONTENT_TYPE, "application/x-amz-json-1.0")], reply).into_response()
}

/// The operations that Rollcall uses, and those that someone inspecting or repairing a table would.
fn dispatch(database: &Database, operation: &str, body: &[u8]) -> Result<String, DynoxideError> {
    match operation {
        "BatchGetItem" => run(body, |request| database.batch_get_item(request)),
        "CreateTable" => run(body, |request| database.create_table(request)),
        "DeleteItem" => run(body, |request| database.delete_item(request)),
        "DescribeTable" => run(body, |request| database.describe_table(request)),
        "DescribeTimeToLive" => run(body, |request| database.describe_time_to_live(request)),
        "GetItem" => run(body, |request| database.get_item(request)),
        "PutItem" => run(body, |request| database.put_item(request)),
        "Query" => run(body, |request| database.query(request)),
        "Scan" => run(body, |request| database.scan(request)),
        "TransactWriteItems" => run(body, |request| database.transact_write_items(request)),
        "UpdateItem" => run(body, |request| database.update_item(request)),
        "UpdateTimeToLive" => run(body, |request| database.update_time_to_live(request)),
        _ => Err(DynoxideError::ValidationException("the embedded table does not serve that operation".to_owned())),
    }
}

fn run<Request: DeserializeOwned, Reply: Serialize>(
    body: &[u8],
    operation: impl FnOnce(Request) -> Result<Reply, DynoxideError>,
) -> Result<String, DynoxideError> {
    let invalid = |error: serde_json::Error| DynoxideError::ValidationException(error.to_string());
    serde_json::to_string(&operation(serde_json::from_slice(body).map_err(invalid)?)?).map_err(invalid)
}
