//! Serves the API behind API Gateway.

use axum::Extension;
use rollcall_service::{
    lambda::{Function, repair_policy_from_env},
    routes,
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_http::Error> {
    let Function { service, home, .. } = Function::start().await;
    rollcall_query::serve(routes::router(service, home).layer(Extension(repair_policy_from_env()?))).await
}
