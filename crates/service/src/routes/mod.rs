//! The HTTP API. The router and the OpenAPI document are built from the same declarations.

mod consoles;
mod instances;
mod listing;
mod marks;
mod network;
mod notes;
mod pauses;
mod problem;
mod recoveries;
mod repairs;
mod status;

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::{FromRef, State},
    middleware::map_response_with_state,
    response::{IntoResponse, Response},
    routing::get,
};
use rollcall_core::{Home, text::clip};
use utoipa::{
    OpenApi as _,
    openapi::{
        InfoBuilder, License, OpenApi, SecurityRequirement,
        security::{ApiKey, ApiKeyValue, SecurityScheme},
    },
};

pub use problem::{ApiError, Kind, read_body, wrong_method};
pub use repairs::repair_router;

use crate::{Service, metrics::Metric};

/// Who API Gateway authenticated. The query function adds it to a request as an extension, so no header can forge it.
#[derive(Debug, Clone)]
pub struct Caller(pub String);

/// The path that IAM authorised, without its stage. On its way here a path is decoded and tidied, and may become another.
#[derive(Debug, Clone)]
pub struct AuthorisedPath(pub String);

impl Caller {
    /// As much as a record keeps.
    fn clipped(&self) -> String {
        clip(&self.0, 256)
    }
}

#[derive(Clone)]
struct Api {
    service: Service,
    home: Arc<Home>,
    caches: Arc<network::Caches>,
}

impl FromRef<Api> for Service {
    fn from_ref(api: &Api) -> Self {
        api.service.clone()
    }
}

/// Makes the router and the document from one list.
macro_rules! declare {
    ($($method:ident $path:literal $module:ident::$handler:ident,)*) => {
        #[derive(utoipa::OpenApi)]
        #[openapi(paths($($module::$handler),*))]
        struct Document;

        fn declared() -> Router<Api> {
            Router::new()$(.route($path, axum::routing::$method($module::$handler)))*
        }
    };
}

declare! {
    get "/v1/instances/{id}" instances::get_instance,
    get "/v1/instances/{id}/history" instances::get_history,
    get "/v1/instances/{id}/console" consoles::get_console,
    post "/v1/has-instance" instances::has_instance,
    post "/v1/marks" marks::mark,
    post "/v1/clusters/{cluster}/marks" marks::mark_in_cluster,
    post "/v1/clusters/{cluster}/notes" notes::note,
    post "/v1/clusters/{cluster}/repairs" repairs::repair,
    post "/v1/clusters/{cluster}/rehearsals" repairs::rehearse,
    post "/v1/clusters/{cluster}/pause" pauses::pause,
    post "/v1/clusters/{cluster}/recoveries" recoveries::record,
    get "/v1/recoveries" recoveries::list_recoveries,
    get "/v1/instances" listing::list_instances,
    get "/v1/changes" listing::get_changes,
    post "/v1/subnets/select" network::select_subnets,
    post "/v1/security-groups/select" network::select_security_groups,
    get "/v1/status" status::get_status,
}

pub fn router(service: Service, home: Home) -> Router {
    let undeclared = Router::new()
        .route("/v1/instances/", get(instances::get_without_id))
        .route("/v1/instances/{*id}", get(instances::get_with_slashes))
        .fallback(problem::no_such_route)
        .method_not_allowed_fallback(wrong_method)
        .with_state(service.clone());
    declared()
        .method_not_allowed_fallback(wrong_method)
        .fallback_service(undeclared)
        .layer(map_response_with_state(service.clone(), count_errors))
        .with_state(Api { service, home: Arc::new(home), caches: Arc::default() })
}

pub fn openapi() -> OpenApi {
    let mut document = Document::openapi();
    document.info = InfoBuilder::new()
        .title("Rollcall")
        .version("1")
        .description(Some(include_str!("description.md")))
        .license(Some(License::new("Apache-2.0")))
        .build();
    let signature =
        ApiKeyValue::with_description("Authorization", "AWS Signature Version 4, for the service execute-api");
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("sigv4", SecurityScheme::ApiKey(ApiKey::Header(signature)));
    document.security = Some(vec![SecurityRequirement::new("sigv4", [""; 0])]);
    document
}

/// A middleware for Lambda, which fails a reply over 6 MiB, escapes included, without saying why.
#[expect(clippy::unused_async, reason = "axum's middleware must be async")]
pub async fn limit_reply(reply: Response<Body>) -> Response {
    const MAX_BYTES: u64 = 4_500_000;
    if reply.body().size_hint().lower() <= MAX_BYTES {
        return reply;
    }
    ApiError::new(Kind::TooLarge, format!("the reply would be over {MAX_BYTES} bytes: ask for less")).into_response()
}

async fn count_errors(State(service): State<Service>, reply: Response) -> Response {
    if reply.extensions().get() == Some(&Kind::TableUnavailable) {
        service.metrics.emit(service.table.now(), Metric::QueryErrors, &[1]);
    }
    reply
}
