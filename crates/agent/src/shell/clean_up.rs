//! `--clean-up`: taking the agent's imprint off every Node, when no replica may be left to.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use kube::{Api, api::ListParams};
use rollcall_recovery::{Call, Deed, Failure, Levels, Node, Room};
use tokio::time::{Instant, sleep};

use super::{
    api::{failure, list},
    kubernetes::Kubernetes,
    nodes::NodeResource,
};
use crate::replica::KubernetesRequest;

/// A replica that is still stopping can make one more patch.
const STAY_CLEAN: Duration = Duration::from_secs(5);
const GIVE_UP_AFTER: Duration = Duration::from_mins(2);
const PAUSE: Duration = Duration::from_secs(1);
const CONCURRENT_PATCHES: usize = 8;

/// Leaves what belongs to `levels`.
pub(super) async fn run(levels: Levels) -> Result<()> {
    let kubernetes = Kubernetes::connect().await.context("found no cluster to work on")?;
    let started = Instant::now();
    let mut unclean_at = started;
    loop {
        let began = Instant::now();
        match clean_once(&kubernetes, levels).await {
            Ok(0) if began - unclean_at >= STAY_CLEAN => return Ok(()),
            Ok(0) => {}
            Err(Failure::Refused(cause)) => bail!("cannot clean the Nodes: {cause}"),
            Err(cause) if started.elapsed() >= GIVE_UP_AFTER => bail!("cannot clean the Nodes: {cause}"),
            Ok(_) if started.elapsed() >= GIVE_UP_AFTER => {
                bail!("the agent's imprint keeps coming back; stop the agent first")
            }
            Ok(_) | Err(_) => unclean_at = Instant::now(),
        }
        sleep(PAUSE).await;
    }
}

/// Returns how many Nodes had something to take off. One that fails does not keep the others waiting.
async fn clean_once(kubernetes: &Kubernetes, levels: Levels) -> Result<usize, Failure> {
    let is_unclean = |node: &Arc<Node>| node.imprint.allowed_by(levels) != node.imprint;
    let keep = |found: NodeResource| Some(found.node.into()).filter(is_unclean);
    let unclean = list(Api::all(kubernetes.0.clone()), ListParams::default(), keep).await.map_err(|it| failure(&it))?;
    let cleanings = stream::iter(unclean).map(|node| clean(kubernetes, node, levels));
    let outcomes: Vec<_> = cleanings.buffer_unordered(CONCURRENT_PATCHES).collect().await;
    outcomes.into_iter().map(|outcome| outcome.map(|()| 1)).sum()
}

async fn clean(kubernetes: &Kubernetes, node: Arc<Node>, levels: Levels) -> Result<(), Failure> {
    let (call, to) =
        (|call| kubernetes.carry(KubernetesRequest::About(Arc::clone(&node), call)), node.imprint.allowed_by(levels));
    // That makes a new version, so the rest waits for the next listing. If it fails, the kubelet can do it.
    if let (Room::Closed { capacity }, None) = (node.room, &to.fence)
        && call(Call::SetRoom(capacity)).await.is_ok()
    {
        return Ok(());
    }
    call(Call::Patch(Deed::TakeBack, to)).await?;
    tracing::info!(node = node.name(), "took the agent's imprint off");
    Ok(())
}
