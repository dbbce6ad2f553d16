//! Gives every claim of the default class a folder of its own, as there is no provisioner to pull.

use super::{daemons::kubectl, node::NODE_NAME};
use crate::shell::Run;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::{
    fs,
    io::BufReader,
    path::{Path, PathBuf},
    process::Stdio,
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

const CLASS: &str = "standard";

pub struct Provisioner {
    state: PathBuf,
    claims: Receiver<Value>,
}

impl Provisioner {
    pub fn start(state: &Path) -> Result<Self> {
        let class = json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
            "provisioner": "deckhand.invalid/folders",
            "allowVolumeExpansion": true,
        });
        kubectl(state)?.args(["create", "--filename=-"]).feed(class.to_string())?;
        Ok(Self { state: state.to_owned(), claims: watch_claims(state)? })
    }

    /// Serves the next claim, if one comes in time.
    pub fn serve(&mut self, patience: Duration) -> Result<()> {
        match self.claims.recv_timeout(patience) {
            Ok(claim) => self.provision(&claim).unwrap_or_else(|error| eprintln!("{error:#}")),
            Err(RecvTimeoutError::Timeout) => {}
            // The API server ends every watch after a while.
            Err(RecvTimeoutError::Disconnected) => self.claims = watch_claims(&self.state)?,
        }
        Ok(())
    }

    fn provision(&self, claim: &Value) -> Result<()> {
        let (meta, spec) = (&claim["metadata"], &claim["spec"]);
        let name = format!("pvc-{}", meta["uid"].as_str().context("a claim has no UID")?);
        let folder = self.state.join("volumes").join(&name);
        if spec["storageClassName"] != CLASS || spec.get("volumeName").is_some() || folder.exists() {
            return Ok(());
        }
        fs::create_dir_all(&folder)?;
        let node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE_NAME]});
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {
            "storageClassName": CLASS,
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "claimRef": {"namespace": meta["namespace"], "name": meta["name"], "uid": meta["uid"]},
            // Unlike a hostPath, a local volume gets the pod's fsGroup.
            "local": {"path": folder},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}},
        }});
        kubectl(&self.state)?
            .args(["create", "--validate=false", "--filename=-"])
            .feed(volume.to_string())
            .map(drop)
    }
}

/// The process is reaped with the box's other orphans.
fn watch_claims(state: &Path) -> Result<Receiver<Value>> {
    let mut watch = kubectl(state)?;
    watch.args(["get", "persistentvolumeclaims", "--all-namespaces", "--watch", "--output=json"]);
    let output =
        watch.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?.stdout.context("kubectl has no output")?;
    let (sender, receiver) = mpsc::channel();
    let claims = serde_json::Deserializer::from_reader(BufReader::new(output)).into_iter();
    thread::spawn(move || claims.map_while(Result::ok).try_for_each(|claim| sender.send(claim)));
    Ok(receiver)
}
