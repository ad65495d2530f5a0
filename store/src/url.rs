//! Reads the database's URL. A parameter either has the effect that it has in libpq, or is refused.

use std::collections::BTreeMap;

use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};

use crate::{Result, StoreError, tls};

/// sqlx's other spellings of libpq's parameters.
const SPELLINGS: [(&str, &str); 5] = [
    ("ssl-mode", "sslmode"),
    ("ssl-root-cert", "sslrootcert"),
    ("ssl-ca", "sslrootcert"),
    ("ssl-cert", "sslcert"),
    ("ssl-key", "sslkey"),
];

/// sqlx acts on these as they are.
const PASSED_ON: [&str; 11] = [
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
    "sslcert",
    "sslkey",
    "statement-cache-capacity",
];

/// libpq's variables that bear on whom a connection trusts or reaches. Each stands in for a missing parameter.
const VARIABLES: [(&str, &str); 12] = [
    ("PGHOSTADDR", "hostaddr"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGREQUIREPEER", "requirepeer"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
];

const ONE_HOST: &str = "Ackwell connects to one host, so name one that always leads to the primary";

type Parameters = BTreeMap<String, String>;

/// How to connect. If there is a relay, the options work for only as long as it is kept.
pub(crate) fn parse(url: &str) -> Result<(PgConnectOptions, Option<tls::Relay>)> {
    let (connect, parameters) = read(url, |variable| std::env::var(variable).ok())?;
    let mode = connect.get_ssl_mode();
    let is_local = connect.get_socket().is_some() || connect.get_host().starts_with('/');
    let authority = parameters.get("sslrootcert").filter(|authority| *authority != "system");
    let Some(authority) = authority.filter(|_| !is_local && !matches!(mode, PgSslMode::Disable)) else {
        return Ok((connect, None));
    };
    let pem = |name: &str| parameters.get(name).map(|value| read_pem(name, value)).transpose();
    let host = connect.get_host().trim_matches(['[', ']']);
    let relay = tls::Relay::start(tls::Server {
        name: host.to_owned(),
        address: (parameters.get("hostaddr").map_or(host, String::as_str).to_owned(), connect.get_port()),
        authorities: read_pem("sslrootcert", authority)?,
        checks_name: matches!(mode, PgSslMode::VerifyFull),
        identity: pem("sslcert")?.zip(pem("sslkey")?),
    })?;
    Ok((connect.socket(relay.folder()).ssl_mode(PgSslMode::Disable), Some(relay)))
}

fn read(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<(PgConnectOptions, Parameters)> {
    // The parser's own message may quote the URL, password and all.
    let bad_url = || unusable("not a PostgreSQL URL such as postgres://user:password@host/db");
    let (start, query) = url.split_once('?').unwrap_or((url, ""));
    // A raw `/` or `?` in a password turns its halves into other parts of the URL, which messages show.
    let is_split = start.splitn(4, '/').nth(3).is_some_and(|path| path.contains('@'))
        || query.split('&').any(|pair| pair.split('=').next().is_some_and(|name| name.contains('@')));
    if is_split || !(url.starts_with("postgres://") || url.starts_with("postgresql://")) {
        return Err(bad_url());
    }
    let parameters = parameters(query, variable)?;
    let hosts = start.split('/').nth(2).and_then(|authority| authority.rsplit('@').next());
    if hosts.into_iter().chain(parameters.get("host").map(String::as_str)).any(|hosts| hosts.contains(',')) {
        return Err(unusable(format!("it names several hosts. {ONE_HOST}")));
    }
    let mut passed_on = form_urlencoded::Serializer::new(String::new());
    passed_on.extend_pairs(parameters.iter().filter(|(name, _)| is_passed_on(name)));
    let connect = format!("{start}?{}", passed_on.finish()).parse::<PgConnectOptions>().map_err(|_| bad_url())?;
    let mut connect = connect.disable_statement_logging().ssl_mode(ssl_mode(&parameters)?);
    if !matches!(connect.get_ssl_mode(), PgSslMode::Disable) {
        check_files(&parameters)?;
    }
    if parameters.get("sslrootcert").is_some_and(|authority| authority == "system") {
        // sqlx would take `PGSSLROOTCERT=system` for the name of a file.
        connect = connect.ssl_root_cert_from_pem(Vec::new());
    }
    if connect.get_application_name().is_none() {
        connect = connect.application_name(parameters.get("fallback_application_name").map_or("ackwell", |name| name));
    }
    Ok((connect, parameters))
}

fn parameters(query: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Parameters> {
    let mut parameters = Parameters::new();
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let name = SPELLINGS.iter().find(|(other, _)| *other == name).map_or(&*name, |(_, name)| name);
        if let Some(remedy) = objection(name, &value) {
            // After a password with a raw `&`, the name is the rest of that password.
            let name = if parameters.contains_key("password") { "a parameter".into() } else { format!("`{name}`") };
            return Err(unusable(format!("{name} would be ignored. {remedy}")));
        }
        match parameters.get_mut(name) {
            Some(earlier) if name == "options" => *earlier += &format!(" {value}"),
            _ => drop(parameters.insert(name.to_owned(), value.into_owned())),
        }
    }
    for (source, name) in VARIABLES {
        let Some(value) = variable(source).filter(|value| !value.is_empty() && !parameters.contains_key(name)) else {
            continue;
        };
        if let Some(remedy) = objection(name, &value) {
            return Err(unusable(format!("the variable {source} would be ignored. {remedy}")));
        }
        parameters.insert(name.to_owned(), value);
    }
    Ok(parameters)
}

fn is_passed_on(name: &str) -> bool {
    PASSED_ON.contains(&name) || (name.starts_with("options[") && name.ends_with(']'))
}

/// The remedy, if the parameter asks for something that Ackwell does not do.
fn objection(name: &str, value: &str) -> Option<String> {
    let verify = "Remove it, and use sslmode=verify-full, which proves who the server is before a password is sent";
    Some(match (name, value) {
        _ if is_passed_on(name) => return None,
        ("sslmode" | "sslrootcert" | "fallback_application_name", _) | ("ssl", "true" | "false") => return None,
        // These ask for what happens anyway.
        ("channel_binding" | "gssencmode", "disable" | "prefer")
        | ("target_session_attrs", "any")
        | ("load_balance_hosts", "disable")
        | ("sslsni", "1")
        | ("sslcompression", "0")
        | ("sslnegotiation", "postgres") => return None,
        ("client_encoding", _) if value.replace('-', "").eq_ignore_ascii_case("utf8") => return None,
        ("connect_timeout", _) if value.parse::<u32>().is_ok_and(|seconds| !(1..5).contains(&seconds)) => return None,
        ("connect_timeout", _) => "Remove it: every connection attempt has a timeout of 5 seconds".into(),
        ("channel_binding" | "require_auth" | "gssencmode", _) => format!("Ackwell cannot enforce it. {verify}"),
        ("target_session_attrs" | "load_balance_hosts", _) => format!("Remove it. {ONE_HOST}"),
        _ => format!("Remove it, or use one of sslmode, sslrootcert, {}", PASSED_ON.join(", ")),
    })
}

fn ssl_mode(parameters: &Parameters) -> Result<PgSslMode> {
    use PgSslMode::{Allow, Disable, Prefer, Require, VerifyCa, VerifyFull};
    let value = |name: &str| parameters.get(name).map(String::as_str);
    let written = value("sslmode").map_or(Ok(Prefer), str::parse);
    let written =
        written.map_err(|_| unusable("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full"))?;
    let mode = match (written, value("sslrootcert")) {
        (Disable, _) => Disable,
        (VerifyFull, _) | (_, Some("system")) => VerifyFull,
        (Allow | Prefer | Require | VerifyCa, Some(_)) => VerifyCa,
        (VerifyCa, None) => {
            return Err(unusable(
                "sslmode=verify-ca alone would accept any host's certificate from a public authority: name your \
                 authority in `sslrootcert`, or use sslmode=verify-full",
            ));
        }
        (Require, None) => Require,
        // With `allow`, sqlx would not use TLS even where the server demands it.
        (Allow | Prefer, None) => Prefer,
    };
    // JDBC's spelling. `false` forbids nothing there either.
    if value("ssl") == Some("true") && matches!(mode, Disable | Prefer) {
        return Err(unusable("`ssl=true` would be ignored: add sslmode=verify-full, or sslmode=require"));
    }
    Ok(mode)
}

/// sqlx reads these as it connects, and its error does not name them.
fn check_files(parameters: &Parameters) -> Result<()> {
    match (parameters.get("sslcert"), parameters.get("sslkey")) {
        (None, None) => Ok(()),
        (Some(certificate), Some(key)) => read_pem("sslcert", certificate).and(read_pem("sslkey", key)).map(drop),
        _ => Err(unusable("`sslcert` and `sslkey` go together")),
    }
}

/// The value is a file's name, or the PEM text itself.
fn read_pem(name: &str, value: &str) -> Result<Vec<u8>> {
    if value.trim_start().starts_with("-----") {
        return Ok(value.into());
    }
    std::fs::read(value).map_err(|error| unusable(format!("`{name}`: cannot read {value}: {error}")))
}

fn unusable(problem: impl Into<String>) -> StoreError {
    StoreError::Unusable(problem.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(query: &str) -> Result<PgConnectOptions> {
        read(&format!("postgres://app:secret@db/app?{query}"), |_| None).map(|(connect, _)| connect)
    }

    #[test]
    fn naming_an_authority_has_the_server_checked() {
        for (query, mode) in [
            ("sslmode=require", "Require"),
            ("sslmode=allow", "Prefer"),
            ("sslmode=require&sslrootcert=ca.pem", "VerifyCa"),
            ("ssl-mode=prefer&ssl-ca=ca.pem&sslsni=1", "VerifyCa"),
            ("sslrootcert=ca.pem&sslmode=verify-full", "VerifyFull"),
            ("sslrootcert=ca.pem&sslmode=disable", "Disable"),
            ("ssl=true&sslmode=verify-full", "VerifyFull"),
            ("ssl=false", "Prefer"),
            ("sslmode=verify-ca&sslrootcert=system", "VerifyFull"),
        ] {
            assert_eq!(format!("{:?}", options(query).unwrap().get_ssl_mode()), mode, "{query}");
        }
    }

    #[test]
    fn parameters_that_ask_for_what_happens_anyway_are_taken() {
        let query = "channel_binding=prefer&gssencmode=disable&connect_timeout=10&client_encoding=UTF-8\
                     &fallback_application_name=shop&options=-c%20a%3D1&options=-c%20b%3D2";
        let connect = options(query).unwrap();
        assert_eq!((connect.get_application_name(), connect.get_options()), (Some("shop"), Some("-c a=1 -c b=2")));
    }

    #[test]
    fn a_mistake_is_refused_and_shows_no_password() {
        for (query, cause) in [
            ("ssl=true", "would be ignored"),
            ("sslMode=verify-full", "`sslMode` would be ignored"),
            ("sslmode=verify_full", "verify-full"),
            ("sslcert=Cargo.toml", "go together"),
            ("sslcert=missing.pem&sslkey=Cargo.toml", "cannot read missing.pem"),
            ("password=a&secret", "a parameter would be ignored"),
            ("secret@db/app", "not a PostgreSQL URL"),
            ("host=a,b", "several hosts"),
        ] {
            let error = options(query).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("secret"), "{error}");
        }
    }

    #[test]
    fn a_variable_counts_unless_the_url_has_its_parameter() {
        let variable = |name: &str| (name == "PGCHANNELBINDING").then(|| "require".to_owned());
        assert!(read("postgres://db", variable).unwrap_err().to_string().contains("PGCHANNELBINDING"));
        assert!(read("postgres://db?channel_binding=prefer", variable).is_ok());
    }
}
