//! `cargo xtask demo`

use crate::{
    cargo,
    cluster::{ClusterOptions, DEMO},
    install::Installation,
    operators::Operator,
    shell::{Run, step, wait_for},
};
use anyhow::Result;
use std::time::Duration;

const SHOWN_METRICS: [&str; 3] = ["deckhand_", "leader_election_", "process_resident_memory_bytes"];
/// There are dozens of series of these.
const HIDDEN_METRICS: &str = "deckhand_outside_";

pub fn run(operators: &[&Operator], keep: bool, options: &ClusterOptions) -> Result<()> {
    let mut installation = Installation::start(DEMO, operators, options)?;
    let shown = operators.iter().try_for_each(|operator| show(&installation, operator));
    installation.explain(shown)?;
    step(&installation.summary);
    if keep {
        installation.keep()?;
        installation.cluster.print_directions(&installation.namespace);
    }
    Ok(())
}

fn show(installation: &Installation, operator: &Operator) -> Result<()> {
    let examples = format!("--filename=examples/{}/", operator.name);
    let kubectl =
        |arguments: &[&str]| installation.kubectl()?.current_dir(cargo::root()).args(arguments).read();
    let fetch = |service: &str, path: &str| {
        let url =
            format!("--raw=/api/v1/namespaces/{}/services/{service}/proxy{path}", installation.namespace);
        // A Service's endpoints follow its pod's readiness by a moment.
        wait_for(service, Duration::from_secs(60), || Ok(kubectl(&["get", &url]).ok()))
    };

    step(format!("Applying examples/{}/ and waiting for Ready", operator.name));
    print!("{}", kubectl(&["apply", &examples])?);
    let waited = kubectl(&["wait", "--for=condition=Ready", "--timeout=5m", "--recursive=false", &examples]);
    println!("\n{}", kubectl(&["get", &examples])?);
    waited?;

    if let Some((service, path)) = operator.health {
        step(format!("GET {path} through the Service {service}"));
        println!("{}\n", fetch(service, path)?.trim());
    }

    step("Some of the operator's metrics");
    let metrics = fetch(&format!("{}:metrics", operator.package()), "/metrics")?;
    let shown = metrics.lines().filter(|line| SHOWN_METRICS.iter().any(|name| line.starts_with(name)));
    shown
        .filter(|line| !line.ends_with(" 0") && !line.starts_with(HIDDEN_METRICS))
        .for_each(|line| println!("{line}"));
    println!();
    Ok(())
}
