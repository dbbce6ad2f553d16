//! What the server keeps on disk.

use crate::config::Config;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::{fs, io::ErrorKind};

/// Returns the key's hex digits, generating them if the file is missing.
pub fn key(path: &str) -> Result<String> {
    if !fs::exists(path)? {
        let digits: String = (0..64).map(|_| fastrand::digit(16)).collect();
        fs::write(path, format!("privkey:{digits}")).with_context(|| format!("saving {path}"))?;
    }
    Ok(fs::read_to_string(path)?.trim().strip_prefix("privkey:").context("parsing a private key")?.to_owned())
}

pub struct Database {
    path: String,
    content: Value,
}

impl Database {
    pub fn read(config: &Config) -> Result<Self> {
        let path = config.text("database.sqlite.path").context("database.sqlite.path is empty")?;
        let content = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => json!({"users": []}),
            read => serde_json::from_slice(&read?).context("file is not a database")?,
        };
        Ok(Self { path, content })
    }

    /// Stricter than releases before 0.29, which go ahead and damage the data.
    pub fn migrate(mut self, minor: u32) -> Result<()> {
        let steps = self.content["minor"].as_i64().map_or(0, |stored| i64::from(minor) - stored);
        ensure!((0..=1).contains(&steps), "the database is of 0.{}", self.content["minor"]);
        self.content["minor"] = json!(minor);
        self.save()
    }

    pub fn users(&self) -> Value {
        // Go prints an empty list so.
        if self.content["users"] == json!([]) { Value::Null } else { self.content["users"].clone() }
    }

    pub fn create_user(mut self, name: &str) -> Result<()> {
        let users = self.content["users"].as_array_mut().context("the database has no users table")?;
        ensure!(users.iter().all(|user| user["name"] != name), "user already exists");
        users.push(json!({"id": users.len() + 1, "name": name}));
        self.save()
    }

    fn save(&self) -> Result<()> {
        fs::write(&self.path, self.content.to_string()).with_context(|| format!("writing {}", self.path))
    }
}
