//! Sending one request: signing it, retrying it and reading its reply.

use std::{sync::OnceLock, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use reqwest::{RequestBuilder, Url};
use rollcall_core::text::clip;
use serde::{Serialize, de::DeserializeOwned};

use crate::{AwsOptions, Error, Signer, http_client, is_loopback, parse_endpoint};

const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(150)).with_max_times(2).with_jitter();

pub struct Client {
    http: reqwest::Client,
    endpoint: Url,
    signer: Option<Signer>,
    timeout: Duration,
}

impl Client {
    /// Signs with the standard AWS configuration, unless the endpoint is local mode's. It sends nothing yet.
    pub async fn connect(endpoint: &str, aws: AwsOptions<'_>) -> Result<Self, Error> {
        let endpoint = parse_endpoint(endpoint)?;
        let signer = aws.signer_for(&endpoint).await?;
        Self::new(endpoint, signer)
    }

    pub fn new(endpoint: Url, signer: Option<Signer>) -> Result<Self, Error> {
        Ok(Self {
            http: http_for(&endpoint).map_err(Error::request)?,
            endpoint,
            signer,
            timeout: Duration::from_secs(30),
        })
    }

    /// Bounds each attempt at a request. The default is 30 seconds.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn endpoint(&self) -> &Url {
        &self.endpoint
    }

    pub fn is_signing(&self) -> bool {
        self.signer.is_some()
    }

    /// `path` is the segments after `/v1`.
    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &impl Serialize) -> Result<T, Error> {
        self.send(self.http.get(self.url(path)).query(query)).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> Result<T, Error> {
        self.send(self.http.post(self.url(path)).json(body)).await
    }

    pub(crate) fn not_rollcall(&self, problem: &str) -> Error {
        Error::NotRollcall { endpoint: self.endpoint.clone().into(), problem: clip(problem, 200) }
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.endpoint.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().push("v1").extend(path);
        url
    }

    /// Every route is safe to repeat. A service that cannot be reached is not asked again at once.
    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let request = request.timeout(self.timeout).build().map_err(Error::request)?;
        let attempt = || self.attempt(request.try_clone().expect("the body is in memory"));
        let is_worth_retrying = |error: &Error| error.is_transient() && !matches!(error, Error::Unreachable { .. });
        Box::pin(attempt.retry(RETRIES).when(is_worth_retrying)).await
    }

    async fn attempt<T: DeserializeOwned>(&self, mut request: reqwest::Request) -> Result<T, Error> {
        if let Some(signer) = &self.signer {
            signer.sign(&mut request).await?;
        }
        let route = format!("{} {}", request.method(), request.url().path());
        let unreachable = |error| Error::unreachable(&self.endpoint, &error);
        let reply = self.http.execute(request).await.map_err(unreachable)?;
        let status = reply.status();
        let body = reply.bytes().await.map_err(unreachable)?;
        if !status.is_success() {
            return Err(Error::from_reply(route, status, &body, self.is_signing()));
        }
        serde_json::from_slice(&body).map_err(|error| self.not_rollcall(&error.to_string()))
    }
}

/// Reading the system's certificates takes tens of milliseconds, so a command that asks many stacks does it once.
fn http_for(endpoint: &Url) -> reqwest::Result<reqwest::Client> {
    static REMOTE: OnceLock<reqwest::Client> = OnceLock::new();
    let build = || http_client(endpoint).user_agent(concat!("rollcall/", env!("CARGO_PKG_VERSION"))).build();
    if endpoint.scheme() != "https" || is_loopback(endpoint) {
        return build();
    }
    let http = REMOTE.get().cloned().map_or_else(build, Ok)?;
    Ok(REMOTE.get_or_init(|| http).clone())
}
