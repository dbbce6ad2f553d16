//! `headscale serve`

use crate::{
    config::Config,
    store::{self, Database},
};
use anyhow::{Context, Result};
use axum::{
    Router,
    http::StatusCode,
    routing::{any, get},
};
use serde_json::json;
use std::{fs, future::ready, net::TcpListener, os::unix::net::UnixListener};
use tokio::signal::unix::{SignalKind, signal};

pub fn serve(config: &Config) -> Result<()> {
    config.check()?;
    let noise_key = store::key(&config.text("noise.private_key_path").unwrap_or_default())?;
    if config.flag("derp.server.enabled", false) {
        store::key(&config.text("derp.server.private_key_path").unwrap_or_default())?;
    }
    Database::read(config)?.migrate(config.minor)?;

    let _ = fs::remove_file(config.socket());
    let _socket = UnixListener::bind(config.socket()).context("setting up the unix socket")?;
    let bind = |key: &str| {
        let address = config.text(key).with_context(|| format!("{key} is not set"))?;
        TcpListener::bind(&address).with_context(|| format!("binding to {address}"))
    };
    let _metrics = bind("metrics_listen_addr")?;
    let _grpc = config.flag("grpc_allow_insecure", false).then(|| bind("grpc_listen_addr")).transpose()?;
    let listener = bind("listen_addr")?;
    listener.set_nonblocking(true)?;

    let fixed = |body: serde_json::Value| get(move || ready(body.to_string()));
    let public_key: String = noise_key.chars().rev().collect();
    let mut routes = Router::new()
        .route("/health", fixed(json!({"status": "pass"})))
        .route("/key", fixed(json!({"publicKey": format!("mkey:{public_key}")})))
        .route("/api/{*rest}", any(async || (StatusCode::UNAUTHORIZED, "Unauthorized")));
    if config.minor >= 27 {
        routes = routes.route("/version", fixed(json!({"version": format!("v{}", config.release)})));
    }
    eprintln!("the stand-in for Headscale {} is serving", config.release);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let server = axum::serve(tokio::net::TcpListener::from_std(listener)?, routes);
        tokio::select! {
            result = server.into_future() => Ok(result?),
            _ = terminate.recv() => Ok(()),
        }
    })
}
