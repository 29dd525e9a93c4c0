//! The watches that feed a replica.

use std::{fmt::Debug, time::Duration};

use futures::{
    StreamExt,
    future::OptionFuture,
    stream::{self, LocalBoxStream, SelectAll},
};
use k8s_openapi::api::{core::v1::Event, storage::v1::VolumeAttachment};
use kube::{
    Api, Client,
    runtime::watcher::{self, DefaultBackoff, watcher},
};
use rollcall_core::text::error_chain;
use rollcall_recovery::Failure;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use super::{
    api::{PAGE_SIZE, failure},
    node_claims::{NodeClaimResource, node_claim},
    nodes::NodeResource,
    options::Options,
    removals, volumes,
};
use crate::replica::{Input, WATCH_LENGTH, Watched};

/// A watch that is not wanted needs no permission.
pub(super) fn all(client: &Client, options: &Options) -> SelectAll<LocalBoxStream<'static, Input>> {
    let seconds = Duration::from(WATCH_LENGTH).as_secs().try_into().unwrap_or(u32::MAX);
    let all = watcher::Config::default().page_size(PAGE_SIZE).timeout(seconds);
    let nodes = watch(Api::<NodeResource>::all(client.clone()), all.clone(), |found| found.node);
    let claims = watch(Api::<NodeClaimResource>::all(client.clone()), all.clone(), node_claim);
    let mut watches = vec![nodes.map(Input::Nodes).boxed_local(), claims.map(Input::NodeClaims).boxed_local()];
    if options.fence {
        let attachments = watch(Api::<VolumeAttachment>::all(client.clone()), all.clone(), volumes::attachment);
        watches.push(attachments.map(Input::Attachments).boxed_local());
    }
    if options.autoscaler {
        let events = Api::<Event>::namespaced(client.clone(), &options.autoscaler_namespace);
        let on_map =
            all.fields(&format!("involvedObject.kind=ConfigMap,involvedObject.name={}", options.autoscaler_config_map));
        watches.push(watch(events, on_map, |event| removals::removal(&event)).map(Input::Removals).boxed_local());
    }
    stream::select_all(watches)
}

/// Lists, then watches. After an error it backs off and lists again: a watcher that resumes does not say that it
/// has caught up, and each new listing would reset the backoff that kube can wrap around one.
fn watch<K, T: 'static>(
    api: Api<K>,
    config: watcher::Config,
    convert: fn(K) -> T,
) -> LocalBoxStream<'static, Watched<T>>
where
    K: kube::Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let begin = move || watcher(api.clone(), config.clone()).boxed();
    let state = (begin(), begin, DefaultBackoff::default(), None);
    let changes = stream::unfold(state, move |(mut events, begin, mut backoff, pause)| async move {
        OptionFuture::from(pause.map(sleep)).await;
        let change = match events.next().await? {
            Ok(watcher::Event::Init) => Watched::ListingBegan,
            Ok(watcher::Event::InitApply(object)) => Watched::Listed(convert(object)),
            Ok(watcher::Event::InitDone) => Watched::ListingEnded,
            Ok(watcher::Event::Apply(object)) => Watched::Changed(convert(object)),
            Ok(watcher::Event::Delete(object)) => Watched::Deleted(convert(object)),
            // Its place in the history has expired, which is routine, and it lists again by itself.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => Watched::ListingBegan,
            Err(error) => {
                let pause = backoff.next();
                return Some((Watched::Broke(cause(&error)), (begin(), begin, backoff, pause)));
            }
        };
        Some((change, (events, begin, backoff, None)))
    });
    changes.boxed_local()
}

fn cause(error: &watcher::Error) -> Failure {
    use watcher::Error::{InitialListFailed, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => failure(error),
        error => Failure::Transient(error_chain(error)),
    }
}
