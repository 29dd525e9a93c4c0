//! The command line.

use std::{net::SocketAddr, path::PathBuf, str::FromStr};

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use rollcall_core::{Span, State, Time, api::MAX_PAUSE};
use rollcall_table::Clock;
use serde::Serialize;

/// Does this node still have an instance?
#[derive(Parser)]
#[command(name = "rollcall", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub choice: Choice,
    /// Print JSON instead of tables
    #[arg(long, global = true, help_heading = None)]
    pub json: bool,
}

impl Cli {
    /// [`Choice`]'s flags may stand before and after the subcommand. Were they global, clap would drop the former.
    pub fn grammar() -> clap::Command {
        Self::command().mut_subcommands(Choice::augment_args)
    }

    /// Reads the process's arguments, or exits with the usage.
    pub fn read() -> Self {
        let matches = Self::grammar().get_matches();
        let read = || {
            let mut cli = Self::from_arg_matches(&matches)?;
            let later = matches.subcommand().map(|(_, matches)| Choice::from_arg_matches(matches));
            later.transpose()?.into_iter().for_each(|later| cli.choice.append(later));
            Ok(cli)
        };
        read().unwrap_or_else(|error: clap::Error| error.exit())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Which Rollcall to ask")]
pub struct Choice {
    #[command(flatten)]
    pub names: Names,
    /// Ask every target in this file, each a line of the flags above
    #[arg(long, value_name = "FILE")]
    pub targets: Vec<PathBuf>,
    /// How long each target may take [default with several: 1m]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Span>,
}

#[derive(Default, Args)]
pub struct Names {
    /// The API's URL; may be repeated [default: `ROLLCALL_ENDPOINT`, or local mode at 127.0.0.1:7070]
    #[arg(long, value_name = "URL")]
    pub endpoint: Vec<String>,
    /// Take the URL from this CloudFormation stack instead, in each profile and region
    #[arg(long, value_name = "NAME")]
    pub stack: Vec<String>,
    /// The AWS profile to use; may be repeated
    #[arg(long, value_name = "NAME")]
    pub profile: Vec<String>,
    /// The AWS region to use; may be repeated
    #[arg(long, value_name = "NAME")]
    pub region: Vec<String>,
}

impl Choice {
    fn append(&mut self, Self { names, targets, timeout }: Self) {
        self.names.endpoint.extend(names.endpoint);
        self.names.stack.extend(names.stack);
        self.names.profile.extend(names.profile);
        self.names.region.extend(names.region);
        self.targets.extend(targets);
        self.timeout = timeout.or(self.timeout);
    }
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Ask(Question),
    /// Check a deployment from end to end. This changes nothing
    #[command(after_help = "Exits 1 if anything needs attention.")]
    Doctor {
        /// Also check this cluster's name, and its marks, notes and repairs
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
    },
    /// Say for every Node what would happen if it hung now. This changes nothing
    #[command(after_help = "It reads the cluster through the kubeconfig. No dry run can see termination protection.")]
    Rehearse {
        /// The cluster's name
        #[arg(long, value_name = "NAME")]
        cluster: String,
        /// Try this list of pools instead of the installed agent's
        #[arg(long, value_name = "FILE")]
        pools: Option<PathBuf>,
    },
    /// Give an EKS cluster's agent the stack's role, and print the chart's values
    #[command(after_help = "The stack is the one named rollcall, unless you pass --stack.")]
    Connect {
        /// The EKS cluster's name. The kubeconfig must point at it
        cluster: String,
    },
    /// Find the stacks in the given profiles and regions, and write a file for --targets
    Discover {
        /// Where to write it [default: standard output]
        file: Option<PathBuf>,
    },
    /// Run Rollcall on this machine, with an embedded table
    #[command(after_help = "Other settings, such as ABSENCE_GRACE, are read from the environment.")]
    Local(Local),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// The commands that call the API.
#[derive(Subcommand)]
pub enum Question {
    /// Say whether instances count as capacity, and whether they exist
    #[command(after_help = "Exits 0 if every has_instance is true, 1 if any is false, else 3 if any is unknown.")]
    Has {
        /// Instance IDs, provider IDs or instance ARNs
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// List instances
    Ls(Filters),
    /// List the Nodes that are being recovered, and those that were
    Recoveries(Recoveries),
    /// Refuse a cluster's repairs for a time. Fencing goes on
    #[command(after_help = "Exits 1 if no stack's RepairClusters names the cluster.")]
    Pause {
        /// The cluster's name
        #[arg(long, value_name = "NAME")]
        cluster: String,
        /// How long, such as 2h; at most 30d
        #[arg(long = "for", value_name = "DURATION", value_parser = pause_length)]
        length: Span,
        /// Why, for whoever runs `status`
        #[arg(long, default_value = "", hide_default_value = true, value_name = "TEXT")]
        reason: String,
    },
    /// End a cluster's pause
    Resume {
        /// The cluster's name
        #[arg(long, value_name = "NAME")]
        cluster: String,
    },
    /// Show what happened to an instance and to its Node's pods
    Why {
        /// An instance ID, a provider ID, an instance ARN, a node name or an address
        id: String,
        /// Print the console output that was saved before its repair instead
        #[arg(long)]
        console: bool,
    },
    /// Count the instances that went, and show when
    Losses {
        /// How far back to look: a duration such as 12h, or an RFC 3339 time
        #[arg(long, default_value = "24h", value_name = "WHEN")]
        since: Since,
        /// Leave out what went at or after this
        #[arg(long, value_name = "WHEN")]
        until: Option<Since>,
        /// Only this cluster's
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
        /// What to count by
        #[arg(long, default_value = "cause", ignore_case = true)]
        by: Dimension,
    },
    /// Print answers as they change
    Watch {
        /// Only this cluster's instances, and those whose cluster is not known yet
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
        /// How often to poll
        #[arg(long, default_value = "1s", value_name = "DURATION")]
        interval: Span,
    },
    /// Record that instances are being terminated. This terminates nothing
    Mark {
        /// Instance IDs, provider IDs or instance ARNs
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// Who is marking, for the history [default: $USER]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
        /// Leave other clusters' instances unmarked
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
    },
    /// Find the Nodes and NodeClaims whose instance is gone, and explain those that are not Ready. This changes nothing
    #[command(after_help = "Exits 1 if it finds a ghost or a suspect, else 3 if it knows none of the Nodes.")]
    Ghosts {
        /// kubectl's JSON or YAML, up to 256 MiB [default: a pipe, or else the cluster of the kubeconfig]
        file: Option<PathBuf>,
        /// Also list this cluster's running and pending instances that have no Node
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
    },
    /// Select from the cached subnets; with no selector, list them all
    Subnets(Selection),
    /// Select from the cached security groups; with no selector, list them all
    SecurityGroups {
        #[command(flatten)]
        selection: Selection,
        /// Select by name; * and ? are wildcards
        #[arg(long = "name", value_name = "NAME")]
        names: Vec<String>,
    },
    /// Say how far the table can be trusted
    Status,
}

#[derive(Args)]
pub struct Recoveries {
    /// Only this cluster's
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// Leave out those that ended before then: a duration such as 12h, or an RFC 3339 time
    #[arg(long, value_name = "WHEN")]
    pub since: Option<Since>,
    /// Only those that have not ended
    #[arg(long)]
    pub open: bool,
    /// Go on printing them as they change
    #[arg(long)]
    pub watch: bool,
}

fn pause_length(text: &str) -> Result<Span, String> {
    let length = text.parse::<Span>().map_err(|error| error.to_string())?;
    let is_allowed = (Span::seconds(1)..=MAX_PAUSE).contains(&length);
    is_allowed.then_some(length).ok_or_else(|| format!("a pause lasts from 1s to {MAX_PAUSE}"))
}

#[derive(Args)]
pub struct Filters {
    /// Only this cluster's
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// Only this Auto Scaling group's
    #[arg(long, value_name = "NAME")]
    pub group: Option<String>,
    /// Only those in this zone, by its name or ID
    #[arg(long)]
    pub zone: Option<String>,
    /// Only those in this EC2 state
    #[arg(long, value_parser = State::KNOWN, ignore_case = true)]
    pub state: Option<String>,
    /// Include instances that are gone
    #[arg(long)]
    pub gone: bool,
    /// Only instances that went since then: a duration such as 12h, or an RFC 3339 time
    #[arg(long, value_name = "WHEN")]
    pub since: Option<Since>,
    /// Only instances that went before then
    #[arg(long, value_name = "WHEN")]
    pub until: Option<Since>,
}

#[derive(Clone, Copy)]
pub enum Since {
    Time(Time),
    Ago(Span),
}

impl Since {
    pub fn time(self) -> Time {
        match self {
            Self::Time(time) => time,
            Self::Ago(span) => (Clock::system().now() - span).whole_seconds(),
        }
    }
}

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let since = text.trim().parse().map(Self::Time).or_else(|_| text.parse().map(Self::Ago));
        since.map_err(|_| "give a duration such as 12h, or a time with its zone, such as 2026-06-09T17:00:00Z")
    }
}

#[derive(Debug, Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    Cause,
    Zone,
    Type,
    Pool,
    Cluster,
    Account,
    Region,
}

#[derive(Args)]
pub struct Selection {
    /// Select by ID
    #[arg(long = "id", value_name = "ID")]
    pub ids: Vec<String>,
    /// Select what has all of these tags; * and ? are wildcards in values
    #[arg(long = "tag", value_name = "KEY[=VALUE]")]
    pub tags: Vec<String>,
}

#[derive(Args)]
pub struct Local {
    /// Where to serve the API, unsigned
    #[arg(long, default_value = "127.0.0.1:7070", value_name = "ADDRESS", value_parser = socket_address)]
    pub listen: SocketAddr,
    /// Keep the table in this file instead of in memory
    #[arg(long, value_name = "FILE")]
    pub data: Option<String>,
    /// First ingest the events in this file or folder, up to 64 MiB a file
    #[arg(long, value_name = "PATH")]
    pub replay: Option<PathBuf>,
    /// Sweep the account that the standard AWS configuration names. It is read-only unless `REPAIR_CLUSTERS` is set
    #[arg(long)]
    pub aws: bool,
    /// Sweep only on POST /local/reconcile
    #[arg(long)]
    pub no_schedule: bool,
    /// Overrides `SUBNET_REFRESH_INTERVAL`: at least 1m, or off
    #[arg(long, value_name = "DURATION")]
    pub subnet_refresh_interval: Option<String>,
    /// Overrides `SECURITY_GROUP_REFRESH_INTERVAL`: at least 1m, or off
    #[arg(long, value_name = "DURATION")]
    pub security_group_refresh_interval: Option<String>,
}

fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replacen("localhost:", "127.0.0.1:", 1)
        .parse()
        .map_err(|_| "give an IP address and a port, as in 127.0.0.1:7070")
}
