//! River's Rust worker, from crates.io, through its own benchmark on the same PostgreSQL.

use std::{path::PathBuf, process::Command};

use crate::{
    results::{Figures, figures},
    rig::{self, Contender, Rig},
};

pub const EMPTY: Contender = ("river_empty", |rig| Box::pin(drain(rig)));

const VERSION: &str = "0.5.0";

/// River inserts the jobs before its clock starts, and has no broker.
async fn drain(rig: &Rig) -> Figures {
    let (stage, count, program) = (rig.stage().await, rig.scaled(100_000).to_string(), program());
    let river = |arguments: &[&str]| {
        let output = Command::new(&program).args(arguments).args(["--database-url", &stage.database_url()]).output();
        let output = output.expect("River");
        assert!(output.status.success(), "River failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    river(&["migrate-up"]);
    rig::settle(&stage).await;
    let report = river(&["bench", "-n", &count]);
    let completed = rig::count(&stage, "select count(*) from river_job where state = 'completed'").await;
    assert_eq!(completed.to_string(), count);
    let rate = report.split_once("overall job/sec [").and_then(|(_, rest)| rest.split(']').next()?.trim().parse().ok());
    figures([("river_empty", rate.unwrap_or_else(|| panic!("River has reported no rate: {report}")))])
}

/// It is built beside this program on first use.
fn program() -> PathBuf {
    let folder = std::env::current_exe().expect("this program's path").with_file_name(format!("bench-river-{VERSION}"));
    let program = folder.join("bin/riverqueue");
    if !program.exists() {
        let mut install = Command::new("cargo");
        install.args(["install", "riverqueue-cli", "--locked", "--no-default-features", "--features", "postgres"]);
        let status = install.args(["--version", VERSION, "--root"]).arg(&folder).status();
        assert!(status.is_ok_and(|status| status.success()), "{install:?} failed; River needs cargo and crates.io");
    }
    program
}
