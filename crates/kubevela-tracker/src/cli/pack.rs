//! A folder of manifests as a managed tracker.

use super::documents;
use crate::{
    names,
    tracker::{Tracker, key::CRD},
};
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use crd_types::kubevela::{Compression, ManagedResource, ResourceTracker, ResourceTrackerSpec};
use operator_kit::names::{is_label_value, is_object_name};
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
};

/// `kubectl apply` copies the tracker into an annotation, which holds 256 KiB.
const PLAIN_LIMIT: usize = 200 << 10;
/// Leaves room within etcd's 1.5 MiB for metadata.
const STORED_LIMIT: usize = 1400 << 10;

#[derive(clap::Args)]
pub struct Options {
    /// A folder, whose .yaml, .yml and .json files are read at any depth; or a file; or - for the standard input
    path: PathBuf,
    /// The application's name. Trackers with the same name and namespace are its releases
    #[arg(long, value_parser = label)]
    name: String,
    /// The application's namespace, and that of manifests which name none
    #[arg(short, long, default_value = "default", value_parser = label)]
    namespace: String,
    /// The release's number. A higher one replaces the lower ones
    #[arg(long, value_parser = clap::value_parser!(i64).range(1..))]
    generation: i64,
    /// How to store the manifests [default: none up to 200 KiB, else zstd]
    #[arg(long)]
    compression: Option<Codec>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Codec {
    None,
    Gzip,
    Zstd,
}

fn label(text: &str) -> Result<String, &'static str> {
    let is_valid = is_object_name(text) && is_label_value(text);
    is_valid.then(|| text.to_owned()).ok_or("expected at most 63 lower-case letters, digits, dashes and dots")
}

pub fn run(options: &Options) -> Result<String> {
    let Options { name, namespace, generation, .. } = options;
    let entries = entries(&manifests(&options.path)?, namespace)?;
    ensure!(!entries.is_empty(), "there is no manifest in {}", options.path.display());
    let list = serde_json::to_vec(&entries)?;
    let mut spec = ResourceTrackerSpec {
        type_: "versioned".to_owned(),
        application_generation: *generation,
        ..Default::default()
    };
    let compressed = |type_: &str, bytes| Compression {
        type_: type_.to_owned(),
        data: BASE64_STANDARD.encode::<Vec<u8>>(bytes),
    };
    match options.compression.unwrap_or(if list.len() <= PLAIN_LIMIT { Codec::None } else { Codec::Zstd }) {
        Codec::None => spec.managed_resources = entries,
        Codec::Zstd => spec.compression = compressed("zstd", zstd::encode_all(&*list, 9)?),
        Codec::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
            encoder.write_all(&list)?;
            spec.compression = compressed("gzip", encoder.finish()?);
        }
    }
    // As a namespace has no dots, neither KubeVela nor another release can come to this name.
    let mut tracker = json!(ResourceTracker::new(&format!("{name}.{namespace}.v{generation}"), spec));
    tracker["metadata"]["labels"] =
        json!({names::APP_NAME: name, names::APP_NAMESPACE: namespace, names::MANAGED: "true"});
    // Each release has a new name. A GitOps tool that pruned the old one would uninstall before the new one is healthy.
    tracker["metadata"]["annotations"] = json!({"argocd.argoproj.io/sync-options": "Prune=false",
        "argocd.argoproj.io/compare-options": "IgnoreExtraneous", "kustomize.toolkit.fluxcd.io/prune": "disabled"});
    let read_back = Tracker::read(&tracker["metadata"], &tracker["spec"]);
    read_back.decoded.context("the tracker could not be read again; split the application")?;
    ensure!(
        read_back.stored_size <= STORED_LIMIT,
        "the tracker would be too large for etcd; compress it, or split the application"
    );
    // kubectl reads JSON as it is, whereas YAML's dialects disagree on words such as `on` and `0644`.
    Ok(format!("{tracker:#}\n"))
}

/// Each with its file. Hidden files and folders are left out.
fn manifests(path: &Path) -> Result<Vec<(PathBuf, Value)>> {
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        let walk = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        let shown =
            walk.filter_entry(|it| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b"."));
        files = shown.map(|it| it.map(walkdir::DirEntry::into_path)).collect::<Result<_, _>>()?;
        files.retain(|file| {
            file.is_file()
                && ["yaml", "yml", "json"]
                    .iter()
                    .any(|it| file.extension().is_some_and(|ends| ends.eq_ignore_ascii_case(it)))
        });
    }
    let mut all = Vec::new();
    for file in files {
        all.extend(documents::read(&file)?.into_iter().map(|object| (file.clone(), object)));
    }
    Ok(all)
}

fn entries(manifests: &[(PathBuf, Value)], namespace: &str) -> Result<Vec<ManagedResource>> {
    let definitions =
        manifests.iter().filter(|(_, it)| documents::key_of(it).kind.is(CRD)).map(|(_, it)| &it["spec"]);
    let cluster_scoped: Vec<_> = definitions.filter(|spec| spec["scope"] == "Cluster").collect();
    let (mut seen, mut entries) = (BTreeMap::new(), Vec::new());
    for (file, manifest) in manifests {
        let label = |name: &str| manifest["metadata"]["labels"][name].as_str().unwrap_or_default().to_owned();
        let mut key = documents::key_of(manifest);
        key.kind.cluster = label(names::CLUSTER);
        let is_defined_as_cluster_scoped = cluster_scoped
            .iter()
            .any(|spec| spec["group"] == *key.kind.group && spec["names"]["kind"] == *key.kind.name);
        if key.namespace.is_empty() && !key.kind.is_known_as_cluster_scoped() && !is_defined_as_cluster_scoped
        {
            key.namespace = namespace.to_owned();
        }
        if let Some(flaw) = key.flaw() {
            bail!("{key} in {}: {flaw}", file.display());
        }
        let hooks = manifest["metadata"]["annotations"]["helm.sh/hook"].as_str().unwrap_or_default();
        if !hooks.is_empty() && !["install", "upgrade"].iter().any(|event| hooks.contains(event)) {
            bail!(
                "{key} in {} is a Helm hook that would run at once; use `helm template --no-hooks`",
                file.display()
            );
        }
        if let Some(first) = seen.insert(key.clone(), file) {
            bail!("{key} is in both {} and {}", first.display(), file.display());
        }
        entries.push(ManagedResource {
            api_version: manifest["apiVersion"].as_str().unwrap_or_default().to_owned(),
            kind: key.kind.name,
            cluster: key.kind.cluster,
            namespace: key.namespace,
            name: key.name,
            component: label(names::COMPONENT),
            trait_: label(names::TRAIT),
            raw: manifest.as_object().cloned().unwrap_or_default(),
            ..ManagedResource::default()
        });
    }
    Ok(entries)
}
