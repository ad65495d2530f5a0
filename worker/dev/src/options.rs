//! What a caller chooses before a start.

use std::{fmt, path::PathBuf, str::FromStr, sync::Arc};

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use super::{Ports, Services, ServicesError};

/// One of the private services.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Service {
    /// The database.
    Postgres,
    /// The broker.
    RabbitMq,
}

impl Service {
    /// Its name in files, containers and conda-forge's environments.
    pub(super) fn slug(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::RabbitMq => "rabbitmq",
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Postgres => "PostgreSQL",
            Self::RabbitMq => "RabbitMQ",
        })
    }
}

/// Where the services' programs come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Way {
    /// For each service, the first of the other ways that is available.
    #[default]
    Auto,
    /// Programs that are already installed.
    Installed,
    /// conda-forge, through micromamba, mamba or conda, into a cache folder.
    Conda,
    /// Docker containers.
    Docker,
}

impl Way {
    /// The ways to try, in order. Kept data goes back to the way that made it, as another version may not read it.
    pub(super) fn candidates(self, last_time: Way) -> Vec<Way> {
        if self != Self::Auto {
            return vec![self];
        }
        let mut ways = vec![Self::Installed, Self::Conda, Self::Docker];
        ways.sort_by_key(|way| *way != last_time);
        ways
    }
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Installed => "installed",
            Self::Conda => "conda",
            Self::Docker => "docker",
        })
    }
}

impl FromStr for Way {
    type Err = ServicesError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Auto, Self::Installed, Self::Conda, Self::Docker]
            .into_iter()
            .find(|way| text.eq_ignore_ascii_case(&way.to_string()))
            .ok_or_else(|| ServicesError::UnknownWay(text.to_owned()))
    }
}

/// Options for starting [`Services`].
#[derive(Clone)]
#[must_use]
pub struct ServicesBuilder {
    pub(super) way: Way,
    pub(super) data_dir: Option<PathBuf>,
    pub(super) ports: Ports,
    pub(super) fsync: bool,
    pub(super) only: Option<Service>,
    pub(super) progress: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Default for ServicesBuilder {
    fn default() -> Self {
        let progress = Arc::new(|_: &str| {});
        Self { way: Way::Auto, data_dir: None, ports: Ports::default(), fsync: true, only: None, progress }
    }
}

impl ServicesBuilder {
    /// Forces one way.
    pub fn way(self, way: Way) -> Self {
        Self { way, ..self }
    }

    /// Keeps the data, the password and the ports in this folder between runs. Only one run can use it at a time.
    pub fn data_dir(self, path: impl Into<PathBuf>) -> Self {
        Self { data_dir: Some(path.into()), ..self }
    }

    /// Ports to use if they are free. A port that is taken is replaced by a free one.
    #[doc(hidden)]
    pub fn preferred_ports(self, ports: Ports) -> Self {
        Self { ports, ..self }
    }

    /// Whether PostgreSQL waits for the disk. Without it, data survives a kill of the service but not of the machine.
    pub fn fsync(self, fsync: bool) -> Self {
        Self { fsync, ..self }
    }

    /// Starts this service alone. The other's URLs then lead nowhere.
    #[doc(hidden)]
    pub fn only(self, service: Service) -> Self {
        Self { only: Some(service), ..self }
    }

    /// Calls back with a line for the user at each step.
    pub fn on_progress(self, progress: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(progress), ..self }
    }

    /// Finds or installs the programs, starts them, and waits until they are ready.
    pub fn start(self) -> impl Future<Output = Result<Services, ServicesError>> + Send {
        Services::start(self).boxed()
    }
}

impl fmt::Debug for ServicesBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServicesBuilder")
            .field("way", &self.way)
            .field("data_dir", &self.data_dir)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::{Way::*, *};

    #[test]
    fn ways_are_tried_in_order_but_kept_data_goes_back_to_its_own() {
        assert_eq!(Auto.candidates(Auto), [Installed, Conda, Docker]);
        assert_eq!(Auto.candidates(Docker), [Docker, Installed, Conda]);
        assert_eq!(Conda.candidates(Installed), [Conda]);
    }

    #[test]
    fn an_unknown_way_is_refused_with_the_known_ones() {
        assert_eq!("Conda".parse::<Way>().unwrap(), Conda);
        let error = "podman".parse::<Way>().unwrap_err().to_string();
        assert!(error.contains("\"podman\"") && error.contains("auto, installed, conda or docker"), "{error}");
    }
}
