//! Whether the files that the configuration names will be there when the server starts.

use super::deployment::{CONTAINER, OVERRIDE};
use crate::config::{DATA_DIR, NamedFile};
use k8s_openapi::api::core::v1::{ConfigMap, KeyToPath, PodSpec, Secret};
use operator_kit::{Pass, Problem, Reason, decode::InvalidField};
use std::path::Path;

/// A key that a mounted ConfigMap or Secret must have.
pub struct NeededKey {
    field: String,
    source: Source,
    name: String,
    key: String,
}

#[derive(Clone, Copy, strum::Display)]
enum Source {
    ConfigMap,
    Secret,
}

/// Refuses a file that no volume can provide. What is on a claim cannot be seen from here.
pub fn trace(file: &NamedFile, pod: &PodSpec) -> Result<Option<NeededKey>, InvalidField> {
    let refuse = |why: String| Err(InvalidField::new(&file.field, why));
    let unprovided = || refuse(format!("no volume provides {}; mount one with {OVERRIDE}", file.path));
    let server = pod.containers.iter().filter(|container| container.name == CONTAINER);
    let mounts = server.flat_map(|server| server.volume_mounts.iter().flatten());
    let holders =
        mounts.filter_map(|mount| Some((mount, Path::new(&file.path).strip_prefix(&mount.mount_path).ok()?)));
    let Some((mount, within)) = holders.max_by_key(|(mount, _)| mount.mount_path.len()) else {
        return unprovided();
    };
    let volume = pod.volumes.iter().flatten().find(|volume| volume.name == mount.name);
    let Some(volume) = volume.filter(|volume| !["config", "run", "tmp"].contains(&&*volume.name)) else {
        return unprovided();
    };
    let (source, name, items) = match (&volume.config_map, &volume.secret) {
        (Some(map), _) => (Source::ConfigMap, map.name.clone(), &map.items),
        (_, Some(secret)) => (Source::Secret, secret.secret_name.clone().unwrap_or_default(), &secret.items),
        _ if file.must_persist && volume.empty_dir.is_some() => {
            return refuse(format!(
                "the key would be lost with the pod; keep it under {DATA_DIR} or in a Secret"
            ));
        }
        _ => return Ok(None),
    };
    let path = Path::new(mount.sub_path.as_deref().unwrap_or_default()).join(within);
    let key = match items.as_deref().unwrap_or_default() {
        [] => Some(path.to_string_lossy().trim_end_matches('/').to_owned()),
        items => {
            items.iter().find(|item| Path::new(&item.path) == path).map(|KeyToPath { key, .. }| key.clone())
        }
    };
    key.map_or_else(unprovided, |key| Ok(Some(NeededKey { field: file.field.clone(), source, name, key })))
}

pub async fn wait_for(pass: &Pass, needed: &[NeededKey]) -> Result<(), Problem> {
    for NeededKey { field, source, name, key } in needed {
        let is_there = match source {
            Source::Secret => {
                pass.get::<Secret>(name).await?.and_then(|s| s.data).is_some_and(|d| d.contains_key(key))
            }
            Source::ConfigMap => pass.get::<ConfigMap>(name).await?.is_some_and(|map| {
                map.data.unwrap_or_default().contains_key(key)
                    || map.binary_data.unwrap_or_default().contains_key(key)
            }),
        };
        if !is_there {
            let message = format!("{field}: there is no key {key} in {source} {name}.");
            return Err(Problem::waiting(Reason::MissingReference, message));
        }
    }
    Ok(())
}
