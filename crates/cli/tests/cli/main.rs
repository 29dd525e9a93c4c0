//! The built command, run as a user would run it.

mod files;
mod golden;
mod incidents;
mod local;
mod profiles;
mod recoveries;
mod remote;
mod silent;
mod stacks;

use std::{fmt::Write, process::Stdio};

use rollcall_core::{Span, network::SecurityGroup};
use rollcall_table::Clock;
use rollcall_testkit::{World, events, id, isolated};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

const NODES: &str = include_str!("fixtures/nodes.json");

/// The command with arguments that are separated by single spaces, run from the repository's root.
fn rollcall(arguments: &str) -> Command {
    let mut command = isolated(env!("CARGO_BIN_EXE_rollcall"));
    command.args(arguments.split(' ')).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn ask(world: &World, arguments: &str) -> Command {
    let mut command = rollcall(arguments);
    command.env("ROLLCALL_ENDPOINT", &world.api.url);
    command
}

/// Everything that a user would see: both streams, and the exit code.
async fn outcome(command: &mut Command, input: &[u8]) -> String {
    let mut child = command.spawn().unwrap();
    // A command that refuses its input need not read it all.
    drop(child.stdin.take().unwrap().write_all(input).await);
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let exit = output.status.code().map_or_else(|| output.status.to_string(), |code| code.to_string());
    format!("{}{}[exit {exit}]\n", text(output.stdout), text(output.stderr))
}

async fn transcript(world: &World, commands: &[&str]) -> String {
    let mut transcript = String::new();
    for arguments in commands {
        let outcome = outcome(&mut ask(world, arguments), NODES.as_bytes()).await;
        writeln!(transcript, "$ rollcall {}\n{outcome}", arguments.escape_debug()).unwrap();
    }
    transcript
}

fn stdout_lines(child: &mut Child) -> Lines<BufReader<ChildStdout>> {
    BufReader::new(child.stdout.take().unwrap()).lines()
}

/// Instance 0 is in service, 1 terminated, 2 warned, 3 in a warm pool, and 4 in a cluster with a hostile name.
async fn furnished_world() -> World {
    let world = World::new().await;
    {
        let mut account = world.account();
        account.launch(0..5);
        account.enrol(0, "InService");
        account.enrol(1, "InService");
        account.enrol(3, "Warmed:Running");
        account.instance(4).cluster = "日本\u{9b}2J\u{202e}".into();
        let subnet = |n: u8, tier| {
            json!({"id": format!("subnet-{n}"), "vpc_id": "vpc-1", "zone": "us-west-2a", "zone_id": "usw2-az2",
                "available_ips": 250, "map_public_ip": tier == "public", "tags": {"Name": format!("{tier}-a"), "tier": tier}})
        };
        account.subnets = serde_json::from_value(json!([subnet(1, "private"), subnet(2, "public")])).unwrap();
        account.security_groups = Vec::from(["nodes", "database"].map(|name| SecurityGroup {
            id: format!("sg-{}", name.len()),
            name: Some(name.to_owned()),
            vpc_id: Some("vpc-1".to_owned()),
            tags: [].into(),
        }));
    }
    world.sweep().await;
    world.advance(Span::seconds(5));
    world.mark(1).await;
    world.send(&events::terminate_hook(&id(1), events::EC2, world.now() + Span::seconds(1))).await;
    world.advance(Span::seconds(40));
    world.announce(1, "terminated").await;
    world.send(&events::warning(&id(2), "EC2 Spot Instance Interruption Warning", world.now())).await;
    world
}

/// How long instance 1 has been gone depends on today's date; this puts a fixed word in its place.
fn without_age(world: &World, text: &str) -> String {
    let days = Clock::system().now().since(world.now()).millis() / Span::hours(24).millis();
    let lines = text.lines().map(|line| match line.rsplit_once(' ') {
        Some((head, age)) if age.starts_with(&format!("{days}d")) => format!("{head} AGE\n"),
        _ => format!("{line}\n"),
    });
    lines.collect()
}
