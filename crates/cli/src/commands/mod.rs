//! One module for each command that calls the API.

mod answers;
mod connect;
mod discover;
mod doctor;
mod ghosts;
mod listing;
mod losses;
mod network;
mod pause;
mod recoveries;
mod rehearse;
mod silence;
mod stacks;
mod status;
mod timeline;
mod watch;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use rollcall_client::Client;
use rollcall_core::Span;

use crate::{
    args::{Choice, Cli, Command, Question},
    local, output,
};
use stacks::{Stacks, within};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Table,
    Json,
}

pub async fn run(cli: Cli) -> Result<ExitCode> {
    let format = if cli.json { Format::Json } else { Format::Table };
    match cli.command {
        Command::Ask(question) => return ask(&cli.choice, question, format).await,
        Command::Doctor { cluster } => {
            return doctor::run(&Stacks::new(&cli.choice)?, cluster.as_deref(), format).await;
        }
        Command::Rehearse { cluster, pools } => {
            ask_one(&cli.choice, async |client| rehearse::run(client, &cluster, pools.as_deref(), format).await)
                .await?;
        }
        Command::Connect { cluster } => {
            within(cli.choice.timeout, Box::pin(connect::run(cli.choice.only_target()?, &cluster, format))).await?;
        }
        Command::Discover { file } => discover::run(&cli.choice, file.as_deref()).await?,
        Command::Local(options) => local::run(options, &cli.choice.only_target()?).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::grammar(), "rollcall", &mut script);
            output::line(String::from_utf8(script)?.trim_end())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn ask(choice: &Choice, question: Question, format: Format) -> Result<ExitCode> {
    let all = || Stacks::new(choice);
    match question {
        Question::Has { ids } => return answers::has(&all()?, &ids, format).await,
        Question::Ghosts { file, cluster } => return ghosts::run(&all()?, file.as_deref(), cluster, format).await,
        Question::Ls(filters) => return answers::ls(&all()?, filters, format).await,
        Question::Recoveries(filters) => return recoveries::run(&all()?, filters, format).await,
        Question::Pause { cluster, length, reason } => {
            return pause::run(&all()?, &cluster, length, reason, format).await;
        }
        Question::Resume { cluster } => return pause::run(&all()?, &cluster, Span::ZERO, String::new(), format).await,
        Question::Why { id, console } => return why::run(&all()?, &id, console, format).await,
        Question::Losses { since, until, cluster, by } => {
            return losses::run(all()?, (since, until), cluster, by, format).await;
        }
        Question::Status => return status::run(&all()?, format).await,
        Question::Mark { ids, by, cluster } => {
            ask_one(choice, async |client| answers::mark(client, &ids, by, cluster.as_deref(), format).await).await?;
        }
        Question::Watch { cluster, interval } => watch::run(choice, cluster, interval, format).await?,
        Question::Subnets(selection) => {
            ask_one(choice, async |client| network::subnets(client, selection, format).await).await?;
        }
        Question::SecurityGroups { selection, names } => {
            ask_one(choice, async |client| network::security_groups(client, selection, names, format).await).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn ask_one(choice: &Choice, question: impl AsyncFnOnce(&Client) -> Result<()>) -> Result<()> {
    let target = choice.only_target()?;
    within(choice.timeout, Box::pin(async { question(&target.connect().await?.0).await })).await
}
