//! With `--config` it is the server. Otherwise it is the client, which joins and makes no tunnel.

use anyhow::{Context, Result, ensure};
use netbird_stand_in::{Bucket, JOIN_PATH, router};
use serde_json::json;
use std::{env, fs, path::Path, thread, time::Duration};

const CONNECTED: &str = "/var/run/netbird/connected";
/// CAP_NET_ADMIN
const NEEDED_CAPABILITY: u64 = 1 << 12;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--config", _] => serve(),
        ["status", "--check", "startup" | "ready"] => {
            fs::metadata(CONNECTED).map(drop).context("management not connected")
        }
        [] => connect(),
        _ => anyhow::bail!("unknown command"),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn serve() -> Result<()> {
    let setting = |name: &str, default| {
        env::var(format!("NB_API_RATE_LIMITING_{name}"))
            .ok()
            .and_then(|text| text.parse().ok())
            .unwrap_or(default)
    };
    let is_limited = env::var("NB_API_RATE_LIMITING_ENABLED").is_ok_and(|text| text == "true");
    let bucket = is_limited.then(|| Bucket::new(setting("RPM", 6), setting("BURST", 500)));
    Ok(axum::serve(tokio::net::TcpListener::bind("0.0.0.0:8080").await?, router(None, bucket)).await?)
}

/// It needs the rights and the writable places that the real client does.
fn connect() -> Result<()> {
    let status = fs::read_to_string("/proc/self/status")?;
    let capabilities =
        status.lines().find_map(|line| line.strip_prefix("CapEff:")).context("no capabilities")?;
    ensure!(
        u64::from_str_radix(capabilities.trim(), 16)? & NEEDED_CAPABILITY != 0,
        "operation not permitted"
    );
    fs::write("/proc/sys/net/ipv4/conf/all/src_valid_mark", "1").context("cannot set a sysctl")?;
    fs::write("/etc/resolv.conf", fs::read("/etc/resolv.conf.original.netbird")?)
        .context("cannot set up DNS")?;
    fs::write("/etc/ssh/netbird.conf", "")?;
    if let Ok(folder) = env::var("SSL_CERT_DIR") {
        ensure!(
            fs::read_to_string(Path::new(&folder).join("ca.crt"))?.contains("CERTIFICATE"),
            "there is no CA"
        );
    }
    let (url, key) = (env::var("NB_MANAGEMENT_URL")? + JOIN_PATH, env::var("NB_SETUP_KEY")?);
    let request = json!({"key": key, "labels": env::var("NB_EXTRA_DNS_LABELS").ok()}).to_string();
    // A server without that path is the real one, which only the real client can join.
    let agent =
        ureq::Agent::new_with_config(ureq::Agent::config_builder().http_status_as_error(false).build());
    loop {
        match agent
            .post(&url)
            .send(&request)
            .and_then(|mut reply| Ok((reply.status(), reply.body_mut().read_to_string()?)))
        {
            Ok((status, _)) if status.is_success() => break,
            Ok((_, text)) if text.starts_with("404 page not found") => break,
            other => eprintln!("cannot join: {other:?}"),
        }
        thread::sleep(Duration::from_millis(500));
    }
    fs::write("/var/lib/netbird/default.json", "{}")?;
    fs::write(CONNECTED, "")?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?.recv().await;
        Ok(())
    })
}
