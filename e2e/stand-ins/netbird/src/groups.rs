//! Groups.

use crate::account::{Account, Reply, items, name_of, or_null, refuse, text};
use serde_json::{Value, json};

impl Account {
    pub fn serve_groups(
        &mut self,
        method: &str,
        path: &[&str],
        query: Option<&str>,
        body: &Value,
    ) -> Option<Reply> {
        Some(match (method, path, query.and_then(|query| query.strip_prefix("name="))) {
            ("GET", [], None) => Ok(self.groups.all().cloned().map(shown).collect()),
            ("GET", [], Some(name)) => {
                let named = self.groups.all().filter(|group| group["name"] == name);
                let largest = named.max_by_key(|group| items(&group["peers"]).len()).cloned();
                largest.map_or_else(
                    || refuse(404, format!("group: {name} not found")),
                    |group| Ok(json!([shown(group)])),
                )
            }
            ("GET", [id], _) => self.groups.get(id).map(shown),
            ("POST", [], _) if self.groups.all().any(|group| group["name"] == body["name"]) => {
                refuse(409, format!("group with name {} already exists", text(&body["name"])))
            }
            ("POST", [], _) => self.save_group(None, body),
            ("PUT", [id], _) => self.save_group(Some(id), body),
            ("DELETE", [id], _) => self.delete_group(id),
            _ => return None,
        })
    }

    /// What is left out is wiped, and a new name is not checked.
    fn save_group(&mut self, id: Option<&str>, body: &Value) -> Reply {
        if id.map(|id| self.groups.get(id)).transpose()?.is_some_and(|group| group["name"] == "All") {
            return refuse(422, "updating group ALL is not allowed");
        }
        if !items(&body["peers"]).iter().all(Value::is_string) {
            return refuse(400, "couldn't parse JSON request");
        }
        let row = json!({"name": name_of(body)?, "peers": items(&body["peers"]), "resources": items(&body["resources"])});
        self.groups.put(id, row).map(shown)
    }

    fn delete_group(&mut self, id: &str) -> Reply {
        let group = self.groups.get(id).map_err(|(_, message)| (400, message))?;
        if group["name"] == "All" {
            return refuse(400, "deleting group ALL is not allowed");
        }
        let names = |list: &Value| items(list).contains(&group["id"]);
        let in_rule = |rule: &Value| names(&rule["sources"]) || names(&rule["destinations"]);
        let links = [
            ("network resource", items(&group["resources"]).first().map(|resource| &resource["id"])),
            (
                "policy",
                self.policies
                    .all()
                    .find(|policy| items(&policy["rules"]).iter().any(in_rule))
                    .map(|policy| &policy["name"]),
            ),
            ("setup key", self.keys.all().find(|key| names(&key["auto_groups"])).map(|key| &key["name"])),
            (
                "network router",
                self.routers.all().find(|router| names(&router["peer_groups"])).map(|router| &router["id"]),
            ),
        ];
        match links.into_iter().find_map(|(kind, name)| Some((kind, text(name?)))) {
            Some((kind, name)) => Err((400, format!("group has been linked to {kind}: {name}"))),
            None => self.groups.delete(id),
        }
    }

    /// As other objects show the groups that they name.
    pub fn briefly<'a>(&self, ids: impl IntoIterator<Item = &'a Value>) -> Value {
        let groups = ids.into_iter().filter_map(|id| self.groups.get(text(id)).ok());
        or_null(groups.map(|group| json!({"id": group["id"], "name": group["name"]})))
    }
}

fn shown(group: Value) -> Value {
    let (peers, resources) = (items(&group["peers"]), items(&group["resources"]));
    json!({
        "id": group["id"], "name": group["name"], "issued": "api",
        "peers": or_null(peers.iter().map(|id| json!({"id": id, "name": "peer"}))), "peers_count": peers.len(),
        "resources": or_null(resources.to_vec()), "resources_count": resources.len(),
    })
}
