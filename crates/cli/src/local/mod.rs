//! Local mode: the functions' code in one process, on an embedded table.

mod cloud_trail;
mod replay;
mod saved;
#[cfg(feature = "ec2")]
mod sweeps;

use std::io::IsTerminal;

use anyhow::{Context, Result};
use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{Request, State},
    http::HeaderValue,
    middleware::map_request_with_state,
    routing::post,
    serve::ListenerExt,
};
use rollcall_core::{
    Home,
    repair::Policy,
    text::error_chain,
    web::{has_foreign_host, is_from_web_page},
};
use rollcall_engine::{Engine, TABLE_NAME, client_config};
use rollcall_service::{
    Service,
    ingest::IngestError,
    lambda::{log_filter, repair_policy_from_env, settings_from_env},
    metrics::Metrics,
    routes::{self, ApiError, Kind, read_body},
};
use rollcall_table::{Clock, Table};
use serde_json::Value;
use tokio::net::TcpListener;
use tracing_subscriber::prelude::*;

use crate::{args::Local, output, target::Target};

/// Lambda's own limit on a payload.
const MAX_PAYLOAD_BYTES: usize = 6 << 20;

pub async fn run(options: Local, target: &Target) -> Result<()> {
    let settings = settings_from_env(|name| match name {
        "SUBNET_REFRESH_INTERVAL" => options.subnet_refresh_interval.clone(),
        "SECURITY_GROUP_REFRESH_INTERVAL" => options.security_group_refresh_interval.clone(),
        _ => None,
    });
    let settings = settings.map_err(anyhow::Error::msg)?;
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal());
    tracing_subscriber::registry().with(log.with_target(false)).with(log_filter(tracing::Level::INFO)).init();

    let listener = TcpListener::bind(options.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}; try another --listen", options.listen))?;
    let engine = Engine::start(options.data.as_deref()).await;
    let mut engine =
        engine.with_context(|| format!("cannot open {}", options.data.as_deref().unwrap_or("the table")))?;
    engine.expire_items();
    let table = Table::new(client_config(engine.url()), TABLE_NAME, Clock::system());
    let service = Service { table, settings, metrics: Metrics::discarded(), herald: None };
    // A process that was killed mid-sweep has left its leases in the file.
    service.release_leases().await?;

    let policy = if options.aws { repair_policy_from_env().map_err(anyhow::Error::msg)? } else { Policy::default() };
    let (account_routes, home) = if options.aws {
        sweeps::start(&service, target, policy.clone(), !options.no_schedule).await?
    } else {
        (Router::new().route("/local/reconcile", post(no_aws)), Home::default())
    };
    let example = match &options.replay {
        Some(path) => replay::run(&service, path).await?,
        None => None,
    };

    let address = listener.local_addr()?;
    let example = example.map_or_else(|| "status".to_owned(), |id| format!("instances/{id}"));
    output::line(format!("Rollcall is listening on http://{address}\nTry: curl -s http://{address}/v1/{example}"))?;
    if !address.ip().is_loopback() {
        output::warn("local mode checks no signatures: whoever can reach this address can send events and marks");
    }

    let router = account_routes
        .route("/local/events", post(ingest).with_state(service.clone()))
        .method_not_allowed_fallback(routes::wrong_method)
        .fallback_service(routes::router(service, home).layer(Extension(policy)));
    // Otherwise a reply written in two pieces waits for the client's delayed acknowledgement.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, router.layer(map_request_with_state(address.ip().is_loopback(), refuse_web_pages)))
        .await?)
}

async fn refuse_web_pages(State(is_on_loopback): State<bool>, request: Request) -> Result<Request, ApiError> {
    let header = |name: &str| request.headers().get(name).map(HeaderValue::as_bytes);
    if is_from_web_page(header) || is_on_loopback && has_foreign_host(header) {
        return Err(ApiError::new(
            Kind::FromWebPage,
            "local mode checks no signatures, so it refuses requests from web pages, and for other hosts' names",
        ));
    }
    Ok(request)
}

async fn ingest(State(service): State<Service>, body: Body) -> Result<Json<Value>, ApiError> {
    match service.ingest(&read_body(body, MAX_PAYLOAD_BYTES).await?, &Home::default()).await {
        Ok(ingested) => Ok(Json(ingested.reply)),
        Err(IngestError::Table(error)) => Err(error.into()),
        Err(error) => Err(ApiError::bad_request(error_chain(&error))),
    }
}

async fn no_aws() -> ApiError {
    ApiError::bad_request("there is no account to sweep: start local mode with --aws")
}

#[cfg(not(feature = "ec2"))]
mod sweeps {
    use super::{Home, Policy, Result, Router, Service, Target};

    #[expect(clippy::unused_async, reason = "it mirrors the real one")]
    pub(super) async fn start(_: &Service, _: &Target, _: Policy, _: bool) -> Result<(Router, Home)> {
        anyhow::bail!("--aws needs the cargo feature `ec2`, which this build lacks; build with --features ec2")
    }
}
