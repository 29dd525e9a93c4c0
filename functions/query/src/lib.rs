//! Serving routes behind API Gateway, whose HTTP and REST APIs they need not tell apart.

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::Uri,
    middleware::{map_request, map_response},
};
use lambda_http::{RequestExt, request::RequestContext, tower::ServiceBuilder};
use rollcall_service::routes::{AuthorisedPath, Caller, limit_reply};

pub async fn serve(router: Router) -> Result<(), lambda_http::Error> {
    // A router's own layers run after it has chosen a route, which is too late to change the path.
    let layers = ServiceBuilder::new()
        .map_request(|request: lambda_http::Request| request.map(Body::new))
        .layer(map_response(limit_reply))
        .layer(map_request(adapt));
    lambda_http::run(layers.service(router)).await
}

/// Takes the stage out of the path, and names the caller and the path that IAM saw.
async fn adapt(mut request: Request) -> Request {
    let (stage, caller) = match request.extensions_mut().remove::<RequestContext>() {
        Some(RequestContext::ApiGatewayV1(rest)) => (rest.stage, rest.identity.user_arn),
        Some(RequestContext::ApiGatewayV2(http)) => (http.stage, http.authorizer.and_then(|by| by.iam?.user_arn)),
        _ => (None, None),
    };
    let raw = request.raw_http_path();
    let path =
        stage.as_ref().and_then(|stage| raw.strip_prefix('/')?.strip_prefix(stage).filter(|it| it.starts_with("/v1/")));
    let authorised = AuthorisedPath(path.unwrap_or(raw).to_owned());
    request.extensions_mut().insert(authorised);
    if let Some(uri) = stage.and_then(|stage| without_stage(request.uri(), &stage)) {
        *request.uri_mut() = uri;
    }
    if let Some(caller) = caller {
        request.extensions_mut().insert(Caller(caller));
    }
    request
}

/// `lambda_http` puts a named stage before the path, unless the path starts with it, as with a stage named `v1`.
fn without_stage(uri: &Uri, stage: &str) -> Option<Uri> {
    let rest = uri.path_and_query()?.as_str().strip_prefix('/')?.strip_prefix(stage)?;
    if rest.starts_with("/v1/") { rest.parse().ok() } else { None }
}
