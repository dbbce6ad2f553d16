//! Access policies.

use crate::account::{Account, Reply, items, name_of, or_null, refuse, text};
use serde_json::{Value, json};

impl Account {
    pub fn serve_policies(&mut self, method: &str, path: &[&str], body: &Value) -> Option<Reply> {
        Some(match (method, path) {
            ("GET", []) => Ok(self.policies.all().map(|policy| self.show_policy(policy.clone())).collect()),
            ("GET", [id]) => self.policies.get(id).map(|policy| self.show_policy(policy)),
            ("POST", []) => self.save_policy(None, body),
            ("PUT", [id]) => self.save_policy(Some(id), body),
            ("DELETE", [id]) => self.policies.delete(id),
            _ => return None,
        })
    }

    fn save_policy(&mut self, id: Option<&str>, body: &Value) -> Reply {
        let [rule] = items(&body["rules"]) else { return refuse(422, "a policy has one rule") };
        let mut kept = json!({"name": rule["name"], "enabled": rule["enabled"] == true, "action": rule["action"],
            "bidirectional": rule["bidirectional"] == true, "protocol": rule["protocol"]});
        let lists: Vec<_> =
            ["ports", "port_ranges"].into_iter().filter(|list| !items(&rule[list]).is_empty()).collect();
        let most_lists = match text(&rule["protocol"]) {
            "tcp" | "udp" => 1,
            "all" | "icmp" => 0,
            _ => return refuse(422, "unknown protocol type"),
        };
        let is_port = |port: &Value| text(port).parse::<u16>().is_ok_and(|port| port > 0);
        if lists.len() > most_lists || !items(&rule["ports"]).iter().all(is_port) {
            return refuse(422, "these ports are not allowed");
        }
        lists.into_iter().for_each(|list| kept[list] = rule[list].clone());
        for side in ["sources", "destinations"] {
            if !rule[side].is_array() {
                return refuse(422, "specify sources and destinations");
            }
            kept[side] =
                items(&rule[side]).iter().filter(|id| self.groups.get(text(id)).is_ok()).cloned().collect();
        }
        let row = json!({"name": name_of(body)?, "description": text(&body["description"]), "enabled": body["enabled"] == true,
            "rules": [kept], "source_posture_checks": or_null(items(&body["source_posture_checks"]).to_vec())});
        self.policies.put(id, row).map(|policy| self.show_policy(policy))
    }

    fn show_policy(&self, mut policy: Value) -> Value {
        for side in ["sources", "destinations"] {
            policy["rules"][0][side] = self.briefly(items(&policy["rules"][0][side]));
        }
        policy
    }
}
