//! TLS to a server that has its own certificate, over a stream whose other end is known already.
//!
//! The certificate is for clients. It may be of a private CA, or have expired, and the operator must still
//! be able to revoke a key.

use kube::{Config, client::ConfigExt};
use std::{io, sync::Arc};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsConnector, client::TlsStream, rustls::pki_types::ServerName};

pub async fn handshake<S: AsyncRead + AsyncWrite + Unpin>(stream: S, name: &str) -> io::Result<TlsStream<S>> {
    // rustls itself has no switch for this.
    let mut unchecked = Config::new(http::Uri::default());
    (unchecked.accept_invalid_certs, unchecked.root_cert) = (true, Some(Vec::new()));
    let config = unchecked.rustls_client_config().map_err(io::Error::other)?;
    let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
    TlsConnector::from(Arc::new(config)).connect(name, stream).await
}
