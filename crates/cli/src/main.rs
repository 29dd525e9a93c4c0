//! The `rollcall` command.

mod args;
mod commands;
mod kubernetes;
mod local;
mod output;
mod target;

use std::process::ExitCode;

#[tokio::main]
async fn main() -> ExitCode {
    Box::pin(commands::run(args::Cli::read())).await.unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::from(2)
    })
}
