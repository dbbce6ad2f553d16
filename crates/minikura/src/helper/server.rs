//! Starting a server: once before the image's scripts, and once more between them and Java.

use super::{CONSOLE, DATA, PROGRAM, forwarding_secret, level, paper, process::supervise, pvp, variable};
use anyhow::{Context, Result, ensure};
use nix::{sys::stat::Mode, unistd::mkfifo};
use std::{
    ffi::OsString,
    fs,
    os::unix::{fs::symlink, process::CommandExt},
    path::Path,
    process::{Command, ExitCode},
};

/// The image's scripts end by starting this. Under its name the helper gets the last word on the configuration.
pub const RUNNER: &str = "mc-server-runner";
/// Exists while this container is to have forwarding, and is first in the scripts' `PATH`.
const DETOUR: &str = "/tmp/deckhand";
/// Exists once it has.
const IN_PLACE: &str = "/tmp/deckhand/in-place";

pub async fn run(is_forwarded: bool) -> Result<ExitCode> {
    let (data, mut image) = (Path::new(DATA), tokio::process::Command::new("/start"));
    let world = level::folder(data, &variable("CUSTOM_SERVER_PROPERTIES"), &variable("LEVEL"))?;
    let may_downgrade = variable(level::ALLOW_DOWNGRADE).eq_ignore_ascii_case("true");
    let held = level::version_to_hold(&world, &variable("VERSION"), may_downgrade)?;
    if let Some(version) = &held {
        println!("Staying on {version}, which the world has. Set minecraftVersion to upgrade it.");
        image.env("VERSION", version);
    }
    // A console that is opened too early would make a plain file here, on which the image fails.
    let _ = fs::remove_file(CONSOLE);
    mkfifo(CONSOLE, Mode::from_bits_truncate(0o660)).context("could not make the console")?;
    let _ = fs::remove_dir_all(DETOUR);
    if is_forwarded {
        fs::create_dir(DETOUR)?;
        symlink(PROGRAM, Path::new(DETOUR).join(RUNNER))?;
        image.env("PATH", format!("{DETOUR}:{}", variable("PATH")));
    } else {
        paper::undo(data, !variable("ONLINE_MODE").eq_ignore_ascii_case("false"))?;
    }
    let version = held.unwrap_or_else(|| variable("VERSION"));
    supervise(image, "itzg/minecraft-server", |_| pvp::set_rule(version)).await
}

/// By now the scripts have found out what is really about to run. Returns only if it fails.
pub fn before_java(arguments: &[OsString]) -> Result<ExitCode> {
    let secret = forwarding_secret()?.context("there is no forwarding secret")?;
    paper::set_up(Path::new(DATA), &variable("TYPE"), &variable("VERSION"), &secret)
        .context("forwarding is not in place, so the server does not start")?;
    fs::write(IN_PLACE, "")?;
    let path = variable("PATH").replace(&format!("{DETOUR}:"), "");
    Err(Command::new(RUNNER).args(arguments).env("PATH", path).exec()).context("could not start the server")
}

/// An image that starts Java in another way has kept its authentication, so no proxy can use it.
pub fn check_forwarding() -> Result<()> {
    ensure!(!Path::new(DETOUR).exists() || Path::new(IN_PLACE).exists(), "forwarding is not in place yet");
    Ok(())
}
