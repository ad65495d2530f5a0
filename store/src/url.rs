//! Reads the database's URL. Where sqlx would check a server less than libpq does, this follows libpq.

use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};

use crate::{Result, StoreError};

const MODE: [&str; 2] = ["sslmode", "ssl-mode"];
const ROOTS: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];
const IDENTITY: [&str; 4] = ["sslcert", "ssl-cert", "sslkey", "ssl-key"];
/// sqlx ignores these, which weakens nothing.
const HINTS: [&str; 3] = ["sslcompression", "sslnegotiation", "sslsni"];

pub(crate) fn parse(url: &str) -> Result<PgConnectOptions> {
    // The parser's own message may quote the URL, password and all.
    let bad_url = || unusable("not a PostgreSQL URL such as postgres://user:password@host/db");
    let (start, query) = url.split_once('?').unwrap_or((url, ""));
    // A raw `/` in a password turns its halves into a port and a database's name, which messages show.
    let is_split = start.splitn(4, '/').nth(3).is_some_and(|path| path.contains('@'));
    if is_split || !(url.starts_with("postgres://") || url.starts_with("postgresql://")) {
        return Err(bad_url());
    }
    let (mut kept, mut least, mut wants_tls) = (Vec::new(), None, false);
    for pair in query.split('&') {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        if ROOTS.contains(&name) && value == "system" {
            least = Some(PgSslMode::VerifyFull);
            continue;
        } else if ROOTS.contains(&name) {
            least = Some(PgSslMode::VerifyCa);
        } else if name == "ssl" && matches!(value, "true" | "false") {
            // JDBC's spelling. `false` forbids nothing there either.
            wants_tls = value == "true";
            continue;
        } else if MODE.contains(&name) {
            value
                .parse::<PgSslMode>()
                .map_err(|_| unusable("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full"))?;
        } else if name.to_ascii_lowercase().starts_with("ssl") && !IDENTITY.contains(&name) && !HINTS.contains(&name) {
            return Err(unusable(
                "it has a parameter for TLS that would be ignored: use sslmode, sslrootcert, sslcert and sslkey",
            ));
        }
        kept.push(pair);
    }
    let url = format!("{start}?{}", kept.join("&"));
    let mut connect = url.parse::<PgConnectOptions>().map_err(|_| bad_url())?.disable_statement_logging();
    match (least, connect.get_ssl_mode()) {
        (Some(least), PgSslMode::Allow | PgSslMode::Prefer | PgSslMode::Require)
        | (Some(least @ PgSslMode::VerifyFull), PgSslMode::VerifyCa) => connect = connect.ssl_mode(least),
        _ => {}
    }
    match connect.get_ssl_mode() {
        PgSslMode::Disable | PgSslMode::Allow | PgSslMode::Prefer if wants_tls => {
            return Err(unusable("`ssl=true` would be ignored: add sslmode=verify-full, or sslmode=require"));
        }
        PgSslMode::Disable => {}
        _ => check_files(&kept.join("&"))?,
    }
    Ok(if connect.get_application_name().is_none() { connect.application_name("ackwell") } else { connect })
}

/// sqlx reads these as it connects, and its error does not name them.
fn check_files(query: &str) -> Result<()> {
    for (name, path) in form_urlencoded::parse(query.as_bytes()) {
        if (ROOTS.contains(&&*name) || IDENTITY.contains(&&*name)) && !path.trim_start().starts_with("-----") {
            std::fs::File::open(&*path).map_err(|error| unusable(&format!("`{name}`: cannot read {path}: {error}")))?;
        }
    }
    Ok(())
}

fn unusable(problem: &str) -> StoreError {
    StoreError::Unusable(problem.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn naming_an_authority_has_the_server_checked() {
        for (query, mode) in [
            ("sslmode=require", "Require"),
            ("sslmode=require&sslrootcert=Cargo%2Etoml", "VerifyCa"),
            ("sslmode=prefer&sslrootcert=Cargo.toml&sslsni=1", "VerifyCa"),
            ("sslrootcert=Cargo.toml&sslmode=verify-full", "VerifyFull"),
            ("sslrootcert=missing.pem&sslmode=disable", "Disable"),
            ("ssl=true&sslmode=verify-full", "VerifyFull"),
            ("ssl=false", "Prefer"),
            ("sslmode=verify-ca&sslrootcert=system", "VerifyFull"),
        ] {
            assert_eq!(format!("{:?}", parse(&format!("postgres://db/app?{query}")).unwrap().get_ssl_mode()), mode);
        }
    }

    #[test]
    fn a_mistake_in_the_parameters_for_tls_is_refused() {
        for (query, cause) in [
            ("ssl=true", "would be ignored"),
            ("sslMode=verify-full", "would be ignored"),
            ("sslmode=verify_full", "verify-full"),
            ("sslrootcert=missing.pem", "cannot read missing.pem"),
        ] {
            let error = parse(&format!("postgres://app:secret@db/app?{query}")).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("secret"), "{error}");
        }
    }
}
