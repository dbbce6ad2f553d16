//! Rolls a pod once when a ConfigMap or Secret that it reads has changed.

use crate::{Child, Pass, Problem, Reason, names};
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, PodSpec, PodTemplateSpec, Secret},
};
use kube::ResourceExt;
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Source {
    ConfigMap,
    Secret,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Input {
    source: Source,
    name: String,
    /// `None` if the pod reads every key.
    key: Option<String>,
    optional: bool,
}

impl Pass {
    /// Finishes a pod template: marks its pods for the watches, and annotates it with a digest of the
    /// ConfigMaps and Secrets that it reads. Those among `planned` count as they will be applied, and a
    /// Secret among them is created now. Waits for any other that is missing, so that a running pod is
    /// not replaced by one that cannot start.
    pub async fn stamp(&mut self, template: &mut PodTemplateSpec, planned: &[Child]) -> Result<(), Problem> {
        let (mut public, mut secret, mut salts) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for input in template.spec.as_ref().map(inputs).unwrap_or_default() {
            let Input { source, name, key, optional } = &input;
            let content = self.content(*source, name, planned).await?;
            let value = match (&content, key) {
                (Some(content), Some(key)) => {
                    content["data"].get(key).or(content["binaryData"].get(key)).cloned()
                }
                (content, _) => {
                    content.as_ref().map(|content| json!([content["data"], content["binaryData"]]))
                }
            };
            if value.is_none() && !optional {
                let what = key.as_ref().filter(|_| content.is_some()).map(|key| format!("the key {key} in "));
                let message = format!(
                    "The pod needs {}{source} {name}, which does not exist.",
                    what.unwrap_or_default()
                );
                return Err(Problem::waiting(Reason::MissingReference, message));
            }
            if *source == Source::Secret {
                salts.push(content.map(|content| content["metadata"]["uid"].clone()));
            }
            let values = if *source == Source::Secret { &mut secret } else { &mut public };
            values.insert(format!("{source}/{name}/{}", key.as_deref().unwrap_or_default()), value);
        }
        self.remark_on_line_breaks(template, &secret);
        let meta = template.metadata.get_or_insert_default();
        self.mark(meta);
        let annotations = meta.annotations.get_or_insert_default();
        annotations.insert(names::INPUTS.to_owned(), names::digest(&public));
        if !secret.is_empty() {
            annotations.insert(names::SECRET_INPUTS.to_owned(), names::digest(&(salts, secret)));
        }
        Ok(())
    }

    /// Conceals the Secrets that a pod reads, for quoting its last words before [`Pass::stamp`] has.
    pub async fn conceal_inputs(&mut self, template: &PodTemplateSpec) -> Result<(), Problem> {
        for input in template.spec.iter().flat_map(inputs).filter(|input| input.source == Source::Secret) {
            self.content(input.source, &input.name, &[]).await?;
        }
        Ok(())
    }

    /// Kubernetes passes the value on as it is, and few programs trim a password.
    fn remark_on_line_breaks(
        &mut self,
        template: &PodTemplateSpec,
        values: &BTreeMap<String, Option<Value>>,
    ) {
        let containers = template.spec.iter().flat_map(|pod| &pod.containers);
        for variable in containers.flat_map(|container| container.env.iter().flatten()) {
            let Some(from) = variable.value_from.as_ref().and_then(|from| from.secret_key_ref.as_ref())
            else {
                continue;
            };
            let value =
                values.get(&format!("{}/{}/{}", Source::Secret, from.name, from.key)).cloned().flatten();
            if value
                .and_then(|value| serde_json::from_value::<ByteString>(value).ok())
                .is_some_and(|v| v.0.ends_with(b"\n"))
            {
                self.notes.remark(format!(
                    "The key {} in Secret {} ends in a line break, which becomes part of {}.",
                    from.key, from.name, variable.name
                ));
            }
        }
    }

    async fn content(
        &mut self,
        source: Source,
        name: &str,
        planned: &[Child],
    ) -> Result<Option<Value>, Problem> {
        let ours = planned.iter().find(|child| {
            let object = child.object();
            object.name_any() == name
                && object.types.as_ref().is_some_and(|types| types.kind == source.to_string())
        });
        let secret = match (source, ours) {
            (Source::ConfigMap, Some(ours)) => return Ok(Some(json!(ours.object()))),
            (Source::ConfigMap, None) => return Ok(self.get::<ConfigMap>(name).await?.map(|map| json!(map))),
            (Source::Secret, None) => self.get::<Secret>(name).await?,
            (Source::Secret, Some(ours)) => {
                let mut secret: Secret = serde_json::from_value(json!(ours.object()))?;
                secret.metadata.uid = Some(self.uid_of(ours).await?);
                Some(secret)
            }
        };
        // A crashing program may print them, and its last words go into the status.
        for value in secret.iter().flat_map(|secret| secret.data.iter().flat_map(BTreeMap::values)) {
            self.conceal(&String::from_utf8_lossy(&value.0));
        }
        Ok(secret.map(|secret| json!(secret)))
    }
}

fn inputs(pod: &PodSpec) -> Vec<Input> {
    let mut found = Vec::new();
    let mut add = |source, reference: &Value| {
        let Some(name) = reference["name"].as_str().or(reference["secretName"].as_str()) else { return };
        let mut keys: Vec<_> =
            reference["items"].as_array().into_iter().flatten().map(|item| &item["key"]).collect();
        if keys.is_empty() {
            keys.push(&reference["key"]);
        }
        let optional = reference["optional"] == true;
        let input = |key: &Value| Input {
            source,
            name: name.to_owned(),
            key: key.as_str().map(str::to_owned),
            optional,
        };
        found.extend(keys.into_iter().map(input));
    };
    for container in pod.containers.iter().chain(pod.init_containers.iter().flatten()) {
        for from in container.env.iter().flatten().filter_map(|variable| variable.value_from.as_ref()) {
            add(Source::ConfigMap, &json!(from.config_map_key_ref));
            add(Source::Secret, &json!(from.secret_key_ref));
        }
        for from in container.env_from.iter().flatten() {
            add(Source::ConfigMap, &json!(from.config_map_ref));
            add(Source::Secret, &json!(from.secret_ref));
        }
    }
    for volume in pod.volumes.iter().flatten() {
        add(Source::ConfigMap, &json!(volume.config_map));
        add(Source::Secret, &json!(volume.secret));
        for source in volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten()) {
            add(Source::ConfigMap, &json!(source.config_map));
            add(Source::Secret, &json!(source.secret));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_read_a_config_map_or_secret_is_found() {
        let pod = serde_json::from_value(json!({
            "containers": [{"name": "c",
                "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "k"}}}]}],
            "initContainers": [{"name": "i", "envFrom": [{"configMapRef": {"name": "b", "optional": true}}]}],
            "volumes": [
                {"name": "v", "secret": {"secretName": "c", "items": [{"key": "x", "path": "x"}]}},
                {"name": "w", "projected": {"sources": [{"configMap": {"name": "d"}}]}},
            ],
        }));
        let describe =
            |input: &Input| format!("{} {} {:?} {}", input.source, input.name, input.key, input.optional);
        assert_eq!(
            inputs(&pod.unwrap()).iter().map(describe).collect::<Vec<_>>(),
            [
                r#"Secret a Some("k") false"#,
                "ConfigMap b None true",
                r#"Secret c Some("x") false"#,
                "ConfigMap d None false"
            ]
        );
    }
}
