//! The folder that holds the services' data, settings and logs.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError},
    io::{self, PipeWriter, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Ports, ServicesError, Way, error::Doing, guard};

const RECORD: &str = "services.json";

/// What must be the same the next time.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    /// Tells this folder's containers and volumes from others.
    pub id: String,
    pub password: String,
    pub ports: Ports,
    pub postgres: Way,
    pub rabbitmq: Way,
}

pub(super) struct Folder {
    path: PathBuf,
    life: Life,
}

enum Life {
    /// The janitor removes the folder when this process and all guards have closed the pipe.
    Temporary { pipe: Option<PipeWriter>, janitor: Child },
    /// This process alone holds `_owner`. The guards share `busy`, until the last service is gone.
    Kept { _owner: File, busy: File },
}

impl Folder {
    pub(super) fn temporary() -> Result<Self, ServicesError> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("ackwell-").permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir().doing("create a folder in", std::env::temp_dir())?;
        // A process that has been killed may still finish a write, hence the second try.
        let script = r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;
        let (janitor, pipe) = guard::on_close(script, &[folder.path().as_os_str()], Stdio::null())?;
        Ok(Self { path: folder.keep(), life: Life::Temporary { pipe: Some(pipe), janitor } })
    }

    pub(super) async fn kept(path: &Path) -> Result<Self, ServicesError> {
        create_private(path)?;
        let path = path.canonicalize().doing("find", path)?;
        let in_use = || ServicesError::InUse(path.clone());
        let _owner = lock(&path.join("owner.lock"), Duration::from_secs(1)).await?.ok_or_else(in_use)?;
        // The services of a run that was killed a moment ago may still be on their way out.
        let busy = lock(&path.join("services.lock"), Duration::from_secs(30)).await?.ok_or_else(in_use)?;
        Ok(Self { path, life: Life::Kept { _owner, busy } })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn is_kept(&self) -> bool {
        matches!(self.life, Life::Kept { .. })
    }

    /// While a process has this open, the folder is neither removed nor given to another run.
    pub(super) fn hold(&self) -> Result<Stdio, ServicesError> {
        match &self.life {
            Life::Temporary { pipe: Some(pipe), .. } => pipe.try_clone().map(Stdio::from),
            Life::Temporary { pipe: None, .. } => Ok(Stdio::null()),
            Life::Kept { busy, .. } => busy.try_clone().map(Stdio::from),
        }
        .doing("hold", &self.path)
    }

    /// The last run's record, or a new one.
    pub(super) fn record(&self) -> Result<Record, ServicesError> {
        let path = self.path.join(RECORD);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let random = || Uuid::new_v4().simple().to_string();
                let (id, password, ports) = (random(), random(), Ports::default());
                Ok(Record { id, password, ports, postgres: Way::Auto, rabbitmq: Way::Auto })
            }
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).doing("read", &path),
        }
    }

    pub(super) fn save(&self, record: &Record) -> Result<(), ServicesError> {
        let (draft, path) = (self.path.join("services.json.new"), self.path.join(RECORD));
        write_private(&draft, &serde_json::to_string_pretty(record).map_err(io::Error::from).doing("write", &path)?)?;
        fs::rename(&draft, &path).doing("write", &path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Life::Temporary { pipe, janitor } = &mut self.life {
            *pipe = None;
            let _ = janitor.wait();
        }
    }
}

pub(super) fn create_private(path: &Path) -> Result<(), ServicesError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing("create", path)
}

pub(super) fn write_private(path: &Path, text: &str) -> Result<(), ServicesError> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).doing("write", path)
}

/// Removes what an interrupted run left half made.
pub(super) fn remove(path: &Path) -> Result<(), ServicesError> {
    if path.exists() { fs::remove_dir_all(path).doing("remove", path) } else { Ok(()) }
}

/// Locks a file. `None` means that somebody else still had it when patience ran out.
pub(super) async fn lock(path: &Path, patience: Duration) -> Result<Option<File>, ServicesError> {
    let file = OpenOptions::new().append(true).create(true).open(path).doing("open", path)?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error).doing("lock", path),
            Err(TryLockError::WouldBlock) if started.elapsed() >= patience => return Ok(None),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(guard::POLL).await,
        }
    }
}
