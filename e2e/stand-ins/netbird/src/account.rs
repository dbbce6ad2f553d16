//! What the account holds, as JSON.

use serde_json::{Value, json};
use std::collections::BTreeMap;

pub type Reply = Result<Value, (u16, String)>;

/// Most messages are lower-cased, with the names in them.
pub fn refuse<T>(code: u16, message: impl AsRef<str>) -> Result<T, (u16, String)> {
    Err((code, message.as_ref().to_lowercase()))
}

pub struct Table {
    noun: &'static str,
    pub rows: BTreeMap<String, Value>,
}

impl Table {
    fn new(noun: &'static str) -> Self {
        Self { noun, rows: BTreeMap::new() }
    }

    pub fn get(&self, id: &str) -> Reply {
        self.rows.get(id).cloned().map_or_else(|| refuse(404, format!("{}: {id} not found", self.noun)), Ok)
    }

    /// Under a new ID if there is none.
    pub fn put(&mut self, id: Option<&str>, mut row: Value) -> Reply {
        id.map(|id| self.get(id)).transpose()?;
        let id = id.map_or_else(|| format!("d0{:018x}", fastrand::u64(..)), str::to_owned);
        row["id"] = json!(id);
        self.rows.insert(id, row.clone());
        Ok(row)
    }

    pub fn delete(&mut self, id: &str) -> Reply {
        self.get(id)?;
        self.rows.remove(id);
        Ok(json!({}))
    }

    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.rows.values()
    }
}

pub struct Account {
    pub keys: Table,
    pub groups: Table,
    pub networks: Table,
    pub routers: Table,
    pub resources: Table,
    pub zones: Table,
    pub records: Table,
    pub policies: Table,
}

impl Account {
    pub fn new() -> Self {
        let nouns = [
            "setup key",
            "group",
            "network",
            "network router",
            "network resource",
            "zone",
            "dns record",
            "policy",
        ];
        let [keys, mut groups, networks, routers, resources, zones, records, policies] =
            nouns.map(Table::new);
        let _ = groups.put(None, json!({"name": "All", "peers": [], "resources": []}));
        Self { keys, groups, networks, routers, resources, zones, records, policies }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Go writes a list that nothing was added to as `null`.
pub fn or_null(list: impl IntoIterator<Item = Value>) -> Value {
    Some(Vec::from_iter(list)).filter(|list| !list.is_empty()).map_or(Value::Null, Value::Array)
}

pub fn name_of(body: &Value) -> Result<&str, (u16, String)> {
    Some(text(&body["name"]))
        .filter(|name| !name.is_empty())
        .map_or_else(|| refuse(422, "name shouldn't be empty"), Ok)
}
