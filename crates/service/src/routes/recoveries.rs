//! The records of recoveries: a cluster's agent writes them, and people read them.

use axum::{
    Json,
    extract::{
        Path, Query, Request, State,
        rejection::{PathRejection, QueryRejection},
    },
};
use futures::future::join_all;
use rollcall_core::{
    InstanceId,
    api::{MAX_BODY_BYTES, MAX_IDS, MAX_RECOVERIES, RecordReply, RecordRequest, RecoveriesQuery, RecoveriesReply},
    bulletin::Bulletin,
    chronicle::Chronicle,
    cursor::ListCursor,
    entry::is_another_clusters,
};
use rollcall_table::{RecoveryListing, TableError};

use super::{
    listing::{page_limit, parse_since, refuse_empty},
    problem::{ApiError, Failures, Kind, cluster_in, read_write_request, refuse_excess},
};
use crate::Service;

/// Merges what one replica has seen into the cluster's records. Repeating a request is safe.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/recoveries", tag = "recoveries", request_body = RecordRequest,
    params(("cluster" = String, Path, description = "The caller's own cluster")),
    responses((status = 200, description = "Another cluster's instances are left out", body = RecordReply), Failures))]
pub(super) async fn record(
    State(service): State<Service>,
    cluster: Result<Path<String>, PathRejection>,
    request: Request,
) -> Result<Json<RecordReply>, ApiError> {
    let (cluster, RecordRequest { mut recoveries }) = (cluster_in(cluster)?, read_write_request(request).await?);
    refuse_excess("recoveries", recoveries.len(), MAX_RECOVERIES)?;
    if recoveries.is_empty() {
        return Ok(Json(RecordReply { recorded: 0, open: open_in(&service, &cluster).await? }));
    }
    let ids: Vec<_> = recoveries.iter().map(|it| it.instance.clone()).collect();
    let known = service.table.entries(&ids).await?.by_id;
    recoveries.retain(|it| !known.get(&it.instance).is_some_and(|entry| is_another_clusters(&entry.record, &cluster)));

    // A task of its own, so that a caller hanging up cannot come between a change and its bulletin.
    let task = tokio::spawn(async move {
        let merged = join_all(recoveries.into_iter().map(|account| merge(&service, &cluster, account))).await;
        let bulletins: Vec<_> = merged.iter().flatten().flatten().cloned().collect();
        service.announce(&bulletins).await;
        merged.into_iter().collect::<Result<Vec<_>, _>>()
    });
    let recorded = task.await.expect("a merge is never cancelled, and does not panic")?.len();
    Ok(Json(RecordReply { recorded, open: Vec::new() }))
}

async fn merge(service: &Service, cluster: &str, mut account: Chronicle) -> Result<Option<Bulletin>, TableError> {
    let lifetime = service.settings.tombstone_ttl;
    let console = service.table.console(&account.instance, lifetime).await?;
    let console = console.filter(|console| console.cluster == cluster && console.saved_at >= account.began_at);
    (account.cluster, account.finding) = (cluster.to_owned(), console.and_then(|console| console.finding));
    account.tidy();
    let (before, after) = service.table.record(&account, lifetime).await?;
    Ok(Bulletin::of_change(before.as_ref(), &after))
}

/// As many as fit in a reply. The caller asks again from time to time.
async fn open_in(service: &Service, cluster: &str) -> Result<Vec<Chronicle>, ApiError> {
    let (mut open, mut bytes, mut next) = (Vec::new(), 0, Some(ListCursor::default()));
    let is_wanted = |it: &Chronicle| it.cluster == cluster;
    let listing = RecoveryListing { ended_since: None, is_wanted, is_brief: false, limit: MAX_IDS };
    while let Some(cursor) = next.filter(|_| bytes < 2 * MAX_BODY_BYTES) {
        let (mut page, after) = service.table.recoveries(&listing, &cursor).await?;
        bytes += serde_json::to_vec(&page).map_or(0, |json| json.len());
        open.append(&mut page);
        next = after;
    }
    Ok(open)
}

/// One page of recoveries: the ended in the order of their ends, and then the open.
#[utoipa::path(get, path = "/v1/recoveries", tag = "recoveries", params(RecoveriesQuery),
    responses((status = 200, description = "A page", body = RecoveriesReply), Failures))]
pub(super) async fn list_recoveries(
    State(service): State<Service>,
    query: Result<Query<RecoveriesQuery>, QueryRejection>,
) -> Result<Json<RecoveriesReply>, ApiError> {
    let (Query(query), now) = (query?, service.table.now());
    refuse_empty([("cluster", &query.cluster), ("node", &query.node)])?;
    let (limit, oldest) = (page_limit(query.limit)?, now - service.settings.tombstone_ttl);
    let since = query.since.as_deref().map_or(Ok(oldest), |text| parse_since(text, now))?.max(oldest);
    let cursor = query.cursor.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    let is_wanted = |it: &Chronicle| {
        query.cluster.as_ref().is_none_or(|cluster| it.cluster == *cluster)
            && query.node.as_ref().is_none_or(|node| it.node.eq_ignore_ascii_case(node))
            && query.open.is_none_or(|open| it.ended_at.is_none() == open)
            && it.ended_at.is_none_or(|at| at >= since)
    };
    let (ended_since, is_brief) = ((query.open != Some(true)).then_some(since), query.brief == Some(true));
    let (recoveries, next) = match query.instance.as_deref().map(str::parse::<InstanceId>) {
        Some(Err(error)) => return Err(ApiError::new(Kind::InvalidId, format!("instance: it is {error}"))),
        Some(Ok(id)) => {
            let wanted = service.table.recoveries_of(&id).await?.into_iter().filter(is_wanted);
            (wanted.map(|it| if is_brief { it.brief() } else { it }).collect(), None)
        }
        None => service.table.recoveries(&RecoveryListing { ended_since, is_wanted, is_brief, limit }, &cursor).await?,
    };
    Ok(Json(RecoveriesReply { recoveries, next: next.map(|cursor| cursor.to_string()) }))
}
