//! EventBridge and SNS, which keep what they are sent.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::{Value, json};

use crate::Server;

#[derive(Debug, Default)]
pub struct Heard {
    /// Each entry of `PutEvents`, with its `Detail` parsed.
    pub events: Vec<Value>,
    pub messages: Vec<String>,
    is_topic_refusing: bool,
}

pub struct Audience {
    pub server: Server,
    heard: Arc<Mutex<Heard>>,
}

impl Audience {
    pub async fn start() -> Self {
        let heard = Arc::default();
        Self { server: Server::start(Router::new().route("/", post(hear)).with_state(Arc::clone(&heard))).await, heard }
    }

    /// Until the next [`take`](Self::take).
    pub fn refuse_messages(&self) {
        self.heard.lock().unwrap().is_topic_refusing = true;
    }

    /// What has come since this was last called.
    pub fn take(&self) -> Heard {
        std::mem::take(&mut self.heard.lock().unwrap())
    }
}

async fn hear(State(heard): State<Arc<Mutex<Heard>>>, headers: HeaderMap, body: String) -> Result<String, StatusCode> {
    let mut heard = heard.lock().unwrap();
    if !headers.contains_key("x-amz-target") {
        if heard.is_topic_refusing {
            return Err(StatusCode::FORBIDDEN);
        }
        let message = form_urlencoded::parse(body.as_bytes()).find(|(name, _)| name == "Message").unwrap().1;
        heard.messages.push(message.into_owned());
        return Ok("<PublishResponse><PublishResult></PublishResult></PublishResponse>".to_owned());
    }
    for mut entry in serde_json::from_str::<Value>(&body).unwrap()["Entries"].as_array().unwrap().clone() {
        entry["Detail"] = serde_json::from_str(entry["Detail"].as_str().unwrap()).unwrap();
        heard.events.push(entry);
    }
    Ok(json!({"FailedEntryCount": 0, "Entries": []}).to_string())
}
