//! What every call to the API server shares: its pages, its errors and its dates.

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use rollcall_core::{
    Time,
    text::{clip, error_chain},
};
use rollcall_recovery::Failure;

/// A page of full objects is the most memory that the agent ever needs.
pub(super) const PAGE_SIZE: u32 = 200;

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
