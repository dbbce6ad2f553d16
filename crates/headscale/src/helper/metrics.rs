//! Headscale serves `/debug`, with its nodes and settings, on the same port as `/metrics` and without a
//! credential. So that port stays on loopback, and this passes on the one path.

use crate::api::Connection;
use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use tokio::net::{TcpListener, TcpStream};

pub const PORT: u16 = 8088;

pub async fn serve(source: SocketAddr) -> anyhow::Result<()> {
    // The first serves both families, where the pod has IPv6 at all.
    let addresses = [SocketAddr::from((Ipv6Addr::UNSPECIFIED, PORT)), (Ipv4Addr::UNSPECIFIED, PORT).into()];
    let listener = TcpListener::bind(&addresses[..]).await?;
    Ok(axum::serve(listener, Router::new().route("/metrics", get(relay)).with_state(source)).await?)
}

async fn relay(State(source): State<SocketAddr>) -> impl IntoResponse {
    let fetch = async {
        let mut connection = Connection::open(TcpStream::connect(source).await?, None).await?;
        anyhow::Ok(connection.send(http::Request::get("/metrics").body(String::new())?).await?)
    };
    fetch
        .await
        .map(|reply| (reply.status(), [(CONTENT_TYPE, "text/plain; version=0.0.4")], reply.into_body()))
        .map_err(|error| (StatusCode::BAD_GATEWAY, format!("{error:#}\n")))
}
