//! A user's pod template, merged over the operator's.

use crate::decode::{self, InvalidField};
use k8s_openapi::{
    DeepMerge,
    api::core::v1::{PodTemplateSpec, VolumeMount},
};
use serde_json::Value;
use std::path::Path;

/// A misspelt field is refused: it may be the one that was to keep the pod safe.
pub fn decode_override(field: &str, value: Option<&Value>) -> Result<PodTemplateSpec, InvalidField> {
    value.map_or_else(|| Ok(PodTemplateSpec::default()), |value| decode::strict(field, value))
}

/// Merges as a strategic merge patch does. The operator's labels, volumes and mounts cannot be
/// redefined, as selectors and data depend on them.
pub fn merge_override(
    field: &str,
    ours: &mut PodTemplateSpec,
    mut theirs: PodTemplateSpec,
) -> Result<(), InvalidField> {
    if let Some(pod) = &mut theirs.spec {
        // The API server fills each of these from the other, so one that we did not own would outlast its removal.
        pod.service_account = pod.service_account_name.take().or(pod.service_account.take());
        pod.service_account_name.clone_from(&pod.service_account);
    }
    let before = ours.clone();
    ours.merge_from(theirs);
    let taken = |path: String| {
        Err(InvalidField::new(format!("{field}.{path}"), "the operator sets this; choose another"))
    };

    let labels =
        |template: &PodTemplateSpec| template.metadata.clone().and_then(|m| m.labels).unwrap_or_default();
    let merged_labels = labels(ours);
    if let Some((name, _)) =
        labels(&before).iter().find(|(name, value)| merged_labels.get(*name) != Some(value))
    {
        return taken(format!("metadata.labels[{name}]"));
    }
    let (Some(before), Some(after)) = (&before.spec, &ours.spec) else { return Ok(()) };
    // The merge keeps our items in their places, and appends new ones.
    let mut volumes = before.volumes.iter().flatten().zip(after.volumes.iter().flatten());
    if let Some((volume, _)) = volumes.find(|(before, after)| before != after) {
        return taken(format!("spec.volumes[name={}]", volume.name));
    }
    for (container, merged) in before.containers.iter().zip(&after.containers) {
        let is_redefined = |ours: &&VolumeMount| {
            let mut mounts = merged.volume_mounts.iter().flatten();
            mounts.any(|mount| mount != *ours && Path::new(&mount.mount_path) == Path::new(&ours.mount_path))
        };
        if let Some(mount) = container.volume_mounts.iter().flatten().find(is_redefined) {
            return taken(format!(
                "spec.containers[name={}].volumeMounts[mountPath={}]",
                container.name, mount.mount_path
            ));
        }
    }
    if let Some(stray) = after.containers.iter().find(|container| container.image.is_none()) {
        let known: Vec<_> = before.containers.iter().map(|container| &*container.name).collect();
        let why = format!(
            "a new container needs an image; to change the operator's, name it {}",
            known.join(" or ")
        );
        return Err(InvalidField::new(format!("{field}.spec.containers[name={}]", stray.name), why));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn merged(theirs: Value) -> Result<Value, String> {
        let mut ours = serde_json::from_value(json!({"metadata": {"labels": {"app": "a"}}, "spec": {
            "containers": [{"name": "main", "image": "i", "env": [{"name": "A", "value": "1"}],
                "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "c"}}],
        }}))
        .unwrap();
        let theirs = decode_override("t", Some(&theirs)).map_err(|error| error.field)?;
        merge_override("t", &mut ours, theirs).map_err(|error| error.field)?;
        Ok(json!(ours))
    }

    #[test]
    fn lists_merge_by_their_keys() {
        let pod =
            merged(json!({"spec": {"containers": [{"name": "main", "env": [{"name": "B", "value": "2"}]}]}}));
        let main = &pod.unwrap()["spec"]["containers"][0];
        assert_eq!(main["env"], json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]));
        assert_eq!(main["image"], "i");
    }

    #[test]
    fn a_template_without_containers_keeps_ours() {
        let pod = merged(json!({"spec": {"nodeSelector": {"disk": "ssd"}}})).unwrap();
        assert_eq!(
            (&pod["spec"]["containers"][0]["name"], &pod["spec"]["nodeSelector"]["disk"]),
            (&json!("main"), &json!("ssd"))
        );
    }

    #[test]
    fn what_the_operator_depends_on_cannot_be_redefined() {
        let remount = json!({"name": "main", "volumeMounts": [{"name": "scratch", "mountPath": "/data/"}]});
        for (theirs, field) in [
            (json!({"metadata": {"labels": {"app": "b"}}}), "t.metadata.labels[app]"),
            (json!({"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}), "t.spec.volumes[name=data]"),
            (
                json!({"spec": {"containers": [remount]}}),
                "t.spec.containers[name=main].volumeMounts[mountPath=/data]",
            ),
            (json!({"spec": {"containers": [{"name": "mian"}]}}), "t.spec.containers[name=mian]"),
            (json!({"spec": {"securityContxt": {}}}), "t.spec.securityContxt"),
        ] {
            assert_eq!(merged(theirs).unwrap_err(), field);
        }
    }
}
