//! The image under test, its containers, and the `docker` program for what testcontainers does not do.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use ackwell_tests::{DEADLINE, until};
use testcontainers::{ContainerAsync, ContainerRequest, GenericImage, ImageExt, core::Mount, runners::AsyncRunner};
use tokio::{process::Command, sync::OnceCell, time::timeout};

/// The stock worker.
pub const PROGRAM: &str = env!("CARGO_BIN_EXE_stock");

/// For what may have to pull an image first.
pub const PATIENCE: Duration = DEADLINE.saturating_mul(10);

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Runs a command that must succeed, and gives its standard output.
pub async fn run(command: &mut Command) -> String {
    let output = timeout(PATIENCE, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let command = command.as_std();
    let output = output.unwrap_or_else(|_| panic!("{command:?} hangs"));
    let output = output.unwrap_or_else(|error| panic!("{command:?} did not start: {error}"));
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} ended with {}:\n{out}{err}", output.status);
    out.trim().to_owned()
}

pub async fn docker(args: &[&str]) -> String {
    run(Command::new("docker").args(args)).await
}

/// Builds compose/Dockerfile around [`PROGRAM`], once, and gives the image's name.
pub async fn image() -> &'static str {
    const IMAGE: &str = "ackwell:test";
    static BUILT: OnceCell<()> = OnceCell::const_new();
    let build = async || {
        let context = tempfile::tempdir().unwrap();
        fs::copy(PROGRAM, context.path().join("ackwell")).unwrap();
        let mut command = Command::new("docker");
        // Docker's older builder would pull the Rust image, though nothing is compiled.
        command.args(["build", "--build-arg=PROGRAM=prebuilt", "--build-arg=RUST_IMAGE=scratch"]);
        command.args(["--tag", IMAGE, "--file"]);
        command.arg(repository().join("compose/Dockerfile")).arg(context.path());
        if let Ok(base) = env::var("ACKWELL_BASE_IMAGE") {
            command.arg(format!("--build-arg=BASE_IMAGE={base}"));
        }
        run(&mut command).await;
    };
    BUILT.get_or_init(build).await;
    IMAGE
}

/// The image with a read-only file system, no capabilities and no published port.
pub async fn confined() -> ContainerRequest<GenericImage> {
    let (name, tag) = image().await.split_once(':').unwrap();
    GenericImage::new(name, tag)
        .with_readonly_rootfs(true)
        .with_mount(Mount::tmpfs_mount("/tmp"))
        .with_cap_drop("ALL")
        .with_security_opt("no-new-privileges")
        .with_host_config_modifier(|host| host.publish_all_ports = Some(false))
}

/// A container of the image. It is removed when this is dropped, and the end of its log is printed if the test fails.
pub struct Container(ContainerAsync<GenericImage>);

impl Container {
    pub async fn start(request: ContainerRequest<GenericImage>) -> Self {
        Self(request.start().await.expect("starting a container"))
    }

    pub fn id(&self) -> &str {
        self.0.id()
    }

    pub async fn shell(&self, script: &str) -> String {
        docker(&["exec", self.id(), "sh", "-c", script]).await
    }

    pub async fn inspect(&self, template: &str) -> String {
        docker(&["inspect", "--format", template, self.id()]).await
    }

    pub async fn signal(&self, signal: &str) {
        docker(&["kill", "--signal", signal, self.id()]).await;
    }

    pub async fn log(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr_to_vec().await.unwrap()).into_owned()
    }

    pub async fn until_logged(&self, event: &str) {
        let field = format!(r#""event":"{event}""#);
        until(&format!("a worker to log {event}"), async || self.log().await.contains(&field)).await;
    }

    pub async fn exit_code(&self) -> i64 {
        until("a container to end", async || !self.0.is_running().await.unwrap()).await;
        self.0.exit_code().await.unwrap().unwrap()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = std::process::Command::new("docker").args(["logs", "--tail=30", self.id()]).status();
        }
    }
}
