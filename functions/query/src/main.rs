//! Serves the API behind API Gateway.

mod gateway;

use axum::{
    body::Body,
    middleware::{map_request, map_response},
};
use lambda_http::tower::ServiceBuilder;
use rollcall_service::{lambda::Function, routes};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_http::Error> {
    let Function { service, home, .. } = Function::start().await;
    // A router's own layers run after it has chosen a route, which is too late to change the path.
    let layers = ServiceBuilder::new()
        .map_request(|request: lambda_http::Request| request.map(Body::new))
        .layer(map_response(routes::limit_reply))
        .layer(map_request(gateway::adapt));
    lambda_http::run(layers.service(routes::router_at(service, home))).await
}
