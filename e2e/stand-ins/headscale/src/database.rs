//! What a server stores.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Database {
    /// The release that last migrated it.
    pub minor: Option<u32>,
    pub users: Vec<User>,
    pub api_keys: Vec<ApiKey>,
    pub pre_auth_keys: Vec<PreAuthKey>,
    pub nodes: Vec<Node>,
    /// Each that was ever stored. The last counts.
    pub policies: Vec<String>,
    /// In the real one this is only in memory.
    #[serde(skip)]
    pub policy_in_force: Option<String>,
    last_user_id: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct User {
    pub id: u64,
    pub name: String,
    pub created_at: Timestamp,
    pub is_oidc: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApiKey {
    pub key: String,
    pub expiration: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PreAuthKey {
    pub id: u64,
    pub key: String,
    pub user: u64,
    pub reusable: bool,
    pub ephemeral: bool,
    pub used: bool,
    pub tags: Vec<String>,
    pub expiration: Timestamp,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub user: u64,
    pub online: bool,
    pub expiry: Option<Timestamp>,
}

impl PreAuthKey {
    pub fn is_usable(&self) -> bool {
        self.expiration > Timestamp::now() && (self.reusable || !self.used)
    }
}

impl Database {
    pub fn create_user(&mut self, name: &str, minor: u32) -> Result<&mut User, String> {
        if name.len() < 2 && minor >= 25 {
            return Err("username must be at least 2 characters long".to_owned());
        }
        if self.users.iter().any(|user| user.name == name && !user.is_oidc) {
            let said = if minor == 23 {
                "user already exists"
            } else {
                "UNIQUE constraint failed: users.name (2067)"
            };
            return Err(said.to_owned());
        }
        self.last_user_id += 1;
        let user = User {
            id: self.last_user_id,
            name: name.to_owned(),
            created_at: Timestamp::now(),
            is_oidc: false,
        };
        Ok(self.users.push_mut(user))
    }

    pub fn delete_user(&mut self, id: u64, minor: u32) -> Result<(), String> {
        if self.nodes.iter().any(|node| node.user == id) {
            return Err("user not empty: node(s) found".to_owned());
        }
        self.users.retain(|user| user.id != id);
        self.pre_auth_keys.retain(|key| key.user != id && minor != 28);
        Ok(())
    }

    pub fn create_api_key(&mut self, expiration: Timestamp, minor: u32) -> String {
        let key = match minor {
            23 => format!("{}.{}", random(10), random(43)),
            24..28 => format!("{}.{}", random(7), random(32)),
            _ => format!("hskey-api-{}-{}", random(12), random(64)),
        };
        self.api_keys.push_mut(ApiKey { key, expiration }).key.clone()
    }

    pub fn create_pre_auth_key(&mut self, user: u64, expiration: Timestamp, minor: u32) -> &mut PreAuthKey {
        let key = match minor {
            ..28 => (0..48).map(|_| fastrand::digit(16)).collect(),
            _ => format!("hskey-auth-{}-{}", random(12), random(64)),
        };
        let id = self.pre_auth_keys.last().map_or(1, |last| last.id + 1);
        let (reusable, ephemeral, used, tags) = Default::default();
        let created_at = Timestamp::now();
        self.pre_auth_keys.push_mut(PreAuthKey {
            id,
            key,
            user,
            reusable,
            ephemeral,
            used,
            tags,
            expiration,
            created_at,
        })
    }

    /// What a Tailscale client does with a key.
    pub fn join(&mut self, key: &str) -> Result<(), &'static str> {
        let found = self.pre_auth_keys.iter_mut().find(|known| known.key == key && known.is_usable());
        let key = found.ok_or("the key is unknown, used or expired")?;
        key.used = true;
        self.nodes.push(Node { user: key.user, online: true, expiry: None });
        Ok(())
    }
}

/// Dashes are frequent, as they trip whoever splits a key at them.
fn random(length: usize) -> String {
    (0..length).map(|_| if fastrand::u8(..8) == 0 { '-' } else { fastrand::alphanumeric() }).collect()
}
