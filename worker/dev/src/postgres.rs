//! Running PostgreSQL's own programs.

use std::{
    fs::{self, File},
    os::unix::{fs::lchown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use super::{
    Service, ServicesError, USER,
    error::{Doing, tail},
    folder,
    guard::{self, Group},
    server::Context,
};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65_534;

/// The password crosses loopback only, and SCRAM would cost a debug build a tenth of a second for each connection.
pub(super) const AUTHENTICATION: &str = "password";

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether these programs run, and can read the data that is already in the folder.
pub(super) fn check(bin: &Path, folder: &Path) -> Result<(), String> {
    if is_root() && !cfg!(target_os = "linux") {
        return Err("PostgreSQL refuses to run as root: run this as an ordinary user".to_owned());
    }
    let program = bin.join("postgres");
    let output = unprivileged(guard::isolated(&program)).arg("--version").output();
    let Some(output) = output.ok().filter(|output| output.status.success()) else {
        let user = if is_root() {
            " as the user `nobody`, which is needed because PostgreSQL refuses to run as root"
        } else {
            ""
        };
        return Err(format!("{} does not run{user}", program.display()));
    };
    let version = String::from_utf8_lossy(&output.stdout);
    let major = version.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty()).unwrap_or_default();
    match fs::read_to_string(folder.join("postgres/data/PG_VERSION")) {
        Ok(wanted) if wanted.trim() != major => Err(format!(
            "{} is version {major}, but the data is from version {}; remove {} to start afresh",
            program.display(),
            wanted.trim(),
            folder.display()
        )),
        _ => Ok(()),
    }
}

/// The server's arguments that are the same in every way.
pub(super) fn settings(fsync: bool) -> Vec<String> {
    let settings =
        ["max_connections=400", "lc_messages=C", &format!("fsync={fsync}"), &format!("full_page_writes={fsync}")];
    settings.into_iter().flat_map(|setting| ["-c".to_owned(), setting.to_owned()]).collect()
}

/// Whether the log says that it is ready. A container's first start runs a server with no TCP before the real one.
pub(super) fn is_ready(log: &str) -> bool {
    log.split_once("listening on IPv4").is_some_and(|(_, rest)| rest.contains("ready to accept connections"))
}

pub(super) async fn spawn(bin: &Path, port: u16, context: &Context) -> Result<Group, ServicesError> {
    let home = Home(context.folder.path().join("postgres"));
    if !home.0.join("data").exists() {
        initialize(bin, &home, context).await?;
    }
    let mut command = home.command(&bin.join("postgres"))?;
    command.arg("-D").arg(home.reach("data")).args(["-p", &port.to_string()]).args(settings(context.options.fsync));
    command.args(["-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories="]);
    let mut group = context.group(Service::Postgres)?;
    group.spawn(&mut command)?;
    group.quit_first()?;
    Ok(group)
}

/// Makes the cluster under another name first, so that an interrupted start leaves nothing that looks whole.
async fn initialize(bin: &Path, home: &Home, context: &Context) -> Result<(), ServicesError> {
    let (draft, password) = (home.0.join("draft"), home.0.join("password"));
    folder::remove(&home.0)?;
    folder::create_private(&home.0)?;
    folder::write_private(&password, &context.record.password)?;
    if is_root() {
        for path in [&password, &home.0] {
            lchown(path, Some(NOBODY), Some(NOBODY)).doing("give the user `nobody`", path)?;
        }
    }

    let mut command = home.command(&bin.join("initdb"))?;
    command.arg("-D").arg(home.reach("draft")).arg("--pwfile").arg(home.reach("password"));
    command.args(["--username", USER, "--auth", AUTHENTICATION, "--encoding", "UTF8", "--locale", guard::LOCALE]);
    command.env("TZ", "UTC").args((!context.options.fsync).then_some("--no-sync"));
    let mut group = context.group(Service::Postgres)?;
    group.spawn(&mut command)?;
    if !group.wait(Duration::from_secs(300)).await.is_some_and(|status| status.success()) {
        let problem = format!("could not create its data folder:{}", tail(&group.log()));
        return Err(ServicesError::Failed { service: Service::Postgres, problem });
    }
    fs::remove_file(&password).doing("remove", &password)?;
    fs::rename(&draft, home.0.join("data")).doing("rename", &draft)
}

fn unprivileged(mut command: Command) -> Command {
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// PostgreSQL's part of the data folder.
///
/// The folders above it, such as /root, may be closed to `nobody`. So root opens it and hands it down as a file
/// descriptor, which Linux lets a process use as a path. No permissions have to be loosened.
struct Home(PathBuf);

impl Home {
    fn command(&self, program: &Path) -> Result<Command, ServicesError> {
        if !is_root() {
            return Ok(guard::isolated(program));
        }
        let mut command = unprivileged(guard::isolated("/bin/sh"));
        command.args(["-c", r#"exec "$@" 7<&0 </dev/null"#, "sh"]).arg(program);
        command.stdin(File::open(&self.0).doing("open", &self.0)?);
        Ok(command)
    }

    /// The path by which a program from [`Home::command`] reaches a file in here.
    fn reach(&self, name: &str) -> PathBuf {
        if is_root() { Path::new("/proc/self/fd/7").join(name) } else { self.0.join(name) }
    }
}
