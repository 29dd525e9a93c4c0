//! The watches that feed a replica.

use std::{fmt::Debug, time::Duration};

use futures::{
    StreamExt,
    stream::{self, LocalBoxStream, SelectAll},
};
use k8s_openapi::api::{core::v1::Event, storage::v1::VolumeAttachment};
use kube::{Api, Client, runtime::watcher};
use rollcall_core::text::error_chain;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use super::{
    Options, claims,
    claims::ClaimResource,
    kubernetes::{PAGE_SIZE, failure},
    nodes::NodeResource,
    removals, volumes,
};
use crate::replica::{Failure, Input, WATCH_LENGTH, Watched};

const RETRY: Duration = Duration::from_secs(2);

/// Most clusters have no NodeClaims, and never will.
const RETRY_OPTIONAL: Duration = Duration::from_mins(1);

/// A watch that is not wanted needs no permission.
pub(super) fn all(client: &Client, options: &Options) -> SelectAll<LocalBoxStream<'static, Input>> {
    let seconds = Duration::from(WATCH_LENGTH).as_secs().try_into().unwrap_or(u32::MAX);
    let all = watcher::Config::default().page_size(PAGE_SIZE).timeout(seconds);
    let nodes = watch(Api::<NodeResource>::all(client.clone()), all.clone(), RETRY, |node| Box::new(node.into()));
    let claims = watch(Api::<ClaimResource>::all(client.clone()), all.clone(), RETRY_OPTIONAL, claims::claim);
    let mut watches = vec![nodes.map(Input::Nodes).boxed_local(), claims.map(Input::Claims).boxed_local()];
    if options.fence {
        let attachments = watch(Api::<VolumeAttachment>::all(client.clone()), all.clone(), RETRY, volumes::attachment);
        watches.push(attachments.map(Input::Attachments).boxed_local());
    }
    if options.autoscaler {
        let events = Api::<Event>::namespaced(client.clone(), &options.autoscaler_namespace);
        let on_map =
            all.fields(&format!("involvedObject.kind=ConfigMap,involvedObject.name={}", options.autoscaler_config_map));
        watches
            .push(watch(events, on_map, RETRY, |event| removals::removal(&event)).map(Input::Removals).boxed_local());
    }
    stream::select_all(watches)
}

/// Lists, then watches. After an error it lists again, because a watcher that resumes does not say so.
fn watch<K, T: 'static>(
    api: Api<K>,
    config: watcher::Config,
    pause: Duration,
    convert: fn(K) -> T,
) -> LocalBoxStream<'static, Watched<T>>
where
    K: kube::Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let begin = move || watcher(api.clone(), config.clone()).boxed();
    let changes = stream::unfold((begin(), begin, Duration::ZERO), move |(mut events, begin, wait)| async move {
        if !wait.is_zero() {
            sleep(wait).await;
        }
        let change = match events.next().await? {
            Ok(watcher::Event::Init) => Watched::ListingBegan,
            Ok(watcher::Event::InitApply(object)) => Watched::Listed(convert(object)),
            Ok(watcher::Event::InitDone) => Watched::ListingEnded,
            Ok(watcher::Event::Apply(object)) => Watched::Changed(convert(object)),
            Ok(watcher::Event::Delete(object)) => Watched::Deleted(convert(object)),
            // Its place in the history has expired, which is routine, and it lists again by itself.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => Watched::ListingBegan,
            Err(error) => return Some((Watched::Broke(cause(&error)), (begin(), begin, pause))),
        };
        Some((change, (events, begin, Duration::ZERO)))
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
