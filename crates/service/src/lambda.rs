//! Starting up inside Lambda, from the environment that `template.yaml` provides.

use std::{env, time::Duration};

use aws_config::{BehaviorVersion, SdkConfig, environment::EnvironmentVariableCredentialsProvider};
use rollcall_core::{Home, Settings, repair::Policy};
use rollcall_table::{Clock, Table};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{Service, herald::Herald, metrics::Metrics};

pub struct Function {
    pub service: Service,
    pub aws: SdkConfig,
    pub home: Home,
}

impl Function {
    /// Sets up logging and clients. A bad setting is logged by name, and ends the process.
    pub async fn start() -> Self {
        init_logging();
        Self::from_env().await.unwrap_or_else(|problem| {
            tracing::error!(problem, "cannot start");
            std::process::exit(2)
        })
    }

    async fn from_env() -> Result<Self, String> {
        let required = |name| env::var(name).map_err(|error| format!("{name}: {error}"));
        let settings = settings_from_env(|_| None)?;
        for warning in settings.warnings() {
            tracing::warn!(warning, "a setting is unsafe");
        }
        let home = Home { account: Some(required("ACCOUNT_ID")?), region: Some(required("AWS_REGION")?) };
        // Lambda always passes credentials this way, and the full chain would only slow a cold start.
        let aws = aws_config::defaults(BehaviorVersion::latest())
            .credentials_provider(EnvironmentVariableCredentialsProvider::new())
            .load()
            .await;
        let table = Table::new((&aws).into(), &required("TABLE_NAME")?, Clock::system());
        let metrics = Metrics::new(required("STACK_NAME")?, |line| println!("{line}"));
        let herald = Some(Herald::new(&aws, from_env("ALARM_TOPIC_ARN").filter(|arn| !arn.is_empty())));
        Ok(Self { service: Service { table, settings, metrics, herald }, aws, home })
    }
}

/// Reads the settings from the environment, except those that `overrides` gives.
pub fn settings_from_env(overrides: impl Fn(&str) -> Option<String>) -> Result<Settings, String> {
    Settings::read(|name| overrides(name).or_else(|| from_env(name))).map_err(|error| error.to_string())
}

pub fn repair_policy_from_env() -> Result<Policy, String> {
    Policy::read(from_env).map_err(|error| error.to_string())
}

fn from_env(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// The time until an invocation's deadline, given in milliseconds since the epoch.
pub fn time_left(deadline: u64) -> Duration {
    Duration::from_millis(deadline.saturating_sub(Clock::system().now().millis().unsigned_abs()))
}

/// Rollcall's own messages from `level` up, and its libraries' warnings.
pub fn log_filter(level: Level) -> Targets {
    Targets::new().with_default(Level::WARN).with_target("rollcall", level)
}

fn init_logging() {
    let level = env::var("AWS_LAMBDA_LOG_LEVEL").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    tracing_subscriber::registry().with(json).with(log_filter(level)).init();
}
