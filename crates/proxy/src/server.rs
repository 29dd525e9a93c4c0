//! Taking requests: repeating a reply, or passing the request on.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use futures::{Stream, StreamExt, stream};
use http_body_util::LengthLimitError;
use rollcall_core::{
    Span, Uptime,
    web::{has_foreign_host, is_from_web_page},
};
use tokio::time::timeout;

use crate::{
    budget::{Budget, Room, STALL_TIME},
    ec2::{Ec2, VIA, end_to_end, unreachable},
    error::Ec2Error,
    metrics::Metrics,
    query::Query,
    replies::MAX_REPLY_BYTES,
    replies::Replies,
};

/// Far more than a `CreateFleet` with every instance type in every zone.
const MAX_REQUEST_BYTES: usize = 4 << 20;
/// For requests, and as much again for replies. The buffers around a body can cost as much as it does.
const BUDGET_BYTES: usize = 12 << 20;

pub(crate) struct Proxy {
    pub ec2: Ec2,
    pub metrics: Metrics,
    region: String,
    replies: Mutex<Replies>,
    /// Apart, so that no call waits for room that it holds itself.
    for_requests: Budget,
    for_replies: Budget,
    started: Instant,
}

pub(crate) async fn handle(State(proxy): State<Arc<Proxy>>, request: Request) -> Result<Response, Ec2Error> {
    proxy.answer(request).await.inspect_err(|_| _ = proxy.metrics.errors.inc())
}

impl Proxy {
    pub fn new(ec2: Ec2, metrics: Metrics, region: String) -> Self {
        let budget = || Budget::new(BUDGET_BYTES, metrics.waiting.clone());
        let (for_requests, for_replies) = (budget(), budget());
        Self { ec2, metrics, region, replies: Mutex::default(), for_requests, for_replies, started: Instant::now() }
    }

    pub fn now(&self) -> Uptime {
        Uptime::START + self.started.elapsed().into()
    }

    pub fn replies(&self) -> MutexGuard<'_, Replies> {
        self.replies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn answer(&self, request: Request) -> Result<Response, Ec2Error> {
        let (mut parts, body) = request.into_parts();
        self.admit(&parts)?;
        let (body, _room) = self.read(body).await?;
        let action = action(&parts, &body)?;
        let is_plain_form = parts.method == Method::POST && parts.uri.query().is_none();
        let Some(query) = Query::parse(&body).filter(|_| is_plain_form) else {
            self.metrics.count_passed(&action, None);
            let reply = self.ec2.send(&parts, body).await?;
            let room = self.room_for(&reply).await;
            return Ok(relay(reply, Vec::new(), room));
        };

        let room = self.for_replies.take(MAX_REPLY_BYTES).await;
        let asked_at = self.now();
        let repeated = self.replies().repeat(&query, asked_at);
        match repeated {
            Ok(reply) => {
                self.metrics.count_saved(&action);
                let body = holding(room, stream::iter([Ok(reply.into())]));
                return Ok(([(header::CONTENT_TYPE, "text/xml;charset=UTF-8")], body).into_response());
            }
            Err(miss) => self.metrics.count_passed(&action, Some(miss)),
        }
        drop(room);
        // The reply has to be read here.
        parts.headers.remove(header::ACCEPT_ENCODING);
        let mut reply = self.ec2.send(&parts, body).await?;
        let room = self.room_for(&reply).await;
        let mut start = Vec::new();
        while start.len() <= MAX_REPLY_BYTES
            && let Some(chunk) = reply.chunk().await.map_err(unreachable)?
        {
            start.extend_from_slice(&chunk);
        }
        if reply.status() == StatusCode::OK {
            self.replies().keep(&query, str::from_utf8(&start).ok(), asked_at..=self.now() + Span::MILLISECOND);
        }
        Ok(relay(reply, start, room))
    }

    async fn read(&self, body: Body) -> Result<(Bytes, Room), Ec2Error> {
        let too_large =
            || Ec2Error::new(StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge", "the request is over 4 MiB");
        let cut_short = || Ec2Error::new(StatusCode::BAD_REQUEST, "InvalidRequest", "the request was cut short");
        let length = body.size_hint().exact().map_or(Ok(MAX_REQUEST_BYTES), usize::try_from);
        let length = length.ok().filter(|&length| length <= MAX_REQUEST_BYTES).ok_or_else(too_large)?;
        let room = self.for_requests.take(length).await;
        let read = timeout(STALL_TIME, axum::body::to_bytes(body, length)).await.map_err(|_| cut_short())?;
        let body =
            read.map_err(|error| if error.into_inner().is::<LengthLimitError>() { too_large() } else { cut_short() })?;
        Ok((body, room))
    }

    /// Taken only once EC2 has begun to answer, so that calls which hang there hold up no other.
    async fn room_for(&self, reply: &reqwest::Response) -> Room {
        let length = reply.content_length().and_then(|length| usize::try_from(length).ok());
        self.for_replies.take(length.unwrap_or(MAX_REPLY_BYTES).min(MAX_REPLY_BYTES)).await
    }

    fn admit(&self, Parts { method, uri, headers, .. }: &Parts) -> Result<(), Ec2Error> {
        let text = |name| headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok()).unwrap_or_default();
        let refuse = |status, code, message: &str| Err(Ec2Error::new(status, code, message));
        let lookup = |name: &str| headers.get(name).map(HeaderValue::as_bytes);
        // A page's POST always has an origin, but its GET need not.
        if is_from_web_page(lookup)
            || method == Method::GET && has_foreign_host(lookup)
            || headers.contains_key("sec-fetch-site")
            || text(header::USER_AGENT).starts_with("Mozilla/")
        {
            return refuse(StatusCode::FORBIDDEN, "UnauthorizedOperation", "requests from a browser are refused");
        }
        if headers.get_all(header::VIA).iter().any(|via| via == VIA) {
            return refuse(StatusCode::BAD_REQUEST, "InvalidRequest", "EC2's endpoint leads back to the proxy");
        }
        if !matches!(*method, Method::GET | Method::POST) || uri.path() != "/" {
            return refuse(StatusCode::BAD_REQUEST, "InvalidRequest", "EC2 takes GET and POST at /");
        }
        // Signing again would otherwise send a call that was meant for another region or service to this one.
        match text(header::AUTHORIZATION).split([' ', ',']).find_map(|part| part.strip_prefix("Credential=")) {
            Some(scope) if !scope.ends_with(&format!("/{}/ec2/aws4_request", self.region)) => {
                refuse(StatusCode::UNAUTHORIZED, "AuthFailure", &format!("it serves only EC2 in {}", self.region))
            }
            _ => Ok(()),
        }
    }
}

fn action(parts: &Parts, body: &[u8]) -> Result<String, Ec2Error> {
    let forms = [parts.uri.query().unwrap_or_default().as_bytes(), body];
    let named = forms.into_iter().flat_map(form_urlencoded::parse).find(|(name, _)| name == "Action");
    // A compressed request names its action where only EC2 can read it.
    let action = named
        .map(|(_, action)| action.into_owned())
        .or(parts.headers.contains_key(header::CONTENT_ENCODING).then(String::new));
    action.ok_or_else(|| Ec2Error::new(StatusCode::BAD_REQUEST, "MissingAction", "the request names no action"))
}

/// EC2's reply as it is, streamed. `start` is what has been read of it already.
fn relay(reply: reqwest::Response, start: Vec<u8>, room: Room) -> Response {
    let (status, headers) = (reply.status(), end_to_end(reply.headers(), |_| true));
    let body = stream::iter((!start.is_empty()).then(|| Ok(Bytes::from(start)))).chain(reply.bytes_stream());
    (status, headers, holding(room, body)).into_response()
}

/// A body that keeps its room until it has been sent.
fn holding(room: Room, chunks: impl Stream<Item = reqwest::Result<Bytes>> + Send + 'static) -> Body {
    Body::from_stream(chunks.inspect(move |_| {
        let _held = &room;
    }))
}
