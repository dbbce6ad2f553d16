//! One call over HTTP: paced, authenticated, counted, and bounded in time and size.

use super::{Error, TokenSource, throttle::Throttle};
use operator_kit::metrics::outside_call;
use reqwest::{Certificate, Method, Response, StatusCode, Url, header, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const CALL_LIMIT: Duration = Duration::from_secs(15);
/// How long a call waits for its turn, over all attempts.
const QUEUE_LIMIT: Duration = Duration::from_secs(25);
const REPLY_LIMIT: usize = 32 << 20;

pub(super) struct Call<'a> {
    pub method: Method,
    /// Below `/api`. The segments are escaped, so an ID stays one.
    pub path: Vec<&'a str>,
    pub body: Option<&'a Value>,
    pub operation: &'static str,
    pub patience: Patience,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    /// Waits for its turn, and tries again after a 429.
    Usual,
    AtOnce,
}

pub struct Transport {
    http: reqwest::Client,
    base: Url,
    token: TokenSource,
    throttle: Throttle,
}

impl Transport {
    /// `authorities` is PEM. They are trusted beside the public ones.
    pub fn new(base: Url, token: TokenSource, authorities: Option<&str>) -> reqwest::Result<Self> {
        let http = reqwest::Client::builder()
            .user_agent(concat!("deckhand-netbird-operator/", env!("CARGO_PKG_VERSION")))
            .tls_certs_merge(Certificate::from_pem_bundle(authorities.unwrap_or_default().as_bytes())?)
            // A redirect would turn a write into a read that succeeds.
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            .timeout(CALL_LIMIT)
            .pool_max_idle_per_host(4)
            .build()?;
        Ok(Self { http, base, token, throttle: Throttle::default() })
    }

    pub(super) async fn send<R: DeserializeOwned>(&self, call: Call<'_>) -> Result<R, Error> {
        let deadline = Instant::now() + QUEUE_LIMIT;
        loop {
            if call.patience == Patience::Usual {
                timeout_at(deadline, self.throttle.turn()).await.map_err(|_| Error::RateLimited)?;
            }
            match self.attempt(&call).await {
                Err(Error::RateLimited) if call.patience == Patience::Usual => {}
                reply => return reply,
            }
        }
    }

    async fn attempt<R: DeserializeOwned>(&self, call: &Call<'_>) -> Result<R, Error> {
        let (token, sent) = (self.token.read()?, Instant::now());
        let mut request = self.http.request(call.method.clone(), self.url(&call.path)?);
        request = request.header(header::AUTHORIZATION, format!("Token {}", token.reveal()));
        if let Some(body) = call.body {
            request = request.json(body);
        }
        let reply = request.header(header::ACCEPT, "application/json").send().await;
        let status = reply.as_ref().ok().map(|reply| reply.status().as_u16());
        outside_call("netbird", call.operation, status, sent.elapsed());
        let reply = reply.map_err(unreachable)?;
        let status = reply.status();
        if status == StatusCode::TOO_MANY_REQUESTS {
            let asked =
                reply.headers().get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
            self.throttle.refused(sent, asked.map(Duration::from_secs));
            return Err(Error::RateLimited);
        }
        self.throttle.admitted();
        let body = bounded(reply).await?;
        if !status.is_success() {
            return Err(Error::of_reply(status.as_u16(), &body, token.reveal()));
        }
        // serde's message may quote a key.
        serde_json::from_slice(&body).map_err(|_| Error::Foreign { code: status.as_u16() })
    }

    fn url(&self, path: &[&str]) -> Result<Url, Error> {
        // These would name the collection instead, or its parent.
        if path.iter().any(|segment| ["", ".", ".."].contains(segment)) {
            return Err(Error::NotFound("there is nothing with that ID".to_owned()));
        }
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("api").extend(path);
        }
        Ok(url)
    }
}

async fn bounded(mut reply: Response) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(unreachable)? {
        if body.len() + chunk.len() > REPLY_LIMIT {
            return Err(Error::Unreachable(format!("the reply is over {} MiB", REPLY_LIMIT >> 20)));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn unreachable(error: reqwest::Error) -> Error {
    Error::Unreachable(match error.is_timeout() {
        true => "no answer came in time".to_owned(),
        false => anyhow::Error::new(error).root_cause().to_string(),
    })
}
