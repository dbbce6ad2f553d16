use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.id) ? 1 : 0) + (has(self.name) ? 1 : 0) + (has(self.localRef) ? 1 : 0) == 1",
    "message": "exactly one of id, name and localRef must be set",
}]))]
pub struct GroupRef {
    /// The group's ID in NetBird.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The group's name in NetBird.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A Group object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_ref: Option<LocalRef>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LocalRef {
    /// The object's name, in the same namespace.
    #[serde(default)]
    pub name: String,
}
