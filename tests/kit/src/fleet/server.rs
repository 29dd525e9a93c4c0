//! Serving the scripted account.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::{
    Json, Router,
    extract::{Form, Query, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::{Value, json};

use super::{Account, Failure, Fault, Request, auto_scaling, ec2, element, script::Script};
use crate::{ACCOUNT, Server};

type Shared = Arc<Mutex<Account>>;

pub struct ScriptedFleet {
    server: Server,
    account: Shared,
}

impl ScriptedFleet {
    pub async fn start() -> Self {
        let account = Shared::default();
        let router = Router::new()
            .route("/", post(query))
            .route("/zonalshifts", get(async |account, query| arc(account, query, "ListZonalShifts").await))
            .route("/autoshifts", get(async |account, query| arc(account, query, "ListAutoshifts").await))
            .route(
                "/script",
                post(async |State::<Shared>(account), Json::<Script>(script)| {
                    script.apply(&mut account.lock().unwrap());
                }),
            )
            .route("/calls", get(async |State::<Shared>(account)| Json(account.lock().unwrap().calls.clone())))
            .route("/reboots", get(async |State::<Shared>(account)| Json(account.lock().unwrap().reboots.clone())))
            .route(
                "/terminations",
                get(async |State::<Shared>(account)| Json(account.lock().unwrap().terminations.clone())),
            )
            .with_state(account.clone());
        Self { server: Server::start(router).await, account }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap()
    }
}

async fn query(State(account): State<Shared>, Form(fields): Form<Vec<(String, String)>>) -> Response {
    let request = Request(fields);
    let action = request.get("Action").unwrap();
    if action == "GetCallerIdentity" {
        let identity = format!("<{action}Result>{}</{action}Result>", element("Account", ACCOUNT));
        return format!("<{action}Response>{identity}</{action}Response>").into_response();
    }
    let is_auto_scaling = matches!(action, "DescribeAutoScalingGroups" | "DescribeWarmPool");
    let (reply, fault, gate) = {
        let mut account = account.lock().unwrap();
        let reply = account.admit(action, &request).and_then(|()| {
            if is_auto_scaling {
                auto_scaling::handle(&account, action, &request)
            } else {
                ec2::handle(&mut account, action, &request)
            }
        });
        (
            reply,
            account.fault(action, &request).cloned(),
            account.gate.take_if(|(offset, _)| action == "DescribeInstances" && *offset == request.offset()),
        )
    };
    if let Some((_, gate)) = gate {
        gate.pass().await;
    }
    match reply {
        Ok(body) => spoiled(format!("<{action}Response>{body}</{action}Response>"), fault).await,
        Err(Failure(code, message)) => {
            spoiled(message.clone(), fault.filter(|fault| matches!(fault, Fault::Delay(_)))).await;
            let error = format!("<Error>{}{}</Error>", element("Code", code), element("Message", message));
            let body = if is_auto_scaling {
                format!("<ErrorResponse>{error}</ErrorResponse>")
            } else {
                format!("<Response><Errors>{error}</Errors></Response>")
            };
            (StatusCode::BAD_REQUEST, body).into_response()
        }
    }
}

async fn arc(State(account): State<Shared>, Query(fields): Query<Vec<(String, String)>>, action: &str) -> Response {
    let (body, fault) = {
        let (mut account, request) = (account.lock().unwrap(), Request(fields));
        if let Err(Failure(code, message)) = account.admit(action, &request) {
            return (StatusCode::FORBIDDEN, Json(json!({"__type": code, "message": message}))).into_response();
        }
        let zones = if action == "ListAutoshifts" { &account.autoshifts } else { &account.shifts };
        let items: Vec<Value> = zones.iter().map(|zone| json!({"awayFrom": zone, "status": "ACTIVE"})).collect();
        let fault = account.fault(action, &request).cloned();
        (json!({"items": items, "nextToken": matches!(fault, Some(Fault::Repeat)).then_some("0")}), fault)
    };
    spoiled(body.to_string(), fault).await
}

async fn spoiled(body: String, fault: Option<Fault>) -> Response {
    match fault {
        Some(fault) => fault.spoil(body).await.into_response(),
        None => body.into_response(),
    }
}
