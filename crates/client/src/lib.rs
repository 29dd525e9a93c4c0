//! A client of Rollcall's HTTP API, shared by the command, the agent and the proxy.
//!
//! [`Client`] signs, retries and has a method for each route. It keeps any value that a later service adds.

mod endpoint;
mod error;
mod routes;
mod signer;
mod transport;

pub use endpoint::{AwsOptions, http_client, is_loopback, parse_endpoint};
pub use error::{Error, GatewayRefusal};
pub use reqwest::Url;
pub use signer::Signer;
pub use transport::Client;
