//! Stands in for Headscale 0.23 to 0.29 where the real program cannot be had: its REST API and a few of its
//! commands, with each release's quirks. It serves no Tailscale client, and shares no code with the operator.

mod database;
mod policy;
mod rest;

pub use database::{ApiKey, Database, Node, PreAuthKey, User};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use std::sync::Arc;

pub trait Storage: Send + Sync {
    fn change(&self, change: &mut dyn FnMut(&mut Database));
}

/// One run of the server.
#[derive(Clone)]
pub struct Instance {
    pub minor: u32,
    pub policy_in_database: bool,
    pub storage: Arc<dyn Storage>,
}

impl Instance {
    pub fn with<T>(&self, work: impl FnOnce(&mut Database) -> T) -> T {
        let (mut work, mut result) = (Some(work), None);
        self.storage.change(&mut |database| result = work.take().map(|work| work(database)));
        result.expect("the storage has run the change")
    }

    /// It migrates before it reads the policy, so a start that fails can leave the database changed.
    pub fn start(&self) -> Result<(), String> {
        self.with(|database| {
            // Stricter than releases before 0.29, which go ahead and damage the data.
            if let Some(stored) =
                database.minor.filter(|stored| !(*stored..=stored + 1).contains(&self.minor))
            {
                return Err(format!("the database is of 0.{stored}"));
            }
            database.minor = Some(self.minor);
            let stored = database.policies.last().filter(|text| self.policy_in_database && !text.is_empty());
            database.policy_in_force = stored.cloned();
            stored.map_or(Ok(()), |text| {
                policy::parse(text, self.minor).map(drop).map_err(|why| format!("loading policy: {why}"))
            })
        })
    }

    /// What `headscale <arguments>` prints.
    pub fn command(&self, arguments: &[String]) -> Result<String, String> {
        let words: Vec<_> = arguments.iter().map(String::as_str).collect();
        self.with(|database| match words[..] {
            ["users", "create", name] => {
                database.create_user(name, self.minor).map(|_| "User created".to_owned())
            }
            // Go prints an empty list as null.
            ["users", "list", "-o", "json"] => {
                Ok(json!(Some(&database.users).filter(|all| !all.is_empty())).to_string())
            }
            ["apikeys", "create", "--expiration", lifetime, "--output", "json"] => {
                let lifetime: SignedDuration =
                    lifetime.parse().map_err(|_| "could not parse the duration")?;
                Ok(json!(database.create_api_key(Timestamp::now() + lifetime, self.minor)).to_string())
            }
            ["policy", "get"] => self.stored_policy(database),
            _ => Err("the stand-in does not have this command".to_owned()),
        })
    }

    fn stored_policy(&self, database: &Database) -> Result<String, String> {
        if !self.policy_in_database {
            return Err("reading policy from path: no such file".to_owned());
        }
        database
            .policies
            .last()
            .cloned()
            .ok_or_else(|| "loading ACL from database: acl policy not found".to_owned())
    }
}
