//! `headscale serve`

use crate::{
    config::Config,
    store::{self, Files},
};
use anyhow::{Context, Result};
use axum::{Router, routing::get};
use headscale_stand_in::{Database, Instance, Storage};
use serde_json::json;
use std::{
    fs,
    future::ready,
    io::{BufRead, BufReader},
    net::TcpListener,
    os::unix::net::{UnixListener, UnixStream},
    sync::{Arc, Mutex, PoisonError},
};
use tokio::signal::unix::{SignalKind, signal};

struct Disk(Mutex<(Files, Database)>);

impl Storage for Disk {
    fn change(&self, change: &mut dyn FnMut(&mut Database)) {
        let (files, database) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        change(database);
        files.save(database).expect("the volume is writable");
    }
}

pub fn serve(config: &Config) -> Result<()> {
    config.check()?;
    let noise_key = store::key(&config.text("noise.private_key_path").unwrap_or_default())?;
    if config.flag("derp.server.enabled", false) {
        store::key(&config.text("derp.server.private_key_path").unwrap_or_default())?;
    }
    let files = Files::of(config)?;
    let database = files.load()?;
    let instance = Instance {
        minor: config.minor,
        policy_in_database: config.text("policy.mode").as_deref() == Some("database"),
        storage: Arc::new(Disk(Mutex::new((files, database)))),
    };
    instance.start().map_err(anyhow::Error::msg)?;

    let _ = fs::remove_file(config.socket());
    let (socket, commanded) =
        (UnixListener::bind(config.socket()).context("setting up the unix socket")?, instance.clone());
    std::thread::spawn(move || {
        socket.incoming().flatten().for_each(|caller| drop(answer(&commanded, &caller)))
    });
    let bind = |key: &str| {
        let address = config.text(key).with_context(|| format!("{key} is not set"))?;
        let listener = TcpListener::bind(&address).with_context(|| format!("binding to {address}"))?;
        listener.set_nonblocking(true)?;
        anyhow::Ok(listener)
    };
    let _grpc = config.flag("grpc_allow_insecure", false).then(|| bind("grpc_listen_addr")).transpose()?;
    let (listener, private_listener) = (bind("listen_addr")?, bind("metrics_listen_addr")?);
    let private = Router::new()
        .route("/metrics", get(async || "go_goroutines 1\n"))
        .route("/debug/", get(async || "all about the tailnet"));

    let fixed = |body: serde_json::Value| get(move || ready(body.to_string()));
    let public_key: String = noise_key.chars().rev().collect();
    let mut routes = Router::new()
        .route("/health", fixed(json!({"status": "pass"})))
        .route("/key", fixed(json!({"publicKey": format!("mkey:{public_key}")})))
        .merge(instance.router());
    if config.minor >= 27 {
        routes = routes.route("/version", fixed(json!({"version": format!("v{}", config.release)})));
    }
    eprintln!("the stand-in for Headscale {} is serving", config.release);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let server = axum::serve(tokio::net::TcpListener::from_std(listener)?, routes);
        tokio::spawn(
            axum::serve(tokio::net::TcpListener::from_std(private_listener)?, private).into_future(),
        );
        tokio::select! {
            result = server.into_future() => Ok(result?),
            _ = terminate.recv() => Ok(()),
        }
    })
}

fn answer(instance: &Instance, caller: &UnixStream) -> Result<()> {
    let mut line = String::new();
    BufReader::new(caller).read_line(&mut line)?;
    let arguments: Vec<String> = serde_json::from_str(&line)?;
    Ok(serde_json::to_writer(caller, &instance.command(&arguments))?)
}
