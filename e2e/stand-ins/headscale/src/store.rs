//! What the server keeps on disk.

use crate::config::Config;
use anyhow::{Context, Result};
use headscale_stand_in::Database;
use std::{fs, io::ErrorKind};

/// Returns the key's hex digits, generating them if the file is missing.
pub fn key(path: &str) -> Result<String> {
    if !fs::exists(path)? {
        let digits: String = (0..64).map(|_| fastrand::digit(16)).collect();
        fs::write(path, format!("privkey:{digits}")).with_context(|| format!("saving {path}"))?;
    }
    Ok(fs::read_to_string(path)?.trim().strip_prefix("privkey:").context("parsing a private key")?.to_owned())
}

/// As with SQLite, recent changes are only in the log, which wins over the main file.
pub struct Files {
    main: String,
    log: String,
}

impl Files {
    pub fn of(config: &Config) -> Result<Self> {
        let main = config.text("database.sqlite.path").context("database.sqlite.path is empty")?;
        Ok(Self { log: format!("{main}-wal"), main })
    }

    pub fn load(&self) -> Result<Database> {
        match fs::read(&self.log).or_else(|_| fs::read(&self.main)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                fs::write(&self.main, serde_json::to_vec(&Database::default())?)?;
                Ok(Database::default())
            }
            read => serde_json::from_slice(&read?).context("file is not a database"),
        }
    }

    pub fn save(&self, database: &Database) -> Result<()> {
        let draft = format!("{}.draft", self.log);
        fs::write(&draft, serde_json::to_vec(database)?)?;
        fs::rename(draft, &self.log).with_context(|| format!("writing {}", self.log))
    }
}
