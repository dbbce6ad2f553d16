//! From a Server and what is known of its data to the objects that it should have. No I/O.

use super::{
    admin_key,
    claim::{self, Data},
    config_files, deployment,
    http_route::{self, HTTPRoute},
    ingress,
    mounted::{self, NeededKey},
    names::Names,
    release::{self, Release},
    services, sidecar,
};
use crate::{
    config::{self, Config, PolicyUse, Referenced},
    version::Version,
};
use crd_types::headscale::{Server, ServerStorage};
use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, PodTemplateSpec, Service},
    networking::v1::Ingress,
};
use operator_kit::{
    Child, Notes, Problem,
    decode::{InvalidField, given},
    names::is_object_name,
};
use serde_json::Value;

pub struct Plan<'a> {
    pub names: &'a Names,
    pub version: Version,
    pub config: Config,
    pub storage: ServerStorage,
    pub claim: PersistentVolumeClaim,
    pub pod: PodTemplateSpec,
    pub needed_keys: Vec<NeededKey>,
    pub services: Vec<Service>,
    pub ingress: Option<Ingress>,
    pub http_route: Option<HTTPRoute>,
}

/// All that a plan follows from, but the release: an upgrade needs plans for several.
pub struct Planner<'a> {
    pub server: &'a Server,
    pub names: &'a Names,
    pub referenced: Vec<Referenced>,
    pub policy: PolicyUse,
    pub own_image: Option<&'a str>,
}

impl<'a> Planner<'a> {
    pub fn plan(&self, release: &Release, data: &Data, notes: &mut Notes) -> Result<Plan<'a>, Problem> {
        let (spec, names, version) = (&self.server.spec, self.names, release.version.clone());
        admin_key::lifetime(spec)?;
        let host = given(spec.host.as_ref()).map(|host| host.trim_end_matches('.').to_lowercase());
        if host.as_ref().is_some_and(|host| !is_object_name(host)) {
            return Err(InvalidField::new("spec.host", "expected a DNS name in ASCII").into());
        }
        let ingress = ingress::plan(spec, host.as_deref(), names, notes)?;
        let overrides = deployment::overrides(spec)?;
        let in_cluster_url = || format!("http://{}", names.host_of(&names.service));
        let context = config::Context {
            version: &version,
            host: host.as_deref(),
            fallback_url: &ingress
                .as_ref()
                .and_then(|ingress| ingress::url(ingress, names))
                .or_else(|| http_route::url(spec))
                .unwrap_or_else(in_cluster_url),
            debug: spec.debug,
            grpc: names.grpc_service.is_some(),
            variables: config::Variables(deployment::server_container(&overrides)),
            referenced: &self.referenced,
            policy: self.policy,
        };
        let config =
            config::render(spec.config.as_ref().map_or(&Value::Null, |config| &config.0), context, notes)?;
        if config.uses_postgres && *data == Data::None {
            // A new claim says nothing about what is in the database.
            release::choose(spec, &Data::Unknown, &mut Notes::default())?;
        }
        if (ingress.is_some() || spec.http_route.is_some()) && config.tls != config::Tls::None {
            notes.remark(
                "The server has its own TLS, so the proxy in front of it must be told to speak HTTPS to it.",
            );
        }
        let storage = spec.storage.clone().unwrap_or_default();
        let has_metrics = spec.metrics.as_ref().is_some_and(|metrics| metrics.enabled);
        let sidecar = has_metrics.then(|| sidecar::plan(self.own_image, &config)).transpose()?;
        let pod = deployment::pod(overrides, names, release, &config, sidecar)?;
        let files = pod
            .spec
            .iter()
            .flat_map(|pod| config.named_files.iter().map(move |file| mounted::trace(file, pod)));
        Ok(Plan {
            needed_keys: files.filter_map(Result::transpose).collect::<Result<_, _>>()?,
            claim: claim::plan(&storage, names, &version, notes)?,
            pod,
            services: services::plan(spec, names, &config, notes)?,
            http_route: http_route::plan(spec, host.as_deref(), names, &config, notes),
            names,
            version,
            config,
            storage,
            ingress,
        })
    }
}

impl Plan<'_> {
    pub fn config_files(&self) -> Result<Vec<Child>, Problem> {
        let secret = config_files::secret(self.names, &self.config);
        let config_map = config_files::config_map(self.names, &self.config);
        secret.iter().map(Child::new).chain([Child::new(&config_map)]).collect()
    }

    /// The Deployment comes first, so that a Service or Ingress that is refused does not hold it up.
    pub fn workload(&self) -> Result<Vec<Child>, Problem> {
        let deployment = Child::new(&deployment::deployment(self.names, self.pod.clone()));
        [deployment]
            .into_iter()
            .chain(self.services.iter().map(Child::new))
            .chain(self.ingress.iter().map(Child::new))
            .collect()
    }

    pub fn data_location(&self) -> String {
        let database = if self.config.uses_postgres { "postgres" } else { "sqlite" };
        format!("{},{database},{}", self.names.claim, self.config.noise_key_path)
    }

    pub fn grpc_address(&self) -> Option<String> {
        Some(format!("{}:{}", self.names.host_of(self.names.grpc_service.as_ref()?), self.config.grpc_port?))
    }
}
