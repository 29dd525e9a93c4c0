//! Reading a Node's Lease, and its age by the API server's own clock.

use k8s_openapi::{api::coordination::v1 as coordination, jiff::fmt::rfc2822};
use kube::{
    Client, Error, Resource,
    api::{GetParams, Request},
    core::Status,
};
use rollcall_core::{Span, Time};
use rollcall_recovery::Lease;

use super::api::time;
use crate::replica::LEASE_NAMESPACE;

/// Both dates drop their fractions of a second.
const ROUNDING: Span = Span::seconds(1);

/// kube's typed calls drop the reply's headers, and so its date.
pub(super) async fn read(client: &Client, node: &str) -> kube::Result<Option<Lease>> {
    let request =
        Request::new(coordination::Lease::url_path(&(), Some(LEASE_NAMESPACE))).get(node, &GetParams::default());
    let (head, body) = client.send(request.map_err(Error::BuildRequest)?.map(Into::into)).await?.into_parts();
    let body = body.collect_bytes().await?;
    match head.status.as_u16() {
        200 => {}
        404 => return Ok(None),
        code => return Err(Error::Api(Status::failure(&String::from_utf8_lossy(&body), "").with_code(code).boxed())),
    }
    let date = head.headers.get("date").and_then(|date| rfc2822::DateTimeParser::new().parse_timestamp(date).ok());
    let lease = serde_json::from_slice(&body).map_err(Error::SerdeError)?;
    Ok(dated(lease, date.map(|date| Time::from_millis(date.as_millisecond()))))
}

/// The API server dates each write in `managedFields`. The kubelet's own date may be hours off, so gives no age.
fn dated(coordination::Lease { metadata, spec }: coordination::Lease, now: Option<Time>) -> Option<Lease> {
    let spec = spec.unwrap_or_default();
    let written_at = metadata.managed_fields.iter().flatten().filter_map(|entry| entry.time.as_ref()).map(time).max();
    Some(Lease {
        version: metadata.resource_version?,
        duration: spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).map(Span::seconds),
        renewed_at: written_at.or(spec.renew_time.map(|at| Time::from_millis(at.0.as_millisecond()))),
        age: now.zip(written_at).map_or(Span::ZERO, |(now, at)| now.since(at) - ROUNDING),
    })
}
