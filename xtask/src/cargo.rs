//! Cargo builds, arranged so that dependencies are compiled as few times as possible.

use crate::shell::{Run, step};
use anyhow::Result;
use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

pub fn target_dir() -> PathBuf {
    env::var_os("CARGO_TARGET_DIR")
        .and_then(|dir| std::path::absolute(dir).ok())
        .unwrap_or_else(|| root().join("target"))
}

pub fn program() -> PathBuf {
    env::var_os("CARGO").map_or_else(|| "cargo".into(), PathBuf::from)
}

pub fn prepare(command: &mut Command) -> &mut Command {
    // These describe xtask's own package. Build scripts that watch them would run again each time.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env("CARGO_TARGET_DIR", target_dir()).current_dir(root())
}

pub fn command() -> Command {
    let mut command = Command::new(program());
    prepare(&mut command);
    command
}

/// Builds everything at once, as a single package would get other features and so its own dependencies.
/// Returns the folder of the binaries.
pub fn build_for_tests() -> Result<PathBuf> {
    step("Building the workspace and its tests");
    command().args(["build", "--locked", "--workspace", "--all-targets"]).run()?;
    Ok(target_dir().join("debug"))
}

/// Builds a release binary that runs in an empty image, and returns its path.
pub fn build_static(package: &str) -> Result<PathBuf> {
    step(format!("Building {package} as a static release binary"));
    // With an explicit target the flag spares procedural macros, which cannot be static.
    let target = format!("{}-unknown-linux-gnu", env::consts::ARCH);
    command()
        .args(["build", "--locked", "--release", "--package", package, "--target", &target])
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .run()?;
    Ok(target_dir().join(target).join("release").join(package))
}
