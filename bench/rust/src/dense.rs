//! The reconcile function's memory, on pages of the largest nodes.

use rollcall_engine::Engine;
use rollcall_testkit::{
    fleet::ScriptedFleet,
    lambda::{Lambda, command},
};
use serde_json::json;

use crate::{Arguments, verdict};

const INSTANCES: usize = 3000;

pub async fn sweep(arguments: &Arguments) {
    let (engine, aws) = (Engine::start(None).await.unwrap(), ScriptedFleet::start().await);
    aws.account().is_lifelike = true;
    aws.account().is_dense = true;
    aws.account().launch(0..INSTANCES);
    let mut command = command(arguments.binary("rollcall-reconcile"), engine.url());
    let mut function = Lambda::start(command.env("AWS_ENDPOINT_URL", aws.url())).await;
    let report = function.invoke(&json!({})).await.unwrap();
    assert!(report["complete"] == true && report["added"] == INSTANCES, "{report}");

    let megabytes = f64::from(function.peak_kib()) * 1024.0 / 1e6;
    println!("A sweep of {INSTANCES} instances, each with 15 network interfaces and 750 addresses");
    verdict(format!("under 256 MB ({megabytes:.0})"), megabytes < 256.0);
}
