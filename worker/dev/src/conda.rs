//! Installing a service from conda-forge, once, into a cache folder.

use std::{
    env,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use super::{
    Service, ServicesError,
    error::{Doing, tail},
    folder,
    guard::Group,
    installed::Programs,
    postgres,
    server::Context,
};

const INSTALL_LIMIT: Duration = Duration::from_secs(30 * 60);

/// Written last. An environment can't be moved, so it is built in place and this tells that it is whole.
const COMPLETE: &str = ".ackwell-complete";

/// The service's programs, installed now if need be, or why they could not be had.
pub(super) async fn find(service: Service, context: &Context) -> Result<Programs, String> {
    let prefix = cache().ok_or("no cache folder: set HOME or ACKWELL_CACHE_DIR")?.join(service.slug());
    if !prefix.join(COMPLETE).exists() {
        let tool = tool().ok_or("no `micromamba`, `mamba` or `conda` on PATH")?;
        install(service, &tool, &prefix, context).await.map_err(|error| error.to_string())?;
    }
    let bin = prefix.join("bin");
    match service {
        Service::Postgres => postgres::check(&bin, context.folder.path()).map(|()| Programs::Postgres(bin)),
        Service::RabbitMq => {
            Ok(Programs::RabbitMq { server: prefix.join("lib/rabbitmq/sbin/rabbitmq-server"), erlang: bin })
        }
    }
}

fn cache() -> Option<PathBuf> {
    let variable = |name| std::path::absolute(env::var_os(name)?).ok();
    // Root's PostgreSQL runs as another user, who can't reach programs under /root.
    let system = rustix::process::geteuid().is_root().then(|| PathBuf::from("/var/cache"));
    let caches = system.or_else(|| variable("XDG_CACHE_HOME")).or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("ACKWELL_CACHE_DIR").or_else(|| Some(caches?.join("ackwell")))
}

/// After `conda init` the tools are shell functions, and only a variable tells where the program is.
fn tool() -> Option<PathBuf> {
    let on_path = ["micromamba", "mamba", "conda"].into_iter().map(Into::into);
    let named = ["MAMBA_EXE", "CONDA_EXE"].into_iter().filter_map(env::var_os);
    on_path.chain(named).find_map(|program| which::which(program).ok())
}

async fn install(service: Service, tool: &Path, prefix: &Path, context: &Context) -> Result<(), ServicesError> {
    let failed = |problem| ServicesError::Failed { service, problem };
    let cache = prefix.parent().unwrap_or(prefix);
    if !cache.exists() {
        // Whatever the umask, as root's PostgreSQL runs as another user.
        fs::create_dir_all(cache).doing("create", cache)?;
        fs::set_permissions(cache, Permissions::from_mode(0o755)).doing("set the permissions of", cache)?;
    }
    context.progress(&format!("Installing {service} from conda-forge into {} (first run only)", prefix.display()));

    // One lock for both services, as the tools share a cache of packages.
    let lock = folder::lock(&cache.join("install.lock"), INSTALL_LIMIT).await?;
    let lock = lock.ok_or_else(|| failed(format!("timed out waiting for another install into {}", cache.display())))?;
    if prefix.join(COMPLETE).exists() {
        return Ok(());
    }
    folder::remove(prefix)?;

    let package = match service {
        Service::Postgres => "postgresql>=15",
        Service::RabbitMq => "rabbitmq-server>=4",
    };
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"umask 022; exec "$@""#, "sh"]).arg(tool).stdin(Stdio::null());
    command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    let mut group = Group::new(prefix.with_extension("log"), lock.try_clone().doing("lock", cache)?.into())?;
    group.spawn(command.arg(prefix).arg(package))?;
    match group.wait(INSTALL_LIMIT).await {
        Some(status) if status.success() => fs::write(prefix.join(COMPLETE), package).doing("write to", prefix),
        Some(status) => {
            Err(failed(format!("was not installed by {} ({status}):{}", tool.display(), tail(&group.log()))))
        }
        None => Err(failed(format!("was not installed by {} in time:{}", tool.display(), tail(&group.log())))),
    }
}
