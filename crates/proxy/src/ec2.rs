//! Finding EC2, and passing requests on to it.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_types::service_config::ServiceConfigKey;
use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderName, HeaderValue, header, request::Parts},
};
use rollcall_client::{Signer, Url, http_client, is_loopback, parse_endpoint};
use rollcall_core::text::error_chain;

use crate::error::Ec2Error;

/// Longer than any SDK waits, so that the caller gives up first.
const READ_TIMEOUT: Duration = Duration::from_mins(5);

/// Marks a request as having been through a proxy, so that a loop ends at once.
pub(crate) const VIA: &str = "1.1 rollcall-proxy";

pub(crate) struct Ec2 {
    http: reqwest::Client,
    pub url: Url,
    signer: Signer,
}

impl Ec2 {
    pub async fn new(config: &SdkConfig, listening_on: SocketAddr) -> Result<Self> {
        let url = match configured_endpoint(config) {
            Some(url) => url,
            None => regional_endpoint(config).await?,
        };
        let url = parse_endpoint(&url)?;
        ensure!(
            !(is_loopback(&url) && url.port_or_known_default() == Some(listening_on.port())),
            "EC2's endpoint, {url}, is the proxy itself; set AWS_ENDPOINT_URL_EC2 in Karpenter's container only"
        );
        // EC2 closes idle connections, and a request that meets the close cannot safely be sent again.
        let http = http_client(&url).read_timeout(READ_TIMEOUT).pool_idle_timeout(Duration::from_secs(5)).build()?;
        Ok(Self { http, url, signer: Signer::new(config, "ec2")? })
    }

    /// The account that the credentials name, if they name one.
    pub async fn account(&self) -> Result<Option<String>, rollcall_client::Error> {
        Ok(self.signer.credentials().await?.account_id().map(|account| account.as_str().to_owned()))
    }

    /// Sends the request once, with the proxy's signature in place of the caller's.
    pub async fn send(&self, parts: &Parts, body: Bytes) -> Result<reqwest::Response, Ec2Error> {
        let mut url = self.url.clone();
        url.set_query(parts.uri.query());
        let mut request = reqwest::Request::new(parts.method.clone(), url);
        *request.body_mut() = Some(body.into());
        let is_callers_own = |name: &HeaderName| {
            matches!(
                name.as_str(),
                "authorization" | "host" | "content-length" | "expect" | "x-amz-date" | "x-amz-security-token"
            )
        };
        // Only what EC2 acts on is signed, since a proxy on the way may rewrite the rest.
        let is_signed =
            |name: &HeaderName| name.as_str().starts_with("x-amz-") || name.as_str().starts_with("content-");
        *request.headers_mut() = end_to_end(&parts.headers, |name| !is_callers_own(name) && is_signed(name));
        self.signer.sign(&mut request).await.map_err(|error| Ec2Error::unavailable(error.explained()))?;
        request.headers_mut().extend(end_to_end(&parts.headers, |name| !is_callers_own(name) && !is_signed(name)));
        request.headers_mut().append(header::VIA, HeaderValue::from_static(VIA));
        self.http.execute(request).await.map_err(unreachable)
    }
}

/// The URL is left out, because its query can hold user data.
pub(crate) fn unreachable(error: reqwest::Error) -> Ec2Error {
    Ec2Error::unavailable(format!("cannot reach EC2: {}", error_chain(&error.without_url())))
}

/// The wanted headers, without those that belong to one connection.
pub(crate) fn end_to_end(headers: &HeaderMap, is_wanted: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    const HOP_BY_HOP: [&str; 8] = [
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    let kept = headers.iter().filter(|(name, _)| is_wanted(name) && !HOP_BY_HOP.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// `AWS_ENDPOINT_URL_EC2`, `AWS_ENDPOINT_URL` or their equals in a profile.
fn configured_endpoint(config: &SdkConfig) -> Option<String> {
    let key =
        ServiceConfigKey::builder().service_id("EC2").env("AWS_ENDPOINT_URL").profile("endpoint_url").build().ok()?;
    config.service_config().and_then(|services| services.load_config(key)).or(config.endpoint_url().map(str::to_owned))
}

/// EC2's own endpoint, with the FIPS and dual-stack settings. EC2's SDK is too large to link for this,
/// but STS names its hosts by the same rules in every partition.
async fn regional_endpoint(config: &SdkConfig) -> Result<String> {
    let parameters = Params::builder()
        .set_region(config.region().map(ToString::to_string))
        .set_use_fips(config.use_fips())
        .set_use_dual_stack(config.use_dual_stack())
        .build()?;
    let sts = DefaultResolver::new().resolve_endpoint(&parameters).await.map_err(|error| anyhow::anyhow!(error));
    Ok(sts.context("cannot work out EC2's endpoint")?.url().replacen("://sts", "://ec2", 1))
}

#[cfg(test)]
mod tests {
    use aws_config::Region;

    use super::*;

    #[tokio::test]
    async fn each_partition_and_variant_has_the_host_that_ec2s_sdk_uses() {
        for (region, fips, dual_stack, host) in [
            ("us-east-1", false, false, "ec2.us-east-1.amazonaws.com"),
            ("us-east-1", true, false, "ec2-fips.us-east-1.amazonaws.com"),
            ("us-west-2", false, true, "ec2.us-west-2.api.aws"),
            ("us-west-2", true, true, "ec2-fips.us-west-2.api.aws"),
            ("cn-north-1", false, false, "ec2.cn-north-1.amazonaws.com.cn"),
            ("us-gov-west-1", true, false, "ec2.us-gov-west-1.amazonaws.com"),
            ("us-iso-east-1", false, false, "ec2.us-iso-east-1.c2s.ic.gov"),
        ] {
            let config =
                SdkConfig::builder().region(Region::new(region)).use_fips(fips).use_dual_stack(dual_stack).build();
            assert_eq!(regional_endpoint(&config).await.unwrap(), format!("https://{host}"));
        }
    }
}
