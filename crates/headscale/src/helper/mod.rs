//! What the operator's image does inside a server's pod, as Headscale's has no other program.

mod backups;
mod metrics;

use clap::Parser;
use std::{net::SocketAddr, path::Path, process::ExitCode};
use tokio::signal::unix::{SignalKind, signal};

pub use metrics::PORT as METRICS_PORT;

/// The first argument, by which the operator's binary knows that it is the helper.
pub const COMMAND: &str = "helper";

#[derive(Parser)]
#[command(name = "headscale-operator helper", about = "Works inside a Headscale server's pod")]
enum Task {
    /// Copy the stopped database and the keys to a backup, and prune older backups
    Backup {
        name: String,
        #[arg(long)]
        keep: usize,
    },
    /// Replace the stopped database by a backup's
    Restore {
        name: String,
        /// Do nothing if this has been done before with this backup
        #[arg(long)]
        once: bool,
    },
    /// Print the names of the backups
    List,
    /// Serve Headscale's /metrics, and nothing else of the port that it is on
    Metrics { source: SocketAddr },
    /// Do nothing until stopped
    Wait,
}

pub fn main() -> ExitCode {
    let data = Path::new(crate::config::DATA_DIR);
    let result = match Task::parse_from(std::env::args_os().skip(1)) {
        Task::Backup { name, keep } => backups::take(data, &name, keep),
        Task::Restore { name, once } => backups::restore(data, &name, once),
        Task::List => backups::list(data).map(|names| names.iter().for_each(|name| println!("{name}"))),
        Task::Metrics { source } => until_stopped(metrics::serve(source)),
        Task::Wait => until_stopped(std::future::pending()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A container's first process ignores SIGTERM unless it handles it.
fn until_stopped(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut stop = signal(SignalKind::terminate())?;
        tokio::select! {
            result = work => result,
            _ = stop.recv() => Ok(()),
        }
    })
}
