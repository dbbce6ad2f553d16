//! Being a container's first process. A script in that place would ignore SIGTERM, and go on to start a game that
//! is then killed without saving.

use anyhow::{Context, Result};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use std::{os::unix::process::ExitStatusExt, process::ExitCode};
use tokio::{
    process::{ChildStdin, Command},
    signal::unix::{SignalKind, signal},
};

/// Runs the image's start script until it ends. `beside` gets its standard input, if that is a pipe.
pub async fn supervise<F>(
    mut script: Command,
    image: &str,
    beside: impl FnOnce(Option<ChildStdin>) -> F,
) -> Result<ExitCode>
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut stop = signal(SignalKind::terminate())?;
    let program = script.as_std().get_program().display().to_string();
    let mut game =
        script.spawn().with_context(|| format!("could not start {program}; is the image like {image}?"))?;
    let id = Pid::from_raw(game.id().context("the game has no process")?.cast_signed());
    tokio::spawn(beside(game.stdin.take()));
    loop {
        tokio::select! {
            _ = stop.recv() => kill(id, Signal::SIGTERM)?,
            status = game.wait() => {
                let status = status?;
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                return Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from));
            }
        }
    }
}
