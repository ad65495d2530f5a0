//! Which fleet a command is meant for: the one in the settings, or else the `dev` that runs in this folder.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
};

use super::{
    client::{Client, worker_url},
    dev_folder::{self, Addresses},
    exit::{CliResult, Exit},
    listing::Session,
    output,
};
use crate::{
    Settings,
    settings::Values,
    support::{http_client::is_this_machine, setting::SettingsError, text_file},
};

const TOKEN_FILE: &str = "ACKWELL_TOKEN_FILE";

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub(super) struct Target {
    /// The settings file [default: ackwell.toml, if there is one]
    #[arg(long, global = true, env = "ACKWELL_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The folder in which `dev` keeps its data, and by which other commands find a running `dev`
    #[arg(long, global = true, env = "ACKWELL_DATA_DIR", value_name = "DIR", default_value = dev_folder::DEFAULT)]
    pub data_dir: PathBuf,
    /// Use the running `dev`, even if the settings name other servers
    #[arg(long, global = true)]
    pub dev: bool,
}

/// The options of every command that talks to a worker.
#[derive(clap::Args)]
#[command(next_help_heading = "Worker")]
pub(super) struct Remote {
    /// A worker's address [default: the running `dev`, else the setting `http.listen`]
    #[arg(long, global = true, env = "ACKWELL_URL", hide_env_values = true)]
    pub url: Option<String>,
    /// A bearer token [default: from the file that ACKWELL_TOKEN_FILE names]
    #[arg(long, global = true, env = "ACKWELL_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// Settings that lead to the fleet.
pub(super) struct Found {
    pub settings: Values,
    /// Set if the fleet is `dev`'s.
    pub dev: Option<Addresses>,
}

impl Target {
    pub fn find(&self) -> Result<Found, SettingsError> {
        let config = self.config.as_deref();
        let dev = match Addresses::read(&self.data_dir) {
            None if self.dev => {
                let problem = format!("--dev was given, but no `dev` is running on {}", self.data_dir.display());
                return Err(SettingsError::new(problem));
            }
            // All or nothing: half of one fleet and half of another would lose messages.
            Some(_) if !self.dev && self.names_servers() => {
                output::note("using the servers in your settings; add --dev to use the `dev` that is running here");
                None
            }
            dev => dev,
        };
        let Some(dev) = dev else { return Ok(Found { settings: Settings::load(config)?.0, dev: None }) };
        let mut overrides = vec![("database_url", dev.database_url.clone()), ("amqp_url", dev.amqp_url.clone())];
        // The names that `dev` runs under win over the file, which it may have overridden, but not over a variable.
        // Under another fleet's name, the names that follow from it are that fleet's too.
        let is_other_fleet = Settings::is_in_environment("fleet") && {
            let fleet = Settings::load_with(config, &overrides)?.0.fleet;
            !dev.names.contains(&("fleet".to_owned(), fleet))
        };
        let names = dev.names.iter().filter(|(key, _)| !is_other_fleet && !Settings::is_in_environment(key));
        overrides.extend(names.map(|(key, name)| (key.as_str(), name.clone())));
        let settings = Values { amqp_ca_file: None, ..Settings::load_with(config, &overrides)?.0 };
        Ok(Found { settings, dev: Some(dev) })
    }

    /// Settings that cannot be read may well name some.
    pub fn names_servers(&self) -> bool {
        Settings::load(self.config.as_deref())
            .map_or(true, |Settings(values)| !values.database_url.expose().is_empty() || !values.amqp_url.is_empty())
    }
}

impl Remote {
    pub fn session(&self, target: &Target) -> CliResult<Session> {
        let client = match self.explicit_url(target) {
            Some(url) => Client::new(url, self.token()?.as_deref())?,
            None => self.client_of(&target.find()?, None)?,
        };
        Ok(Session { client, json: self.json })
    }

    /// A client that only reads, so it may borrow a token from the settings: the audit log blames nobody for a read.
    /// Another machine may be another fleet's, and does not get it.
    pub fn reader(&self, target: &Target, found: &Found) -> CliResult<Client> {
        let weakest = found.settings.auth.tokens.iter().min_by_key(|token| token.role);
        let borrowed = weakest.map(|weakest| weakest.token.expose());
        let token = self.token()?;
        match self.explicit_url(target) {
            Some(url) if is_this_machine(&worker_url(url)?) => Client::new(url, token.as_deref().or(borrowed)),
            Some(url) => Client::new(url, token.as_deref()),
            None => self.client_of(found, borrowed),
        }
    }

    /// For a command that uses the broker. The address of a worker elsewhere would not keep it from using `dev`'s.
    pub fn check_one_fleet(&self, target: &Target, found: &Found) -> CliResult {
        match self.explicit_url(target) {
            Some(url) if found.dev.is_some() && !is_this_machine(&worker_url(url)?) => Err(Exit::BadInput
                .because("--url or ACKWELL_URL names a worker elsewhere, but this would go to the `dev` that runs here")
                .note("Name that fleet's broker in `amqp_url`, or add --dev.")),
            _ => Ok(()),
        }
    }

    fn client_of(&self, found: &Found, borrowed: Option<&str>) -> CliResult<Client> {
        let token = self.token()?;
        match &found.dev {
            Some(dev) => Client::new(&dev.url, token.as_deref().or(dev.token.as_deref())),
            None => Client::new(&url_of(found.settings.http.listen), token.as_deref().or(borrowed)),
        }
    }

    fn token(&self) -> CliResult<Option<String>> {
        let file = std::env::var_os(TOKEN_FILE).filter(|file| !file.is_empty());
        match (self.token.clone().filter(|token| !token.trim().is_empty()), file) {
            (None, Some(file)) => text_file::read_value(file.as_ref())
                .map(Some)
                .map_err(|problem| Exit::BadInput.because(format!("{TOKEN_FILE}: {problem}"))),
            (token, _) => Ok(token),
        }
    }

    fn explicit_url(&self, target: &Target) -> Option<&str> {
        self.url.as_deref().filter(|url| !url.trim().is_empty() && !target.dev)
    }
}

/// How this machine reaches a worker that listens on `address`.
pub(super) fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}
