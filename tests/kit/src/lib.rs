//! Loopback stand-ins for AWS. Each speaks the wire protocol, so the real SDK and the real
//! binaries run against them unchanged.

pub mod audience;
pub mod events;
pub mod fleet;
pub mod lambda;
pub mod proxy;
mod server;
mod world;

pub use server::{Server, http_client};
pub use world::{START, World, home};

pub const ACCOUNT: &str = "111122223333";
pub const REGION: &str = "us-west-2";

/// The ID of test instance number `n`.
pub fn id(n: usize) -> String {
    format!("i-{n:017x}")
}

/// A command with nothing in its environment that could lead it to a real account.
pub fn isolated(program: impl AsRef<std::ffi::OsStr>) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(program);
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").env("HOME", "/nonexistent").kill_on_drop(true);
    command
}

/// Dummy keys, a region, and `endpoint` for every service.
pub fn aws_environment(endpoint: &str) -> [(&str, &str); 4] {
    [
        ("AWS_ACCESS_KEY_ID", "testing"),
        ("AWS_SECRET_ACCESS_KEY", "testing"),
        ("AWS_REGION", REGION),
        ("AWS_ENDPOINT_URL", endpoint),
    ]
}
