//! `/api/v1`

use crate::{ApiKey, Database, Instance, PreAuthKey, User, policy};
use axum::{
    Router,
    http::{HeaderMap, Method, StatusCode, Uri, header::AUTHORIZATION},
    routing::any,
};
use jiff::Timestamp;
use serde_json::{Value, json};

/// The HTTP status and the message.
struct Failure(u16, String);

impl<T: Into<String>> From<T> for Failure {
    fn from(message: T) -> Self {
        Self(500, message.into())
    }
}

impl Instance {
    pub fn router(&self) -> Router {
        let this = self.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let key =
                headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
            let (status, body) = this.with(|database| this.answer(database, key, &method, &uri, &body));
            (StatusCode::from_u16(status).unwrap_or_default(), body)
        };
        Router::new().route("/api/v1/{*rest}", any(answer))
    }

    fn answer(
        &self,
        database: &mut Database,
        key: Option<&str>,
        method: &Method,
        uri: &Uri,
        body: &str,
    ) -> (u16, String) {
        match database.api_keys.iter().find(|known| Some(&*known.key) == key) {
            // It no longer reads the keys of 0.23.
            Some(known) if self.minor >= 28 && known.key.find('.') == Some(10) => {
                return (401, "Unauthorized".to_owned());
            }
            Some(known) if known.expiration > Timestamp::now() => {}
            None if key.is_some() && self.minor < 27 => return (500, "Unauthorized".to_owned()),
            _ => return (401, "Unauthorized".to_owned()),
        }
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy();
        let (path, query) = (decode(uri.path()), decode(uri.query().unwrap_or_default()));
        let path: Vec<_> = path.split('/').skip(3).collect();
        let body = serde_json::from_str(body).unwrap_or_default();
        match self.route(database, method.as_str(), &path, &query, &body) {
            Ok(reply) => (200, reply.to_string()),
            Err(Failure(status, message)) => {
                (status, json!({"code": 2, "message": message, "details": []}).to_string())
            }
        }
    }

    fn route(
        &self,
        database: &mut Database,
        method: &str,
        path: &[&str],
        query: &str,
        body: &Value,
    ) -> Result<Value, Failure> {
        // Without one, the key is born expired.
        let expiration =
            body["expiration"].as_str().and_then(|text| text.parse().ok()).unwrap_or(Timestamp::MIN);
        let text = |field: &str| body[field].as_str().unwrap_or_default();
        match (method, path) {
            ("GET", ["apikey"]) => {
                let show = |key: &ApiKey| {
                    json!({"prefix": self.prefix(key), "expiration": key.expiration,
                    "lastSeen": null})
                };
                return Ok(json!({"apiKeys": database.api_keys.iter().map(show).collect::<Value>()}));
            }
            ("POST", ["apikey"]) => {
                return Ok(json!({"apiKey": database.create_api_key(expiration, self.minor)}));
            }
            ("DELETE", ["apikey", prefix]) => {
                // An old key is not found by the prefix that the list shows.
                let is_meant = |key: &ApiKey| match key.key.split_once('.') {
                    Some((start, _)) => start == *prefix,
                    None => prefix.starts_with(&key.key[.."hskey-api-".len() + 12]),
                };
                let found = database.api_keys.iter().position(is_meant);
                database.api_keys.remove(found.ok_or("record not found")?);
            }
            ("GET", ["user"]) => {
                return Ok(
                    json!({"users": database.users.iter().map(|user| self.user(user)).collect::<Value>()}),
                );
            }
            ("POST", ["user"]) => {
                return Ok(json!({"user": self.user(database.create_user(text("name"), self.minor)?)}));
            }
            ("DELETE", ["user", handle]) => {
                database.delete_user(find_user(database, handle, self.minor < 24)?, self.minor)?
            }
            ("GET", ["routes"]) if self.minor < 26 => return Ok(json!({"routes": []})),
            ("GET", ["node"]) => {
                let nodes = database.nodes.iter().map(|node| {
                    let user =
                        database.users.iter().find(|user| user.id == node.user).map(|user| self.user(user));
                    json!({"user": user, "online": node.online, "expiry": node.expiry})
                });
                return Ok(json!({"nodes": nodes.collect::<Value>()}));
            }
            ("GET", ["preauthkey"]) => {
                let only = (self.minor < 28)
                    .then(|| find_user(database, query.trim_start_matches("user="), self.minor < 26))
                    .transpose()?;
                let keys =
                    database.pre_auth_keys.iter().filter(|key| only.is_none_or(|user| user == key.user));
                return Ok(json!({"preAuthKeys": keys.map(|key| self.pre_auth_key(database, key,
                        true)).collect::<Value>()}));
            }
            ("POST", ["preauthkey"]) => {
                let tags: Vec<String> = serde_json::from_value(body["aclTags"].clone()).unwrap_or_default();
                if tags.iter().any(|tag| !tag.starts_with("tag:") || *tag != tag.to_lowercase()) {
                    return Err(Failure(400, "tag must be lowercase and start with 'tag:'".to_owned()));
                }
                let key = database.create_pre_auth_key(
                    find_user(database, text("user"), self.minor < 26)?,
                    expiration,
                    self.minor,
                );
                (key.reusable, key.ephemeral, key.tags) =
                    (body["reusable"] == true, body["ephemeral"] == true, tags);
                let key = key.clone();
                return Ok(json!({"preAuthKey": self.pre_auth_key(database, &key, false)}));
            }
            ("POST", ["preauthkey", "expire"]) => {
                self.expire(database, text("id"), text("user"), text("key"))?
            }
            ("GET", ["policy"]) => return Ok(json!({"policy": self.stored_policy(database)?})),
            ("PUT", ["policy"]) => self.set_policy(database, text("policy"))?,
            _ => return Err(Failure(404, "Not Found".to_owned())),
        }
        Ok(json!({}))
    }

    fn expire(&self, database: &mut Database, id: &str, user: &str, value: &str) -> Result<(), Failure> {
        let owner = (self.minor < 28).then(|| find_user(database, user, self.minor < 26)).transpose()?;
        let is_meant = |key: &&mut PreAuthKey| {
            owner.map_or(key.id.to_string() == id, |owner| key.user == owner && key.key == value)
        };
        match database.pre_auth_keys.iter_mut().find(is_meant) {
            Some(key) if self.minor < 25 && !key.is_usable() => {
                return Err("AuthKey expired or has already been used".into());
            }
            Some(key) => key.expiration = Timestamp::now(),
            None if self.minor < 28 => return Err("AuthKey not found".into()),
            None => {}
        }
        Ok(())
    }

    fn set_policy(&self, database: &mut Database, text: &str) -> Result<(), Failure> {
        if !self.policy_in_database {
            return Err("update is disabled for modes other than 'database'".into());
        }
        if !text.is_empty() || self.minor == 23 {
            let action = if self.minor == 23 { "loading ACL policy file" } else { "setting policy" };
            let parsed = policy::parse(text, self.minor).map_err(|why| format!("{action}: {why}"))?;
            let verified = policy::verify_ssh(&parsed);
            if verified.is_ok() || self.minor > 23 {
                database.policy_in_force = Some(text.to_owned());
            }
            verified?;
        }
        database.policies.push(text.to_owned());
        Ok(())
    }

    fn prefix(&self, key: &ApiKey) -> String {
        match key.key.split_once('.') {
            Some((prefix, _)) if self.minor < 28 => prefix.to_owned(),
            Some((prefix, _)) => format!("{prefix}***"),
            None => format!("{}-***", &key.key[.."hskey-api-".len() + 12]),
        }
    }

    fn user(&self, user: &User) -> Value {
        let mut shown = json!({"id": user.id.to_string(), "name": user.name, "createdAt": user.created_at});
        if self.minor >= 24 {
            shown["provider"] = json!(if user.is_oidc { "oidc" } else { "" });
        }
        shown
    }

    fn pre_auth_key(&self, database: &Database, key: &PreAuthKey, is_listed: bool) -> Value {
        let owner = database.users.iter().find(|user| user.id == key.user);
        let owner = owner.map(|user| if self.minor < 26 { json!(user.name) } else { self.user(user) });
        let value = match is_listed && key.key.starts_with("hskey-auth-") {
            true => format!("{}-***", &key.key[.."hskey-auth-".len() + 12]),
            false => key.key.clone(),
        };
        json!({"id": key.id.to_string(), "key": value, "user": owner, "reusable": key.reusable,
            "ephemeral": key.ephemeral,
            "used": key.used, "aclTags": key.tags, "expiration": key.expiration, "createdAt": key.created_at})
    }
}

fn find_user(database: &Database, handle: &str, is_name: bool) -> Result<u64, Failure> {
    if !is_name && handle.parse::<u64>().is_err() {
        return Err(Failure(400, "type mismatch: expected the user's id".to_owned()));
    }
    let is_meant = |user: &&User| if is_name { user.name == handle } else { user.id.to_string() == handle };
    match database.users.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [user] => Ok(user.id),
        [] => Err("user not found".into()),
        _ => Err("expected exactly one user".into()),
    }
}
