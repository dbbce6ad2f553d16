//! Events about the object being reconciled, each with a line in the log.
//!
//! kube's `Recorder` is not used, as it repeats the first message for every later Event of a reason.

use super::Pass;
use crate::outcome::describe;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::api::{Api, ObjectMeta, PostParams};

/// The API server refuses a longer note.
const NOTE_LIMIT: usize = 1024;

impl Pass {
    /// For something that happened once and that no condition will show, as the pass has dealt with it.
    pub async fn warn(&self, reason: impl Into<&'static str>, message: &str) {
        self.announce(reason.into(), &self.redact(message), true).await;
    }

    /// Like [`Pass::warn`], for what is no trouble.
    pub async fn inform(&self, reason: impl Into<&'static str>, message: &str) {
        self.announce(reason.into(), &self.redact(message), false).await;
    }

    pub(crate) async fn announce(&self, reason: &str, message: &str, warn: bool) {
        if warn {
            tracing::warn!(reason, "{message}");
        } else {
            tracing::info!(reason, "{message}");
        }
        let prefix: String = self.key.name.chars().filter(|c| *c != '.').take(50).collect();
        let namespace = Some(&*self.key.namespace).filter(|namespace| !namespace.is_empty());
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{prefix}-")), ..ObjectMeta::default() },
            regarding: Some(ObjectReference {
                api_version: Some(self.owner.api_version.clone()),
                kind: Some(self.owner.kind.clone()),
                namespace: namespace.map(str::to_owned),
                name: Some(self.key.name.clone()),
                uid: Some(self.owner.uid.clone()),
                ..ObjectReference::default()
            }),
            type_: Some(if warn { "Warning" } else { "Normal" }.to_owned()),
            action: Some("Reconcile".to_owned()),
            reason: Some(reason.to_owned()),
            note: Some(clip(message, NOTE_LIMIT)),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(self.kind.operator.to_owned()),
            reporting_instance: Some(self.kind.operator.to_owned()),
            ..Event::default()
        };
        // That is where Kubernetes keeps Events about what has no namespace.
        let events = Api::namespaced(self.client.clone(), namespace.unwrap_or("default"));
        if let Err(error) = events.create(&PostParams::default(), &event).await {
            tracing::warn!("could not publish an Event: {}", describe(&error));
        }
    }
}

/// At most `limit` bytes.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit - '…'.len_utf8())])
}
