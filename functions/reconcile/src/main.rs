//! Sweeps the fleet and refreshes the network caches.

use lambda_runtime::{Error, LambdaEvent, service_fn};
use rollcall_core::schedule::Trigger;
use rollcall_fleet::AwsFleet;
use rollcall_service::{
    lambda::{Function, time_left},
    reconcile::Recall,
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let Function { service, aws, .. } = &Function::start().await;
    let (fleet, recall) = (&AwsFleet::new(aws), &Recall::default());
    lambda_runtime::run(service_fn(|event: LambdaEvent<Trigger>| async move {
        Ok::<_, Error>(service.reconcile(recall, fleet, event.payload, time_left(event.context.deadline)).await)
    }))
    .await
}
