//! Copies of the stopped database, in `backups/<start of the upgrade>-<release>` on its own volume.
//!
//! Either task may be killed at any point and run again.

use anyhow::{Context, Result, ensure};
use std::{
    collections::HashSet,
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

/// The log holds committed changes that are not in the main file yet. The index, `-shm`, is rebuilt.
const DATABASE: [&str; 3] = ["db.sqlite", "db.sqlite-wal", "db.sqlite-journal"];
const INDEX: &str = "db.sqlite-shm";
const UNFINISHED: &str = ".unfinished";
const RESTORED: &str = ".restored";

pub fn take(data: &Path, name: &str, keep: usize) -> Result<()> {
    let (backup, unfinished) = (folder(data, name)?, data.join("backups").join(UNFINISHED));
    if !backup.try_exists()? {
        let mut files = names_in(data)?;
        files.retain(|file| DATABASE.contains(&&**file) || file.ends_with(".key"));
        ensure!(
            files.is_empty() || files.iter().any(|file| file == DATABASE[0]),
            "the claim has the server's keys but no {}, so the database is not here to back up",
            DATABASE[0]
        );
        unless_missing(fs::remove_dir_all(&unfinished))?;
        // This comes first, as old backups may be what fills the volume.
        prune(data, name, keep)?;
        fs::create_dir_all(&unfinished).context("could not make a folder for the backup")?;
        // What is left of a copy that did not fit must not keep the server from writing.
        copy(&files, data, &unfinished).inspect_err(|_| drop(fs::remove_dir_all(&unfinished)))?;
        fs::rename(&unfinished, &backup)?;
        sync(&data.join("backups"))?;
        sync(data)?;
    }
    Ok(())
}

/// Leaves room for `name`. An older backup of a release is from an attempt that failed, and counts for nothing.
fn prune(data: &Path, name: &str, keep: usize) -> Result<()> {
    let (mut names, mut releases) = (list(data)?, HashSet::from([release(name)]));
    names.retain(|other| other != name);
    let (ours, others): (Vec<_>, Vec<_>) =
        names.iter().rev().partition(|other| started(other) == started(name));
    releases.extend(ours.iter().map(|name| release(name)));
    for old in others {
        if releases.len() >= keep || !releases.insert(release(old)) {
            // Renamed first, so that half a backup never bears a backup's name.
            let doomed = data.join("backups").join(UNFINISHED);
            fs::rename(folder(data, old)?, &doomed)?;
            fs::remove_dir_all(&doomed).with_context(|| format!("could not prune {old}"))?;
        }
    }
    Ok(())
}

pub fn restore(data: &Path, name: &str, once: bool) -> Result<()> {
    let backup = folder(data, name)?;
    let mut files = names_in(&backup).with_context(|| format!("there is no backup {name}"))?;
    // A revived pod, as after `kubectl rollout undo`, must not take back what was written since.
    if once && files.iter().any(|file| file == RESTORED) {
        return Ok(());
    }
    files.retain(|file| DATABASE.contains(&&**file));
    // Removing comes first, as a full volume may be why the migration failed.
    for file in DATABASE.into_iter().chain([INDEX]) {
        unless_missing(fs::remove_file(data.join(file)))
            .with_context(|| format!("could not remove {file}"))?;
    }
    copy(&files, &backup, data)?;
    File::create(backup.join(RESTORED))?;
    sync(&backup)
}

/// The oldest first. Whatever else somebody keeps in the folder is not among them.
pub fn list(data: &Path) -> Result<Vec<String>> {
    let mut names = unless_missing(names_in(&data.join("backups")))?;
    names.retain(|name| started(name).is_some());
    names.sort();
    Ok(names)
}

fn started(name: &str) -> Option<&str> {
    let (time, release) = name.split_once('-')?;
    let is_time = k8s_openapi::jiff::fmt::strtime::parse("%Y%m%dT%H%M%SZ", time).is_ok();
    (is_time && crate::version::Version::parse(release).is_some()).then_some(time)
}

fn release(name: &str) -> Option<&str> {
    Some(name.split_once('-')?.1)
}

fn folder(data: &Path, name: &str) -> Result<PathBuf> {
    ensure!(started(name).is_some(), "expected the name of a backup, such as 20260131T120000Z-0.28.0");
    Ok(data.join("backups").join(name))
}

fn names_in(folder: &Path) -> std::io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

fn copy(files: &[String], from: &Path, to: &Path) -> Result<()> {
    for file in files {
        fs::copy(from.join(file), to.join(file)).with_context(|| format!("could not copy {file}"))?;
        sync(&to.join(file))?;
    }
    sync(to)
}

fn sync(path: &Path) -> Result<()> {
    File::open(path)?.sync_all().with_context(|| format!("could not write {} to disk", path.display()))
}

fn unless_missing<T: Default>(result: std::io::Result<T>) -> std::io::Result<T> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "20260131T120000Z-0.27.1";

    fn write(data: &Path, files: &[(&str, &str)]) {
        files.iter().for_each(|(name, content)| fs::write(data.join(name), content).unwrap());
    }

    fn content(folder: &Path) -> Vec<String> {
        let read = |name: &String| Some(format!("{name}={}", fs::read_to_string(folder.join(name)).ok()?));
        let mut files: Vec<_> = names_in(folder).unwrap().iter().filter_map(read).collect();
        files.sort();
        files
    }

    #[test]
    fn a_restore_brings_back_the_database_with_its_log_and_only_once() {
        let data = tempfile::tempdir().unwrap();
        let data = data.path();
        write(data, &[("db.sqlite", "old"), ("db.sqlite-wal", "recent"), ("noise_private.key", "k")]);
        let before = content(data);
        fs::create_dir_all(data.join("backups/.unfinished/left")).unwrap();
        take(data, NAME, 3).unwrap();
        assert_eq!(content(&data.join("backups").join(NAME)), before);

        write(data, &[("db.sqlite", "migrated"), ("db.sqlite-journal", "hot"), ("db.sqlite-shm", "index")]);
        take(data, NAME, 3).unwrap();
        restore(data, NAME, true).unwrap();
        assert_eq!(content(data), before);

        write(data, &[("db.sqlite", "in use")]);
        restore(data, NAME, true).unwrap();
        assert_eq!(content(data)[1], "db.sqlite=in use");
        restore(data, NAME, false).unwrap();
        assert_eq!(content(data), before);
    }

    #[test]
    fn what_cannot_be_done_changes_nothing() {
        let data = tempfile::tempdir().unwrap();
        let data = data.path();
        write(data, &[("noise_private.key", "k")]);
        assert!(take(data, NAME, 3).unwrap_err().to_string().contains("not here to back up"));
        write(data, &[("db.sqlite", "data")]);
        fs::create_dir(data.join("db.sqlite-wal")).unwrap();
        assert!(take(data, NAME, 3).is_err());
        assert_eq!(names_in(&data.join("backups")).unwrap(), [""; 0]);
        assert!(restore(data, NAME, false).is_err() && restore(data, "..", false).is_err());
        assert_eq!(content(data), ["db.sqlite=data", "noise_private.key=k"]);
    }

    #[test]
    fn pruning_spares_the_upgrade_under_way_and_what_is_not_a_backup() {
        let data = tempfile::tempdir().unwrap();
        let data = data.path();
        write(data, &[("db.sqlite", "")]);
        fs::create_dir_all(data.join("backups/my-copy")).unwrap();
        let take_all = |names: &[(u8, &str)]| {
            names.iter().for_each(|(day, release)| {
                take(data, &format!("2026010{day}T000000Z-{release}"), 2).unwrap()
            });
            list(data).unwrap().iter().map(|name| name[17..].to_owned()).collect::<Vec<_>>()
        };
        assert_eq!(take_all(&[(1, "0.23.0"), (2, "0.24.3"), (3, "0.25.1")]), ["0.24.3", "0.25.1"]);
        assert_eq!(take_all(&[(4, "0.26.1"), (4, "0.27.1"), (4, "0.28.0")]), ["0.26.1", "0.27.1", "0.28.0"]);
        assert_eq!(take_all(&[(5, "0.28.0"), (6, "0.28.0"), (7, "0.28.0")]), ["0.27.1", "0.28.0"]);
        assert!(data.join("backups/my-copy").exists());
    }
}
