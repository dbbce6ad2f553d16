//! Requests to one cluster, bounded in size and time.
//!
//! kube's `Api` is not used: it has neither a size limit nor the path prefix that KubeVela's gateway needs.

use crate::NAME;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, Limited};
use kube::{Client, client::Body};
use operator_kit::{clip, innermost_cause};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{sleep, timeout};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

const HUB_LIMIT: Duration = Duration::from_secs(20);
const REMOTE_LIMIT: Duration = Duration::from_secs(5);
/// Also how long a cluster that has gone silent can pass for a quiet one.
const WATCH_LENGTH: Duration = Duration::from_secs(120);
/// Keeps a server that closes each watch at once from being asked in a loop.
const SHORTEST_WATCH: Duration = Duration::from_millis(500);
const REPLY_LIMIT: usize = 16 << 20;
const JSON: &str = "application/json";
const GATEWAY_GROUP: &str = "cluster.core.oam.dev";

#[derive(Clone)]
pub struct Link {
    client: Client,
    prefix: String,
    limit: Duration,
    may_write: bool,
    /// Changes when the link may lead to another cluster than before.
    pub identity: String,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// `None` if no reply came.
    pub code: Option<u16>,
    message: String,
    /// The object that the reply is about.
    subject: Option<String>,
}

pub enum Change {
    Written(Value),
    Deleted(Value),
    Bookmark(Value),
}

#[derive(Clone, Copy)]
pub enum Detail {
    Metadata,
    Whole,
}

impl Link {
    pub fn hub(client: Client) -> Self {
        Self { client, prefix: String::new(), limit: HUB_LIMIT, may_write: true, identity: String::new() }
    }

    pub(super) fn direct(client: Client, identity: String) -> Self {
        Self { identity, limit: REMOTE_LIMIT, ..Self::hub(client) }
    }

    pub(super) fn through_gateway(&self, cluster: &str) -> Self {
        let prefix = format!("/apis/{GATEWAY_GROUP}/v1alpha1/clustergateways/{cluster}/proxy");
        Self { prefix, limit: REMOTE_LIMIT, ..self.clone() }
    }

    pub(super) fn read_only(self) -> Self {
        Self { may_write: false, ..self }
    }

    pub async fn get(&self, path: &str) -> Result<Value, Failure> {
        self.call(Method::GET, path, (header::ACCEPT, JSON), None).await
    }

    pub async fn list_metadata(&self, path: &str, limit: usize, token: &str) -> Result<Value, Failure> {
        let path = format!("{path}?limit={limit}&continue={}", escape(token));
        let accept = format!("{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}");
        self.call(Method::GET, &path, (header::ACCEPT, &accept), None).await
    }

    pub async fn apply(&self, path: &str, object: &Value) -> Result<Value, Failure> {
        let path = format!("{path}?fieldManager={NAME}&force=true");
        self.call(Method::PATCH, &path, (header::CONTENT_TYPE, "application/apply-patch+yaml"), Some(object))
            .await
    }

    /// Merges `metadata` into that of an object which is still as it was read.
    pub async fn amend(
        &self,
        path: &str,
        (uid, version): (&str, &str),
        mut metadata: Value,
    ) -> Result<Value, Failure> {
        (metadata["uid"], metadata["resourceVersion"]) = (json!(uid), json!(version));
        let (path, patch) = (format!("{path}?fieldManager={NAME}"), json!({"metadata": metadata}));
        self.call(Method::PATCH, &path, (header::CONTENT_TYPE, "application/merge-patch+json"), Some(&patch))
            .await
    }

    /// Deletes an object which is still as it was read.
    pub async fn delete(&self, path: &str, (uid, version): (&str, &str)) -> Result<Value, Failure> {
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid, "resourceVersion": version}});
        self.call(Method::DELETE, path, (header::CONTENT_TYPE, JSON), Some(&options)).await
    }

    /// The stream ends without an error when it is time to watch again.
    pub async fn watch(
        &self,
        path: &str,
        from: &str,
        detail: Detail,
    ) -> Result<BoxStream<'static, Result<Change, Failure>>, Failure> {
        let seconds = WATCH_LENGTH.as_secs();
        let path = format!(
            "{path}?watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={}",
            escape(from)
        );
        let accept = match detail {
            Detail::Metadata => &format!("{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"),
            Detail::Whole => JSON,
        };
        let reply = self.in_time(self.send(Method::GET, &path, (header::ACCEPT, accept), None)).await?;
        let bytes = StreamReader::new(reply.into_body().into_data_stream().map_err(std::io::Error::other));
        let changes = FramedRead::new(bytes, LinesCodec::new_with_max_length(REPLY_LIMIT)).map(|line| {
            let mut event = parse(line.map_err(|error| Failure::unanswered(&error))?.as_bytes())?;
            let object = event["object"].take();
            match event["type"].as_str() {
                Some("ADDED" | "MODIFIED") => Ok(Change::Written(object)),
                Some("DELETED") => Ok(Change::Deleted(object)),
                Some("BOOKMARK") => Ok(Change::Bookmark(object)),
                _ => Err(Failure::refused(
                    object["code"].as_u64().and_then(|it| it.try_into().ok()).unwrap_or(500),
                    &object,
                    false,
                )),
            }
        });
        let pause = futures::stream::once(sleep(SHORTEST_WATCH)).filter_map(|()| std::future::ready(None));
        Ok(changes.take_until(sleep(WATCH_LENGTH + self.limit)).chain(pause).boxed())
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        header: (header::HeaderName, &str),
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        self.in_time(async { read(self.send(method, path, header, body).await?).await }).await
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        (name, value): (header::HeaderName, &str),
        body: Option<&Value>,
    ) -> Result<Response<Body>, Failure> {
        if method != Method::GET && !self.may_write {
            return Err(Failure::new("other clusters are only read; see --clusters-full-access"));
        }
        let request =
            Request::builder().method(method).uri(format!("{}{path}", self.prefix)).header(name, value);
        let request = request.body(Body::from(body.map(Value::to_string).unwrap_or_default().into_bytes()));
        let request = request.map_err(|error| Failure::unanswered(&error))?;
        let reply = self.client.send(request).await.map_err(|error| Failure::unanswered(&error))?;
        match reply.status() {
            code if code.is_success() => Ok(reply),
            code => {
                Err(Failure::refused(code.as_u16(), &read(reply).await.unwrap_or_default(), body.is_some()))
            }
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        timeout(self.limit, work)
            .await
            .map_err(|_| Failure::new(format!("no answer within {:?}", self.limit)))?
    }
}

pub(super) fn escape(text: &str) -> String {
    const SPECIAL: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, SPECIAL).to_string()
}

async fn read(reply: Response<Body>) -> Result<Value, Failure> {
    let body = Limited::new(reply.into_body(), REPLY_LIMIT).collect().await;
    parse(&body.map_err(|error| Failure::unanswered(&*error))?.to_bytes())
}

fn parse(reply: &[u8]) -> Result<Value, Failure> {
    serde_json::from_slice(reply)
        .ok()
        .filter(Value::is_object)
        .ok_or_else(|| Failure::new("the reply is not a JSON object"))
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { code: None, message: message.into(), subject: None }
    }

    fn unanswered(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::new(clip(&innermost_cause(error), 200))
    }

    fn refused(code: u16, status: &Value, is_write: bool) -> Self {
        let said = status["message"].as_str().unwrap_or("the reply is not Kubernetes'");
        let message = if is_write { without_values(code, said, status) } else { format!("{said} ({code})") };
        let details = Some(&status["details"]).filter(|details| details["group"] != GATEWAY_GROUP);
        let subject = details.and_then(|details| details["name"].as_str()).map(str::to_owned);
        Self { code: Some(code), message: clip(&message, 300), subject }
    }

    /// Any other 404 may come from a proxy, a missing gateway or a version that is not served.
    pub fn is_absence_of(&self, name: &str) -> bool {
        self.code == Some(404) && self.subject.as_deref() == Some(name)
    }
}

/// The refusal of a write often quotes what was sent, which may be a credential.
fn without_values(code: u16, said: &str, status: &Value) -> String {
    let causes = status["details"]["causes"].as_array().into_iter().flatten();
    let fields: Vec<_> = causes.filter_map(|cause| cause["field"].as_str()).collect();
    let mistyped = said.strip_prefix("failed to create typed patch object").and_then(|rest| {
        rest.split([' ', '\n']).find_map(|word| word.strip_prefix('.')?.split([':', '[']).next())
    });
    let right = said
        .split_once(" is forbidden: User ")
        .and_then(|(_, rest)| rest.split_once(" cannot "))
        .map(|(_, right)| right);
    let webhook = said.strip_prefix("admission webhook \"").and_then(|rest| rest.split('"').next());
    let how = "`kubectl apply --server-side --dry-run=server` shows the reason";
    match (code, &status["details"]) {
        _ if let Some(webhook) = webhook => format!("the admission webhook {webhook} refuses it; {how}"),
        (403, _) if let Some(right) = right => {
            format!("the operator may not {right}; see the chart's grants")
        }
        (403, _) if said.contains("attempting to grant RBAC permissions") => {
            "it grants rights that the operator does not have".to_owned()
        }
        (404, details) if details["kind"] == "namespaces" => "its namespace does not exist".to_owned(),
        (404, _) => "the cluster does not have it in that apiVersion".to_owned(),
        _ if let Some(field) = mistyped => {
            format!("{field} is not in the kind's schema, or has another type")
        }
        _ if !fields.is_empty() => format!("the API server refuses {}; {how}", fields.join(", ")),
        (400..500, _) => format!("the API server refuses it ({code}); {how}"),
        _ => format!("the API server failed ({code})"),
    }
}
