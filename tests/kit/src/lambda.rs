//! Lambda's runtime API, for running a function's real binary.

use std::{
    ffi::OsStr,
    process::Stdio,
    sync::{Arc, Mutex},
    time::{Duration, UNIX_EPOCH},
};

use axum::{
    Router,
    body::Bytes,
    extract::{Path, State},
    http::StatusCode,
    response::IntoResponse,
    routing::{get, post},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    sync::mpsc,
};

use crate::{ACCOUNT, REGION, Server, aws_environment, isolated};

const TIMEOUT: Duration = Duration::from_mins(15);

struct Channels {
    payloads: tokio::sync::Mutex<mpsc::UnboundedReceiver<String>>,
    results: mpsc::UnboundedSender<Result<Bytes, Bytes>>,
}

/// One execution environment. Dropping it kills the process.
pub struct Lambda {
    child: Child,
    payloads: mpsc::UnboundedSender<String>,
    results: mpsc::UnboundedReceiver<Result<Bytes, Bytes>>,
    log: Arc<Mutex<Vec<String>>>,
    _runtime_api: Server,
}

/// A function's program with the environment that the template and Lambda give it.
pub fn command(program: impl AsRef<OsStr>, table_url: &str) -> Command {
    let mut command = isolated(program);
    command.envs(aws_environment(table_url)).env("AWS_ENDPOINT_URL_DYNAMODB", table_url).envs([
        ("TABLE_NAME", rollcall_engine::TABLE_NAME),
        ("STACK_NAME", "test"),
        ("AWS_DEFAULT_REGION", REGION),
        ("ACCOUNT_ID", ACCOUNT),
        ("AWS_LAMBDA_FUNCTION_NAME", "test"),
        ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "512"),
        ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST"),
    ]);
    command
}

impl Lambda {
    pub async fn start(command: &mut Command) -> Self {
        let (payloads, queued) = mpsc::unbounded_channel();
        let (finished, results) = mpsc::unbounded_channel();
        let router = Router::new()
            .route("/2018-06-01/runtime/invocation/next", get(next))
            .route("/2018-06-01/runtime/invocation/{id}/{outcome}", post(finish))
            .with_state(Arc::new(Channels { payloads: queued.into(), results: finished }));
        let runtime_api = Server::start(router).await;

        let address = runtime_api.url.trim_start_matches("http://");
        let mut child = command.env("AWS_LAMBDA_RUNTIME_API", address).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let log = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&log);
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                sink.lock().unwrap().push(line);
            }
        });
        Self { child, payloads, results, log, _runtime_api: runtime_api }
    }

    /// The function's reply, or the error that it reported.
    pub async fn invoke(&mut self, payload: &Value) -> Result<Value, Value> {
        let parse = |body: Bytes| serde_json::from_slice(&body).unwrap();
        self.invoke_raw(payload.to_string()).await.map(parse).map_err(parse)
    }

    pub async fn invoke_raw(&mut self, payload: String) -> Result<Bytes, Bytes> {
        self.payloads.send(payload).unwrap();
        tokio::select! {
            result = self.results.recv() => result.unwrap(),
            status = self.child.wait() => panic!("the function ended with {status:?}: {:?}", self.log.lock().unwrap()),
        }
    }

    pub async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    /// Waits for a line of the log that contains `text`, and reads it as JSON.
    pub async fn logged(&self, text: &str) -> Value {
        for _ in 0..1000 {
            if let Some(line) = self.log.lock().unwrap().iter().find(|line| line.contains(text)) {
                return serde_json::from_str(line).unwrap();
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        panic!("{text:?} is not in {:?}", self.log.lock().unwrap());
    }

    /// The process's peak resident memory. Linux only.
    pub fn peak_kib(&self) -> u32 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id().unwrap())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    }

    /// The processor time of the process's main thread, on which a function does all its work. Linux only.
    pub fn cpu_time(&self) -> Duration {
        let counts = std::fs::read_to_string(format!("/proc/{}/schedstat", self.child.id().unwrap())).unwrap();
        Duration::from_nanos(counts.split(' ').next().unwrap().parse().unwrap())
    }
}

async fn next(State(channels): State<Arc<Channels>>) -> Result<impl IntoResponse, StatusCode> {
    let payload = channels.payloads.lock().await.recv().await.ok_or(StatusCode::GONE)?;
    let deadline = (UNIX_EPOCH.elapsed().unwrap() + TIMEOUT).as_millis();
    let headers =
        [("lambda-runtime-aws-request-id", "request".to_owned()), ("lambda-runtime-deadline-ms", deadline.to_string())];
    Ok((headers, payload))
}

async fn finish(
    State(channels): State<Arc<Channels>>,
    Path((_, outcome)): Path<(String, String)>,
    body: Bytes,
) -> StatusCode {
    let result = if outcome == "response" { Ok(body) } else { Err(body) };
    channels.results.send(result).map_or(StatusCode::GONE, |()| StatusCode::ACCEPTED)
}

/// What API Gateway's HTTP API sends the query function: a POST if there is a body, else a GET.
pub fn http_event(target: &str, body: Option<&Value>) -> Value {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    json!({
        "version": "2.0",
        "rawPath": path,
        "rawQueryString": query,
        "headers": {"host": "api.example", "content-type": "application/json"},
        "requestContext": {
            "stage": "$default",
            "timeEpoch": 0,
            "http": {"method": if body.is_some() { "POST" } else { "GET" }, "path": path},
        },
        "body": body.map(Value::to_string),
        "isBase64Encoded": false,
    })
}

/// The status and JSON body of the query function's reply.
pub fn http_reply(reply: &Value) -> (u64, Value) {
    (reply["statusCode"].as_u64().unwrap(), serde_json::from_str(reply["body"].as_str().unwrap()).unwrap())
}
