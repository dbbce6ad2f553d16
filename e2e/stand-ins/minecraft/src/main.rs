//! Which program it is depends on the name that it is started under.

mod image;
mod player;
mod proxy;
mod proxy_config;
mod server;

use anyhow::{Context, Result};
use std::env;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().collect();
    match arguments.first().and_then(|program| program.rsplit('/').next()).context("it has no name")? {
        "start" => image::start_server(),
        "mc-server-runner" => server::run(&arguments),
        "run-bungeecord.sh" => proxy::run(),
        _ => player::join(&arguments),
    }
}
