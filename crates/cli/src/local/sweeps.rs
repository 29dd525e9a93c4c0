//! Local mode's stand-in for the reconcile function, its schedule and the repair function.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use axum::{Json, Router, body::Bytes, routing::post};
use rollcall_core::{
    Home,
    api::parse_body,
    repair::Policy,
    schedule::{TICK, Trigger},
};
use rollcall_fleet::AwsFleet;
use rollcall_service::{
    Service,
    reconcile::Recall,
    routes::{self, ApiError},
};
use tokio::time::MissedTickBehavior;

use crate::{output, target::Target};

/// The deployed function's default timeout.
const TIME_PER_RUN: Duration = Duration::from_mins(3);

/// Starts the schedule, if asked to, and returns the routes that call AWS and what they describe.
pub(super) async fn start(
    service: &Service,
    target: &Target,
    policy: Policy,
    is_scheduled: bool,
) -> Result<(Router, Home)> {
    let config = target.aws().load().await?;
    let home = Home { account: Box::pin(account(&config)).await, region: config.region().map(ToString::to_string) };
    let shared = Arc::new((service.clone(), AwsFleet::new(&config), Recall::default()));
    // A run is a task of its own, so that a client hanging up cannot abandon its lease.
    let invoke = move |trigger| {
        let shared = Arc::clone(&shared);
        tokio::spawn(async move { shared.0.reconcile(&shared.2, &shared.1, trigger, TIME_PER_RUN).await })
    };

    if is_scheduled {
        let invoke = invoke.clone();
        tokio::spawn(async move {
            let mut ticks = tokio::time::interval(TICK.into());
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                ticks.tick().await;
                invoke(Trigger { tick: true, force: false });
            }
        });
    }
    let handler = post(async move |body: Bytes| {
        let trigger =
            if body.is_empty() { Trigger::default() } else { parse_body(&body).map_err(ApiError::bad_request)? };
        Ok::<_, ApiError>(Json(invoke(trigger).await.expect("a run is never cancelled, and does not panic")))
    });
    if !policy.clusters.is_empty() {
        let clusters = policy.clusters.join(", ");
        output::warn(format!(
            "REPAIR_CLUSTERS is set: whoever can reach this API can have instances of {clusters} terminated"
        ));
    }
    let repairs = routes::repair_router(service.clone(), home.clone(), policy, AwsFleet::new(&config));
    Ok((repairs.route("/local/reconcile", handler), home))
}

/// `ACCOUNT_ID`, as in the deployed functions, or else the account of the credentials.
async fn account(config: &aws_config::SdkConfig) -> Option<String> {
    if let Ok(account) = std::env::var("ACCOUNT_ID") {
        return Some(account);
    }
    let identity = aws_sdk_sts::Client::new(config).get_caller_identity().send();
    let account =
        tokio::time::timeout(Duration::from_secs(5), identity).await.ok().and_then(|reply| reply.ok()?.account);
    if account.is_none() {
        output::warn("STS did not say which account this is, so the proxy will not use it; set ACCOUNT_ID");
    }
    account
}
