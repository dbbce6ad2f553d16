//! What a profile adds to a pod. No I/O.

use crate::{
    peer::{self, Parts},
    resource::is_domain,
    setup_key::secret_name,
};
use crd_types::netbird::{InjectionMode, SetupKey, SidecarProfile};
use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt;
use operator_kit::{
    Problem, Reason,
    decode::{self, InvalidField, object_name},
};
use serde_json::{Value, json};

/// On a pod: the profile that gave it its client.
pub const INJECTED_BY: &str = "netbird.io/sidecar-profile";
const OVERRIDE: &str = "spec.containerOverride";
const MOST_DNS_LABELS: usize = 32;

pub struct Sidecar {
    pub setup_key: String,
    mode: InjectionMode,
    has_dns_labels: bool,
    parts: Parts,
}

impl Sidecar {
    pub fn plan(profile: &SidecarProfile, peers: &peer::Settings) -> Result<Self, Problem> {
        let spec = &profile.spec;
        let setup_key = object_name("spec.setupKeyRef.name", &spec.setup_key_ref.name)?.to_owned();
        let labels: Vec<_> = spec.extra_dns_labels.iter().flatten().map(|label| label.trim()).collect();
        if labels.len() > MOST_DNS_LABELS || !labels.iter().all(|label| is_domain(label)) {
            return Err(InvalidField::new(
                "spec.extraDNSLabels",
                "expected at most 32 DNS names, one in each item",
            )
            .into());
        }
        let joined = labels.join(",");
        let variables = Vec::from_iter((!labels.is_empty()).then_some(("NB_EXTRA_DNS_LABELS", &*joined)));
        let mut parts = peers.parts(&peers.image, &secret_name(&setup_key)?, &variables)?;
        parts.annotations.insert(INJECTED_BY.to_owned(), profile.name_any());
        parts.client.startup_probe = Some(peer::startup_probe());
        // In both modes, as the kubelet goes on to the next regular container when one fails.
        parts.client.restart_policy = Some("Always".to_owned());
        if let Some(theirs) = &spec.container_override {
            let mut theirs: Container = decode::strict(OVERRIDE, &theirs.0)?;
            if !["", peer::CLIENT].contains(&&*theirs.name) || theirs.restart_policy.is_some() {
                return Err(InvalidField::new(OVERRIDE, "the operator sets name and restartPolicy").into());
            }
            peer::CLIENT.clone_into(&mut theirs.name);
            theirs.image.take_if(|image| image.trim().is_empty());
            peer::merge(&mut parts.client, theirs);
        }
        Ok(Self { setup_key, mode: spec.injection_mode, has_dns_labels: !labels.is_empty(), parts })
    }

    /// A key that is not Ready yet is no obstacle: the pod waits for its Secret.
    pub fn check_key<'a>(&self, key: Option<&'a SetupKey>) -> Result<&'a SetupKey, Problem> {
        let name = &self.setup_key;
        let missing = format!("spec.setupKeyRef: SetupKey {name} does not exist.");
        let key = key.ok_or_else(|| Problem::waiting(Reason::MissingReference, missing))?;
        if self.has_dns_labels && !key.spec.allow_extra_dns_labels {
            let why =
                format!("NetBird would turn the pods away, as SetupKey {name} lacks allowExtraDnsLabels");
            return Err(InvalidField::new("spec.extraDNSLabels", why).into());
        }
        Ok(key)
    }

    /// Whether a pod has a client, from an earlier call or of its own.
    pub fn is_in(pod: &Value) -> bool {
        ["initContainers", "containers"].iter().any(|list| has(pod, list, peer::CLIENT))
    }

    /// A JSON patch that only adds, so that fields which we do not know are kept.
    pub fn patch(mut self, pod: &Value) -> Result<Value, String> {
        let volumes = self.parts.volumes.iter().map(|volume| ("volumes", &*volume.name));
        let containers = ["initContainers", "containers"].map(|list| (list, &*self.parts.preparation.name));
        if let Some((list, name)) = volumes.chain(containers).find(|(list, name)| has(pod, list, name)) {
            return Err(format!(
                "The pod has {name} among its {list}, and the client needs that name. Rename it."
            ));
        }
        self.stay_root(&pod["spec"]["securityContext"]);
        let Parts { preparation, client, volumes, annotations } = self.parts;
        let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
        let holders = [
            ("/spec/volumes", json!([])),
            ("/spec/initContainers", json!([])),
            ("/metadata/annotations", json!({})),
        ];
        let missing = holders.into_iter().filter(|(path, _)| pod.pointer(path).is_none_or(Value::is_null));
        let mut patch: Vec<_> = missing.map(|(path, empty)| add(path, empty)).collect();
        patch.push(add("/spec/initContainers/0", json!(preparation)));
        patch.push(match self.mode {
            InjectionMode::Sidecar => add("/spec/initContainers/1", json!(client)),
            InjectionMode::Container => add("/spec/initContainers/-", json!(client)),
        });
        patch.extend(volumes.iter().map(|volume| add("/spec/volumes/-", json!(volume))));
        let annotate = |(key, value): (String, String)| {
            add(&format!("/metadata/annotations/{}", key.replace('/', "~1")), json!(value))
        };
        patch.extend(annotations.into_iter().map(annotate));
        Ok(patch.into())
    }

    /// The pod's user would apply to the client too, which needs root unless the profile says otherwise.
    fn stay_root(&mut self, pods: &Value) {
        let ours = self.parts.client.security_context.clone().unwrap_or_default();
        let is_undecided =
            ours.privileged == Some(true) && ours.run_as_user.is_none() && ours.run_as_non_root.is_none();
        if is_undecided && (pods["runAsNonRoot"] == true || pods["runAsUser"].is_number()) {
            for container in [&mut self.parts.preparation, &mut self.parts.client] {
                let context = container.security_context.get_or_insert_default();
                (context.run_as_user, context.run_as_non_root) = (Some(0), Some(false));
            }
        }
    }
}

fn has(pod: &Value, list: &str, name: &str) -> bool {
    pod["spec"][list].as_array().into_iter().flatten().any(|item| item["name"] == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inject(mut spec: Value, pod: Value) -> Result<Value, String> {
        spec["setupKeyRef"] = json!({"name": "join"});
        let peers = peer::Settings {
            image: "netbird:1".to_owned(),
            management_url: "https://nb.example".to_owned(),
            authorities: None,
        };
        let profile = SidecarProfile::new("web", serde_json::from_value(spec).unwrap());
        let mut pod = json!({"metadata": {}, "spec": pod});
        let patch = Sidecar::plan(&profile, &peers).map_err(|problem| problem.to_string())?.patch(&pod)?;
        json_patch::patch(&mut pod, &serde_json::from_value::<json_patch::Patch>(patch).unwrap()).unwrap();
        assert!(Sidecar::is_in(&pod));
        Ok(pod)
    }

    #[test]
    fn a_sidecar_comes_before_the_init_containers() {
        let pod = json!({"initContainers": [{"name": "clone", "fieldOfTomorrow": 1}], "containers": [{"name": "app"}]});
        insta::assert_snapshot!(serde_saphyr::to_string(&inject(json!({}), pod).unwrap()).unwrap());
    }

    #[test]
    fn an_override_changes_only_what_it_names() {
        let spec = json!({"injectionMode": "Container", "extraDNSLabels": ["a", "*.b"], "containerOverride": {
            "image": "mirror/netbird:2", "env": [{"name": "NB_LOG_FILE", "value": "stderr"}, {"name": "A", "value": "b"}],
            "securityContext": {"readOnlyRootFilesystem": false}, "startupProbe": {"tcpSocket": {"port": 1}},
        }});
        let pod = json!({"initContainers": [{"name": "clone"}], "containers": [{"name": "app"}], "securityContext": {"runAsNonRoot": true}});
        insta::assert_snapshot!(serde_saphyr::to_string(&inject(spec, pod).unwrap()).unwrap());
    }

    #[test]
    fn what_cannot_work_is_named() {
        let refusal =
            |spec| inject(spec, json!({"containers": [], "volumes": [{"name": "ssh-etc"}]})).unwrap_err();
        assert!(refusal(json!({})).contains("ssh-etc among its volumes"));
        assert!(refusal(json!({"extraDNSLabels": ["a,b"]})).starts_with("spec.extraDNSLabels"));
        assert!(refusal(json!({"extraDNSLabels": ["$(NB_SETUP_KEY)"]})).starts_with("spec.extraDNSLabels"));
        assert!(
            refusal(json!({"containerOverride": {"imag": "a"}})).starts_with("spec.containerOverride.imag")
        );
    }
}
