//! What makes two entries the same resource, and two trackers the same application's.

use crd_types::kubevela::ResourceId;
use operator_kit::{clip, names::is_object_name};
use serde::Serialize;
use std::fmt;

/// A kind in one cluster. It has no version, as an object is the same in all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Kind {
    /// Empty for the hub, which has the trackers.
    pub cluster: String,
    pub group: String,
    pub name: String,
}

/// The name comes before the namespace, so that a cluster-scoped object sorts together however it was recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Key {
    pub kind: Kind,
    pub name: String,
    pub namespace: String,
}

pub const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub const APPLICATION: (&str, &str) = ("core.oam.dev", "Application");
pub const NAMESPACE: (&str, &str) = ("", "Namespace");
pub const JOB: (&str, &str) = ("batch", "Job");

/// For when there is no cluster to ask.
const CLUSTER_SCOPED: &str = "Namespace CustomResourceDefinition PersistentVolume ClusterRole ClusterRoleBinding \
    StorageClass PriorityClass IngressClass RuntimeClass CSIDriver APIService MutatingWebhookConfiguration \
    ValidatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding";

impl Kind {
    pub fn of(cluster: &str, (group, name): (&str, &str)) -> Self {
        // These moved, and are still the same objects.
        let group = match (group, name) {
            ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
            ("extensions", "Deployment" | "DaemonSet" | "ReplicaSet") => "apps",
            _ => group,
        };
        let cluster = if cluster == "local" { "" } else { cluster };
        Self { cluster: cluster.to_owned(), group: group.to_owned(), name: name.to_owned() }
    }

    pub fn is(&self, kind: (&str, &str)) -> bool {
        (&*self.group, &*self.name) == kind
    }

    pub fn is_known_as_cluster_scoped(&self) -> bool {
        (self.group.is_empty() || self.group.ends_with(".k8s.io"))
            && CLUSTER_SCOPED.split(' ').any(|name| name == self.name)
    }
}

/// The group and the version.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, name: name.to_owned(), namespace: namespace.to_owned() }
    }

    pub fn without_namespace(&self) -> Self {
        Self::new(self.kind.clone(), "", &self.name)
    }

    /// Why no object can have this key. Its parts go into URLs.
    pub fn flaw(&self) -> Option<&'static str> {
        let is_bad = |part: &str| !part.is_empty() && !is_object_name(part);
        match &*self.name {
            _ if self.kind.name.is_empty() => Some("the entry names no kind"),
            "" | "." | ".." => Some("the entry has no valid name"),
            name if name.contains(['/', '%']) => Some("the entry has no valid name"),
            _ if is_bad(&self.namespace) => Some("the entry's namespace is not valid"),
            _ if is_bad(&self.kind.group) => Some("the entry's apiVersion is not valid"),
            _ if is_bad(&self.kind.cluster) => Some("the entry's cluster is not valid"),
            _ => None,
        }
    }

    pub fn id(&self) -> ResourceId {
        let [cluster, group, kind, namespace, name] =
            [&self.kind.cluster, &self.kind.group, &self.kind.name, &self.namespace, &self.name]
                .map(|part| clip(part, 253));
        ResourceId { cluster, group, kind, namespace, name }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&title(&self.id()))
    }
}

/// Such as `Deployment shop/web in cluster edge`.
pub fn title(ResourceId { cluster, kind, namespace, name, .. }: &ResourceId) -> String {
    let slash = if namespace.is_empty() { "" } else { "/" };
    let within = if cluster.is_empty() { "" } else { " in cluster " };
    format!("{kind} {namespace}{slash}{name}{within}{cluster}")
}

/// The application that trackers and resources name in their labels. Trackers' own names are ambiguous.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Group {
    pub namespace: String,
    pub name: String,
}

impl Group {
    pub fn labelled(labels: &serde_json::Value) -> Option<Self> {
        let label = |name: &str| labels[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        Some(Self { namespace: label(crate::names::APP_NAMESPACE)?, name: label(crate::names::APP_NAME)? })
    }

    /// As `shared-by` lists them.
    pub fn parse(text: &str) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or(("default", text));
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn application(&self) -> Key {
        Key::new(Kind::of("", APPLICATION), &self.namespace, &self.name)
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
