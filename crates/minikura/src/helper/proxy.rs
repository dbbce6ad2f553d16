//! Runs a proxy, and gives it its new configuration through its console.

use super::{CONFIG, PROXY_HOME, VELOCITY_SECRET, forwarding_secret, process::supervise, replace};
use crate::proxy::config::{Reload, decode, file_name};
use anyhow::{Context, Result};
use crd_types::minikura::ProxyType;

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpStream},
    path::Path,
    process::{ExitCode, Stdio},
    time::Duration,
};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, Command},
    time::sleep,
};

const START: &str = "/usr/bin/run-bungeecord.sh";
const PERIOD: Duration = Duration::from_secs(1);

pub async fn run(software: ProxyType) -> Result<ExitCode> {
    // Read before the image copies it, so that no change falls between the two.
    let given = fs::read_to_string(Path::new(CONFIG).join(file_name(software)))
        .context("there is no configuration")?;
    let mut script = Command::new(START);
    script.envs(forwarding_secret()?.map(|secret| (VELOCITY_SECRET, secret))).stdin(Stdio::piped());
    supervise(script, "itzg/mc-proxy", |console| follow(software, given, console)).await
}

async fn follow(software: ProxyType, mut given: String, console: Option<ChildStdin>) {
    let Some(mut console) = console else { return };
    let mut last_complaint = String::new();
    loop {
        sleep(PERIOD).await;
        let complaint =
            reload(software, &mut given, &mut console).await.err().map(|error| format!("{error:#}"));
        if let Some(complaint) = complaint.filter(|complaint| *complaint != last_complaint) {
            eprintln!("The new configuration waits: {complaint}");
            last_complaint = complaint;
        }
    }
}

async fn reload(software: ProxyType, given: &mut String, console: &mut ChildStdin) -> Result<()> {
    let wanted = fs::read_to_string(Path::new(CONFIG).join(file_name(software)))?;
    if wanted == *given {
        return Ok(());
    }
    let path = Path::new(PROXY_HOME).join(file_name(software));
    let running = fs::read_to_string(&path).context("the proxy has not started")?;
    // Until it listens, the image's scripts and the proxy itself may still be writing the file.
    let config = decode(software, &running)?;
    let bind = config["bind"].as_str().or(config["listeners"][0]["host"].as_str());
    let port = bind.and_then(|bind| bind.rsplit(':').next()?.parse().ok()).context("the file has no port")?;
    TcpStream::connect_timeout(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)), PERIOD)
        .context("the proxy has not started")?;

    let Reload { file, commands } = Reload::plan(software, &running, &wanted)?;
    replace(&path, file.as_bytes())?;
    console.write_all(commands.as_bytes()).await?;
    println!("Told the proxy to load its new configuration.");
    *given = wanted;
    Ok(())
}
