//! Asking Rollcall about the kept queries, in the background, so that no request ever waits for it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use aws_config::SdkConfig;
use rollcall_client::{AwsOptions, Client, Error};
use rollcall_core::{Settings, Span, Uptime, text::error_chain};
use rollcall_process::Problems;
use tokio::time::{sleep, timeout};

use crate::{
    query::{Kind, Query},
    replies::Snapshot,
    selection::Selection,
    server::Proxy,
};

const TICK: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
const STATUS_INTERVAL: Span = Span::minutes(5);

/// No reply that is kept has more.
const MAX_RESOURCES: usize = 1000;

pub(crate) async fn keep_fresh(proxy: &Proxy, endpoint: &str, config: &SdkConfig) {
    // They are only logged. The proxy is ready whatever becomes of Rollcall, or Karpenter would not be.
    let problems = Problems::default();
    let mut account = None;
    loop {
        let Err(error) = Box::pin(follow(proxy, endpoint, config, &mut account, &problems)).await;
        proxy.replies().forget_snapshots();
        proxy.metrics.is_using_rollcall.set(0);
        let cause = error.downcast_ref::<Error>().map_or_else(|| format!("{error:#}"), Error::explained);
        problems.report("rollcall", Some(format!("passing every call on to EC2: {cause}")));
        sleep(PAUSE_AFTER_FAILURE).await;
    }
}

/// Runs until something fails. Whatever answers after that may be another stack, so it is checked afresh.
async fn follow(
    proxy: &Proxy,
    endpoint: &str,
    config: &SdkConfig,
    account: &mut Option<String>,
    problems: &Problems,
) -> Result<std::convert::Infallible> {
    let client = Client::connect(endpoint, AwsOptions::default()).await?.with_timeout(TIMEOUT);
    let account = match account {
        Some(account) => account,
        None => account.insert(own_account(proxy, config).await?),
    };
    loop {
        let status = client.status().await?;
        let region = config.region().map(ToString::to_string);
        let is_home = status.account.as_ref() == Some(account) && status.region == region;
        ensure!(
            is_home,
            "Rollcall is for {}, not account {account}, region {}",
            status.home(),
            region.unwrap_or_default()
        );
        proxy.metrics.is_using_rollcall.set(1);

        let (settings, checked_at) = (status.parsed_settings(), proxy.now());
        while proxy.now().since(checked_at) < STATUS_INTERVAL {
            let due = proxy.replies().due(proxy.now());
            for query in due {
                let snapshot = snapshot(&client, &query, &settings, proxy.now()).await?;
                proxy.replies().take_snapshot(&query, snapshot, proxy.now());
                problems.report("rollcall", None);
            }
            sleep(TICK).await;
        }
    }
}

/// Pod Identity and IRSA name the account with the credentials, which spares a private cluster a call to STS.
async fn own_account(proxy: &Proxy, config: &SdkConfig) -> Result<String> {
    if let Some(account) = proxy.ec2.account().await? {
        return Ok(account);
    }
    let identity = timeout(TIMEOUT, aws_sdk_sts::Client::new(config).get_caller_identity().send()).await;
    let identity = identity.context("STS did not say which account this is in time")?;
    let identity =
        identity.map_err(|error| anyhow!("STS did not say which account this is: {}", error_chain(&error)))?;
    identity.account.context("STS named no account")
}

async fn snapshot(
    client: &Client,
    query: &Query,
    settings: &Settings,
    sent_at: Uptime,
) -> Result<Option<Snapshot>, Error> {
    let selected = match query.kind {
        Kind::Subnets => client.subnets(&query.selector).await.map(|reply| {
            let selection = (reply.subnets.len() <= MAX_RESOURCES).then(|| Selection::of_subnets(reply.subnets));
            (selection, reply.stale, reply.refreshed_at, reply.answered_at, settings.subnet_refresh_interval)
        }),
        Kind::SecurityGroups => client.security_groups(&query.selector).await.map(|reply| {
            let groups = reply.security_groups;
            let selection = (groups.len() <= MAX_RESOURCES).then(|| Selection::of_security_groups(groups));
            (selection, reply.stale, reply.refreshed_at, reply.answered_at, settings.security_group_refresh_interval)
        }),
    };
    match selected {
        // The age is by Rollcall's own clock, so the two machines' clocks need not agree.
        Ok((Some(selection), false, refreshed_at, Some(answered_at), Some(interval))) => {
            Ok(Some(Snapshot { selection, taken_at: sent_at - answered_at.since(refreshed_at), interval }))
        }
        // A cache that is off, empty or stale, or a selector that is too wide, concerns this query only.
        Ok(_) | Err(Error::Problem(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
