//! The parts of a pod that runs the NetBird client, for routers and sidecars alike.

use crate::{flags::NetBirdFlags, setup_key};
use k8s_openapi::{
    DeepMerge,
    api::core::v1::{Container, ExecAction, Probe, Volume},
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub const CLIENT: &str = "netbird";
/// A pod can mount its own annotation, so the CA needs no ConfigMap in each namespace.
const AUTHORITIES: &str = "deckhand.dev/netbird-ca";
const AUTHORITIES_FOLDER: &str = "/etc/netbird-ca";

#[derive(Clone)]
pub struct Settings {
    pub image: String,
    pub management_url: String,
    pub authorities: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Parts {
    /// The client rewrites `resolv.conf`, and its root is read-only. This gives it a copy.
    pub preparation: Container,
    pub client: Container,
    pub volumes: Vec<Volume>,
    pub annotations: BTreeMap<String, String>,
}

impl Settings {
    pub fn new(flags: &NetBirdFlags) -> Self {
        Self {
            image: flags.netbird_client_image.trim().to_owned(),
            management_url: flags.netbird_management_url.as_str().trim_end_matches('/').to_owned(),
            authorities: flags.authorities.clone(),
        }
    }

    pub fn parts(&self, image: &str, secret: &str, variables: &[(&str, &str)]) -> serde_json::Result<Parts> {
        let fixed = [
            ("NB_MANAGEMENT_URL", &*self.management_url),
            ("NB_LOG_FILE", "console"),
            ("NB_DISABLE_PROFILES", "true"),
            ("NB_DAEMON_ADDR", "unix:///var/run/netbird/netbird.sock"),
            ("NB_ENTRYPOINT_SERVICE_TIMEOUT", "0"),
        ];
        let mut env = vec![json!({"name": "NB_SETUP_KEY",
            "valueFrom": {"secretKeyRef": {"name": secret, "key": setup_key::ENTRY}}})];
        env.extend(fixed.iter().chain(variables).map(|(name, value)| json!({"name": name, "value": value})));
        let folders = [
            ("netbird-run", "/var/run/netbird"),
            ("netbird-lib", "/var/lib/netbird"),
            ("ssh-etc", "/etc/ssh"),
        ];
        let mut mounts: Vec<_> =
            folders.iter().map(|(name, path)| json!({"name": name, "mountPath": path})).collect();
        let files = ["resolv.conf", "resolv.conf.original.netbird"];
        mounts.extend(files.map(
            |file| json!({"name": "resolv-conf", "mountPath": format!("/etc/{file}"), "subPath": file}),
        ));
        let names = folders.iter().map(|(name, _)| *name).chain(["resolv-conf"]);
        let mut volumes: Vec<Value> = names.map(|name| json!({"name": name, "emptyDir": {}})).collect();
        if self.authorities.is_some() {
            let field =
                json!({"apiVersion": "v1", "fieldPath": format!("metadata.annotations['{AUTHORITIES}']")});
            volumes.push(json!({"name": "netbird-ca", "downwardAPI": {"items": [{"path": "ca.crt", "fieldRef": field}]}}));
            mounts.push(json!({"name": "netbird-ca", "mountPath": AUTHORITIES_FOLDER, "readOnly": true}));
            // Go reads this folder beside the image's bundle.
            env.push(json!({"name": "SSL_CERT_DIR", "value": AUTHORITIES_FOLDER}));
        }
        let copy = files.map(|file| format!("cp /etc/resolv.conf /tmp/{file}")).join(" && ");
        let preparation = json!({
            "name": "resolv-conf",
            "image": image,
            "command": ["sh", "-c", copy],
            "volumeMounts": [{"name": "resolv-conf", "mountPath": "/tmp"}],
            "securityContext": {"readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        });
        let client = json!({
            "name": CLIENT,
            "image": image,
            "env": env,
            "volumeMounts": mounts,
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
            "securityContext": {"privileged": true, "readOnlyRootFilesystem": true,
                "capabilities": {"add": ["NET_ADMIN", "SYS_RESOURCE", "SYS_ADMIN"]}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        Ok(Parts {
            preparation: serde_json::from_value(preparation)?,
            client: serde_json::from_value(client)?,
            volumes: serde_json::from_value(volumes.into())?,
            annotations: self.authorities.iter().map(|pem| (AUTHORITIES.to_owned(), pem.clone())).collect(),
        })
    }
}

fn check(what: &str) -> Probe {
    let command = ["netbird", "status", "--check", what].map(str::to_owned);
    Probe {
        exec: Some(ExecAction { command: Some(command.into()) }),
        timeout_seconds: Some(5),
        ..Probe::default()
    }
}

/// Passes once the client has reached the management, signal and relay servers, and allows it five minutes.
pub fn startup_probe() -> Probe {
    Probe { period_seconds: Some(2), failure_threshold: Some(150), ..check("startup") }
}

pub fn readiness_probe() -> Probe {
    check("ready")
}

/// Drops what could not stand beside the user's: a probe's other handler, a variable's other source, a mount.
pub fn make_way(ours: &mut Container, theirs: &Container) {
    for (ours, theirs) in [
        (&mut ours.startup_probe, &theirs.startup_probe),
        (&mut ours.readiness_probe, &theirs.readiness_probe),
    ] {
        let has_handler =
            |probe: &Probe| probe.http_get.is_some() || probe.tcp_socket.is_some() || probe.grpc.is_some();
        if let Some(ours) = ours.as_mut().filter(|_| theirs.as_ref().is_some_and(has_handler)) {
            ours.exec = None;
        }
    }
    for variable in ours.env.iter_mut().flatten() {
        if let Some(theirs) = theirs.env.iter().flatten().find(|theirs| theirs.name == variable.name) {
            variable.clone_from(theirs);
        }
    }
    for mount in ours.volume_mounts.iter_mut().flatten() {
        if let Some(theirs) =
            theirs.volume_mounts.iter().flatten().find(|theirs| theirs.mount_path == mount.mount_path)
        {
            mount.clone_from(theirs);
        }
    }
}

pub fn merge(ours: &mut Container, theirs: Container) {
    make_way(ours, &theirs);
    ours.merge_from(theirs);
}
