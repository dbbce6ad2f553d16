//! From a Server and what is known of its data to the objects that it should have. No I/O.

use super::{
    claim::{self, Data},
    config_files, deployment, given, ingress,
    mounted::{self, NeededKey},
    names::Names,
    release, services,
};
use crate::{
    config::{self, Config},
    version::Version,
};
use crd_types::headscale::{Server, ServerStorage};
use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, PodTemplateSpec, Service},
    networking::v1::Ingress,
};
use operator_kit::{Child, Notes, Problem, decode::InvalidField, names::is_object_name};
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
}

pub fn plan<'a>(
    server: &Server,
    names: &'a Names,
    data: &Data,
    notes: &mut Notes,
) -> Result<Plan<'a>, Problem> {
    let spec = &server.spec;
    let (version, image) = release::choose(spec, data, notes)?;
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
            .unwrap_or_else(in_cluster_url),
        debug: spec.debug,
        grpc: names.grpc_service.is_some(),
        variables: config::Variables(deployment::server_container(&overrides)),
    };
    let config =
        config::render(spec.config.as_ref().map_or(&Value::Null, |config| &config.0), context, notes)?;
    if config.uses_postgres && *data == Data::None {
        // A new claim says nothing about what is in the database.
        release::choose(spec, &Data::Unknown, &mut Notes::default())?;
    }
    if ingress.is_some() && config.tls != config::Tls::None {
        notes.remark(
            "The server has its own TLS, so the ingress controller must be told to speak HTTPS to it.",
        );
    }
    let storage = spec.storage.clone().unwrap_or_default();
    let pod = deployment::pod(overrides, names, &version, image, &config)?;
    let files =
        pod.spec.iter().flat_map(|pod| config.named_files.iter().map(move |file| mounted::trace(file, pod)));
    Ok(Plan {
        needed_keys: files.filter_map(Result::transpose).collect::<Result<_, _>>()?,
        claim: claim::plan(&storage, names, &version, notes)?,
        pod,
        services: services::plan(spec, names, &config)?,
        names,
        version,
        config,
        storage,
        ingress,
    })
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
