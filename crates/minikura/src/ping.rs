//! The Server List Ping. It knows nothing of Kubernetes.

use serde_json::Value;
use std::{
    io::{Error, ErrorKind, Result},
    net::SocketAddr,
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

const TIME_LIMIT: Duration = Duration::from_secs(4);
/// The protocol allows a reply 32,767 characters, and an icon fits in that.
const REPLY_LIMIT: u32 = 256 << 10;
const LONGEST_VERSION: usize = 64;
/// -1, which asks for no particular version.
const ANY_PROTOCOL: [u8; 5] = [0xff, 0xff, 0xff, 0xff, 0x0f];
const HOST: &[u8] = b"localhost";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub version: Option<String>,
    pub online: Option<i64>,
    pub max: Option<i64>,
}

pub async fn ping(address: SocketAddr, with_proxy_header: bool) -> Result<Reply> {
    let exchange = async {
        let mut stream = TcpStream::connect(address).await?;
        let header = with_proxy_header.then_some(proxy_header(stream.local_addr()?, address));
        stream
            .write_all(&[header.unwrap_or_default().into_bytes(), request(address.port())].concat())
            .await?;
        read_reply(&mut stream).await
    };
    timeout(TIME_LIMIT, exchange).await?
}

fn proxy_header(from: SocketAddr, to: SocketAddr) -> String {
    let family = if to.is_ipv4() { "TCP4" } else { "TCP6" };
    format!("PROXY {family} {} {} {} {}\r\n", from.ip(), to.ip(), from.port(), to.port())
}

/// The handshake and the question. Each length here is below 128, and so takes one byte.
fn request(port: u16) -> Vec<u8> {
    let handshake = [&[0][..], &ANY_PROTOCOL, &[HOST.len() as u8], HOST, &port.to_be_bytes(), &[1]].concat();
    [&[handshake.len() as u8][..], &handshake, &[1, 0]].concat()
}

async fn read_reply(stream: &mut (impl AsyncRead + Unpin)) -> Result<Reply> {
    let (_frame, id, length) = (number(stream).await?, number(stream).await?, number(stream).await?);
    if id != 0 || length > REPLY_LIMIT {
        return Err(Error::new(ErrorKind::InvalidData, "the reply is not a status"));
    }
    let mut text = Vec::new();
    stream.take(length.into()).read_to_end(&mut text).await?;
    let status: serde_json::Map<_, _> = serde_json::from_slice(&text)?;
    let status = Value::Object(status);
    let count = |name: &str| status["players"][name].as_i64().filter(|count| *count >= 0);
    let plain = |name: &str| name.chars().filter(|c| !c.is_control()).take(LONGEST_VERSION).collect();
    Ok(Reply {
        version: status["version"]["name"].as_str().map(plain),
        online: count("online"),
        max: count("max"),
    })
}

async fn number(stream: &mut (impl AsyncRead + Unpin)) -> Result<u32> {
    let mut number = 0;
    for shift in (0..32).step_by(7) {
        let byte = stream.read_u8().await?;
        number |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Error::new(ErrorKind::InvalidData, "a number in the reply is too long"))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(json: &str) -> Result<Reply> {
        let length = |length: usize| [0x80 | (length & 0x7f) as u8, (length >> 7) as u8];
        let frame = [&length(json.len() + 3)[..], &[0], &length(json.len()), json.as_bytes()].concat();
        read_reply(&mut &frame[..]).await
    }

    #[tokio::test]
    async fn every_part_of_a_reply_is_optional() {
        let whole =
            read(r#"{"version": {"name": "Paper\n1.21"}, "players": {"online": 3, "max": -1}}"#).await;
        assert_eq!(
            whole.unwrap(),
            Reply { version: Some("Paper1.21".to_owned()), online: Some(3), max: None }
        );
        assert_eq!(read(r#"{"players": "hidden"}"#).await.unwrap(), Reply::default());
    }

    #[tokio::test]
    async fn what_is_no_status_is_refused() {
        for bytes in [
            &b""[..],
            b"HTTP/1.1 400 Bad Request\r\n",
            &[0xff; 9],
            &[9, 0, 0xff, 0xff, 0xff, 0x7f],
            &[3, 0, 1, b'7'],
        ] {
            assert!(read_reply(&mut &*bytes).await.is_err(), "{bytes:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_server_is_given_up_on() {
        let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        assert_eq!(ping(silent.local_addr().unwrap(), false).await.unwrap_err().kind(), ErrorKind::TimedOut);
    }
}
