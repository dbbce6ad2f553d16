//! The routing pods.

use super::PREFIX;
use crate::{peer, setup_key::secret_name};
use crd_types::netbird::{NetworkRouter, WorkloadOverride, default_router_replicas};
use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{PodSpec, PodTemplateSpec, TopologySpreadConstraint},
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::{ResourceExt, api::ObjectMeta};
use operator_kit::{
    Child, Notes, Problem,
    decode::{InvalidField, given},
    names::is_label_value,
    pod::{decode_override, merge_override},
};
use std::collections::BTreeMap;

const OVERRIDE: &str = "spec.workloadOverride.podTemplate";
/// Upstream runs it for NetworkEgress.
const FORWARDER: &str = "kube-egress-forwarder";
const LOG_LEVELS: [&str; 8] = ["panic", "fatal", "error", "warn", "warning", "info", "debug", "trace"];

pub struct Workload {
    pub name: String,
    pub replicas: i32,
    pub template: PodTemplateSpec,
    metadata: ObjectMeta,
    selector: LabelSelector,
}

impl Workload {
    pub fn plan(router: &NetworkRouter, peers: &peer::Settings, notes: &mut Notes) -> Result<Self, Problem> {
        if !is_label_value(&router.name_any()) {
            return Err(InvalidField::new(
                "metadata.name",
                "it may have 63 characters, as it labels the pods",
            )
            .into());
        }
        let name = format!("{PREFIX}{}", router.name_any());
        let labels = BTreeMap::from([
            ("app.kubernetes.io/name".to_owned(), "networkrouter".to_owned()),
            ("app.kubernetes.io/instance".to_owned(), router.name_any()),
        ]);
        let selector = LabelSelector { match_labels: Some(labels.clone()), match_expressions: None };
        let WorkloadOverride { replicas, labels: extra_labels, annotations, pod_template } =
            router.spec.workload_override.clone().unwrap_or(WorkloadOverride {
                replicas: default_router_replicas(),
                labels: None,
                annotations: None,
                pod_template: None,
            });
        let mut theirs = decode_override(OVERRIDE, pod_template.as_ref().map(|template| &template.0))?;
        if let Some(pod) =
            theirs.spec.as_mut().filter(|pod| pod.containers.iter().any(|c| c.name == FORWARDER))
        {
            pod.containers.retain(|container| container.name != FORWARDER);
            notes.ignore(
                format!("{OVERRIDE}.spec.containers[name={FORWARDER}]"),
                "NetworkEgress is not supported",
            );
        }
        let mut template =
            template(router, peers, &name, &selector, &theirs.spec.clone().unwrap_or_default())?;
        merge_override(OVERRIDE, &mut template, theirs)?;
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            labels: Some(extra_labels.into_iter().flatten().chain(labels).collect()),
            annotations: annotations.filter(|annotations| !annotations.is_empty()),
            ..ObjectMeta::default()
        };
        Ok(Self { name, replicas, template, metadata, selector })
    }

    pub fn children(&self) -> Result<Vec<Child>, Problem> {
        let spec = DeploymentSpec {
            replicas: Some(self.replicas),
            selector: self.selector.clone(),
            template: self.template.clone(),
            ..DeploymentSpec::default()
        };
        let mut children = vec![Child::new(&Deployment {
            metadata: self.metadata.clone(),
            spec: Some(spec),
            status: None,
        })?];
        if self.replicas > 1 {
            let spec = PodDisruptionBudgetSpec {
                max_unavailable: Some(IntOrString::Int(1)),
                selector: Some(self.selector.clone()),
                // Pods that cannot reach NetBird route nothing, and must not hold up a drain.
                unhealthy_pod_eviction_policy: Some("AlwaysAllow".to_owned()),
                min_available: None,
            };
            children.push(Child::new(&PodDisruptionBudget {
                metadata: self.metadata.clone(),
                spec: Some(spec),
                status: None,
            })?);
        }
        Ok(children)
    }
}

/// Ours, with room made for `theirs`.
fn template(
    router: &NetworkRouter,
    peers: &peer::Settings,
    name: &str,
    selector: &LabelSelector,
    theirs: &PodSpec,
) -> Result<PodTemplateSpec, Problem> {
    let level = given(router.spec.log_level.as_ref()).unwrap_or("info").to_lowercase();
    if !LOG_LEVELS.contains(&&*level) {
        return Err(InvalidField::new("spec.logLevel", "expected error, warn, info, debug or trace").into());
    }
    let image = given(router.spec.image.as_ref()).unwrap_or(&peers.image);
    let mut parts = peers.parts(image, &secret_name(name)?, &[("NB_LOG_LEVEL", &level)])?;
    (parts.client.startup_probe, parts.client.readiness_probe) =
        (Some(peer::startup_probe()), Some(peer::readiness_probe()));
    if let Some(theirs) = theirs.containers.iter().find(|container| container.name == peer::CLIENT) {
        peer::make_way(&mut parts.client, theirs);
    }
    // They hold nothing that must last, so users may limit or replace them.
    for volume in &mut parts.volumes {
        if let Some(theirs) = theirs.volumes.iter().flatten().find(|theirs| theirs.name == volume.name) {
            volume.clone_from(theirs);
        }
    }
    let spread = TopologySpreadConstraint {
        max_skew: 1,
        topology_key: "kubernetes.io/hostname".to_owned(),
        when_unsatisfiable: "ScheduleAnyway".to_owned(),
        label_selector: Some(selector.clone()),
        ..TopologySpreadConstraint::default()
    };
    let metadata = ObjectMeta {
        labels: selector.match_labels.clone(),
        annotations: Some(parts.annotations),
        ..ObjectMeta::default()
    };
    let spec = PodSpec {
        // Left out, upstream's would come back from the deprecated field `serviceAccount`.
        service_account_name: Some("default".to_owned()),
        automount_service_account_token: theirs.service_account_name.is_none().then_some(false),
        // A Service named "nb" would set the client's variables.
        enable_service_links: Some(false),
        topology_spread_constraints: Some(vec![spread]),
        init_containers: Some(vec![parts.preparation]),
        containers: vec![parts.client],
        volumes: Some(parts.volumes),
        ..PodSpec::default()
    };
    Ok(PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn plan(name: &str, spec: Value, authorities: Option<&str>) -> Result<(String, Notes), Problem> {
        let peers = peer::Settings {
            image: "netbird:1".to_owned(),
            management_url: "https://nb.example".to_owned(),
            authorities: authorities.map(str::to_owned),
        };
        let (router, mut notes) =
            (NetworkRouter::new(name, serde_json::from_value(spec).unwrap()), Notes::default());
        let children = Workload::plan(&router, &peers, &mut notes)?.children()?;
        let objects: Vec<_> = children.iter().map(|child| json!(child.object())).collect();
        Ok((serde_saphyr::to_string(&objects).unwrap(), notes))
    }

    #[test]
    fn the_defaults() {
        insta::assert_snapshot!(plan("prod", json!({}), None).unwrap().0);
    }

    #[test]
    fn every_field_and_a_private_ca() {
        let pod = json!({"metadata": {"labels": {"team": "a"}}, "spec": {
            "containers": [
                {"name": "netbird", "resources": {"limits": {"cpu": 1}}, "readinessProbe": {"tcpSocket": {"port": 80}},
                    "env": [{"name": "NB_LOG_FILE", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}}]},
                {"name": FORWARDER, "resources": {}},
            ],
            "volumes": [{"name": "netbird-lib", "emptyDir": {"medium": "Memory"}}],
        }});
        let spec = json!({"image": "mirror/netbird:2", "logLevel": "DEBUG", "workloadOverride": {
            "replicas": 1, "labels": {"app.kubernetes.io/name": "x", "a": "b"}, "annotations": {"c": "d"}, "podTemplate": pod,
        }});
        let (objects, notes) = plan("1.prod", spec, Some("PEM")).unwrap();
        assert!(notes.ignored[0].contains(FORWARDER));
        insta::assert_snapshot!(objects);
    }

    #[test]
    fn what_would_crash_the_pods_is_refused() {
        assert!(plan(&"a".repeat(64), json!({}), None).unwrap_err().to_string().starts_with("metadata.name"));
        assert!(
            plan("a", json!({"logLevel": "loud"}), None)
                .unwrap_err()
                .to_string()
                .starts_with("spec.logLevel")
        );
    }
}
