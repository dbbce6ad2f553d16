//! Stands in for Headscale 0.23 to 0.29 where the real program cannot be had.
//!
//! It refuses the configurations that the release in `STAND_IN_RELEASE` refuses, keeps its keys and
//! users where that does, and answers the same unauthenticated routes. It serves no Tailscale client, and
//! exits if asked for TLS, PostgreSQL or anything that would call out. It shares no code with the operator.

mod config;
mod serve;
mod store;

use anyhow::{Context, Result, bail};
use config::Config;
use std::{os::unix::net::UnixStream, process::ExitCode};
use store::Database;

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
    let connect = || {
        UnixStream::connect(config.socket()).context("could not connect to the server's socket")?;
        Database::read(&config)
    };
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve"] => return serve::serve(&config),
        ["users", "create", name] => {
            connect()?.create_user(name)?;
            println!("User created");
        }
        ["users", "list", "-o", "json"] => println!("{:#}", connect()?.users()),
        _ => bail!("the stand-in does not have this command"),
    }
    Ok(())
}
