//! The scripted account as a program. It prints its address, and serves until it is killed.
//!
//! `POST /script` changes the account, `GET /calls` counts the actions that have been called, and
//! `GET /terminations` lists the instances that it was told to terminate, and `GET /reboots` those to reboot.

use rollcall_testkit::fleet::ScriptedFleet;

#[tokio::main]
async fn main() {
    let fleet = ScriptedFleet::start().await;
    println!("listening on {}", fleet.url());
    std::future::pending::<()>().await;
}
