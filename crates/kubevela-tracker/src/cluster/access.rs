//! From an entry's `cluster` to a link. No failure ever falls back to the hub.

use super::Link;
use crate::{
    object::{Doubt, DoubtSort},
    tracker::Kind,
};
use base64::prelude::*;
use kube::{Client, Config, config::AuthInfo};
use operator_kit::names::is_object_name;
use serde_json::{Value, json};

const CREDENTIAL_TYPE: &str = "cluster.core.oam.dev/cluster-credential-type";
const ENDPOINT_TYPE: &str = "cluster.core.oam.dev/cluster-endpoint-type";

#[derive(Clone, clap::Args)]
pub struct Reach {
    /// How to reach the other clusters that entries name
    #[arg(long, env = "DECKHAND_CLUSTERS", default_value = "none", global = true, value_name = "WAY")]
    clusters: Way,
    /// Where KubeVela keeps its cluster Secrets
    #[arg(long, env = "DECKHAND_CLUSTERS_NAMESPACE", default_value = "vela-system", global = true)]
    #[arg(value_name = "NAMESPACE", value_parser = namespace)]
    clusters_namespace: String,
    /// Let manage mode write in those clusters, and read Secrets there. KubeVela's credentials usually allow anything
    #[arg(long, env = "DECKHAND_CLUSTERS_FULL_ACCESS", global = true, action = clap::ArgAction::Set, default_value_t = false)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    clusters_full_access: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Way {
    /// Their resources are unknown
    None,
    /// Directly, with KubeVela's cluster Secrets
    Secrets,
    /// Through KubeVela's cluster gateway
    Gateway,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    is_object_name(text).then(|| text.to_owned()).ok_or("expected the name of a namespace")
}

impl Reach {
    pub(super) async fn link(&self, hub: &Link, kind: &Kind) -> Result<Link, Doubt> {
        let (namespace, cluster) = (&self.clusters_namespace, &kind.cluster);
        let link = match self.clusters {
            _ if cluster.is_empty() => return Ok(hub.clone()),
            Way::None => {
                return Err(Doubt::new(DoubtSort::NotAllowed, "other clusters are not read; see --clusters"));
            }
            _ if kind.is(("", "Secret")) && !self.clusters_full_access => {
                return Err(Doubt::new(
                    DoubtSort::NotAllowed,
                    "Secrets in other clusters are not read; see --clusters-full-access",
                ));
            }
            Way::Gateway => hub.through_gateway(cluster),
            Way::Secrets => {
                let secret = hub.get(&format!("/api/v1/namespaces/{namespace}/secrets/{cluster}")).await;
                let secret = secret.map_err(|failure| format!("cannot be read: {failure}"));
                let link = secret.and_then(|secret| from_secret(&secret).map_err(str::to_owned));
                link.map_err(|why| {
                    Doubt::new(DoubtSort::Down, format!("the Secret {namespace}/{cluster} {why}"))
                })?
            }
        };
        Ok(if self.clusters_full_access { link } else { link.read_only() })
    }
}

/// The error completes "The Secret …", and quotes nothing of it.
fn from_secret(secret: &Value) -> Result<Link, &'static str> {
    let labels = &secret["metadata"]["labels"];
    let text = |key: &str| {
        let text = String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    };
    if labels[ENDPOINT_TYPE] == "ClusterProxy" || text("proxy-url").is_some() {
        return Err("leads through a proxy, which only the gateway can use");
    }
    let credentials = match labels[CREDENTIAL_TYPE].as_str() {
        Some("ServiceAccountToken") => json!({"token": text("token").ok_or("has no token")?}),
        Some("X509Certificate") => {
            let pem = |key| {
                text(key).map(|pem| BASE64_STANDARD.encode(pem + "\n")).ok_or("lacks tls.crt or tls.key")
            };
            json!({"client-certificate-data": pem("tls.crt")?, "client-key-data": pem("tls.key")?})
        }
        Some("Dynamic") => return Err("names a command, which is never run; use the gateway"),
        _ => return Err("is not labelled as a cluster's credential"),
    };
    let endpoint = text("endpoint").ok_or("has no endpoint")?;
    let url = endpoint.parse::<http::Uri>().ok().filter(|url| url.scheme_str() == Some("https"));
    let mut config = Config::new(url.ok_or("has an endpoint that is not an https URL")?);
    config.default_retry = false;
    config.auth_info =
        serde_json::from_value::<AuthInfo>(credentials).map_err(|_| "has unusable credentials")?;
    // Without one, the public authorities are trusted. KubeVela would trust anybody.
    if let Some(authorities) = text("ca.crt").or(text("ca")) {
        let certificates = pem::parse_many(authorities).map_err(|_| "has a CA that is not PEM")?;
        config.root_cert = Some(certificates.into_iter().map(pem::Pem::into_contents).collect());
    }
    let client = Client::try_from(config).map_err(|_| "has an unusable certificate, key or token")?;
    Ok(Link::direct(client, secret["metadata"]["resourceVersion"].to_string()))
}
