//! What the operator's program does inside a game's pod, into which an init container copies it.

mod level;
mod paper;
mod process;
mod proxy;
mod pvp;
mod server;

use crate::ping::ping;
use anyhow::{Context, Result, ensure};
use clap::Parser;
use crd_types::minikura::ProxyType;
use std::{
    ffi::OsString,
    fs,
    net::{Ipv4Addr, SocketAddr, TcpStream},
    path::Path,
    process::ExitCode,
};

/// The first argument, by which the operator's program knows that it is the helper.
pub const COMMAND: &str = "helper";
/// The init container, and the volume that it fills.
pub const CONTAINER: &str = "deckhand";
pub const FOLDER: &str = "/deckhand";
pub const PROGRAM: &str = "/deckhand/minikura";
pub const SECRET_FOLDER: &str = "/etc/forwarding";
pub const SECRET_FILE: &str = "secret";
pub const CONFIG: &str = "/config";
pub const DATA: &str = "/data";
pub const PROXY_HOME: &str = "/server";
pub const CONSOLE: &str = "/tmp/minikura-console";
pub const VELOCITY_SECRET: &str = "VELOCITY_FORWARDING_SECRET";

#[derive(Parser)]
#[command(name = "minikura-operator helper", about = "Works inside the pod of a server or a proxy")]
enum Task {
    /// Copy this program to where the game's container finds it
    Install,
    /// Fail unless the game on this port answers a ping
    Probe {
        port: u16,
        #[arg(long)]
        proxy_header: bool,
        #[arg(long)]
        connect_only: bool,
    },
    /// Start the server's image, on the version that the world allows
    Server {
        /// Set up Velocity's modern forwarding
        #[arg(long)]
        forwarded: bool,
    },
    /// Start the proxy's image, and carry changes of its configuration to it
    Proxy {
        #[arg(value_parser = |text: &str| serde_json::from_value::<ProxyType>(text.into()))]
        software: ProxyType,
    },
}

/// `None` if the program was started as the operator.
pub fn run_if_called(arguments: Vec<OsString>) -> Option<ExitCode> {
    let (program, rest) = arguments.split_first()?;
    let result = match Path::new(program).ends_with(server::RUNNER) {
        true => server::before_java(rest),
        false if rest.first()? == COMMAND => run(Task::parse_from(rest)),
        false => return None,
    };
    Some(result.unwrap_or_else(|error| {
        // The status quotes the line that starts so.
        eprintln!("Error: {error:#}");
        ExitCode::FAILURE
    }))
}

fn run(task: Task) -> Result<ExitCode> {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match task {
        Task::Install => drop(fs::copy("/proc/self/exe", PROGRAM).context("could not install the helper")?),
        Task::Probe { port, proxy_header, connect_only } => {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
            server::check_forwarding()?;
            match connect_only {
                true => drop(TcpStream::connect(address)?),
                false => {
                    drop(runtime()?.block_on(ping(address, proxy_header)).context("no answer to a ping")?)
                }
            }
        }
        Task::Server { forwarded } => return runtime()?.block_on(server::run(forwarded)),
        Task::Proxy { software } => return runtime()?.block_on(proxy::run(software)),
    }
    Ok(ExitCode::SUCCESS)
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

/// `None` if none is mounted.
fn forwarding_secret() -> Result<Option<String>> {
    let Some(bytes) = read_if_there(&Path::new(SECRET_FOLDER).join(SECRET_FILE))? else { return Ok(None) };
    let secret = str::from_utf8(&bytes).unwrap_or_default().trim();
    ensure!(!secret.is_empty(), "the forwarding secret is empty, or is not text");
    Ok(Some(secret.to_owned()))
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("could not read {}", path.display())),
    }
}

/// A reader sees the old file or the new one, and so does the next start after a crash.
fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let draft = path.with_added_extension("deckhand");
    let write = || {
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(&draft, content)?;
        fs::File::open(&draft)?.sync_all()?;
        fs::rename(&draft, path)
    };
    write().with_context(|| format!("could not write {}", path.display()))
}
