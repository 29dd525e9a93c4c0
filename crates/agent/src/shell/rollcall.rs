//! Carrying a replica's requests to Rollcall.

use rollcall_client::{Client, Error};
use rollcall_recovery::{Failure, Outcome};

use crate::replica::{Reply, RollcallRequest};

pub async fn carry(
    client: Result<&Client, &String>,
    cluster: &str,
    request: RollcallRequest,
) -> Result<Reply, Failure> {
    let client = client.map_err(|cause| Failure::Refused(cause.clone()))?;
    let reply = match request {
        RollcallRequest::Status => client.status().await.map(Box::new).map(Reply::Status),
        RollcallRequest::Changes(query) => client.changes(&query).await.map(Reply::Changes),
        RollcallRequest::Answers(ids) => client.answers(&ids).await.map(Reply::Answers),
        RollcallRequest::Mark(request) => client.mark(&request, Some(cluster)).await.map(Reply::Marks),
        RollcallRequest::Namesakes(node) => client.namesakes(&node).await.map(Outcome::Namesakes).map(Reply::Outcome),
        RollcallRequest::Notes(request) => client.notes(cluster, &request).await.map(|_| Reply::Outcome(Outcome::Done)),
        RollcallRequest::Record(request) => client.record(cluster, &request).await.map(Reply::Recorded),
        RollcallRequest::Repair(request) => {
            client.repair(cluster, &request).await.map(Outcome::Repair).map(Reply::Outcome)
        }
    };
    reply.map_err(|error: Error| match error {
        _ if error.is_cursor_expired() => Failure::Overtaken,
        _ if error.is_transient() => Failure::Transient(error.explained()),
        _ => Failure::Refused(error.explained()),
    })
}
