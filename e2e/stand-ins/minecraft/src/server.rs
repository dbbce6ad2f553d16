//! The game. `STAND_IN_START_SECONDS` and `STAND_IN_SAVE_SECONDS` make it slow.

use crate::image::{on_terminate, variable};
use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use minecraft_stand_in::*;
use nix::{sys::stat::Mode, unistd::mkfifo};
use serde_json::Value;
use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    os::unix::fs::FileTypeExt,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Duration,
};

static ONLINE: AtomicUsize = AtomicUsize::new(0);

struct Game {
    version: String,
    properties: String,
    secret: Option<String>,
}

pub fn pause(name: &str) -> Result<()> {
    thread::sleep(Duration::from_secs(variable(name, "0").parse()?));
    Ok(())
}

fn append(path: &str, line: &str) -> Result<()> {
    Ok(writeln!(fs::File::options().create(true).append(true).open(path)?, "{line}")?)
}

pub fn run(arguments: &[String]) -> Result<()> {
    let (software, version) = (variable("TYPE", ""), variable("VERSION", ""));
    ["/data/world", "/data/logs"].iter().try_for_each(fs::create_dir_all)?;
    let lock = fs::File::create("/data/world/session.lock")?;
    lock.try_lock().context("the world is in use")?;
    let level = fastnbt::nbt!({"Data": {"Version": {"Name": version.as_str()}}});
    fastnbt::to_writer(
        GzEncoder::new(fs::File::create("/data/world/level.dat")?, Compression::fast()),
        &level,
    )?;
    append("/data/world/history", &format!("opened with {version}"))?;
    on_terminate(|| pause("STAND_IN_SAVE_SECONDS").and_then(|()| append("/data/world/history", "saved")))?;
    if let [_, flag, pipe, ..] = arguments
        && flag == "--named-pipe"
    {
        open_console(pipe.clone())?;
    }
    let game = Game {
        secret: forwarding_secret(&software, &version)?,
        properties: fs::read_to_string("/data/server.properties")?,
        version: format!("{software} {version}"),
    };
    // The real one listens, and answers nothing, while it prepares the world.
    let listener = TcpListener::bind("0.0.0.0:25565")?;
    pause("STAND_IN_START_SECONDS")?;
    thread::scope(|scope| {
        listener.incoming().flatten().for_each(|stream| drop(scope.spawn(|| game.serve(stream))))
    });
    Ok(())
}

fn open_console(pipe: String) -> Result<()> {
    match fs::metadata(&pipe) {
        Ok(found) => ensure!(found.file_type().is_fifo(), "existing path '{pipe}' is not a named pipe"),
        Err(_) => mkfifo(&*pipe, Mode::all())?,
    }
    thread::spawn(move || -> Result<()> {
        loop {
            for line in BufReader::new(fs::File::open(&pipe)?).lines() {
                append("/data/logs/latest.log", &format!("console: {}", line?))?;
            }
        }
    });
    Ok(())
}

fn forwarding_secret(software: &str, version: &str) -> Result<Option<String>> {
    let is_old = version
        .strip_prefix("1.")
        .and_then(|rest| rest.split('.').next()?.parse::<u8>().ok())
        .is_some_and(|minor| minor < 19);
    let (file, section) = match is_old {
        true => ("/data/paper.yml", "/settings/velocity-support"),
        false => ("/data/config/paper-global.yml", "/proxies/velocity"),
    };
    let config: Value = serde_saphyr::from_str(&fs::read_to_string(file).unwrap_or_default())?;
    let is_paper = ["PAPER", "PURPUR", "FOLIA"].contains(&software);
    let settings = config.pointer(section).filter(|settings| is_paper && settings["enabled"] == true);
    Ok(settings
        .and_then(|settings| settings["secret"].as_str())
        .filter(|secret| !secret.is_empty())
        .map(str::to_owned))
}

impl Game {
    fn property(&self, key: &str) -> &str {
        self.properties
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
            .unwrap_or_default()
    }

    fn serve(&self, mut stream: TcpStream) -> Result<()> {
        let (online, max) = (ONLINE.load(Ordering::Relaxed), self.property("max-players").parse()?);
        let listing = Listing {
            version: &self.version,
            motd: self.property("motd"),
            online,
            max,
            needs_proxy_header: false,
        };
        let Some(login) = greet(&mut stream, listing)? else { return Ok(()) };
        if self.property("online-mode") != "false" {
            return send(&mut stream, ENCRYPTION_REQUEST, &[]);
        }
        if let Some(secret) = &self.secret {
            send(&mut stream, PLUGIN_REQUEST, &text("velocity:player_info"))?;
            if receive(&mut stream)? != (PLUGIN_RESPONSE, sign(secret, &login.player)?) {
                return send(
                    &mut stream,
                    DISCONNECT,
                    &text("This server requires you to connect with Velocity."),
                );
            }
        }
        send(&mut stream, LOGIN_SUCCESS, &text(&variable("HOSTNAME", "")))?;
        ONLINE.fetch_add(1, Ordering::Relaxed);
        let echoed = std::io::copy(&mut &stream, &mut &stream);
        ONLINE.fetch_sub(1, Ordering::Relaxed);
        Ok(echoed.map(drop)?)
    }
}
