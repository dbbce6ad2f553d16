//! DNS zones and their records.

use crate::account::{Account, Reply, items, name_of, refuse, text};
use serde_json::{Value, json};
use std::net::{Ipv4Addr, Ipv6Addr};

impl Account {
    pub fn serve_dns(&mut self, method: &str, path: &[&str], body: &Value) -> Option<Reply> {
        Some(match (method, path) {
            ("GET", []) => Ok(self.zones.all().cloned().collect()),
            ("GET", [id]) => self.zones.get(id),
            ("POST", []) => self.save_zone(None, body),
            ("PUT", [id]) => self.save_zone(Some(id), body),
            ("DELETE", [id]) => {
                self.records.rows.retain(|_, record| record["zone"] != *id);
                self.zones.delete(id)
            }
            ("GET", [zone, "records"]) => {
                Ok(self.records.all().filter(|record| record["zone"] == *zone).cloned().collect())
            }
            ("GET", [_, "records", id]) => self.records.get(id),
            ("POST", [zone, "records"]) => self.save_record(zone, None, body),
            ("PUT", [zone, "records", id]) => self.save_record(zone, Some(id), body),
            ("DELETE", [zone, "records", id]) => self.zones.get(zone).and_then(|_| self.records.delete(id)),
            _ => return None,
        })
    }

    fn save_zone(&mut self, id: Option<&str>, body: &Value) -> Reply {
        if items(&body["distribution_groups"]).is_empty() {
            return refuse(422, "at least one distribution group is required");
        }
        match id {
            None if self.zones.all().any(|zone| zone["domain"] == body["domain"]) => refuse(409, "zone already exists"),
            Some(id) if self.zones.get(id)?["domain"] != body["domain"] => refuse(422, "zone domain cannot be updated"),
            _ => self.zones.put(id, json!({"name": name_of(body)?, "domain": body["domain"], "enabled": body["enabled"] != false})),
        }
    }

    fn save_record(&mut self, zone: &str, id: Option<&str>, body: &Value) -> Reply {
        let (name, content, domain) =
            (name_of(body)?, text(&body["content"]), self.zones.get(zone)?["domain"].take());
        let is_valid = match text(&body["type"]) {
            "A" => content.parse::<Ipv4Addr>().is_ok(),
            "AAAA" => content.parse::<Ipv6Addr>().is_ok(),
            type_ => type_ == "CNAME",
        };
        if !is_valid || name != domain && !name.ends_with(&format!(".{}", text(&domain))) {
            return refuse(422, "record is invalid, or its name does not belong to zone");
        }
        for other in self.records.all().filter(|other| other["name"] == name && other["id"].as_str() != id) {
            if other["type"] == body["type"] && other["content"] == content {
                return refuse(409, "identical record already exists");
            }
            if other["type"] == "CNAME" || body["type"] == "CNAME" {
                return refuse(422, "a CNAME record cannot share its name");
            }
        }
        self.records.put(
            id,
            json!({"zone": zone, "name": name, "type": body["type"], "content": content, "ttl": body["ttl"]}),
        )
    }
}
