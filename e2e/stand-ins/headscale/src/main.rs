//! The stand-in as a program. It refuses the configurations that the release in `STAND_IN_RELEASE` refuses,
//! and keeps its data where that does. It exits if asked for TLS, PostgreSQL or anything that would call out.

mod config;
mod serve;
mod store;

use anyhow::{Context, Result, anyhow};
use config::Config;
use std::{io::Write, os::unix::net::UnixStream, process::ExitCode};

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let config = Config::load()?;
    if arguments == ["serve"] {
        return serve::serve(&config);
    }
    let mut socket =
        UnixStream::connect(config.socket()).context("could not connect to the server's socket")?;
    writeln!(socket, "{}", serde_json::json!(arguments))?;
    let answer: Result<String, String> = serde_json::from_reader(socket)?;
    println!("{}", answer.map_err(|error| anyhow!(error))?);
    Ok(())
}
