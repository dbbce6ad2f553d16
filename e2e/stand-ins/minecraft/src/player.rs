//! A player: `<address> <host name> [stay]`. It prints where it has landed, and a line for each echo while it stays.

use anyhow::{Result, bail};
use minecraft_stand_in::*;
use std::{
    io::{Read, Write},
    thread,
    time::Duration,
};

pub fn join(arguments: &[String]) -> Result<()> {
    let [_, address, host, stay @ ..] = arguments else { bail!("expected an address and a host name") };
    let mut stream = begin_login(address, host, "Alex")?;
    loop {
        match receive(&mut stream)? {
            (PLUGIN_REQUEST, _) => send(&mut stream, PLUGIN_RESPONSE, &[])?,
            (LOGIN_SUCCESS, welcome) => break println!("joined {}", read_text(&mut &welcome[..])?),
            (ENCRYPTION_REQUEST, _) => bail!("the server asks for authentication"),
            (_, why) => bail!(read_text(&mut &why[..])?),
        }
    }
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    for round in (0..3000).take_while(|_| !stay.is_empty()) {
        stream.write_all(b"\n")?;
        stream.read_exact(&mut [0])?;
        println!("echo {round}");
        thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}
