//! Publishing bulletins to the account's default bus and to the alarm topic. A failure is logged, and fails nothing.

use std::{error::Error, sync::Arc, time::Duration};

use aws_config::{SdkConfig, timeout::TimeoutConfig};
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use rollcall_core::{bulletin::Bulletin, text::error_chain};

use crate::Service;

/// A caller is waiting.
const TIMEOUT: Duration = Duration::from_secs(3);

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

/// It makes its clients when it needs them, which is seldom, so that no cold start pays for them.
#[derive(Clone)]
pub struct Herald {
    aws: Arc<SdkConfig>,
    topic: Option<Arc<str>>,
}

impl Herald {
    pub fn new(aws: &SdkConfig, topic: Option<String>) -> Self {
        let timeouts = TimeoutConfig::builder().operation_timeout(TIMEOUT).build();
        Self { aws: Arc::new(aws.to_builder().timeout_config(timeouts).build()), topic: topic.map(Into::into) }
    }

    async fn put_events(&self, bulletins: &[Bulletin]) -> Outcome {
        let mut request = aws_sdk_eventbridge::Client::new(&self.aws).put_events();
        for bulletin in bulletins {
            let entry = PutEventsRequestEntry::builder().source("rollcall").detail_type(bulletin.kind);
            request = request.entries(entry.detail(serde_json::to_string(bulletin)?).build());
        }
        let reply = Box::pin(request.send()).await?;
        reply.entries().iter().find_map(|entry| entry.error_code()).map_or(Ok(()), |code| Err(code.into()))
    }
}

impl Service {
    /// Up to ten, all of one cluster.
    pub(crate) async fn announce(&self, bulletins: &[Bulletin]) {
        let Some((herald, first)) = self.herald.as_ref().zip(bulletins.first()) else { return };
        let (events, message) = tokio::join!(herald.put_events(bulletins), self.digest(&first.cluster, bulletins));
        log("cannot put events on the bus", events);
        log("cannot tell the alarm topic", message);
    }

    /// Sends what has been waiting for its minute.
    pub(crate) async fn send_due_digests(&self) {
        let send = async {
            for cluster in self.table.clusters_with_a_digest_due().await? {
                self.digest(&cluster, &[]).await?;
            }
            Ok(())
        };
        if self.herald.as_ref().is_some_and(|herald| herald.topic.is_some()) {
            log("cannot tell the alarm topic", send.await);
        }
    }

    async fn digest(&self, cluster: &str, bulletins: &[Bulletin]) -> Outcome {
        let Some(Herald { aws, topic: Some(topic) }) = &self.herald else { return Ok(()) };
        let Some(due) = self.table.change_digest(cluster, |it| it.add(bulletins, self.table.now())).await? else {
            return Ok(());
        };
        let request = aws_sdk_sns::Client::new(aws).publish().topic_arn(&**topic).subject("Rollcall");
        // A call that timed out may have got through, but being told twice is better than not at all.
        if let Err(error) = Box::pin(request.message(due.message()).send()).await {
            self.table.change_digest(cluster, |it| it.put_back(&due)).await?;
            return Err(error.into());
        }
        Ok(())
    }
}

fn log(what: &str, outcome: Outcome) {
    if let Err(error) = outcome {
        tracing::error!(cause = error_chain(&*error), "{what}");
    }
}
