//! What every call to the API server shares: its pages, its errors and its dates.

use std::fmt::Debug;

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube::{Api, api::ListParams};
use rollcall_core::{
    Time,
    text::{clip, error_chain},
};
use rollcall_recovery::Failure;
use serde::de::DeserializeOwned;

/// A page of full objects is the most memory that the agent ever needs.
pub(super) const PAGE_SIZE: u32 = 200;

/// Visits each object of a listing, read a page at a time.
pub(super) async fn for_each<K: Clone + DeserializeOwned + Debug>(
    api: Api<K>,
    which: ListParams,
    mut visit: impl FnMut(K),
) -> kube::Result<()> {
    let mut page = which.limit(PAGE_SIZE);
    loop {
        let listed = api.list(&page).await?;
        listed.items.into_iter().for_each(&mut visit);
        let Some(token) = listed.metadata.continue_.filter(|token| !token.is_empty()) else { return Ok(()) };
        page = page.continue_token(&token);
    }
}

/// What `keep` makes of each.
pub(super) async fn list<K: Clone + DeserializeOwned + Debug, T>(
    api: Api<K>,
    which: ListParams,
    mut keep: impl FnMut(K) -> Option<T>,
) -> kube::Result<Vec<T>> {
    let mut kept = Vec::new();
    for_each(api, which, |object| kept.extend(keep(object))).await?;
    Ok(kept)
}

pub(super) fn failure(error: &kube::Error) -> Failure {
    let kube::Error::Api(status) = error else { return Failure::Transient(clip(&error_chain(error), 500)) };
    let cause = clip(&format!("{} ({})", status.message, status.code), 500);
    match status.code {
        404 | 409 => Failure::Overtaken,
        401 | 408 | 410 | 429 | 500.. => Failure::Transient(cause),
        _ => Failure::Refused(cause),
    }
}

pub(super) fn time(time: &meta::Time) -> Time {
    Time::from_millis(time.0.as_millisecond())
}
