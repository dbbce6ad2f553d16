//! Setup keys, and joining with one.

use crate::account::{Account, Reply, items, name_of, refuse, text};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const NEVER: &str = "0001-01-01T00:00:00Z";

impl Account {
    pub fn serve_keys(&mut self, method: &str, path: &[&str], body: &Value) -> Option<Reply> {
        Some(match (method, path) {
            ("GET", []) => Ok(self.keys.all().cloned().map(masked).collect()),
            ("GET", [id]) => self.keys.get(id).map(masked),
            ("POST", []) => self.create_key(body).map(with_state),
            ("PUT", [id]) => self.update_key(id, body).map(masked),
            ("DELETE", [id]) => self.keys.delete(id),
            _ => return None,
        })
    }

    fn create_key(&mut self, body: &Value) -> Reply {
        let (name, limit) = (name_of(body)?, body["usage_limit"].as_u64().unwrap_or(0));
        let limit = match text(&body["type"]) {
            "reusable" => limit,
            "one-off" if limit <= 1 => 1,
            _ => return refuse(422, "unknown setup key type, or a limit for a one-off key"),
        };
        let expires = match body["expires_in"].as_i64().unwrap_or(0) {
            ..0 => return refuse(422, "expiresIn can not be in the past"),
            0 => NEVER.to_owned(),
            seconds => (Timestamp::now() + SignedDuration::from_secs(seconds)).to_string(),
        };
        let hex = format!("{:032X}", fastrand::u128(..));
        let key = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
        let row = json!({
            "name": name, "type": body["type"], "key": key, "expires": expires, "usage_limit": limit,
            "auto_groups": self.auto_groups(body)?, "ephemeral": body["ephemeral"] == true,
            "allow_extra_dns_labels": body["allow_extra_dns_labels"] == true,
            "revoked": false, "used_times": 0, "last_used": NEVER,
        });
        self.keys.put(None, row)
    }

    fn update_key(&mut self, id: &str, body: &Value) -> Reply {
        if !body["auto_groups"].is_array() {
            return refuse(422, "setup key AutoGroups field is invalid");
        }
        let (groups, mut key) = (self.auto_groups(body)?, self.keys.get(id)?);
        if key["revoked"] == true && body["revoked"] != true {
            return refuse(422, "can't un-revoke a revoked setup key");
        }
        (key["auto_groups"], key["revoked"]) = (groups, json!(body["revoked"] == true));
        self.keys.put(Some(id), key)
    }

    fn auto_groups(&self, body: &Value) -> Reply {
        for id in items(&body["auto_groups"]) {
            if !self.groups.get(text(id)).is_ok_and(|group| group["name"] != "All") {
                return refuse(422, format!("invalid auto groups: {id}"));
            }
        }
        Ok(json!(items(&body["auto_groups"])))
    }

    pub fn join(&mut self, body: &Value) -> Reply {
        let key = self.keys.all().find(|key| key["key"] == body["key"]).cloned().map(with_state);
        let Some(mut key) = key.filter(|key| key["valid"] == true) else {
            return refuse(404, "setup key is invalid");
        };
        if !text(&body["labels"]).is_empty() && key["allow_extra_dns_labels"] != true {
            return refuse(412, "setup key doesn't allow extra DNS labels");
        }
        let peer = json!(format!("d0{:018x}", fastrand::u64(..)));
        for group in self.groups.rows.values_mut() {
            if group["name"] == "All" || items(&key["auto_groups"]).contains(&group["id"]) {
                group["peers"] = items(&group["peers"]).iter().chain([&peer]).cloned().collect();
            }
        }
        key["used_times"] = json!(key["used_times"].as_u64().unwrap_or(0) + 1);
        key["last_used"] = json!(Timestamp::now().to_string());
        self.keys.put(Some(text(&key["id"])), key.clone()).map(|_| json!({"id": peer}))
    }
}

fn with_state(mut key: Value) -> Value {
    let has_expired = key["expires"] != NEVER
        && text(&key["expires"]).parse().is_ok_and(|time: Timestamp| time < Timestamp::now());
    let state = match () {
        () if has_expired => "expired",
        () if key["revoked"] == true => "revoked",
        () if key["usage_limit"] != 0 && key["used_times"].as_u64() >= key["usage_limit"].as_u64() => {
            "overused"
        }
        () => "valid",
    };
    (key["state"], key["valid"]) = (json!(state), json!(state == "valid"));
    key
}

fn masked(mut key: Value) -> Value {
    key["key"] = json!(format!("{}****", &text(&key["key"])[..5]));
    with_state(key)
}
