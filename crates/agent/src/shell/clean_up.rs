//! `--clean-up`: taking the agent's marks off every Node, when no replica may be left to.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use kube::{Api, api::ListParams};
use tokio::time::{Instant, sleep};

use super::{
    kubernetes::{Kubernetes, PAGE_SIZE, failure},
    nodes::NodeResource,
};
use crate::replica::{Failure, KubernetesRequest, Levels, NodeView, Room};

/// A replica that is still stopping can make one more mark.
const STAY_CLEAN: Duration = Duration::from_secs(5);
const GIVE_UP_AFTER: Duration = Duration::from_mins(2);
const PAUSE: Duration = Duration::from_secs(1);
const CONCURRENT_PATCHES: usize = 8;

/// Leaves the marks of `levels`.
pub(super) async fn run(levels: Levels) -> Result<()> {
    let kubernetes = Kubernetes::connect().await.context("found no cluster to work on")?;
    let started = Instant::now();
    let mut marked_at = started;
    loop {
        let began = Instant::now();
        match clean_once(&kubernetes, levels).await {
            Ok(0) if began - marked_at >= STAY_CLEAN => return Ok(()),
            Ok(0) => {}
            Err(Failure::Refused(cause)) => bail!("cannot clean the Nodes: {cause}"),
            Err(cause) if started.elapsed() >= GIVE_UP_AFTER => bail!("cannot clean the Nodes: {cause}"),
            Ok(_) if started.elapsed() >= GIVE_UP_AFTER => bail!("the marks keep coming back; stop the agent first"),
            Ok(_) | Err(_) => marked_at = Instant::now(),
        }
        sleep(PAUSE).await;
    }
}

/// Returns how many Nodes had marks to take off. One that fails does not keep the others waiting.
async fn clean_once(kubernetes: &Kubernetes, levels: Levels) -> Result<usize, Failure> {
    let nodes = Api::<NodeResource>::all(kubernetes.client().clone());
    let (mut marked, mut page) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
    loop {
        let listed = nodes.list(&page).await.map_err(|error| failure(&error))?;
        let views = listed.items.into_iter().map(NodeView::from);
        marked.extend(views.filter(|view| view.object.marks.allowed_by(levels) != view.object.marks));
        let Some(token) = listed.metadata.continue_.filter(|token| !token.is_empty()) else { break };
        page = page.continue_token(&token);
    }
    let cleanings = stream::iter(marked).map(|view| clean(kubernetes, view, levels));
    let outcomes: Vec<_> = cleanings.buffer_unordered(CONCURRENT_PATCHES).collect().await;
    outcomes.into_iter().map(|outcome| outcome.map(|()| 1)).sum()
}

async fn clean(kubernetes: &Kubernetes, NodeView { machine, object }: NodeView, levels: Levels) -> Result<(), Failure> {
    let (node, to) = (machine.name, object.marks.allowed_by(levels));
    if let (Room::Closed { capacity }, None) = (object.room, &to.fence) {
        let opening =
            KubernetesRequest::SetAllocatablePods { node: node.clone(), uid: object.uid.clone(), pods: capacity };
        // That makes a new version, so the marks wait for the next listing. If it fails, the kubelet can do it.
        if kubernetes.carry(opening).await.is_ok() {
            return Ok(());
        }
    }
    kubernetes.carry(KubernetesRequest::Mark { node: node.clone(), from: Box::new(object), to }).await?;
    tracing::info!(node, "took the agent's marks off");
    Ok(())
}
