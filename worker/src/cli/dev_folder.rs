//! The folder in which `dev` keeps its data, and leaves its addresses for the other commands.

use std::{
    fs::{File, TryLockError},
    io::Read,
    path::Path,
};

use serde::{Deserialize, Serialize};

pub(super) const DEFAULT: &str = ".ackwell";
const ADDRESSES: &str = "addresses.json";

/// How to reach a running `dev`.
#[derive(Serialize, Deserialize)]
pub(super) struct Addresses {
    pub url: String,
    pub token: Option<String>,
    pub database_url: String,
    pub amqp_url: String,
    /// The names that it runs under, by setting, as it may have been started with other settings than we have.
    pub names: Vec<(String, String)>,
}

impl Addresses {
    /// `None` unless a `dev` runs there now. One that was killed leaves its file, but not its lock on it.
    pub fn read(folder: &Path) -> Option<Self> {
        let file = File::open(folder.join(ADDRESSES)).ok()?;
        let is_held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        is_held.then(|| serde_json::from_reader(file.take(1 << 20)).ok())?
    }
}

#[cfg(feature = "dev")]
pub(super) use owner::Folder;

#[cfg(feature = "dev")]
mod owner {
    use std::{
        fs,
        io::{self, ErrorKind, Write},
        os::unix::fs::DirBuilderExt,
        path::PathBuf,
    };

    use super::*;
    use crate::cli::exit::{CliResult, Exit};

    /// The folder, while this process is its only user.
    pub(in crate::cli) struct Folder {
        path: PathBuf,
        addresses: Option<File>,
        _lock: File,
    }

    impl Folder {
        pub fn take(path: &Path) -> CliResult<Self> {
            let lock = || -> io::Result<_> {
                if !path.exists() {
                    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
                    fs::write(path.join(".gitignore"), "*\n")?;
                }
                let lock = File::options().append(true).create(true).open(path.join("dev.lock"))?;
                Ok(lock.try_lock().map(|()| lock)?)
            };
            match lock() {
                Ok(lock) => Ok(Self { path: path.to_owned(), addresses: None, _lock: lock }),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    let at = Addresses::read(path).map(|running| format!(", at {}", running.url)).unwrap_or_default();
                    Err(Exit::Failed
                        .because(format!("another `dev` is running on {}{at}", path.display()))
                        .note("Stop that one, or give this one its own folder with --data-dir."))
                }
                Err(error) => Err(Exit::Failed
                    .because(format!("cannot use the folder {}: {error}", path.display()))
                    .note("Choose another with --data-dir.")),
            }
        }

        pub fn services(&self) -> PathBuf {
            self.path.join("dev-services")
        }

        pub fn demo(&self) -> PathBuf {
            self.path.join("dev-demo.json")
        }

        /// The file holds passwords, so only its owner may read it.
        pub fn publish(&mut self, addresses: &Addresses) -> CliResult {
            let write = || -> io::Result<File> {
                let mut draft = tempfile::NamedTempFile::new_in(&self.path)?;
                draft.write_all(&serde_json::to_vec_pretty(addresses)?)?;
                draft.as_file().lock()?;
                Ok(draft.persist(self.path.join(ADDRESSES))?)
            };
            let failed = |error| Exit::Failed.because(format!("cannot write to {}: {error}", self.path.display()));
            self.addresses = Some(write().map_err(failed)?);
            Ok(())
        }
    }

    impl Drop for Folder {
        fn drop(&mut self) {
            if self.addresses.is_some() {
                let _ = fs::remove_file(self.path.join(ADDRESSES));
            }
        }
    }
}
