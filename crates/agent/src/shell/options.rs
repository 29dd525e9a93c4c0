//! The command line.

use std::{
    net::SocketAddr,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use clap::{Parser, builder::NonEmptyStringValueParser};
use rollcall_process::input;
use rollcall_recovery::{Levels, Patience, Policy, Pools};

use crate::replica::Config;

/// As much as a ConfigMap holds.
const MAX_POOLS_MIB: u64 = 1;

/// Acts on Rollcall's answers in a Kubernetes cluster. By default it only writes Events and metrics.
#[derive(Debug, Clone, Parser)]
#[command(name = "rollcall-agent", version, max_term_width = 100)]
#[expect(clippy::struct_excessive_bools, reason = "they are switches")]
pub struct Options {
    /// The stack's Endpoint output
    #[arg(long, env = "ROLLCALL_ENDPOINT", value_name = "URL")]
    #[arg(required = false, required_unless_present = "clean_up", default_value_if("clean_up", "true", "none"))]
    pub endpoint: String,
    /// The cluster's name, as in its instances' tags
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    #[arg(required = false, required_unless_present = "clean_up", default_value_if("clean_up", "true", "none"))]
    pub cluster: String,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// Tell Cluster Autoscaler which Nodes are leaving
    #[arg(long)]
    pub autoscaler: bool,
    /// The name of Cluster Autoscaler's status config map
    #[arg(long, default_value = "cluster-autoscaler-status", value_name = "NAME")]
    pub autoscaler_config_map: String,
    /// Its namespace
    #[arg(long, default_value = "kube-system", value_name = "NAME")]
    pub autoscaler_namespace: String,
    /// Free a dead Node's pods and volumes, and delete it
    #[arg(long)]
    pub fence: bool,
    /// Also fence a Node, not Ready for an hour, whose instance no sweep has ever listed
    #[arg(long, requires = "fence")]
    pub fence_unlisted: bool,
    /// Also free a stopped machine's pods and volumes, and keep its Node
    #[arg(long, requires = "fence")]
    pub fence_stopped: bool,
    /// Ask the stack to repair a hung machine
    #[arg(long, requires = "fence")]
    pub repair: bool,
    /// How long after its last heartbeat, if no status check has failed
    #[arg(long, default_value = "3m", value_name = "DURATION")]
    pub repair_after: Patience,
    /// The same once a status check has failed [default: a third of that, and at least 1m]
    #[arg(long, value_name = "DURATION")]
    pub repair_after_failed_check: Option<Patience>,
    /// A list of pools in YAML or JSON, each with its own rules for repair
    #[arg(long, value_name = "FILE")]
    pub repair_pools: Option<PathBuf>,
    /// How many Nodes all replicas together may be tainting and emptying
    #[arg(long, default_value = "10", value_name = "N")]
    pub max_fencing: NonZeroUsize,
    /// Take whatever each level that is not switched on has put on Nodes off them, and exit
    #[arg(long)]
    pub clean_up: bool,
}

impl Options {
    pub(super) fn levels(&self) -> Levels {
        let Self { autoscaler, fence, fence_unlisted, fence_stopped, repair, .. } = *self;
        Levels { autoscaler, fence, fence_unlisted, fence_stopped, repair }
    }

    pub(super) fn config(&self) -> Result<Config> {
        let text = self.repair_pools.as_deref().map(Self::read_pools).transpose()?;
        let policy = self.policy(text.as_deref());
        Ok(Config {
            cluster: self.cluster.clone(),
            policy: policy
                .with_context(|| format!("cannot use {}", self.repair_pools.clone().unwrap_or_default().display()))?,
            autoscaler_namespace: self.autoscaler_namespace.clone(),
        })
    }

    pub fn read_pools(path: &Path) -> Result<String> {
        input::read_file(path, MAX_POOLS_MIB)
    }

    /// `pools` is the text of `--repair-pools`, in YAML or JSON.
    pub fn policy(&self, pools: Option<&str>) -> Result<Policy> {
        // Only `true` and `false` are booleans, so that a pool may be named `on` or `y`.
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let list = serde_saphyr::from_str_with_options(pools.unwrap_or("[]"), options)?;
        let pools = Pools::new(self.repair_after.0, self.repair_after_failed_check.map(|wait| wait.0), &list);
        Ok(Policy {
            levels: self.levels(),
            max_fencing: self.max_fencing.get(),
            pools: pools.map_err(|mistake| anyhow!(mistake))?,
        })
    }
}
