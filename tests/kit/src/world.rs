//! The whole service on loopback, under a clock that only the test moves.

use std::{
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use aws_config::{BehaviorVersion, Region};
use aws_sdk_dynamodb::config::Credentials;
use axum::Extension;
use rollcall_core::{Home, Settings, Span, Time, repair::Policy, schedule::Trigger, sweep::Report};
use rollcall_engine::{Engine, TABLE_NAME, client_config};
use rollcall_fleet::AwsFleet;
use rollcall_service::{
    Service,
    herald::Herald,
    metrics::Metrics,
    reconcile::{Recall, Reconciled},
    routes,
};
use rollcall_table::{Clock, Table};
use serde_json::{Value, json};

use crate::{
    ACCOUNT, REGION, Server,
    audience::Audience,
    fleet::{Account, ScriptedFleet},
    http_client, id,
    proxy::Proxy,
};

/// When every world begins.
pub const START: &str = "2026-06-09T17:00:00Z";

/// The cluster that may ask for repairs.
const REPAIRED: &str = "prod";

pub struct World {
    pub service: Service,
    pub api: Server,
    /// Stands between the service and the engine.
    pub table: Proxy,
    pub engine: Engine,
    pub aws: ScriptedFleet,
    pub fleet: AwsFleet,
    pub audience: Audience,
    recall: Recall,
    millis: Arc<AtomicI64>,
    metrics: Arc<Mutex<Vec<Value>>>,
    http: reqwest::Client,
}

impl World {
    pub async fn new() -> Self {
        Self::with(Settings::default()).await
    }

    pub async fn with(settings: Settings) -> Self {
        let engine = Engine::start(None).await.unwrap();
        let table = Proxy::start(engine.url()).await;
        let aws = ScriptedFleet::start().await;
        let config = aws_config::defaults(BehaviorVersion::latest())
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .credentials_provider(Credentials::new("testing", "testing", None, None, "tests"))
            .region(Region::from_static(REGION))
            .endpoint_url(aws.url());
        let config = Box::pin(config.load()).await;
        let fleet = AwsFleet::new(&config);

        let audience = Audience::start().await;
        let herald =
            Herald::new(&config.to_builder().endpoint_url(&audience.server.url).build(), Some("alarms".to_owned()));

        let millis = Arc::new(AtomicI64::new(START.parse::<Time>().unwrap().millis()));
        let metrics = Arc::new(Mutex::new(Vec::new()));
        let (hands, sink) = (Arc::clone(&millis), Arc::clone(&metrics));
        let clock = Clock::new(move || Time::from_millis(hands.load(Ordering::SeqCst)));
        let service = Service {
            table: Table::new(client_config(table.url()), TABLE_NAME, clock),
            settings,
            metrics: Metrics::new("test", move |line| sink.lock().unwrap().push(line)),
            herald: Some(herald),
        };
        let policy = Policy::new(vec![REPAIRED.to_owned()], Policy::default().per_hour);
        let repairs = routes::repair_router(service.clone(), home(), policy.clone(), AwsFleet::new(&config));
        let api =
            Server::start(repairs.fallback_service(routes::router(service.clone(), home()).layer(Extension(policy))))
                .await;
        Self {
            service,
            api,
            table,
            engine,
            aws,
            fleet,
            audience,
            recall: Recall::default(),
            millis,
            metrics,
            http: http_client(),
        }
    }

    /// A world whose first sweep has recorded instances `0..count`.
    pub async fn swept(count: usize) -> Self {
        let world = Self::new().await;
        world.account().launch(0..count);
        assert!(world.sweep().await.complete);
        world
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.aws.account()
    }

    pub fn now(&self) -> Time {
        self.service.table.now()
    }

    pub fn advance(&self, span: Span) {
        self.millis.fetch_add(span.millis(), Ordering::SeqCst);
    }

    /// The metric lines emitted since this was last called.
    pub fn take_metrics(&self) -> Vec<Value> {
        std::mem::take(&mut self.metrics.lock().unwrap())
    }

    /// Ingests a payload that must not fail the invocation, and returns the reply.
    pub async fn send(&self, payload: &Value) -> Value {
        self.service.ingest(payload, &home()).await.unwrap().reply
    }

    /// Sends an EC2 state change dated now.
    pub async fn announce(&self, n: usize, state: &str) {
        self.send(&crate::events::state(&id(n), state, self.now())).await;
    }

    pub async fn reconcile_within(&self, trigger: Trigger, time_left: Duration) -> Reconciled {
        self.service.reconcile(&self.recall, &self.fleet, trigger, time_left).await
    }

    pub async fn reconcile(&self, trigger: Trigger) -> Reconciled {
        self.reconcile_within(trigger, Duration::from_mins(10)).await
    }

    /// Lets a minute pass, then sweeps.
    pub async fn sweep(&self) -> Report {
        self.advance(Span::minutes(1));
        self.reconcile(Trigger::default()).await.report
    }

    /// Lets a minute pass, then sweeps as the schedule does.
    pub async fn tick(&self) -> Report {
        self.advance(Span::minutes(1));
        self.reconcile(Trigger { tick: true, force: false }).await.report
    }

    /// Sweeps once a minute, and returns the last report.
    pub async fn sweep_for(&self, minutes: u32) -> Report {
        for _ in 1..minutes {
            self.sweep().await;
        }
        self.sweep().await
    }

    pub fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.api.url))
    }

    pub async fn get(&self, path: &str) -> (u16, Value) {
        call(self.request(reqwest::Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        call(self.request(reqwest::Method::POST, path).json(body)).await
    }

    pub async fn answer(&self, n: usize) -> Value {
        let (status, answer) = self.get(&format!("/v1/instances/{}", id(n))).await;
        assert_eq!(status, 200, "{answer}");
        answer
    }

    /// An answer in brief: `has_instance/exists reason`.
    pub async fn verdict(&self, n: usize) -> String {
        let answer = self.answer(n).await;
        format!("{}/{} {}", answer["has_instance"], answer["exists"], answer["reason"].as_str().unwrap())
    }

    pub async fn mark(&self, n: usize) -> Value {
        let (status, mut reply) = self.post("/v1/marks", &json!({"ids": [id(n)], "by": "autoscaler"})).await;
        assert_eq!(status, 200, "{reply}");
        reply["answers"][0].take()
    }
}

/// The account and region of every world.
pub fn home() -> Home {
    Home { account: Some(ACCOUNT.to_owned()), region: Some(REGION.to_owned()) }
}

async fn call(request: reqwest::RequestBuilder) -> (u16, Value) {
    let reply = request.send().await.unwrap();
    (reply.status().as_u16(), reply.json().await.unwrap())
}
