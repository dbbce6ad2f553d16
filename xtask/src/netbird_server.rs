//! A NetBird management server in the cluster, so that neither the demo nor a test calls NetBird Cloud.

use crate::{
    install::Installation,
    programs::NETBIRD_RELEASE,
    shell::{Run, step, wait_for},
};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::time::{Duration, SystemTime};

const MANIFESTS: &str = include_str!("netbird_server.yaml");

/// Returns the values that aim the chart at it.
pub fn start(installation: &Installation) -> Result<Vec<String>> {
    step("Starting a NetBird management server");
    let namespace = &installation.namespace;
    let url = format!("http://netbird.{namespace}.svc:8080");
    let password = hex::encode(Sha256::digest(format!("{:?}", (SystemTime::now(), std::process::id()))));
    let manifests =
        MANIFESTS.replace("@URL@", &url).replace("@RELEASE@", NETBIRD_RELEASE).replace("@SECRET@", &password);
    installation.kubectl()?.args(["create", "--filename=-"]).feed(manifests)?;

    let api = format!("--raw=/api/v1/namespaces/{namespace}/services/netbird:http/proxy/api");
    wait_for("NetBird", Duration::from_secs(300), || {
        Ok(installation.kubectl()?.args(["get", &format!("{api}/instance")]).read().ok())
    })?;
    let owner = json!({"email": "owner@example.com", "name": "Owner", "password": password, "create_pat": true, "pat_expire_in": 30});
    let reply = installation
        .kubectl()?
        .args(["create", &format!("{api}/setup"), "--filename=-"])
        .feed(owner.to_string())?;
    let reply: Value = reply.parse()?;
    let token = reply["personal_access_token"].as_str().context("NetBird gave no token")?;
    // With a line break, as `--from-file` leaves it.
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "netbird-mgmt-api-key"},
        "stringData": {"NB_API_KEY": format!("{token}\n")}});
    installation.kubectl()?.args(["create", "--filename=-"]).feed(secret.to_string())?;
    Ok(vec![format!("--set=managementURL={url},accessPolicies.enabled=true")])
}
