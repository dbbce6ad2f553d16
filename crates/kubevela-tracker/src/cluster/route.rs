//! Where one cluster serves one kind, by that cluster's own discovery.

use super::{Failure, Link, link::escape};
use crate::tracker::{Key, Kind, strings};
use serde_json::Value;

pub struct Route {
    pub link: Link,
    group: String,
    /// One that is served.
    version: String,
    plural: String,
    pub is_namespaced: bool,
}

fn base(group: &str, version: &str) -> String {
    if group.is_empty() {
        format!("/api/{}", escape(version))
    } else {
        format!("/apis/{group}/{}", escape(version))
    }
}

impl Route {
    /// `None` only if the cluster has answered in full, and does not have the kind.
    pub(super) async fn discover(link: Link, kind: &Kind) -> Result<Option<Self>, Failure> {
        let not_discovery = || Failure::new("the reply is not Kubernetes' discovery");
        let versions = match &*kind.group {
            "" => vec!["v1".to_owned()],
            name => {
                let all = link.get("/apis").await?;
                let group = all["groups"]
                    .as_array()
                    .ok_or_else(not_discovery)?
                    .iter()
                    .find(|group| group["name"] == name);
                let versions = group.and_then(|group| group["versions"].as_array()).into_iter().flatten();
                strings(&versions.map(|version| version["version"].clone()).collect())
            }
        };
        let mut outcome = Ok(None);
        for version in versions {
            let served = link.get(&base(&kind.group, &version)).await;
            let found = served.and_then(|served| {
                let mut resources = served["resources"].as_array().ok_or_else(not_discovery)?.iter();
                let is_it = |it: &&Value| {
                    it["kind"] == *kind.name && it["name"].as_str().is_some_and(|name| !name.contains('/'))
                };
                Ok(resources.find(is_it).cloned())
            });
            match found {
                Ok(Some(resource)) => {
                    let (group, plural) =
                        (kind.group.clone(), escape(resource["name"].as_str().unwrap_or_default()));
                    return Ok(Some(Self {
                        link,
                        group,
                        version,
                        plural,
                        is_namespaced: resource["namespaced"] == true,
                    }));
                }
                Ok(None) => {}
                Err(failure) => outcome = Err(failure),
            }
        }
        outcome
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        (&self.link.identity, &self.version, &self.plural, self.is_namespaced)
            == (&other.link.identity, &other.version, &other.plural, other.is_namespaced)
    }

    /// An empty namespace means all.
    pub(super) fn collection(&self, namespace: &str) -> String {
        self.collection_in(&self.version, namespace)
    }

    fn collection_in(&self, version: &str, namespace: &str) -> String {
        let within = if namespace.is_empty() { "" } else { "/namespaces/" };
        format!("{}{within}{namespace}/{}", base(&self.group, version), self.plural)
    }

    pub fn path(&self, key: &Key) -> String {
        self.path_in(&self.version, key)
    }

    pub fn path_in(&self, version: &str, key: &Key) -> String {
        format!("{}/{}", self.collection_in(version, &key.namespace), escape(&key.name))
    }

    /// In `version` if that is served. A retired version does not make the object go away.
    pub async fn read(&self, key: &Key, version: &str) -> Result<Option<Value>, Failure> {
        let is_other = version != self.version && version.starts_with('v');
        let mut found =
            self.link.get(&self.path_in(if is_other { version } else { &self.version }, key)).await;
        if is_other && found.as_ref().is_err_and(|it| it.code == Some(404) && !it.is_absence_of(&key.name)) {
            found = self.link.get(&self.path(key)).await;
        }
        match found {
            Ok(object) if object["metadata"]["name"] == *key.name => Ok(Some(object)),
            Ok(_) => Err(Failure::new("the reply is not that object")),
            Err(failure) if failure.is_absence_of(&key.name) => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// The HorizontalPodAutoscaler that sets the object's replicas, if one does.
    pub async fn autoscaler(&self, key: &Key) -> Result<Option<Key>, Failure> {
        if key.namespace.is_empty() {
            return Ok(None);
        }
        let all = self
            .link
            .get(&format!("/apis/autoscaling/v1/namespaces/{}/horizontalpodautoscalers", key.namespace))
            .await?;
        let is_its = |target: &Value| target["kind"] == *key.kind.name && target["name"] == *key.name;
        let found =
            all["items"].as_array().into_iter().flatten().find(|it| is_its(&it["spec"]["scaleTargetRef"]));
        let kind = Kind::of(&key.kind.cluster, ("autoscaling", "HorizontalPodAutoscaler"));
        Ok(found.and_then(|it| Some(Key::new(kind, &key.namespace, it["metadata"]["name"].as_str()?))))
    }
}
