//! Serves the repair route behind API Gateway. No other function may terminate an instance.

use rollcall_fleet::AwsFleet;
use rollcall_service::{
    lambda::{Function, repair_policy_from_env},
    routes,
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_http::Error> {
    let Function { service, aws, home } = Function::start().await;
    rollcall_query::serve(routes::repair_router(service, home, repair_policy_from_env()?, AwsFleet::new(&aws))).await
}
