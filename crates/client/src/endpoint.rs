//! Working out how to reach an endpoint, and whether to sign for it.

use std::{env, net::Ipv4Addr, time::Duration};

use aws_config::{
    BehaviorVersion, Region, SdkConfig, profile::ProfileFileCredentialsProvider, provider_config::ProviderConfig,
};
use aws_credential_types::provider::SharedCredentialsProvider;
use reqwest::{ClientBuilder, Url};
use rollcall_core::{text::clip, web};

use crate::{Error, Signer};

/// What a user has chosen, on top of the standard AWS configuration.
#[derive(Debug, Clone, Copy, Default)]
pub struct AwsOptions<'a> {
    pub profile: Option<&'a str>,
    pub region: Option<&'a str>,
}

impl AwsOptions<'_> {
    /// The standard AWS configuration, which must name a region.
    pub async fn load(self) -> Result<SdkConfig, Error> {
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(profile) = self.profile {
            loader = loader.profile_name(profile);
        }
        if let Some(region) = self.region {
            loader = loader.region(Region::new(region.to_owned()));
        }
        let config = Box::pin(loader.load()).await;
        let region = config.region().ok_or(Error::NoRegion)?;
        let Some(profile) = self.profile else { return Ok(config) };
        // The standard chain prefers keys in the environment, which would make every profile one account.
        let own = ProfileFileCredentialsProvider::builder()
            .configure(&ProviderConfig::without_region().with_region(Some(region.clone())))
            .profile_name(profile);
        Ok(config.into_builder().credentials_provider(SharedCredentialsProvider::new(own.build())).build())
    }

    pub(crate) async fn signer_for(self, endpoint: &Url) -> Result<Option<Signer>, Error> {
        if !self.needs_signing(endpoint) {
            return Ok(None);
        }
        let region = match (self.region, region_in(endpoint)) {
            (Some(asked), Some(actual)) if asked != actual => {
                return Err(Error::WrongRegion { asked: asked.to_owned(), actual: actual.to_owned() });
            }
            (asked, actual) => asked.or(actual),
        };
        Signer::new(&AwsOptions { region, ..self }.load().await?, "execute-api").map(Some)
    }

    /// Plain HTTP is local mode or an emulator. Signing for it must neither search for credentials
    /// unasked nor send a session token across a network unasked.
    fn needs_signing(self, endpoint: &Url) -> bool {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        let has_keys = is_set("AWS_ACCESS_KEY_ID") && is_set("AWS_SECRET_ACCESS_KEY")
            || is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI")
            || is_set("AWS_WEB_IDENTITY_TOKEN_FILE");
        let has_region = is_set("AWS_REGION") || is_set("AWS_DEFAULT_REGION");
        endpoint.scheme() == "https"
            || self.profile.is_some()
            || self.region.is_some()
            || has_keys && has_region && is_loopback(endpoint)
    }
}

/// The URL may end in a stage, as a private API's does.
pub fn parse_endpoint(endpoint: &str) -> Result<Url, Error> {
    let url = Url::parse(endpoint.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::BadEndpoint(clip(endpoint, 200)))
}

pub fn is_loopback(endpoint: &Url) -> bool {
    web::is_loopback(endpoint.host_str().unwrap_or_default())
}

/// An HTTP client for signed requests to `endpoint`. It honours `HTTPS_PROXY` and `NO_PROXY`.
pub fn http_client(endpoint: &Url) -> ClientBuilder {
    // Following a redirect would hand the session token to another host.
    let mut http = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(Duration::from_secs(5));
    if is_loopback(endpoint) {
        http = http.no_proxy();
    }
    // Emulators hand out such names. RFC 6761 makes them loopback, but not every resolver knows.
    if let Some(domain) = endpoint.domain().filter(|domain| domain.ends_with(".localhost")) {
        http = http.resolve(domain, (Ipv4Addr::LOCALHOST, 0).into());
    }
    if endpoint.scheme() == "http" {
        // Plain HTTP must work on a machine without CA certificates.
        http = http.tls_certs_only([]);
    }
    http
}

/// Public, private and VPC endpoint names all have `.execute-api.REGION.`.
fn region_in(endpoint: &Url) -> Option<&str> {
    match endpoint.host_str()?.split('.').collect::<Vec<_>>()[..] {
        [_, "execute-api", region, "amazonaws" | "vpce", ..] => Some(region),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_api_name_gives_its_region() {
        for (url, region) in [
            ("https://abc.execute-api.us-west-2.amazonaws.com", Some("us-west-2")),
            ("https://abc-vpce-0123.execute-api.cn-north-1.amazonaws.com.cn/live", Some("cn-north-1")),
            ("https://vpce-0123-x.execute-api.eu-west-1.vpce.amazonaws.com/live", Some("eu-west-1")),
            ("http://abc.execute-api.localhost:4566", None),
        ] {
            assert_eq!(region_in(&parse_endpoint(url).unwrap()), region);
        }
    }
}
