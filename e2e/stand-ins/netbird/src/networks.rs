//! Networks, with their routers and resources.

use crate::account::{Account, Reply, items, or_null, refuse, text};
use ipnet::IpNet;
use serde_json::{Value, json};
use std::net::IpAddr;

impl Account {
    pub fn serve_networks(&mut self, method: &str, path: &[&str], body: &Value) -> Option<Reply> {
        let network = json!({"name": body["name"], "description": text(&body["description"])});
        let is_in = |row: &&Value| Some(&text(&row["network"])) == path.first();
        Some(match (method, path) {
            ("GET", []) => Ok(self.networks.all().cloned().collect()),
            ("GET", [id]) => self.networks.get(id),
            ("POST", []) => self.networks.put(None, network),
            ("PUT", [id]) => self.networks.put(Some(id), network),
            ("DELETE", [id]) => {
                self.routers.rows.retain(|_, router| router["network"] != *id);
                self.resources.rows.retain(|_, resource| resource["network"] != *id);
                self.forget_deleted_resources();
                self.networks.delete(id)
            }
            ("GET", [_, "routers"]) => Ok(self.routers.all().filter(is_in).cloned().collect()),
            ("GET", [_, "routers", id]) => self.routers.get(id),
            ("POST", [network, "routers"]) => self.save_router(network, None, body),
            ("PUT", [network, "routers", id]) => self.save_router(network, Some(id), body),
            ("DELETE", [_, "routers", id]) => self.routers.delete(id),
            ("GET", [_, "resources"]) => {
                Ok(or_null(self.resources.all().filter(is_in).map(|row| self.with_groups(row.clone()))))
            }
            ("GET" | "DELETE", [_, "resources", id])
                if self.resources.get(id).is_ok_and(|row| !is_in(&&row)) =>
            {
                refuse(500, "internal server error")
            }
            ("GET", [_, "resources", id]) => self.resources.get(id).map(|row| self.with_groups(row)),
            ("POST", [network, "resources"]) => self.save_resource(network, None, body),
            ("PUT", [network, "resources", id]) => self.save_resource(network, Some(id), body),
            ("DELETE", [_, "resources", id]) => {
                self.resources.delete(id).inspect(|_| self.forget_deleted_resources())
            }
            _ => return None,
        })
    }

    fn save_router(&mut self, network: &str, id: Option<&str>, body: &Value) -> Reply {
        if text(&body["peer"]).is_empty() == items(&body["peer_groups"]).is_empty() {
            return refuse(400, "exactly one of peer and peer_groups must be set");
        }
        self.networks.get(network)?;
        let row = json!({
            "network": network, "peer": text(&body["peer"]), "peer_groups": body["peer_groups"],
            "metric": body["metric"].as_i64().unwrap_or(0), "masquerade": body["masquerade"] == true,
            "enabled": id.is_none() || body["enabled"] == true,
        });
        self.routers.put(id, row)
    }

    fn save_resource(&mut self, network: &str, id: Option<&str>, body: &Value) -> Reply {
        let (type_, address) = classify(text(&body["address"]))?;
        if self.resources.all().any(|other| other["name"] == body["name"] && other["id"].as_str() != id) {
            return refuse(422, format!("resource with name {} already exists", text(&body["name"])));
        }
        self.networks.get(network)?;
        let groups = items(&body["groups"]);
        groups.iter().try_for_each(|group| self.groups.get(text(group)).map(drop))?;
        let row = json!({"network": network, "name": body["name"], "description": text(&body["description"]),
            "address": address, "type": type_, "enabled": body["enabled"] == true});
        let row = self.resources.put(id, row)?;
        for group in self.groups.rows.values_mut() {
            let others =
                items(&group["resources"]).iter().filter(|member| member["id"] != row["id"]).cloned();
            let this = groups.contains(&group["id"]).then(|| json!({"id": row["id"], "type": type_}));
            group["resources"] = others.chain(this).collect();
        }
        Ok(self.with_groups(row))
    }

    fn with_groups(&self, mut resource: Value) -> Value {
        let has_it =
            |group: &&Value| items(&group["resources"]).iter().any(|member| member["id"] == resource["id"]);
        resource["groups"] = self.briefly(self.groups.all().filter(has_it).map(|group| &group["id"]));
        resource
    }

    fn forget_deleted_resources(&mut self) {
        for members in self.groups.rows.values_mut().filter_map(|group| group["resources"].as_array_mut()) {
            members.retain(|member| self.resources.get(text(&member["id"])).is_ok());
        }
    }
}

fn classify(address: &str) -> Result<(&'static str, String), (u16, String)> {
    let is_label =
        |label: &str| !label.is_empty() && label.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    match address.parse::<IpAddr>().map(IpNet::from).or_else(|_| address.parse::<IpNet>()) {
        Ok(net) if net.prefix_len() == net.max_prefix_len() => Ok(("host", net.to_string())),
        Ok(net) => Ok(("subnet", net.to_string())),
        Err(_) if address.trim_start_matches("*.").split('.').all(is_label) => {
            Ok(("domain", address.to_owned()))
        }
        Err(_) => refuse(500, "internal server error"),
    }
}
