//! What a reconciler has made outside the cluster, or is about to make, noted on the object itself.
//!
//! Unlike the status, it is written before the deed, and a backup of the cluster restores it.

use super::Pass;
use crate::{Problem, client::api, names};
use kube::api::{DynamicObject, Patch, PatchParams};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

#[derive(Serialize, Deserialize)]
struct Signed<T> {
    /// A copy of the manifest under another name has no claim to what the original made.
    of: String,
    #[serde(flatten)]
    content: T,
}

impl Pass {
    /// `None` also for a record that was edited out of shape: what it told of is then left alone.
    pub fn record<T: DeserializeOwned>(&self) -> Option<T> {
        let signed: Signed<T> = serde_json::from_str(self.record.as_ref()?).ok()?;
        (signed.of == self.key.name).then_some(signed.content)
    }

    pub async fn set_record(&mut self, content: &impl Serialize) -> Result<(), Problem> {
        let text = serde_json::to_string(&Signed { of: self.key.name.clone(), content })?;
        let patch = json!({"metadata": {"uid": self.owner.uid, "annotations": {names::RECORD: text}}});
        let params =
            PatchParams { field_manager: Some(self.kind.operator.to_owned()), ..PatchParams::default() };
        let objects = api::<DynamicObject>(&self.client, &self.kind.resource, &self.key.namespace);
        let patched = objects.patch_metadata(&self.key.name, &params, &Patch::Merge(patch)).await;
        patched.map_err(|error| Problem::from_api("annotate the object", &error))?;
        self.record = Some(text);
        Ok(())
    }
}
