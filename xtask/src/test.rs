//! `cargo xtask test` and `cargo xtask e2e`
//!
//! Tests that need a cluster are marked as ignored, so that plain `cargo test` reports them as not run.

use crate::{
    cargo,
    cluster::{Cluster, ClusterOptions},
    install::Installation,
    operators::{self, Operator},
    shell::{Run, step},
    tools::{HELM, KUBECTL},
};
use anyhow::{Result, ensure};
use std::ffi::OsString;

const NEEDS_REAL_PROGRAMS: &str = "::real::";
const NEEDS_MACHINES: &str = "::joined_machines_";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Tier {
    Unit,
    Api,
    E2e,
}

pub fn run(only: Option<Tier>, filter: Option<&str>, options: &ClusterOptions) -> Result<()> {
    let wants = |tier| only.is_none_or(|only| only == tier);
    if wants(Tier::E2e) {
        options.backend()?;
    }
    if wants(Tier::Api) {
        Cluster::install_control_plane()?;
    }
    cargo::build_for_tests()?;
    if let Some(filter) = filter {
        let matching =
            cargo::command().args(["test", "--workspace", "--tests", "--", "--list", filter]).read()?;
        ensure!(matching.contains(": test"), "no test has {filter} in its name");
    }
    if wants(Tier::Unit) {
        step("Unit tests");
        cargo::command().args(["test", "--locked", "--workspace", "--lib", "--bins"]).args(filter).run()?;
    }
    if wants(Tier::Api) {
        let cluster = Cluster::control_plane()?;
        step("API tests. etcd, API server and controller-manager: real. No pods run.");
        api(&cluster, filter)?;
    }
    if wants(Tier::E2e) {
        end_to_end(&operators::or_all(Vec::new()), filter, options)?;
    }
    Ok(())
}

fn api(cluster: &Cluster, filter: Option<&str>) -> Result<()> {
    let Ok(url) = std::env::var("DECKHAND_TEST_NETBIRD_URL") else {
        step("Headscale and NetBird: STAND-INS.");
        return scenarios(cluster, "api", filter);
    };
    let result = scenarios(cluster, "api", filter.into_iter().chain(["--skip", NEEDS_MACHINES]));
    step(format!("Headscale: a STAND-IN. NetBird: the server at {url}."));
    step(format!("NOT RUN, as a real server lets only a real client join: the tests named {NEEDS_MACHINES}"));
    result
}

pub fn e2e(operators: &[&Operator], options: &ClusterOptions) -> Result<()> {
    options.backend()?;
    cargo::build_for_tests()?;
    end_to_end(
        operators,
        operators.iter().map(|operator| format!("{}::", operator.name.replace('-', "_"))),
        options,
    )
}

fn end_to_end(
    operators: &[&Operator],
    filters: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>,
    options: &ClusterOptions,
) -> Result<()> {
    let installation = Installation::start("e2e", operators, options)?;
    let mut arguments: Vec<OsString> = filters.into_iter().map(|filter| filter.as_ref().to_owned()).collect();
    let uses_stand_ins = options.uses_stand_ins(options.backend()?);
    if uses_stand_ins {
        arguments.extend(["--skip", NEEDS_REAL_PROGRAMS].map(OsString::from));
    }
    let result = scenarios(&installation.cluster, "pods", arguments);
    step(&installation.summary);
    if uses_stand_ins {
        step(format!("NOT RUN, as they need the real programs: the tests named {NEEDS_REAL_PROGRAMS}"));
    }
    result
}

fn scenarios(
    cluster: &Cluster,
    target: &str,
    filters: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>,
) -> Result<()> {
    cargo::prepare(&mut cluster.command(cargo::program()))
        .args(["test", "--frozen", "--workspace", "--test", target, "--", "--ignored"])
        .args(filters)
        // They mostly wait, so more can run than there are cores.
        .env("RUST_TEST_THREADS", std::env::var_os("RUST_TEST_THREADS").unwrap_or_else(|| "5".into()))
        .env("DECKHAND_TEST_KUBECTL", KUBECTL.path()?)
        .env("DECKHAND_TEST_HELM", HELM.path()?)
        .run()
}
