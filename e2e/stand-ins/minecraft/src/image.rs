//! What the images' scripts do before Java starts.

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{SigSet, Signal};
use std::{env, fs, os::unix::process::CommandExt, path::Path, process::Command, thread};

pub fn variable(name: &str, default: &str) -> String {
    env::var(name).unwrap_or_else(|_| default.to_owned())
}

pub fn is_true(name: &str, default: &str) -> bool {
    variable(name, default).eq_ignore_ascii_case("true")
}

/// Call it before any other thread starts.
pub fn on_terminate(stop: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    let signals = SigSet::from(Signal::SIGTERM);
    signals.thread_block()?;
    thread::spawn(move || {
        std::process::exit(signals.wait().map_err(Into::into).and_then(|_| stop()).is_err().into())
    });
    Ok(())
}

/// Only at start, with placeholders, and not over a newer file.
pub fn copy_config(to: &str) -> Result<()> {
    fs::create_dir_all(to)?;
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    for source in fs::read_dir("/config")?.flatten().map(|entry| entry.path()).filter(|path| path.is_file()) {
        let target = Path::new(to).join(source.file_name().context("no name")?);
        if is_true("SYNC_SKIP_NEWER_IN_DESTINATION", "true") && modified(&target) > modified(&source) {
            continue;
        }
        let placeholders = env::vars()
            .filter(|(name, _)| name.starts_with("CFG_") && is_true("REPLACE_ENV_DURING_SYNC", "true"));
        let fill =
            |text: String, (name, value): (String, String)| text.replace(&format!("${{{name}}}"), &value);
        fs::write(target, placeholders.fold(fs::read_to_string(source)?, fill))?;
    }
    Ok(())
}

pub fn start_server() -> Result<()> {
    ensure!(is_true("EULA", ""), "Please accept the Minecraft EULA");
    let mode = variable("MODE", "survival").to_lowercase();
    ensure!(
        ["survival", "creative", "adventure", "spectator"].contains(&&*mode),
        "Invalid game mode: {mode}"
    );
    fs::write("/tmp/helper-cache", "").context("/tmp must be writable")?;
    crate::server::pause("STAND_IN_DOWNLOAD_SECONDS")?;
    let version = match variable("VERSION", "LATEST") {
        asked if asked.eq_ignore_ascii_case("LATEST") => variable("STAND_IN_LATEST", "26.1"),
        asked => asked,
    };
    let numbers: Vec<u32> =
        version.split('.').map(str::parse).collect::<Result<_, _>>().context("No such version")?;
    let java = [(vec![26], 25), (vec![1, 20, 5], 21), (vec![1, 17], 17)]
        .into_iter()
        .find(|(from, _)| numbers >= *from);
    ensure!(
        variable("STAND_IN_JAVA", "0").parse::<u8>()? >= java.map_or(8, |(_, java)| java),
        "UnsupportedClassVersionError"
    );
    copy_config("/data/config")?;
    if is_true("OVERRIDE_SERVER_PROPERTIES", "true") || !Path::new("/data/server.properties").exists() {
        let properties = [("online-mode", "ONLINE_MODE"), ("motd", "MOTD"), ("max-players", "MAX_PLAYERS")];
        let lines =
            properties.map(|(key, name)| format!("{key}={}\n", variable(name, "").replace('\n', "\\n")));
        fs::write("/data/server.properties", lines.concat())?;
    }
    let mut runner = Command::new(variable("SERVER_RUNNER", "mc-server-runner"));
    if is_true("CREATE_CONSOLE_IN_PIPE", "false") {
        runner.args(["--named-pipe", &variable("CONSOLE_IN_NAMED_PIPE", "/tmp/minecraft-console-in")]);
    }
    Err(runner.args(["--", "java"]).env("VERSION", version).exec().into())
}
