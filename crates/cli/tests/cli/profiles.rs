//! Each kind of profile signs with its own keys.

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    routing::{get, post},
};
use rollcall_testkit::{Server, aws_environment};
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{outcome, rollcall};

const LATER: &str = "2099-01-01T00:00:00Z";
const SESSION: &str = "arn:aws:iam::111122223333:user/operator";

/// The SHA-1 of `company`, by which the SDK finds that SSO session's token.
const SSO_CACHE: &str = ".aws/sso/cache/71b21161ffa1e6516bcc072aaf5ef38cbe85b511.json";

const CONFIG: &str = "
[profile base]
aws_access_key_id = BASE
aws_secret_access_key = testing
[profile role]
role_arn = arn:aws:iam::111122223333:role/reader
source_profile = base
[profile sso]
sso_session = company
sso_account_id = 111122223333
sso_role_name = reader
[sso-session company]
sso_region = us-west-2
sso_start_url = https://company.example/start
[profile login]
login_session = arn:aws:iam::111122223333:user/operator
[profile keyless]
output = json
";

/// Those that have keys, and the key of each.
const PROFILES: [(&str, &str); 4] = [("base", "BASE"), ("role", "ROLE"), ("sso", "SSO"), ("login", "LOGIN")];

/// STS, SSO's portal, and an API that refuses with the signature that it got.
async fn aws() -> Server {
    let role = format!(
        "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId>\
         <SecretAccessKey>testing</SecretAccessKey><SessionToken>testing</SessionToken>\
         <Expiration>{LATER}</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
    );
    let keys = json!({"accessKeyId": "SSO", "secretAccessKey": "testing", "sessionToken": "testing", "expiration": 4_070_908_800_000_u64});
    let echo = async |headers: HeaderMap| {
        (StatusCode::FORBIDDEN, Json(json!({"message": headers["authorization"].to_str().unwrap()})))
    };
    let router = Router::new()
        .route("/", post(async || role))
        .route("/federation/credentials", get(async move || Json(json!({"roleCredentials": keys}))))
        .route("/v1/status", get(echo));
    Server::start(router).await
}

/// A home folder whose user has logged in, in both ways.
fn home() -> TempDir {
    let home = tempfile::tempdir().unwrap();
    let keys = json!({"accessKeyId": "LOGIN", "secretAccessKey": "testing", "sessionToken": "testing",
        "accountId": "111122223333", "expiresAt": LATER});
    let login = json!({"accessToken": keys, "tokenType": "aws_sigv4", "refreshToken": "testing", "idToken": "testing",
        "clientId": "testing", "dpopKey": "testing"});
    for (path, text) in [
        (".aws/config".to_owned(), CONFIG.to_owned()),
        (SSO_CACHE.to_owned(), json!({"accessToken": "testing", "expiresAt": LATER}).to_string()),
        (format!(".aws/login/cache/{:x}.json", Sha256::digest(SESSION)), login.to_string()),
    ] {
        let path = home.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    home
}

fn status(profile: &str, aws: &Server, home: &TempDir) -> Command {
    let mut command = rollcall(&format!("status --profile {profile} --endpoint {}", aws.url));
    command.envs(aws_environment(&aws.url)).env("HOME", home.path());
    command
}

#[tokio::test]
async fn sso_login_and_assumed_role_profiles_sign_as_themselves() {
    let (aws, home) = (aws().await, home());
    for (profile, key) in PROFILES {
        let mut command = status(profile, &aws, &home);
        let outcome = outcome(command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY"), b"").await;
        assert!(outcome.contains(&format!("Credential={key}/")), "{profile}: {outcome}");
    }
}

#[tokio::test]
async fn keys_in_the_environment_never_serve_a_profile() {
    let (aws, home) = (aws().await, home());
    for (profile, key) in PROFILES {
        let outcome = outcome(&mut status(profile, &aws, &home), b"").await;
        assert!(outcome.contains(&format!("Credential={key}/")), "{profile}: {outcome}");
    }
    let outcome = outcome(&mut status("keyless", &aws, &home), b"").await;
    assert!(outcome.contains("found no AWS credentials") && outcome.ends_with("[exit 2]\n"), "{outcome}");
}
