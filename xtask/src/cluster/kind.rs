//! A kind cluster with a kubeconfig of its own, so that the user's is not touched.

use crate::{
    shell::{Run, step},
    tools::KIND,
};
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

const KEPT: &str = "kept-kind";

pub struct Kind {
    state: PathBuf,
    _lock: Option<fs::File>,
}

impl Kind {
    pub fn create(state: PathBuf, node_image: Option<&str>) -> Result<Self> {
        fs::create_dir_all(&state)?;
        let lock = fs::File::create(state.join("lock"))?;
        lock.try_lock().ok().context("another run in this checkout is using the cluster")?;
        let kind = Self { state, _lock: Some(lock) };
        step(format!("Creating the kind cluster {}", kind.name()));
        // A run that was killed may have left it.
        kind.kind(&["delete", "cluster"])?.read()?;
        let mut create = kind.kind(&["create", "cluster", "--wait=3m"])?;
        create.args(node_image.map(|image| format!("--image={image}"))).run()?;
        Ok(kind)
    }

    pub fn kept(state: PathBuf) -> Option<Self> {
        state.join(KEPT).exists().then(|| Self { state, _lock: None })
    }

    pub fn command(&self, program: &OsStr) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.state.join("kubeconfig"));
        command
    }

    pub fn load(&self, archive: &Path) -> Result<()> {
        self.kind(&["load", "image-archive"])?.arg(archive).read().map(drop)
    }

    pub fn keep(&self) -> Result<()> {
        Ok(fs::write(self.state.join(KEPT), "")?)
    }

    pub fn release(self) -> Result<()> {
        Ok(fs::remove_file(self.state.join(KEPT))?)
    }

    /// Differs between checkouts, so that one never deletes another's cluster.
    fn name(&self) -> String {
        let hash = hex::encode(&Sha256::digest(self.state.as_os_str().as_encoded_bytes())[..3]);
        format!("deckhand-{}-{hash}", self.state.file_name().unwrap_or_default().display())
    }

    fn kind(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = self.command(KIND.path()?.as_os_str());
        command.args(arguments).arg(format!("--name={}", self.name()));
        Ok(command)
    }
}

impl Drop for Kind {
    fn drop(&mut self) {
        if !self.state.join(KEPT).exists() {
            step(format!("Deleting the kind cluster {}", self.name()));
            if let Ok(mut delete) = self.kind(&["delete", "cluster"]) {
                delete.clean_up();
            }
            let _ = fs::remove_dir_all(&self.state);
        }
    }
}
