//! From a URL to a socket.

use std::{io, path::Path, time::Duration};

use ackwell_messages::text;
use lapin::{
    tcp::{AsyncTcpStream, RustlsConnector},
    uri::{AMQPScheme, AMQPUri},
};
use secrecy::{ExposeSecret, SecretString};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};

use super::{BrokerError, tls};

const PARAMETERS: [&str; 8] = [
    "heartbeat",
    "connection_timeout",
    "channel_max",
    "frame_max",
    "auth_mechanism",
    "cacertfile",
    "certfile",
    "keyfile",
];
const HEARTBEAT_SECONDS: u16 = 10;
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

/// A TCP connection, with or without TLS.
pub(super) type Socket = Compat<AsyncTcpStream<Compat<TcpStream>>>;

/// One broker node. Not `Debug`, as it holds the password.
pub(super) struct Endpoint {
    pub(super) uri: AMQPUri,
    /// Host and port, for messages.
    pub(super) address: String,
    tls: Option<RustlsConnector>,
}

impl Endpoint {
    pub(super) fn parse_all(urls: &[SecretString], ca_file: Option<&Path>) -> Result<Vec<Self>, BrokerError> {
        if urls.is_empty() {
            return Err(BrokerError::Invalid("no broker URL is set".into()));
        }
        let mut endpoints = Vec::new();
        for (index, url) in urls.iter().enumerate() {
            let uri = parse(url.expose_secret()).map_err(|cause| {
                let which = if urls.len() == 1 { "the broker URL".into() } else { format!("broker URL {}", index + 1) };
                BrokerError::Invalid(format!(
                    "{which} is not valid: {cause}. Write it as amqp://user:password@host:5672/vhost, with special \
                     characters percent-encoded"
                ))
            })?;
            let (secure, files) = (uri.scheme == AMQPScheme::AMQPS, tls::Files::in_url(url.expose_secret()));
            if !secure && files != tls::Files::default() {
                return Err(BrokerError::Invalid("a broker URL that names certificates must be amqps://".into()));
            }
            if !secure && ca_file.is_some() {
                let problem = "`amqp_ca_file` is set, but amqp:// sends everything unencrypted: write amqps://, or \
                               remove `amqp_ca_file`";
                return Err(BrokerError::Invalid(problem.into()));
            }
            check_parameters(url.expose_secret(), &uri).map_err(BrokerError::Invalid)?;
            let tls = secure.then(|| files.connector(ca_file)).transpose().map_err(BrokerError::Invalid)?;
            let (host, port) = (&uri.authority.host, uri.authority.port);
            let address = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
            endpoints.push(Self { uri, address, tls });
        }
        Ok(endpoints)
    }

    /// The heartbeat in seconds. 0 turns it off.
    pub(super) fn heartbeat(&self) -> u16 {
        self.uri.query.heartbeat.unwrap_or(HEARTBEAT_SECONDS)
    }

    /// How long connecting and logging in may take.
    pub(super) fn deadline(&self) -> Duration {
        self.uri.query.connection_timeout().unwrap_or(CONNECT_DEADLINE)
    }

    pub(super) async fn dial(&self) -> io::Result<Socket> {
        let host = self.uri.authority.host.as_str();
        let tcp = TcpStream::connect((host, self.uri.authority.port)).await?;
        tcp.set_nodelay(true)?;
        let plain = AsyncTcpStream::Plain(tcp.compat());
        let Some(connector) = &self.tls else { return Ok(plain.compat()) };
        match plain.into_rustls(connector, host).await {
            Ok(secure) => Ok(secure.compat()),
            Err(error) => Err(io::Error::other(tls::explain(error))),
        }
    }
}

fn parse(url: &str) -> Result<AMQPUri, String> {
    let Some((_, rest)) = url.trim().split_once("://").filter(|(scheme, _)| is_amqp(scheme)) else {
        return Err("it starts with neither amqp:// nor amqps://".into());
    };
    // A raw `/` in a password would turn its halves into a port and a virtual host, which messages show.
    if rest.find(['/', '?', '#']).is_some_and(|end| rest[end..].contains('@')) {
        return Err("it has an `@` after a `/`, `?` or `#`".into());
    }
    let mut uri: AMQPUri = url.parse()?;
    // By the letter, a trailing slash names the empty virtual host, which nobody means.
    if uri.vhost.is_empty() {
        uri.vhost = "/".into();
    }
    Ok(uri)
}

/// Refuses the parameters that nothing here reads, unless they ask for what happens anyway.
fn check_parameters(url: &str, uri: &AMQPUri) -> Result<(), String> {
    let is_secure = uri.scheme == AMQPScheme::AMQPS;
    for (name, value) in form_urlencoded::parse(url.trim().split_once('?').unwrap_or_default().1.as_bytes()) {
        let remedy = match &*name {
            name if PARAMETERS.contains(&name) => continue,
            "verify" | "server_name_indication" if !is_secure => "write amqps://, or remove it".to_owned(),
            "verify" if value == "verify_peer" => continue,
            "server_name_indication" if value.eq_ignore_ascii_case(&uri.authority.host) => continue,
            "verify" | "server_name_indication" => "remove it, as the certificate is always checked against the \
                                                    URL's host. Name a private authority in `amqp_ca_file`"
                .to_owned(),
            _ => format!("remove it, or use one of {}. For TLS, write amqps://", PARAMETERS.join(", ")),
        };
        let name = text::printable(text::truncate(&name, 80));
        return Err(format!("the parameter `{name}` of a broker URL would be ignored: {remedy}"));
    }
    Ok(())
}

fn is_amqp(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("amqp") || scheme.eq_ignore_ascii_case("amqps")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(url: &str) -> Result<Endpoint, BrokerError> {
        Ok(Endpoint::parse_all(&[url.into()], None)?.remove(0))
    }

    #[test]
    fn a_url_gives_address_virtual_host_and_heartbeat() {
        for (url, expected) in [
            ("amqp://host", ("host:5672", "/", 10)),
            ("amqp://host/", ("host:5672", "/", 10)),
            ("amqp://u:p@host:1/%2f?heartbeat=0", ("host:1", "/", 0)),
            ("amqp://u:p@ss@[::1]/shop?heartbeat=30", ("[::1]:5672", "shop", 30)),
        ] {
            let endpoint = endpoint(url).unwrap();
            assert_eq!((&*endpoint.address, &*endpoint.uri.vhost, endpoint.heartbeat()), expected);
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for url in [
            "u:s3%40cret@host",
            "s3cret://host",
            "amqp://u:s3%40cret@host:port",
            "amqp://u:s3%40cret@host?heartbeat=often",
            "amqp://u:123/s3cret@host",
            "amqp://u:a@s3cret/b@host",
            "amqp://u:s3#cret@host",
        ] {
            let text = endpoint(url).err().unwrap().to_string();
            assert!(text.starts_with("the broker URL is not valid") && !text.contains("cret"), "{text}");
        }
        assert!(Endpoint::parse_all(&[], None).is_err());
    }

    #[test]
    fn a_ca_file_without_a_certificate_is_refused_by_name() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for path in [file.path(), &file.path().with_extension("missing")] {
            let text = Endpoint::parse_all(&["amqps://host".into()], Some(path)).err().unwrap().to_string();
            assert!(text.contains(path.to_str().unwrap()), "{text}");
        }
    }

    #[test]
    fn certificates_in_a_url_are_never_ignored() {
        for (url, cause) in [
            ("amqp://host?cacertfile=ca.pem", "must be amqps://"),
            ("amqps://host?cacertfile=no%20such.pem", "CA file no such.pem"),
        ] {
            let text = endpoint(url).err().unwrap().to_string();
            assert!(text.contains(cause), "{text}");
        }
    }
}
