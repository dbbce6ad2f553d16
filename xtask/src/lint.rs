//! `cargo xtask lint`

use crate::{
    cargo, codegen, operators,
    shell::{Run, step},
    tools::HELM,
};
use anyhow::Result;

const EVERY_OPTION: &str = "--set=serviceMonitor.enabled=true,alerts.enabled=true,dashboard.enabled=true,\
    networkPolicy.enabled=true,podDisruptionBudget.enabled=true,watchNamespaces={a,b},selector=shard=a";

pub fn run() -> Result<()> {
    step("rustfmt");
    cargo::command().args(["fmt", "--all", "--check"]).run()?;
    step("clippy");
    cargo::command()
        .args(["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny=warnings"])
        .run()?;
    codegen::run(true)?;
    for operator in operators::ALL {
        let helm = HELM.path()?;
        step(format!("helm lint charts/{}", operator.package()));
        for values in [None, Some(EVERY_OPTION)] {
            std::process::Command::new(&helm)
                .args(["lint", "--strict"])
                .arg(operator.chart())
                .args(values)
                .read()?;
        }
    }
    Ok(())
}
