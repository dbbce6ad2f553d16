//! Newer games ignore the property `pvp`, and have a game rule instead.

use super::{CONSOLE, variable};
use crate::{ping::ping, version::Release};
use crd_types::minikura::GAME_PORT;
use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpStream},
    time::Duration,
};
use tokio::time::sleep;

const FIRST_WITH_RULE: Release = Release(1, 21, 9);
/// Paper keeps game rules for each.
const DIMENSIONS: [&str; 3] = ["overworld", "the_nether", "the_end"];
/// A game that answers no ping does not tell when its world has loaded.
const LOADING_TIME: Duration = Duration::from_secs(120);

pub async fn set_rule(version: String) {
    let Ok(is_on) = variable("PVP").to_lowercase().parse::<bool>() else { return };
    if Release::parse(&version).is_some_and(|release| release < FIRST_WITH_RULE) {
        return;
    }
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, GAME_PORT));
    while ping(address, false).await.is_err() {
        if variable("ENABLE_STATUS").eq_ignore_ascii_case("false") && TcpStream::connect(address).is_ok() {
            sleep(LOADING_TIME).await;
            break;
        }
        sleep(Duration::from_secs(1)).await;
    }
    let commands =
        DIMENSIONS.map(|dimension| format!("execute in minecraft:{dimension} run gamerule pvp {is_on}\n"));
    // Opening the console blocks until the game reads it.
    std::thread::spawn(move || {
        fs::write(CONSOLE, commands.concat())
            .map_err(|error| eprintln!("Could not set the game rule pvp: {error}"))
    });
}
