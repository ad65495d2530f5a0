//! Whom to trust on an `amqps` connection, and which certificate to show.

use std::path::{Path, PathBuf};

use lapin::tcp::{RustlsConnector, RustlsConnectorConfig};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

/// The files that a URL names, in the parameters of RabbitMQ's URI specification. lapin ignores those.
#[derive(Default, PartialEq)]
pub(super) struct Files {
    authorities: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Files {
    pub(super) fn in_url(url: &str) -> Self {
        let query = url.trim().split_once('?').unwrap_or_default().1.as_bytes();
        let file = |wanted| form_urlencoded::parse(query).find(|(name, _)| name == wanted).map(|(_, to)| (*to).into());
        Self { authorities: file("cacertfile"), certificate: file("certfile"), key: file("keyfile") }
    }

    /// Trusts the URL's authorities alone, else those in `ca_file` alone, else the system's.
    pub(super) fn connector(&self, ca_file: Option<&Path>) -> Result<RustlsConnector, String> {
        let config = match self.authorities.as_deref().or(ca_file) {
            Some(path) => {
                let (mut config, roots) = (RustlsConnectorConfig::default(), certificates("CA", path)?);
                config.add_root_certificates(roots).map_err(|cause| unusable("CA", path, cause))?;
                config
            }
            None => RustlsConnectorConfig::new_with_native_certs().map_err(no_roots)?,
        };
        match (&self.certificate, &self.key) {
            (None, None) => config.connector_with_no_client_auth().map_err(no_roots),
            (Some(certificate), Some(path)) => {
                let chain = certificates("client certificate", certificate)?;
                // The parser's own message may quote a line of the key.
                let key = std::fs::read(path).map_err(|cause| unusable("client key", path, cause))?;
                let key = PrivateKeyDer::from_pem_slice(&key)
                    .map_err(|_| unusable("client key", path, "it holds no unencrypted PEM key"))?;
                config.connector_with_single_cert(chain, key).map_err(|cause| unusable("client key", path, cause))
            }
            _ => Err("`certfile` and `keyfile` go together in a broker URL".into()),
        }
    }
}

fn certificates(kind: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match read.map_err(|cause| unusable(kind, path, cause))? {
        found if found.is_empty() => Err(unusable(kind, path, "it holds no PEM certificate")),
        found => Ok(found),
    }
}

fn unusable(kind: &str, path: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot use the broker's {kind} file {}: {cause}", path.display())
}

fn no_roots(cause: std::io::Error) -> String {
    format!("cannot load the root certificates for amqps: {cause}. Install the system's, or set a CA file")
}

/// Why a handshake failed, with the remedy for the usual cause.
pub(super) fn explain(error: impl std::fmt::Display) -> String {
    let text = format!("the TLS handshake failed: {error}");
    match text.contains("UnknownIssuer") {
        true => format!("{text}; name the authority that signed it in `amqp_ca_file`"),
        false => text,
    }
}
