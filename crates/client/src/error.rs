//! Why a call failed, in terms that tell its caller what to do next.

use aws_credential_types::provider::error::CredentialsError;
use reqwest::{StatusCode, Url};
use rollcall_core::{api::Problem, text::clip};
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the endpoint {0:?} is not a URL that starts with http:// or https://")]
    BadEndpoint(String),
    #[error("the endpoint is in {actual}, not {asked}")]
    WrongRegion { asked: String, actual: String },
    #[error("no AWS region is set")]
    NoRegion,
    #[error("found no AWS credentials")]
    NoCredentials(#[source] CredentialsError),
    #[error("cannot prepare a request")]
    Request(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot reach {endpoint}: {cause}")]
    Unreachable { endpoint: Box<Url>, cause: String },
    /// Rollcall's own error reply.
    #[error("{}", .0.detail)]
    Problem(Problem),
    /// An error from whatever stands in front of Rollcall, or in its place.
    #[error("{route} got {}{message}", status.as_u16())]
    Refused { route: String, status: StatusCode, message: String, refusal: GatewayRefusal },
    #[error("{endpoint} did not reply as Rollcall does: {problem}")]
    NotRollcall { endpoint: Box<Url>, problem: String },
}

/// What API Gateway most likely meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GatewayRefusal {
    Unsigned,
    WrongRegion,
    Expired,
    /// An HTTP API gives no more than this for any failure of IAM.
    Forbidden,
    NoSuchApi,
    Throttled,
    Failing,
}

impl Error {
    pub(crate) fn request(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Request(error.into())
    }

    pub(crate) fn unreachable(endpoint: &Url, error: &reqwest::Error) -> Self {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |&error| error.source());
        Self::Unreachable { endpoint: endpoint.clone().into(), cause: causes.last().unwrap_or(error).to_string() }
    }

    pub(crate) fn from_reply(route: String, status: StatusCode, body: &[u8], was_signed: bool) -> Self {
        if let Ok(problem) = serde_json::from_slice(body) {
            return Self::Problem(Problem { status: status.as_u16(), ..problem });
        }
        let gateway: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = gateway["message"].as_str().or(gateway["Message"].as_str()).unwrap_or_default();
        let refusal = match status {
            StatusCode::FORBIDDEN if !was_signed => GatewayRefusal::Unsigned,
            StatusCode::FORBIDDEN if message.contains("region") => GatewayRefusal::WrongRegion,
            StatusCode::FORBIDDEN if message.contains("expired") => GatewayRefusal::Expired,
            StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED => GatewayRefusal::Forbidden,
            StatusCode::TOO_MANY_REQUESTS => GatewayRefusal::Throttled,
            status if status.is_server_error() => GatewayRefusal::Failing,
            _ => GatewayRefusal::NoSuchApi,
        };
        let message = if message.is_empty() { String::new() } else { format!(" {:?}", clip(message, 300)) };
        Self::Refused { route, status, message, refusal }
    }

    /// Might the same call succeed later, with nothing changed?
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. }
            | Self::Refused { refusal: GatewayRefusal::Throttled | GatewayRefusal::Failing, .. } => true,
            Self::Problem(problem) => problem.status >= 500,
            _ => false,
        }
    }

    pub fn is_cursor_expired(&self) -> bool {
        matches!(self, Self::Problem(problem) if problem.status == StatusCode::GONE)
    }

    /// What to do about it, in words that suit any program.
    pub fn advice(&self) -> Option<String> {
        Some(match self {
            Self::NoRegion => "set AWS_REGION".to_owned(),
            Self::NoCredentials(_) => "give the service account a role, with `rollcall connect` or IRSA, and then restart its pods: a pod that began without one never gets it".to_owned(),
            Self::Unreachable { .. } => "check the endpoint and your network".to_owned(),
            Self::NotRollcall { .. } | Self::Refused { refusal: GatewayRefusal::NoSuchApi, .. } => {
                "that is not Rollcall's API; use the stack's Endpoint output".to_owned()
            }
            Self::Refused { route, refusal, .. } => match refusal {
                GatewayRefusal::Unsigned => "the request was unsigned; use the stack's https:// endpoint".to_owned(),
                GatewayRefusal::WrongRegion => "set AWS_REGION to the stack's own region".to_owned(),
                GatewayRefusal::Expired => "renew the credentials, and check this machine's clock".to_owned(),
                GatewayRefusal::Throttled => {
                    "the API is throttling; try again, or raise the stack's ApiRateLimit".to_owned()
                }
                GatewayRefusal::Forbidden => format!(
                    "your credentials must be for the stack's account and region, and allow execute-api:Invoke on \
                     {route}. A private API also refuses callers outside its VPC endpoints, and a public one cannot \
                     be reached from a VPC whose execute-api endpoint has private DNS"
                ),
                GatewayRefusal::Failing | GatewayRefusal::NoSuchApi => {
                    "try again, and if it goes on see the query function's logs".to_owned()
                }
            },
            _ => return None,
        })
    }

    /// The error, its causes and the advice, on one line.
    pub fn explained(&self) -> String {
        let error = rollcall_core::text::error_chain(self);
        self.advice().map_or(error.clone(), |advice| format!("{error}; {advice}"))
    }
}
