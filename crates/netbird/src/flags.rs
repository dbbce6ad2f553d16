//! The flags that only this operator has.

use crate::{
    api::{Credential, TokenSource},
    groups::Limits,
};
use anyhow::{Context, ensure};
use clap::ArgAction;
use reqwest::Url;
use std::{env, fs, net::SocketAddr, path::PathBuf};

/// The certificates travel in an annotation of each client's pod.
const AUTHORITIES_LIMIT: usize = 64 << 10;

#[derive(clap::Args)]
#[command(next_help_heading = "NetBird")]
pub struct NetBirdFlags {
    /// The management server, for the operator and for the clients that it starts
    #[arg(long, env = "DECKHAND_NETBIRD_MANAGEMENT_URL", default_value = "https://api.netbird.io")]
    #[arg(value_name = "URL", value_parser = management_url)]
    pub netbird_management_url: Url,
    /// File with the API token, read for each call [default: the token is in the variable NB_API_KEY]
    #[arg(long, env = "DECKHAND_NETBIRD_API_KEY_FILE", value_name = "FILE")]
    netbird_api_key_file: Option<PathBuf>,
    /// PEM file with a private CA of the management server, which the clients get too
    #[arg(long = "netbird-ca-file", env = "DECKHAND_NETBIRD_CA_FILE", value_name = "FILE")]
    #[arg(value_parser = authorities)]
    pub authorities: Option<String>,
    /// Image of the client in routers and sidecars
    #[arg(long, env = "DECKHAND_NETBIRD_CLIENT_IMAGE", default_value = "netbirdio/netbird:0.74.7")]
    #[arg(value_name = "IMAGE")]
    pub netbird_client_image: String,
    /// The groups that each namespace may use, such as {"shop": ["shop-*"], "*": ["public"]} [default: all]
    #[arg(long, env = "DECKHAND_ALLOWED_GROUPS", value_name = "JSON", default_value = "{}")]
    #[arg(hide_default_value = true)]
    pub allowed_groups: Limits,
    /// Act on AccessPolicy objects, which grant access across the whole account
    #[arg(long, env = "DECKHAND_ACCESS_POLICIES", action = ArgAction::Set, default_value_t = false)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub access_policies: bool,
    /// Existing MutatingWebhookConfiguration to keep the profiles' entries in [default: no injection]
    #[arg(long, env = "DECKHAND_WEBHOOK_CONFIGURATION", value_name = "NAME")]
    pub webhook_configuration: Option<String>,
    /// Service in the operator's namespace whose port 443 leads to the webhook [default: it is called directly]
    #[arg(long, env = "DECKHAND_WEBHOOK_SERVICE", value_name = "NAME")]
    pub webhook_service: Option<String>,
    /// Address for the webhook
    #[arg(long, env = "DECKHAND_WEBHOOK_LISTEN", default_value = "0.0.0.0:9443", value_name = "ADDRESS")]
    pub webhook_listen: SocketAddr,
}

impl NetBirdFlags {
    /// No flag takes the token itself, as anybody on the node can read a process's arguments.
    pub fn token(&self) -> TokenSource {
        let fixed = || TokenSource::Fixed(Credential::new(&env::var("NB_API_KEY").unwrap_or_default()));
        self.netbird_api_key_file.clone().map_or_else(fixed, TokenSource::File)
    }
}

fn management_url(text: &str) -> anyhow::Result<Url> {
    let mut url = Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.as_mut().context("expected a URL that starts with https:// or http://")?;
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "it goes into pods, so it may hold no credential"
    );
    ensure!(url.query().is_none() && url.fragment().is_none(), "expected no query and no fragment");
    let path = url.path().trim_end_matches('/').trim_end_matches("/api").to_owned();
    url.set_path(&path);
    Ok(url.clone())
}

/// Only the certificates, as a file may hold a private key too.
fn authorities(path: &str) -> anyhow::Result<String> {
    let mut blocks = pem::parse_many(fs::read(path)?)?;
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    ensure!(!blocks.is_empty(), "it holds no PEM certificate");
    for block in &blocks {
        x509_parser::parse_x509_certificate(block.contents())?;
    }
    let text =
        pem::encode_many_config(&blocks, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF));
    ensure!(
        text.len() <= AUTHORITIES_LIMIT,
        "it is over 64 KiB; leave out the public CAs, which are trusted anyway"
    );
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_is_taken_as_people_write_it() {
        for text in ["https://nb.example", "https://nb.example/\n", "https://nb.example:443/api/"] {
            assert_eq!(management_url(text).unwrap().as_str(), "https://nb.example/");
        }
        for text in ["nb.example", "nb.example:443", "https://a:b@nb.example", "https://nb.example?a", ""] {
            assert!(management_url(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_private_key_beside_the_ca_is_not_passed_on() {
        let made = rcgen::generate_simple_self_signed(["ca.example".to_owned()]).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |content: String| {
            fs::write(file.path(), content).unwrap();
            authorities(file.path().to_str().unwrap())
        };
        let both = format!("{}{}", made.signing_key.serialize_pem(), made.cert.pem()).replace('\n', "\r\n");
        assert_eq!(read(both).unwrap(), made.cert.pem());
        assert!(read(made.signing_key.serialize_pem()).is_err());
    }
}
