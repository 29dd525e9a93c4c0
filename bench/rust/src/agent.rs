//! One agent's requests, as the real follower names them.

use rollcall_client::{Client, Follower, Next};
use rollcall_core::{InstanceId, Span};
use rollcall_testkit::{World, id};
use serde_json::json;

use crate::usage::Usage;

/// How long an instance takes to shut down, during which agents poll every 2 seconds and not every 10.
const SHUTDOWN_SECONDS: usize = 60;
/// An agent asks by ID once before it signs a leaving Node, and twice in a fence.
const ASKS_PER_LOSS: usize = 3;

pub struct Agent<'a> {
    world: &'a World,
    client: Client,
    follower: Follower,
    shutting_down_until: usize,
    pub usage: Usage,
}

fn instance(n: usize) -> InstanceId {
    id(n).parse().unwrap()
}

impl<'a> Agent<'a> {
    /// An agent that has been running for a while, so that its start is not charged.
    pub async fn settled(world: &'a World, cluster: &str, nodes: impl Iterator<Item = usize>) -> Self {
        let client = Client::new(world.api.url.parse().unwrap(), None).unwrap();
        let mut follower = Follower::new(Some(cluster.to_owned()));
        nodes.for_each(|n| follower.want(&instance(n)));
        let mut agent = Self { world, client, follower, shutting_down_until: 0, usage: Usage::default() };
        agent.catch_up().await;
        Self { usage: Usage::default(), ..agent }
    }

    pub async fn gain_node(&mut self, n: usize) {
        self.follower.want(&instance(n));
        self.catch_up().await;
    }

    pub async fn lose_node(&mut self, n: usize, second: usize) {
        self.shutting_down_until = second + SHUTDOWN_SECONDS;
        self.usage.charge(self.world, &self.world.mark(n).await);
        for _ in 0..ASKS_PER_LOSS {
            self.follower.ask_again(&instance(n));
            self.catch_up().await;
        }
    }

    pub async fn tick(&mut self, second: usize) {
        if second.is_multiple_of(if second < self.shutting_down_until { 2 } else { 10 }) {
            self.catch_up().await;
        }
        if second.is_multiple_of(300) {
            self.usage.charge(self.world, &json!(self.client.status().await.unwrap()));
        }
    }

    /// Makes one request, and any more that the follower cannot wait for.
    async fn catch_up(&mut self) {
        loop {
            match self.follower.next() {
                Next::Changes(query) => {
                    let reply = self.client.changes(&query).await.unwrap();
                    self.usage.charge(self.world, &json!(reply));
                    self.follower.take_changes(reply, Span::ZERO);
                }
                Next::Answers(ids) => {
                    let reply = self.client.answers(&ids).await.unwrap();
                    self.usage.charge(self.world, &json!(reply));
                    self.follower.take_answers(reply, Span::ZERO);
                }
            }
            if !self.follower.is_behind() {
                return;
            }
        }
    }
}
