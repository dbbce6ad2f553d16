//! Modern forwarding in Paper's files. Authentication goes off last and comes back first, so that no crash in
//! between leaves a server with neither.

use super::{read_if_there, replace};
use crate::version::{FIRST_WITH_MODERN_FORWARDING, Release, is_paper};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::{fs, path::Path};

/// Says that the operator set the forwarding up. What users set up themselves is never undone.
const MARKER: &str = ".deckhand-forwarding";
const FIRST_WITH_GLOBAL_FILE: Release = Release(1, 19, 0);
const GLOBAL: (&str, &[&str]) = ("config/paper-global.yml", &["proxies", "velocity"]);
/// A newer Paper converts this over the other, so it counts for as long as it is there.
const OLD: (&str, &[&str]) = ("paper.yml", &["settings", "velocity-support"]);
const SPIGOT: (&str, &[&str]) = ("spigot.yml", &["settings"]);

pub fn set_up(data: &Path, software: &str, version: &str, secret: &str) -> Result<()> {
    let is_paper = serde_json::from_value(software.to_uppercase().into()).is_ok_and(is_paper);
    let release = Release::parse(version);
    ensure!(
        is_paper && release.is_none_or(|release| release >= FIRST_WITH_MODERN_FORWARDING),
        "{software} {version} has no modern forwarding"
    );
    replace(&data.join(MARKER), b"")?;
    let settings = json!({"enabled": true, "online-mode": true, "secret": secret});
    // A version that cannot be read gets both, unless the old file would then overwrite a newer Paper's settings.
    let may_be_old = !data.join(GLOBAL.0).try_exists()?;
    edit(data, GLOBAL, &settings, release.is_none_or(|release| release >= FIRST_WITH_GLOBAL_FILE))?;
    edit(data, OLD, &settings, release.map_or(may_be_old, |release| release < FIRST_WITH_GLOBAL_FILE))?;
    edit(data, SPIGOT, &json!({"bungeecord": false}), false)?;
    set_online_mode(data, false)
}

pub fn undo(data: &Path, online_mode: bool) -> Result<()> {
    if !data.join(MARKER).try_exists()? {
        return Ok(());
    }
    set_online_mode(data, online_mode)?;
    for place in [GLOBAL, OLD] {
        edit(data, place, &json!({"enabled": false, "secret": ""}), false)?;
    }
    Ok(fs::remove_file(data.join(MARKER))?)
}

fn edit(data: &Path, (file, section): (&str, &[&str]), settings: &Value, creates: bool) -> Result<()> {
    let path = data.join(file);
    let Some(text) = read_if_there(&path)?.or(creates.then(Vec::new)) else { return Ok(()) };
    // The parser's message would quote the file, which may hold the secret.
    let mut config: Value =
        serde_saphyr::from_slice(&text).ok().with_context(|| format!("{file} is not valid YAML"))?;
    let (before, mut place) = (config.clone(), &mut config);
    for key in section {
        place = &mut table(place)?[key];
    }
    for (key, value) in settings.as_object().into_iter().flatten() {
        table(place)?[key] = value.clone();
    }
    if config == before { Ok(()) } else { replace(&path, serde_saphyr::to_string(&config)?.as_bytes()) }
}

fn table(value: &mut Value) -> Result<&mut Value> {
    ensure!(value.is_object() || value.is_null(), "a section of Paper's configuration is not a map");
    Ok(value)
}

/// Of several lines for a property, the last counts.
fn set_online_mode(data: &Path, is_on: bool) -> Result<()> {
    let path = data.join("server.properties");
    let text = read_if_there(&path)?.unwrap_or_default();
    let lines = text.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"online-mode="));
    let others = lines.flatten().copied().collect::<Vec<_>>();
    replace(&path, &[others.trim_ascii_end(), format!("\nonline-mode={is_on}\n").as_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(data: &Path, file: &str) -> String {
        fs::read_to_string(data.join(file)).unwrap_or_default()
    }

    fn yaml(data: &Path, file: &str) -> Value {
        serde_saphyr::from_str(&read(data, file)).unwrap()
    }

    #[test]
    fn it_is_set_up_beside_users_settings_and_undone_again() {
        let folder = tempfile::tempdir().unwrap();
        let data = folder.path();
        replace(
            &data.join(GLOBAL.0),
            b"_version: 29\r\nrate: 1.0\r\nproxies:\r\n  velocity:\r\n    enabled: false\r\n",
        )
        .unwrap();
        replace(&data.join("spigot.yml"), b"settings:\n  bungeecord: true\n").unwrap();
        replace(&data.join("server.properties"), b"online-mode=true\r\nmotd=\xe9").unwrap();
        set_up(data, "PAPER", "1.21.4", "0123: \"x").unwrap();
        let velocity = json!({"enabled": true, "online-mode": true, "secret": "0123: \"x"});
        assert_eq!(
            yaml(data, GLOBAL.0),
            json!({"_version": 29, "rate": 1.0, "proxies": {"velocity": velocity}})
        );
        assert_eq!(yaml(data, "spigot.yml")["settings"]["bungeecord"], false);
        assert_eq!(fs::read(data.join("server.properties")).unwrap(), b"motd=\xe9\nonline-mode=false\n");
        assert!(!data.join(OLD.0).exists());

        undo(data, true).unwrap();
        assert_eq!(fs::read(data.join("server.properties")).unwrap(), b"motd=\xe9\nonline-mode=true\n");
        assert_eq!(
            yaml(data, GLOBAL.0)["proxies"]["velocity"],
            json!({"enabled": false, "online-mode": true, "secret": ""})
        );
        replace(&data.join(GLOBAL.0), b"proxies: {velocity: {enabled: true}}").unwrap();
        undo(data, true).unwrap();
        assert_eq!(yaml(data, GLOBAL.0)["proxies"]["velocity"]["enabled"], true);
    }

    #[test]
    fn an_old_paper_gets_its_own_file_before_the_first_boot() {
        let folder = tempfile::tempdir().unwrap();
        set_up(folder.path(), "purpur", "1.18.2", "1e5").unwrap();
        assert_eq!(yaml(folder.path(), OLD.0)["settings"]["velocity-support"]["secret"], "1e5");
    }

    #[test]
    fn authentication_stays_on_unless_forwarding_is_in_place() {
        let folder = tempfile::tempdir().unwrap();
        for (software, version, file) in [
            ("FABRIC", "1.21", ""),
            ("PAPER", "1.12.2", ""),
            ("PAPER", "1.21", "a: [b"),
            ("PAPER", "1.21", "proxies: 1"),
        ] {
            replace(&folder.path().join(GLOBAL.0), file.as_bytes()).unwrap();
            assert!(set_up(folder.path(), software, version, "s").is_err(), "{software} {version} {file}");
            assert_eq!(read(folder.path(), "server.properties"), "");
        }
    }

    #[test]
    fn an_unknown_version_gets_no_old_file_beside_a_new_one() {
        let data = tempfile::tempdir().unwrap();
        replace(&data.path().join(GLOBAL.0), b"anticheat: {}").unwrap();
        set_up(data.path(), "PAPER", "LATEST", "s").unwrap();
        assert!(!data.path().join(OLD.0).exists());
    }
}
