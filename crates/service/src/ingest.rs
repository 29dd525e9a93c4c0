//! Merging events into the table. A message is acknowledged only once all that it says is stored.

use std::collections::BTreeMap;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use rollcall_core::{
    Home, InstanceId, Time,
    entry::Effect,
    event::{self, EventError, Parsed},
    text::error_chain,
};
use rollcall_table::{TableError, Updated};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Service,
    batch::{Batch, Ticket, Written},
    metrics::Metric,
};

#[derive(Debug, thiserror::Error)]
pub enum IngestError {
    #[error(transparent)]
    Event(#[from] EventError),
    #[error(transparent)]
    Table(#[from] TableError),
    #[error("not an SQS batch")]
    Batch(#[source] serde_json::Error),
    #[error("a record in the SQS batch has no messageId")]
    NoMessageId,
}

#[derive(Debug)]
pub struct Ingested {
    /// What the function returns to Lambda.
    pub reply: Value,
    /// The messages of a batch that must be delivered again, by ID.
    pub failures: Vec<(String, IngestError)>,
    pub updates: Vec<(InstanceId, Updated)>,
}

/// The name of a message's outcome in metrics, or why it failed.
type Outcome = Result<&'static str, IngestError>;

enum Message {
    Settled(Outcome),
    Queued { at: Time, tickets: Vec<Ticket> },
}

impl Service {
    /// Takes an SQS batch, whose messages fail one by one, or a single event, which fails the call.
    pub async fn ingest(&self, payload: &Value, home: &Home) -> Result<Ingested, IngestError> {
        if payload.get("Records").is_none() {
            let (mut outcomes, updates) = self.merge([event::parse(payload, home)]).await;
            let outcome = outcomes.remove(0)?;
            return Ok(Ingested { reply: json!({ "outcome": outcome }), failures: Vec::new(), updates });
        }

        let records = SqsEvent::deserialize(payload).map_err(IngestError::Batch)?.records;
        let ids: Option<Vec<String>> = records.iter().map(|record| record.message_id.clone()).collect();
        let ids = ids.ok_or(IngestError::NoMessageId)?;
        let bodies = records.iter().map(|record| event::parse_text(record.body.as_deref().unwrap_or_default(), home));
        let (outcomes, updates) = self.merge(bodies.collect::<Vec<_>>()).await;

        let failures: Vec<_> =
            ids.into_iter().zip(outcomes).filter_map(|(id, outcome)| Some((id, outcome.err()?))).collect();
        let mut reply = SqsBatchResponse::default();
        for (message_id, error) in &failures {
            tracing::warn!(message_id, cause = error_chain(error), "message failed and will be delivered again");
            reply.add_failure(message_id.clone());
        }
        Ok(Ingested { reply: json!(reply), failures, updates })
    }

    async fn merge(
        &self,
        events: impl IntoIterator<Item = Result<Parsed, EventError>>,
    ) -> (Vec<Outcome>, Vec<(InstanceId, Updated)>) {
        let mut batch = Batch::default();
        let messages: Vec<Message> = events.into_iter().map(|event| Message::new(event, &mut batch)).collect();
        let written = batch.write(self).await;

        let now = self.table.now();
        let mut lags = Vec::new();
        let outcomes: Vec<Outcome> = messages
            .into_iter()
            .map(|message| match message {
                Message::Settled(outcome) => outcome,
                Message::Queued { at, tickets } if was_merged(&tickets, &written)? => {
                    lags.push(now.since(at).millis());
                    Ok("merged")
                }
                Message::Queued { .. } => Ok("duplicate"),
            })
            .collect();
        self.metrics.emit(now, Metric::EventLag, &lags);
        self.count(now, &outcomes);
        (outcomes, written.into_successes())
    }

    fn count(&self, now: Time, outcomes: &[Outcome]) {
        let mut counts = BTreeMap::<&str, i64>::new();
        for outcome in outcomes {
            let name = match outcome {
                Ok(name) => name,
                Err(IngestError::Table(_)) => "failed",
                Err(_) => "malformed",
            };
            *counts.entry(name).or_default() += 1;
        }
        for (name, count) in counts {
            self.metrics.emit(now, Metric::Events(name), &[count]);
        }
    }
}

impl Message {
    fn new(event: Result<Parsed, EventError>, batch: &mut Batch) -> Self {
        match event {
            Ok(Parsed::Observed(observations)) => Self::Queued {
                at: observations[0].1.at(),
                tickets: observations.into_iter().map(|(id, observation)| batch.add(id, observation.into())).collect(),
            },
            Ok(Parsed::Irrelevant) => Self::Settled(Ok("irrelevant")),
            Ok(Parsed::Foreign) => Self::Settled(Ok("foreign")),
            Err(error) => Self::Settled(Err(error.into())),
        }
    }
}

/// Fails if any of the changes failed, so that the whole message comes again.
fn was_merged(tickets: &[Ticket], written: &Written) -> Result<bool, TableError> {
    tickets.iter().try_fold(false, |merged, &ticket| Ok(merged | (written.get(ticket)?.0 == Effect::Merged)))
}
