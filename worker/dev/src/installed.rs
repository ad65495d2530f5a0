//! Finding programs that are already installed.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use super::{Service, postgres};

/// Homebrew's links to each formula, on Apple silicon, Intel and Linux.
const HOMEBREW: [&str; 3] = ["/opt/homebrew/opt", "/usr/local/opt", "/home/linuxbrew/.linuxbrew/opt"];

/// Where a service's programs are.
pub(super) enum Programs {
    /// The folder of `postgres` and `initdb`.
    Postgres(PathBuf),
    /// The script `rabbitmq-server`, and the folder of `erl` and `epmd`.
    RabbitMq { server: PathBuf, erlang: PathBuf },
}

/// The service's programs, or what is lacking. `data` is the data folder, which may call for one version.
pub(super) fn find(service: Service, data: &Path) -> Result<Programs, String> {
    match service {
        Service::Postgres => {
            let packaged = [versions("/usr/lib/postgresql", "", "bin"), versions("/usr", "pgsql-", "bin")].concat();
            let mut lacking = "no `postgres` and `initdb` on PATH, nor where Debian and Homebrew put them".to_owned();
            let folders = path().chain(packaged).chain(homebrew("postgresql", "bin"));
            for bin in folders.filter(|bin| has(bin, &["postgres", "initdb"])) {
                match postgres::check(&bin, data) {
                    Ok(()) => return Ok(Programs::Postgres(bin)),
                    Err(reason) => lacking = reason,
                }
            }
            Err(lacking)
        }
        Service::RabbitMq => {
            // Distributions put a wrapper in sbin, which switches to the system's own user and folders.
            let folders = path().filter(|bin| bin != Path::new("/usr/sbin") && bin != Path::new("/sbin"));
            let mut folders = folders.chain(["/usr/lib/rabbitmq/bin".into()]).chain(homebrew("rabbitmq", "sbin"));
            let sbin = folders.find(|sbin| has(sbin, &["rabbitmq-server"]));
            let sbin = sbin.ok_or("no `rabbitmq-server` on PATH, nor where Debian and Homebrew put it")?;
            let mut folders = path().chain(["/usr/lib/erlang/bin".into()]).chain(homebrew("erlang", "bin"));
            let erlang = folders.find(|bin| has(bin, &["erl", "epmd"]));
            let erlang = erlang.ok_or("`rabbitmq-server` is there, but Erlang's `erl` and `epmd` are not on PATH")?;
            Ok(Programs::RabbitMq { server: sbin.join("rabbitmq-server"), erlang })
        }
    }
}

/// The services start in another working directory, where a relative entry would mean something else.
fn path() -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().filter(|folder| folder.is_absolute())
}

fn has(folder: &Path, programs: &[&str]) -> bool {
    programs.iter().all(|program| which::which(folder.join(program)).is_ok())
}

fn homebrew(formula: &str, below: &str) -> Vec<PathBuf> {
    HOMEBREW.iter().flat_map(|root| versions(root, formula, below)).collect()
}

/// `parent/prefix*/below`, the highest version first.
fn versions(parent: &str, prefix: &str, below: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| name.starts_with(prefix));
    // A name with no version is the package manager's current one.
    let version = |name: &str| name[prefix.len()..].trim_start_matches('@').parse().unwrap_or(f32::MAX);
    names.sort_by(|a, b| version(b).total_cmp(&version(a)));
    names.into_iter().map(|name| Path::new(parent).join(name).join(below)).collect()
}
