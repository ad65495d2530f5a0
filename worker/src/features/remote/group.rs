//! A program and all that it starts, as one process group that cannot outlive its run.

use std::{io, path::Path, process::Stdio, sync::Once};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// No destructor runs after SIGKILL, but the system does close the worker's end of this shell's input.
const GUARD: &str = r#"trap '' HUP INT QUIT TERM; read -r _; command -p rm -rf -- "$1"; kill -s KILL 0"#;

/// Dropping it kills every process in the group.
pub(super) struct Group {
    pub program: Child,
    /// `None` once it has been killed.
    id: Option<Pid>,
    /// A member, so that the id stays this group's after the program has ended.
    _guard: Option<Child>,
}

impl Group {
    /// `folder` is removed if the worker is killed.
    pub fn start(command: &mut Command, folder: &Path) -> io::Result<Self> {
        // The program leads the group, so that it stays in it even if it asks for one of its own, as `timeout` does.
        let program = command.process_group(0).kill_on_drop(true).spawn()?;
        let id = program.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let guard = id.and_then(|id| guard(id, folder).inspect_err(warn_once).ok());
        Ok(Self { program, id, _guard: guard })
    }

    pub fn kill(&mut self) {
        if let Some(id) = self.id.take() {
            let _ = kill_process_group(id, Signal::KILL);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

fn guard(group: Pid, folder: &Path) -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", GUARD, "ackwell-guard"]).arg(folder).env_clear().process_group(group.as_raw_pid());
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

fn warn_once(error: &io::Error) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        tracing::warn!(
            event = "handler.unguarded",
            %error,
            "cannot start /bin/sh, so program handlers would outlive this worker if it were killed"
        );
    });
}
