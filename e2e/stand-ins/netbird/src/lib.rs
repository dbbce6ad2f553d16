//! A stand-in for NetBird's management API, with the real one's quirks. It keeps one account, in memory.
//!
//! `e2e/tests/api/netbird/contract.rs` holds for both.

mod account;
mod bucket;
mod dns;
mod groups;
mod keys;
mod networks;
mod policies;

pub use bucket::Bucket;

use account::{Account, Reply, refuse};
use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::Arc;

/// The real client joins by gRPC. This takes `key` and `labels`.
pub const JOIN_PATH: &str = "/stand-in/join";

struct Server {
    account: Account,
    /// `None` until `/api/setup` was called.
    token: Option<String>,
    bucket: Option<Bucket>,
}

pub fn router(token: Option<&str>, bucket: Option<Bucket>) -> Router {
    let server = Server { account: Account::new(), token: token.map(str::to_owned), bucket };
    Router::new().fallback(answer).with_state(Arc::new(Mutex::new(server)))
}

async fn answer(
    State(server): State<Arc<Mutex<Server>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let authorization =
        headers.get("authorization").and_then(|value| value.to_str().ok()).unwrap_or_default();
    match server.lock().answer(method.as_str(), &uri, authorization, &body) {
        Some(Ok(reply)) => reply.to_string().into_response(),
        Some(Err((code, message))) => {
            let status = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            (status, json!({"code": code, "message": message}).to_string()).into_response()
        }
        None => (StatusCode::NOT_FOUND, "404 page not found").into_response(),
    }
}

impl Server {
    /// `None` for a route that does not exist.
    fn answer(&mut self, method: &str, uri: &Uri, authorization: &str, body: &[u8]) -> Option<Reply> {
        let body = match (method, serde_json::from_slice::<Value>(body)) {
            ("POST" | "PUT", Err(_)) => return Some(refuse(400, "couldn't parse JSON request")),
            (_, body) => body.unwrap_or_default(),
        };
        match (method, uri.path()) {
            ("GET", "/api/instance") => return Some(Ok(json!({"setup_required": self.token.is_none()}))),
            ("POST", "/api/setup") if self.token.is_some() => {
                return Some(refuse(412, "setup already completed"));
            }
            ("POST", "/api/setup") => {
                let token = self.token.insert(format!("nbp_{:036x}", fastrand::u128(..)));
                return Some(Ok(json!({"personal_access_token": token})));
            }
            ("POST", JOIN_PATH) => return Some(self.account.join(&body)),
            _ => {}
        }
        let token = authorization.strip_prefix("Token ").or(authorization.strip_prefix("Bearer "));
        if token.is_none() || token != self.token.as_deref() {
            return Some(refuse(401, "token invalid"));
        }
        if self.bucket.as_mut().is_some_and(|bucket| !bucket.take()) {
            return Some(refuse(429, "too many requests"));
        }
        let path: Vec<_> = uri.path().strip_prefix("/api/")?.split('/').collect();
        let account = &mut self.account;
        match path[..] {
            ["setup-keys", ref rest @ ..] => account.serve_keys(method, rest, &body),
            ["groups", ref rest @ ..] => account.serve_groups(method, rest, uri.query(), &body),
            ["networks", ref rest @ ..] => account.serve_networks(method, rest, &body),
            ["dns", "zones", ref rest @ ..] => account.serve_dns(method, rest, &body),
            ["policies", ref rest @ ..] => account.serve_policies(method, rest, &body),
            _ => None,
        }
    }
}
