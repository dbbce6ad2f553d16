//! Velocity, in a build that moves the players of a removed server, and BungeeCord.

use crate::{
    image::{copy_config, on_terminate, variable},
    proxy_config::{self, Config},
};
use anyhow::{Result, anyhow, bail, ensure};
use minecraft_stand_in::*;
use parking_lot::Mutex;
use std::{
    io,
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

struct Proxy {
    software: String,
    config: Mutex<Config>,
    /// Each with their server's name.
    players: Mutex<Vec<(String, TcpStream)>>,
}

fn load(software: &str) -> Result<Config> {
    let config =
        if software == "VELOCITY" { proxy_config::velocity()? } else { proxy_config::bungee_cord()? };
    println!(
        "servers {:?} try {:?} forced {:?}",
        config.servers.keys(),
        config.try_order,
        config.forced_hosts
    );
    Ok(config)
}

pub fn run() -> Result<()> {
    on_terminate(|| Ok(()))?;
    copy_config("/server")?;
    let software = variable("TYPE", "BUNGEECORD");
    let config = load(&software)?;
    let listener = TcpListener::bind(&config.bind)?;
    let proxy = Proxy { software, config: Mutex::new(config), players: Mutex::default() };
    thread::scope(|scope| {
        scope.spawn(|| {
            for line in io::stdin().lines().map_while(Result::ok) {
                println!(
                    "{line}: {}",
                    proxy
                        .command(&line)
                        .map_or_else(|error| format!("FAILED: {error:#}"), |()| "done".to_owned())
                );
            }
        });
        listener.incoming().flatten().for_each(|stream| drop(scope.spawn(|| proxy.serve(stream))));
    });
    Ok(())
}

impl Proxy {
    fn command(&self, line: &str) -> Result<()> {
        let is_velocity = self.software == "VELOCITY";
        ensure!(line == if is_velocity { "velocity reload" } else { "greload" }, "no such command");
        let (new, mut config) = (load(&self.software)?, self.config.lock());
        ensure!(
            is_velocity || config.servers.keys().all(|name| new.servers.contains_key(name)),
            "Server removed on reload!"
        );
        for (server, player) in self.players.lock().iter().filter(|_| is_velocity) {
            if new.servers.get(server) != config.servers.get(server) {
                let _ = player.shutdown(Shutdown::Both);
            }
        }
        *config = new;
        Ok(())
    }

    fn serve(&self, mut player: TcpStream) -> Result<()> {
        let (config, online) = (self.config.lock().clone(), self.players.lock().len());
        let needs_proxy_header = config.needs_proxy_header;
        let listing =
            Listing { version: &self.software, motd: &config.motd, online, max: 500, needs_proxy_header };
        let Some(login) = greet(&mut player, listing)? else { return Ok(()) };
        let mut failure = anyhow!("there is no server");
        for name in config.forced_hosts.get(&login.host).unwrap_or(&config.try_order) {
            match log_in(&config, name, &login) {
                Ok((server, welcome)) => {
                    send(&mut player, LOGIN_SUCCESS, &welcome)?;
                    return self.relay(name, &player, &server);
                }
                Err(error) => failure = error,
            }
        }
        send(&mut player, DISCONNECT, &text(&failure.to_string()))
    }

    fn relay(&self, name: &str, player: &TcpStream, server: &TcpStream) -> Result<()> {
        let address = player.peer_addr()?;
        self.players.lock().push((name.to_owned(), player.try_clone()?));
        let carry = |mut from: &TcpStream, mut to: &TcpStream| {
            drop((io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)))
        };
        thread::scope(|scope| {
            drop((scope.spawn(|| carry(player, server)), scope.spawn(|| carry(server, player))))
        });
        self.players.lock().retain(|(_, other)| other.peer_addr().is_ok_and(|other| other != address));
        Ok(())
    }
}

fn log_in(config: &Config, name: &str, login: &Login) -> Result<(TcpStream, Vec<u8>)> {
    let mut server =
        begin_login(config.servers.get(name).map_or("", String::as_str), &login.host, &login.player)?;
    let mut unanswered = config.secret.as_ref();
    loop {
        match receive(&mut server)? {
            (PLUGIN_REQUEST, _) => {
                let signed = unanswered.take().map(|secret| sign(secret, &login.player)).transpose()?;
                send(&mut server, PLUGIN_RESPONSE, &signed.unwrap_or_default())?;
            }
            (LOGIN_SUCCESS, _) if unanswered.is_some() => {
                bail!("the server did not send a forwarding request")
            }
            (LOGIN_SUCCESS, welcome) => return Ok((server, welcome)),
            (ENCRYPTION_REQUEST, _) => bail!("the backend server is online-mode"),
            (_, why) => bail!(read_text(&mut &why[..])?),
        }
    }
}
