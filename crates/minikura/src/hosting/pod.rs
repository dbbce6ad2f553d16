//! The pod of a server or a proxy.

use super::service::extra_ports;
use crate::{Settings, forwarding::SecretRef, helper, names::Names, reason::Reason};
use crd_types::minikura::{Hosting, default_memory_limit};
use k8s_openapi::{
    api::core::v1::{Container, EnvVar, PodSecurityContext, PodTemplateSpec},
    apimachinery::pkg::api::resource::Quantity,
};
use operator_kit::{
    Notes, Problem,
    decode::{InvalidField, given},
    pod::{IMAGE_VARIABLE, amount, decode_override, merge_override, restricted_container, restricted_pod},
};
use serde_json::{Value, json};

const OVERRIDE: &str = "spec.podTemplate";
/// The images' own user, who owns the worlds that upstream's pods wrote.
const USER: i64 = 1000;
/// Modpacks need ten minutes, and converting a world can need more.
const START_SECONDS: i32 = 1800;
/// The game has a watchdog of its own, so this is for a JVM that hangs as a whole.
const HANG_SECONDS: i32 = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probing {
    Ping,
    PingWithProxyHeader,
    /// For a server that answers no ping.
    Connect,
}

pub struct GamePod<'a> {
    pub hosting: &'a Hosting,
    pub names: &'a Names,
    pub container: &'static str,
    pub stock_image: String,
    /// What the helper is to do as the container's first process.
    pub task: Vec<&'a str>,
    pub port: i32,
    pub probing: Probing,
    pub env: Vec<EnvVar>,
    pub secret: Option<&'a SecretRef>,
    pub mounts: Vec<Value>,
    pub volumes: Vec<Value>,
    pub grace_seconds: i64,
}

pub fn mount(name: &str, path: &str) -> Value {
    json!({"name": name, "mountPath": path})
}

impl GamePod<'_> {
    pub fn template(self, settings: &Settings, notes: &mut Notes) -> Result<PodTemplateSpec, Problem> {
        let unknown = format!("Pods need the operator's own image. Set {IMAGE_VARIABLE}, as the chart does.");
        let own_image = given(settings.own_image.as_ref())
            .ok_or_else(|| Problem::stalled(Reason::OwnImageUnknown, unknown))?;
        let scratch = |name: &str| json!({"name": name, "emptyDir": {}});
        let mut volumes = vec![
            json!({"name": "config", "configMap": {"name": self.names.config_map()}}),
            scratch("tmp"),
            scratch(helper::CONTAINER),
        ];
        let mut mounts = vec![
            mount("config", helper::CONFIG),
            mount("tmp", "/tmp"),
            mount(helper::CONTAINER, helper::FOLDER),
        ];
        if let Some(SecretRef { name, key }) = self.secret {
            let items = json!([{"key": key, "path": helper::SECRET_FILE}]);
            volumes.push(json!({"name": "forwarding", "secret": {"secretName": name, "items": items}}));
            mounts.push(mount("forwarding", helper::SECRET_FOLDER));
        }
        let mut ports = vec![json!({"name": "minecraft", "containerPort": self.port, "protocol": "TCP"})];
        for (name, extra) in extra_ports(self.hosting, self.port)? {
            ports.push(json!({"name": name, "containerPort": extra.port, "protocol": extra.protocol}));
        }
        let game = json!({
            "name": self.container,
            "image": given(self.hosting.image.as_ref()).unwrap_or(&self.stock_image),
            "command": ([&[helper::PROGRAM, helper::COMMAND][..], &self.task].concat()),
            "env": self.env,
            "ports": ports,
            "resources": resources(self.hosting, notes),
            "volumeMounts": ([mounts, self.mounts.clone()].concat()),
            "startupProbe": self.probe(2, START_SECONDS),
            "readinessProbe": self.probe(10, 30),
            "livenessProbe": self.probe(30, HANG_SECONDS),
            "securityContext": restricted_container(),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        let installer = json!({
            "name": helper::CONTAINER,
            "image": own_image,
            "args": [helper::COMMAND, "install"],
            "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "1", "memory": "128Mi"}},
            "volumeMounts": [mount(helper::CONTAINER, helper::FOLDER)],
            "securityContext": restricted_container(),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        let user = Some(USER);
        let mut template = serde_json::from_value(
            json!({"metadata": {"labels": self.names.labels}, "spec": {
                "automountServiceAccountToken": false,
                // A Service named "rcon" or "server" would set the image's variables.
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": self.grace_seconds,
                "securityContext": PodSecurityContext { run_as_user: user, run_as_group: user, fs_group: user, ..restricted_pod() },
                "initContainers": [installer],
                "containers": [game],
                "volumes": ([volumes, self.volumes.clone()].concat()),
            }}),
        )?;
        let theirs =
            decode_override(OVERRIDE, self.hosting.pod_template.as_ref().map(|template| &template.0))?;
        self.check(&theirs)?;
        merge_override(OVERRIDE, &mut template, theirs)?;
        Ok(template)
    }

    fn probe(&self, period: i32, patience: i32) -> Value {
        let port = self.port.to_string();
        let mut command = vec![helper::PROGRAM, helper::COMMAND, "probe", &port];
        command.extend(match self.probing {
            Probing::Ping => None,
            Probing::PingWithProxyHeader => Some("--proxy-header"),
            Probing::Connect => Some("--connect-only"),
        });
        json!({"exec": {"command": command}, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": patience / period})
    }

    /// Refuses what would get around the helper, or change something that the plan has counted on.
    fn check(&self, theirs: &PodTemplateSpec) -> Result<(), InvalidField> {
        let Some(pod) = &theirs.spec else { return Ok(()) };
        let refuse = |field: &str, why: &str| Err(InvalidField::new(format!("{OVERRIDE}.spec.{field}"), why));
        if pod
            .volumes
            .iter()
            .flatten()
            .any(|volume| self.mounts.iter().any(|mount| mount["name"] == volume.name))
        {
            return refuse("volumes", "the operator makes the game's own volume; choose another name");
        }
        let Some(Container { command, args, env, resources, .. }) =
            pod.containers.iter().find(|it| it.name == self.container)
        else {
            return Ok(());
        };
        let refuse = |field: &str, why| refuse(&format!("containers[name={}].{field}", self.container), why);
        if command.is_some() || args.is_some() {
            return refuse("command", "the operator starts the game");
        }
        if env.as_ref().is_some_and(|env| !env.is_empty()) {
            return refuse("env", "use spec.env, which the operator reads too");
        }
        if resources
            .iter()
            .flat_map(|resources| &resources.limits)
            .any(|limits| limits.contains_key("memory"))
        {
            return refuse(
                "resources.limits.memory",
                "use spec.resources.memoryLimitMB, by which the heap is sized",
            );
        }
        Ok(())
    }
}

fn resources(hosting: &Hosting, notes: &mut Notes) -> Value {
    let given = hosting.resources.as_ref();
    let limit = given.map_or(default_memory_limit(), |resources| resources.memory_limit);
    let request =
        given.and_then(|resources| resources.memory_request).map_or(limit, |request| request.min(limit));
    let mut resources =
        json!({"requests": {"memory": format!("{request}Mi")}, "limits": {"memory": format!("{limit}Mi")}});
    let cpus = given
        .into_iter()
        .flat_map(|it| [("requests", "cpuRequest", &it.cpu_request), ("limits", "cpuLimit", &it.cpu_limit)]);
    for (list, field, text) in cpus.filter(|(.., text)| !text.trim().is_empty()) {
        let cpu = Quantity(text.trim().to_owned());
        match amount(&cpu) {
            Some(_) => resources[list]["cpu"] = json!(cpu),
            None => notes.ignore(format!("spec.resources.{field}"), "expected an amount such as 500m or 2"),
        }
    }
    // Kubernetes would reserve the whole limit.
    if resources["limits"].get("cpu").is_some() && resources["requests"].get("cpu").is_none() {
        resources["requests"]["cpu"] = json!("0");
    }
    resources
}
