//! The game's protocol as far as the stand-ins speak it: the real ping, and a login with Velocity's signed
//! forwarding. After a login they exchange plain lines. Nobody is authenticated with Mojang.

use anyhow::{Result, bail, ensure};
use hmac::{Hmac, Mac};
use serde_json::json;
use sha2::Sha256;
use std::{
    io::{Read, Write},
    net::TcpStream,
};

pub const DISCONNECT: u32 = 0;
pub const ENCRYPTION_REQUEST: u32 = 1;
pub const LOGIN_SUCCESS: u32 = 2;
pub const PLUGIN_RESPONSE: u32 = 2;
pub const PLUGIN_REQUEST: u32 = 4;
const STATUS: u32 = 1;
const LOGIN: u32 = 2;
const PROTOCOL: u32 = 772;

pub fn number(mut number: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number > 0x7f {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

pub fn text(text: &str) -> Vec<u8> {
    [number(text.len() as u32), text.into()].concat()
}

fn read_number(from: &mut impl Read) -> Result<u32> {
    let (mut number, mut byte) = (0, [0]);
    for shift in [0, 7, 14, 21, 28] {
        from.read_exact(&mut byte)?;
        number |= u32::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(number);
        }
    }
    bail!("a VarInt is too long")
}

fn read_bytes(from: &mut impl Read) -> Result<Vec<u8>> {
    let length = read_number(from)?;
    ensure!(length < 1 << 21, "a frame is too long");
    let mut bytes = vec![0; length as usize];
    Ok(from.read_exact(&mut bytes).map(|()| bytes)?)
}

pub fn read_text(from: &mut impl Read) -> Result<String> {
    Ok(String::from_utf8(read_bytes(from)?)?)
}

pub fn send(to: &mut TcpStream, id: u32, payload: &[u8]) -> Result<()> {
    let packet = [&number(id), payload].concat();
    Ok(to.write_all(&[number(packet.len() as u32), packet].concat())?)
}

pub fn receive(from: &mut TcpStream) -> Result<(u32, Vec<u8>)> {
    let frame = read_bytes(from)?;
    let mut rest = &frame[..];
    Ok((read_number(&mut rest)?, rest.to_vec()))
}

pub fn sign(secret: &str, player: &str) -> Result<Vec<u8>> {
    let signature = Hmac::<Sha256>::new_from_slice(secret.as_bytes())?.chain_update(player).finalize();
    Ok([&signature.into_bytes()[..], player.as_bytes()].concat())
}

pub fn begin_login(address: &str, host: &str, player: &str) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    send(&mut stream, 0, &[number(PROTOCOL), text(host), vec![0x63, 0xdd], number(LOGIN)].concat())?;
    send(&mut stream, 0, &text(player)).map(|()| stream)
}

#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub version: &'a str,
    pub motd: &'a str,
    pub online: usize,
    pub max: u64,
    pub needs_proxy_header: bool,
}

pub struct Login {
    pub host: String,
    pub player: String,
}

/// Answers a ping, or returns who wants to join.
pub fn greet(stream: &mut TcpStream, listing: Listing) -> Result<Option<Login>> {
    if listing.needs_proxy_header {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while !line.ends_with(b"\r\n") {
            stream.read_exact(&mut byte)?;
            line.extend(byte);
            ensure!(
                b"PROXY TCP".starts_with(&line[..line.len().min(9)]) && line.len() < 108,
                "no PROXY header"
            );
        }
        ensure!(String::from_utf8(line)?.split(' ').count() == 6, "a malformed PROXY header");
    }
    let (id, handshake) = receive(stream)?;
    let mut rest = &handshake[..];
    let (_protocol, host) = (read_number(&mut rest)?, read_text(&mut rest)?);
    rest.read_exact(&mut [0; 2])?;
    let (state, (next_id, payload)) = (read_number(&mut rest)?, receive(stream)?);
    ensure!(id == 0 && next_id == 0 && rest.is_empty(), "a malformed handshake");
    if state == LOGIN {
        return Ok(Some(Login { host, player: read_text(&mut &payload[..])? }));
    }
    ensure!(state == STATUS && payload.is_empty(), "a malformed request");
    let status = json!({"version": {"name": listing.version, "protocol": PROTOCOL}, "description": {"text": listing.motd},
        "players": {"online": listing.online, "max": listing.max}});
    send(stream, 0, &text(&status.to_string()))?;
    if let Ok((1, echo)) = receive(stream) {
        send(stream, 1, &echo)?;
    }
    Ok(None)
}
