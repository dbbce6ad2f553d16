//! Operators' images: a static binary and CA roots, and nothing else.

mod archive;

pub use archive::Image;

use crate::{
    cargo,
    operators::{Operator, VERSION},
    shell::{Run, step},
    tools,
};
use anyhow::{Result, ensure};
use std::{
    fs,
    path::{Path, PathBuf},
};

const SIZE_BUDGET: u64 = 8_000_000;

pub fn build(operator: &Operator) -> Result<PathBuf> {
    let package = operator.package();
    let binary = fs::read(cargo::build_static(&package)?)?;
    // Mozilla's list, not this machine's, which may trust a company's proxy.
    let roots =
        webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|der| pem::Pem::new("CERTIFICATE", der.to_vec()));
    let roots = pem::encode_many(&roots.collect::<Vec<_>>());
    let image = Image::new(format!("{}:{VERSION}", operator.repository()))
        .program(&format!("/{package}"), binary)
        .file("/etc/ssl/certs/ca-certificates.crt", roots.into())
        .user("65532:65532");
    let archive = image.save(&package)?;
    let size = archive.metadata()?.len();
    step(format!("Wrote {} ({:.1} MB compressed)", archive.display(), size as f64 / 1e6));
    ensure!(size <= SIZE_BUDGET, "the image is over its budget of {SIZE_BUDGET} bytes");
    Ok(archive)
}

/// Returns the repository and the digest.
pub fn push(operator: &Operator, archive: &Path, prefix: &str) -> Result<(String, String)> {
    let repository = format!("{}/{}", prefix.trim_end_matches('/'), operator.package());
    let mut crane = tools::CRANE.command()?;
    step(format!("Pushing {repository}:{VERSION}"));
    let pushed = crane.arg("push").arg(archive).arg(format!("{repository}:{VERSION}")).read()?;
    println!("{}", pushed.trim());
    Ok((repository, pushed.trim().rsplit('@').next().unwrap_or_default().to_owned()))
}
