//! What can be done to any reply of the scripted account.

use std::time::Duration;

use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// A 200 whose body keeps only this many thousandths of its bytes, and never all of them.
    Cut(usize),
    /// A 200 with this body instead, such as an empty one. The call still takes effect, so its reply is lost.
    Body(String),
    /// The reply comes this many milliseconds late.
    Delay(u64),
    /// Each reply comes only after this many throttled attempts.
    Throttle(usize),
    /// Every page is the first, with the same token.
    Repeat,
    /// An error with this code.
    Fail(String),
}

impl Fault {
    /// `attempt` counts the requests for the action, from 1.
    pub(super) fn error_code(&self, attempt: usize) -> Option<&str> {
        match self {
            Self::Throttle(times) => (!attempt.is_multiple_of(times + 1)).then_some("RequestLimitExceeded"),
            Self::Fail(code) => Some(code),
            _ => None,
        }
    }

    pub(super) async fn spoil(self, body: String) -> Vec<u8> {
        let mut body = body.into_bytes();
        match self {
            Self::Cut(thousandths) => body.truncate((body.len() * thousandths / 1000).min(body.len() - 1)),
            Self::Body(other) => body = other.into_bytes(),
            Self::Delay(millis) => tokio::time::sleep(Duration::from_millis(millis)).await,
            Self::Throttle(_) | Self::Repeat | Self::Fail(_) => {}
        }
        body
    }
}
