//! One HTTP connection, with limits on the time and size of each reply.

use super::tls;
use http_body_util::{BodyExt, Limited};
use hyper::{
    body::Bytes,
    client::conn::http1::{self, SendRequest},
};
use hyper_util::rt::TokioIo;
use std::time::Duration;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinSet,
    time::timeout,
};

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// Room for a list of about ten thousand nodes.
const SIZE_LIMIT: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("Headscale does not answer: {0}")]
    Unreachable(String),
    #[error("Headscale does not accept the operator's API key")]
    Unauthorized,
    #[error("Headscale refused {operation}: {message}")]
    Refused { operation: &'static str, message: String },
    #[error("Headscale answered {operation} with the code {status} and a body that cannot be read")]
    Garbled { operation: &'static str, status: u16 },
    #[error("Headscale's reply is over the limit of {} MiB", SIZE_LIMIT >> 20)]
    TooLarge,
}

impl Error {
    /// Nearly every refusal has the code 500, so only its words tell them apart.
    pub fn says(&self, phrases: &[&str]) -> bool {
        matches!(self, Self::Refused { message, .. } if phrases.iter().any(|phrase| message.contains(phrase)))
    }
}

pub struct Connection {
    sender: SendRequest<String>,
    _driver: JoinSet<hyper::Result<()>>,
}

impl Connection {
    /// `stream` must be known to lead to the right server, as its certificate is not checked.
    pub async fn open<S>(stream: S, tls_name: Option<&str>) -> Result<Self, Error>
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let Some(name) = tls_name else { return Self::over(stream).await };
        let secured = timeout(TIME_LIMIT, tls::handshake(stream, name)).await.map_err(|_| too_slow())?;
        Self::over(secured.map_err(|error| Error::Unreachable(format!("in the TLS handshake, {error}")))?)
            .await
    }

    async fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<Self, Error> {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(|_| closed())?;
        let mut driver = JoinSet::new();
        driver.spawn(connection);
        Ok(Self { sender, _driver: driver })
    }

    pub async fn send(&mut self, mut request: http::Request<String>) -> Result<http::Response<Bytes>, Error> {
        request.headers_mut().insert(http::header::HOST, http::HeaderValue::from_static("localhost"));
        let exchange = async {
            self.sender.ready().await.map_err(|_| closed())?;
            let (head, body) = self.sender.send_request(request).await.map_err(|_| closed())?.into_parts();
            let body = Limited::new(body, SIZE_LIMIT).collect().await.map_err(|error| {
                if error.is::<http_body_util::LengthLimitError>() { Error::TooLarge } else { closed() }
            })?;
            Ok(http::Response::from_parts(head, body.to_bytes()))
        };
        timeout(TIME_LIMIT, exchange).await.map_err(|_| too_slow())?
    }
}

fn closed() -> Error {
    Error::Unreachable("the connection was refused or closed".to_owned())
}

fn too_slow() -> Error {
    Error::Unreachable(format!("no reply came within {TIME_LIMIT:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    async fn reply_to(sent: Vec<u8>) -> Result<usize, Error> {
        let (ours, mut theirs) = duplex(1 << 16);
        tokio::spawn(async move {
            theirs.read_u8().await?;
            theirs.write_all(&sent).await?;
            std::future::pending::<std::io::Result<()>>().await
        });
        let reply = Connection::open(ours, None).await?.send(http::Request::new(String::new())).await?;
        Ok(reply.body().len())
    }

    #[tokio::test(start_paused = true)]
    async fn a_reply_is_bounded_in_time_and_size() {
        let reply = |size: usize, sent: usize| {
            [format!("HTTP/1.1 200 OK\r\ncontent-length: {size}\r\n\r\n").into_bytes(), vec![0; sent]]
                .concat()
        };
        assert_eq!(reply_to(reply(9, 9)).await, Ok(9));
        assert_eq!(reply_to(reply(9, 8)).await, Err(too_slow()));
        assert_eq!(reply_to(reply(SIZE_LIMIT + 1, SIZE_LIMIT + 1)).await, Err(Error::TooLarge));
    }
}
