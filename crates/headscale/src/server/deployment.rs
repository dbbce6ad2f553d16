//! The server's pod, and the Deployment that keeps exactly one of it.

use super::{claim::VERSION, names::Names, policy, release::Release};
use crate::{
    config::{ACME_PORT, Config, DATA_DIR, SERVER_PORT, SOCKET_DIR, Tls},
    version::Version,
};
use crd_types::headscale::ServerSpec;
use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy},
        core::v1::*,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::api::ObjectMeta;
use operator_kit::{
    decode::InvalidField,
    names::digest,
    pod::{Rollout, amount, decode_override, merge_override, restricted_container, restricted_pod},
};
use std::collections::BTreeMap;

pub const CONTAINER: &str = "headscale";
pub const DATA_VOLUME: &str = "data";
pub const OVERRIDE: &str = "spec.podTemplate";
/// Pods with the same value of this label use the same claim.
const CLAIM_LABEL: &str = "deckhand.dev/claim";
const MOUNTS: [(&str, &str); 4] =
    [("config", "/etc/headscale"), (DATA_VOLUME, DATA_DIR), ("run", SOCKET_DIR), ("tmp", "/tmp")];

pub fn deployment(names: &Names, template: PodTemplateSpec) -> Deployment {
    let spec = DeploymentSpec {
        replicas: Some(1),
        strategy: Some(DeploymentStrategy { type_: Some("Recreate".to_owned()), rolling_update: None }),
        selector: LabelSelector { match_labels: Some(names.labels()), match_expressions: None },
        template,
        ..DeploymentSpec::default()
    };
    Deployment { metadata: names.metadata(&names.server), spec: Some(spec), status: None }
}

/// The claim on which a pod keeps the server's data, if it is on one.
pub fn data_claim(pod: Option<&PodSpec>) -> Option<&str> {
    let volume = pod?.volumes.iter().flatten().find(|volume| volume.name == DATA_VOLUME)?;
    Some(&volume.persistent_volume_claim.as_ref()?.claim_name)
}

pub fn live_template(rollout: Option<&Rollout>) -> Option<&PodTemplateSpec> {
    Some(&rollout?.deployment.spec.as_ref()?.template)
}

pub fn live_annotation<'a>(rollout: Option<&'a Rollout>, name: &str) -> Option<&'a String> {
    live_template(rollout)?.metadata.as_ref()?.annotations.as_ref()?.get(name)
}

pub fn live_release(rollout: Option<&Rollout>) -> Option<Release> {
    let image = server_container(live_template(rollout)?)?.image.clone()?;
    Some(Release { version: Version::parse(live_annotation(rollout, VERSION)?)?, image })
}

pub fn server_status(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|container| container.name == CONTAINER)
}

pub fn annotate(pod: &mut PodTemplateSpec, name: &str, value: String) {
    pod.metadata.get_or_insert_default().annotations.get_or_insert_default().insert(name.to_owned(), value);
}

pub fn overrides(spec: &ServerSpec) -> Result<PodTemplateSpec, InvalidField> {
    let overrides = decode_override(OVERRIDE, spec.pod_template.as_ref().map(|template| &template.0))?;
    let refuse = |path: &str, why| Err(InvalidField::new(format!("{OVERRIDE}.spec.{path}"), why));
    if server_container(&overrides).is_some_and(|server| server.image.is_some()) {
        return refuse(
            "containers[name=headscale].image",
            "use spec.image, so that the release can be checked",
        );
    }
    if overrides.spec.as_ref().is_some_and(|pod| pod.node_name.is_some()) {
        return refuse(
            "nodeName",
            "it bypasses the scheduler, which keeps two pods off the claim; use nodeSelector",
        );
    }
    Ok(overrides)
}

pub fn server_container(pod: &PodTemplateSpec) -> Option<&Container> {
    pod.spec.as_ref()?.containers.iter().find(|container| container.name == CONTAINER)
}

pub fn pod(
    overrides: PodTemplateSpec,
    names: &Names,
    release: &Release,
    config: &Config,
    sidecar: Option<Container>,
) -> Result<PodTemplateSpec, InvalidField> {
    let claim_label = (CLAIM_LABEL.to_owned(), digest(&names.claim));
    let metadata = ObjectMeta {
        labels: Some(names.labels().into_iter().chain([claim_label.clone()]).collect()),
        ..ObjectMeta::default()
    };
    let ours = PodSpec {
        containers: [container(names, release.image.clone(), config, requests(&overrides))]
            .into_iter()
            .chain(sidecar)
            .collect(),
        volumes: Some(volumes(names)),
        security_context: Some(restricted_pod()),
        automount_service_account_token: Some(false),
        // A Service named "headscale" would otherwise set variables that Headscale reads as settings.
        enable_service_links: Some(false),
        ..PodSpec::default()
    };
    let mut template = PodTemplateSpec { metadata: Some(metadata), spec: Some(ours) };
    if config.needs_policy {
        refuse_ways_around_the_guard(&overrides)?;
    }
    merge_override(OVERRIDE, &mut template, overrides)?;

    annotate(&mut template, VERSION, release.version.to_string());
    if config.needs_policy {
        annotate(&mut template, policy::GUARDED, "true".to_owned());
    }
    keep_alone_on_claim(template.spec.get_or_insert_default(), claim_label);
    Ok(template)
}

/// The startup probe keeps only Services away from a server that has no policy yet.
fn refuse_ways_around_the_guard(overrides: &PodTemplateSpec) -> Result<(), InvalidField> {
    let server = server_container(overrides).cloned().unwrap_or_default();
    let is_on_host =
        |port: &ContainerPort| port.container_port == i32::from(SERVER_PORT) && port.host_port.is_some();
    let probe = server.startup_probe.unwrap_or_default();
    let has_own_probe = probe.exec.is_some() || probe.http_get.is_some() || probe.tcp_socket.is_some();
    let ways = [
        ("hostNetwork", overrides.spec.as_ref().is_some_and(|pod| pod.host_network == Some(true))),
        ("containers[name=headscale].ports", server.ports.iter().flatten().any(is_on_host)),
        ("containers[name=headscale].startupProbe", has_own_probe),
    ];
    let why = "with it, clients could reach the server before it has its policy; remove it, or \
     use config.policy.path";
    let open = ways.into_iter().find(|(_, is_open)| *is_open);
    open.map_or(Ok(()), |(path, _)| Err(InvalidField::new(format!("{OVERRIDE}.spec.{path}"), why)))
}

/// `Recreate` covers only rollouts: a deleted or evicted pod is replaced while it is still stopping. All
/// Linux nodes share this topology value, so the new pod waits wherever it would run.
fn keep_alone_on_claim(pod: &mut PodSpec, claim_label: (String, String)) {
    let anti_affinity = pod.affinity.get_or_insert_default().pod_anti_affinity.get_or_insert_default();
    anti_affinity.required_during_scheduling_ignored_during_execution.get_or_insert_default().push(
        PodAffinityTerm {
            label_selector: Some(LabelSelector {
                match_labels: Some([claim_label].into()),
                match_expressions: None,
            }),
            topology_key: "kubernetes.io/os".to_owned(),
            ..PodAffinityTerm::default()
        },
    );
}

/// A request may not exceed its limit, and a user's limit may be below our default.
fn requests(overrides: &PodTemplateSpec) -> BTreeMap<String, Quantity> {
    let limits = server_container(overrides).and_then(|server| server.resources.as_ref()?.limits.as_ref());
    let memory = Quantity("64Mi".to_owned());
    let lower =
        limits.and_then(|limits| limits.get("memory")).filter(|limit| amount(limit) < amount(&memory));
    [("cpu".to_owned(), Quantity("10m".to_owned())), ("memory".to_owned(), lower.cloned().unwrap_or(memory))]
        .into()
}

fn container(
    names: &Names,
    image: String,
    config: &Config,
    requests: BTreeMap<String, Quantity>,
) -> Container {
    let from_secret = |variable: &&str| EnvVar {
        name: (*variable).to_owned(),
        value: None,
        value_from: Some(EnvVarSource {
            secret_key_ref: Some(SecretKeySelector {
                name: names.secret.clone(),
                key: (*variable).to_owned(),
                optional: None,
            }),
            ..EnvVarSource::default()
        }),
    };
    let mount = |(name, path): (&str, &str)| VolumeMount {
        name: name.to_owned(),
        mount_path: path.to_owned(),
        ..VolumeMount::default()
    };
    let web = match config.tls {
        Tls::None => Some("HTTP"),
        Tls::Files => Some("HTTPS"),
        // It picks its certificate by the name in the handshake, and the kubelet sends none.
        Tls::Acme { .. } => None,
    };
    Container {
        name: CONTAINER.to_owned(),
        image: Some(image),
        command: Some(vec!["headscale".to_owned(), "serve".to_owned()]),
        env: Some(config.credentials.keys().map(from_secret).collect::<Vec<_>>())
            .filter(|env| !env.is_empty()),
        ports: Some(ports(config)),
        volume_mounts: Some(MOUNTS.map(mount).into()),
        resources: Some(ResourceRequirements { requests: Some(requests), ..ResourceRequirements::default() }),
        // Migrations run before the server listens, and must not be cut short: they get an hour.
        startup_probe: Some(if config.needs_policy { policy_probe() } else { probe(web, 1, 3600) }),
        readiness_probe: Some(probe(web, 5, 3)),
        // /health pings the database, and a restart does not bring PostgreSQL back.
        liveness_probe: Some(probe(web.filter(|_| !config.uses_postgres), 10, 6)),
        security_context: Some(restricted_container()),
        termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
        ..Container::default()
    }
}

fn ports(config: &Config) -> Vec<ContainerPort> {
    let acme = (config.tls == Tls::Acme { http_challenge: true }).then_some(ACME_PORT);
    let all = [
        ("server", Some(SERVER_PORT), "TCP"),
        ("metrics", config.metrics_port, "TCP"),
        ("grpc", config.grpc_port, "TCP"),
        ("acme", acme, "TCP"),
        ("stun", config.stun_port, "UDP"),
    ];
    let port = |(name, number, protocol): (&str, Option<u16>, &str)| {
        Some(ContainerPort {
            name: Some(name.to_owned()),
            container_port: number?.into(),
            protocol: Some(protocol.to_owned()),
            ..ContainerPort::default()
        })
    };
    all.into_iter().filter_map(port).collect()
}

fn policy_probe() -> Probe {
    let exec = ExecAction { command: Some(policy::PROBE.map(str::to_owned).into()) };
    Probe { exec: Some(exec), tcp_socket: None, ..probe(None, 2, 1800) }
}

/// Without a scheme it only connects.
fn probe(scheme: Option<&str>, period: i32, failures: i32) -> Probe {
    let port = IntOrString::String("server".to_owned());
    let timing = Probe {
        period_seconds: Some(period),
        failure_threshold: Some(failures),
        timeout_seconds: Some(5),
        ..Probe::default()
    };
    let Some(scheme) = scheme else {
        return Probe { tcp_socket: Some(TCPSocketAction { port, host: None }), ..timing };
    };
    let request = HTTPGetAction {
        path: Some("/health".to_owned()),
        port,
        scheme: Some(scheme.to_owned()),
        ..HTTPGetAction::default()
    };
    Probe { http_get: Some(request), ..timing }
}

fn volumes(names: &Names) -> Vec<Volume> {
    let named = |name: &str| Volume { name: name.to_owned(), ..Volume::default() };
    let config = ConfigMapVolumeSource { name: names.server.clone(), ..ConfigMapVolumeSource::default() };
    let claim = PersistentVolumeClaimVolumeSource { claim_name: names.claim.clone(), read_only: None };
    vec![
        Volume { config_map: Some(config), ..named("config") },
        Volume { persistent_volume_claim: Some(claim), ..named(DATA_VOLUME) },
        Volume { empty_dir: Some(EmptyDirVolumeSource::default()), ..named("run") },
        // SQLite sorts and rebuilds tables there.
        Volume { empty_dir: Some(EmptyDirVolumeSource::default()), ..named("tmp") },
    ]
}
