//! The version that a world was last opened with, which the world itself records.

use super::read_if_there;
use crate::version::{Release, is_floating};
use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use serde::Deserialize;
use std::{
    io::Read,
    path::{Path, PathBuf},
};

pub const ALLOW_DOWNGRADE: &str = "DECKHAND_ALLOW_DOWNGRADE";
/// Mods put their registries in it.
const SIZE_LIMIT: u64 = 64 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Level {
    data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Data {
    version: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Version {
    name: String,
}

/// Where the game will look for its world, once the image has put these two variables into `server.properties`.
pub fn folder(data: &Path, custom_properties: &str, level: &str) -> Result<PathBuf> {
    let name_in = |text: &[u8]| java_properties::read(text).map(|mut all| all.remove("level-name"));
    let custom = name_in(custom_properties.as_bytes()).context("CUSTOM_SERVER_PROPERTIES is not valid")?;
    let stored = name_in(&read_if_there(&data.join("server.properties"))?.unwrap_or_default())
        .context("server.properties is not valid")?;
    let name = [custom, Some(level.to_owned()), stored].into_iter().flatten().find(|name| !name.is_empty());
    Ok(data.join(name.as_deref().unwrap_or("world")))
}

/// The version to run instead of `asked`, if any. Opening a world converts it for good.
pub fn version_to_hold(world: &Path, asked: &str, may_downgrade: bool) -> Result<Option<String>> {
    // The game falls back to the second in the same way.
    let files = [read_if_there(&world.join("level.dat"))?, read_if_there(&world.join("level.dat_old"))?];
    if files.iter().all(Option::is_none) {
        return Ok(None);
    }
    let present = files.iter().flatten().find_map(|file| version_in(file));
    if is_floating(asked) {
        return present
            .map(|name| Some(download_name(&name)))
            .context("the world does not say which version it has; set minecraftVersion");
    }
    if let Some(present) = present.map(|name| download_name(&name)).filter(|name| name != asked.trim()) {
        // Weekly snapshots cannot be put in order with releases.
        let is_forwards =
            Release::parse(&present).zip(Release::parse(asked)).is_some_and(|(from, to)| from <= to);
        ensure!(
            is_forwards || may_downgrade,
            "the world has version {present}, and {asked} may damage it; set minecraftVersion to {present} or a later \
             release, or the variable {ALLOW_DOWNGRADE} to true"
        );
    }
    Ok(None)
}

/// A world has the name that players see, such as `1.21.9 Pre-Release 1` for `1.21.9-pre1`.
fn download_name(shown: &str) -> String {
    let (name, gap) = (shown.to_lowercase(), if shown.starts_with("1.") { "" } else { "-" });
    let name = name
        .replace(" pre-release ", &format!("-pre{gap}"))
        .replace(" release candidate ", &format!("-rc{gap}"));
    name.replace(' ', "-")
}

fn version_in(file: &[u8]) -> Option<String> {
    let mut bytes = Vec::new();
    GzDecoder::new(file).take(SIZE_LIMIT).read_to_end(&mut bytes).ok()?;
    Some(fastnbt::from_bytes::<Level>(&bytes).ok()?.data.version.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::{Compression, write::GzEncoder};
    use std::fs;

    fn save(world: &Path, file: &str, version: &str) {
        let level = fastnbt::nbt!({"Data": {"Time": 7i64, "Seeds": [L; 1, 2], "Version": {"Id": 1, "Name": version}}});
        fastnbt::to_writer(
            GzEncoder::new(fs::File::create(world.join(file)).unwrap(), Compression::fast()),
            &level,
        )
        .unwrap();
    }

    #[test]
    fn a_world_is_found_under_the_name_that_the_game_will_use() {
        let data = tempfile::tempdir().unwrap();
        let name =
            |custom, level| folder(data.path(), custom, level).unwrap().file_name().unwrap().to_owned();
        assert_eq!(name("", ""), "world");
        fs::write(data.path().join("server.properties"), "#a\r\nlevel-name = my\\:smp\r\n").unwrap();
        assert_eq!([name("a=b", ""), name("", "b"), name("level-name=c", "b")], ["my:smp", "b", "c"]);
    }

    #[test]
    fn a_preview_is_held_under_the_name_of_its_download() {
        let shown = [
            "1.21.9 Pre-Release 1",
            "1.21.9 Release Candidate 2",
            "26.1 Snapshot 3",
            "26.1 Pre-Release 1",
            "25w35a",
        ];
        assert_eq!(
            shown.map(download_name),
            ["1.21.9-pre1", "1.21.9-rc2", "26.1-snapshot-3", "26.1-pre-1", "25w35a"]
        );
    }

    #[test]
    fn only_a_named_version_changes_a_world_and_only_forwards() {
        let world = tempfile::tempdir().unwrap();
        let hold = |asked, may_downgrade| {
            version_to_hold(world.path(), asked, may_downgrade).map_err(|error| error.to_string())
        };
        assert_eq!(hold("LATEST", false), Ok(None));
        fs::write(world.path().join("level.dat"), "torn").unwrap();
        assert!(hold("LATEST", false).is_err() && hold("1.8.8", false) == Ok(None));
        save(world.path(), "level.dat_old", "1.21.9");
        assert_eq!(hold("latest", false), Ok(Some("1.21.9".to_owned())));
        save(world.path(), "level.dat", "1.21.10");
        assert_eq!(hold("SNAPSHOT", false), Ok(Some("1.21.10".to_owned())));
        assert_eq!(
            [hold("1.21.10", false), hold("26.1", false), hold("1.21.9", true)],
            [Ok(None), Ok(None), Ok(None)]
        );
        for older in ["1.21.9", "24w14a"] {
            assert!(hold(older, false).unwrap_err().contains(ALLOW_DOWNGRADE));
        }
    }
}
