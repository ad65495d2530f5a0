//! Scripts rely on every command and option, so a change to any shows up in `help.txt`.

use std::collections::HashSet;

use super::{PROGRAM, Ran, Shell};

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/cli/help.txt");

async fn help(shell: &Shell, path: &[String]) -> String {
    let mut command = shell.command(PROGRAM, &[]);
    command.args(path).arg("--help").env("COLUMNS", "120").env_remove("ACKWELL_SERVICES").env_remove("CLICOLOR_FORCE");
    Ran::of(command.spawn().unwrap()).await.exits(0).out.replace("Usage: stock", "Usage: ackwell")
}

#[tokio::test]
async fn the_help_is_as_it_was() {
    let (shell, mut all, mut seen) = (Shell::new(), String::new(), HashSet::new());
    let mut paths = vec![Vec::new()];
    while let Some(path) = paths.pop() {
        all += &format!("$ {}\n\n", [&["ackwell".into()], &path[..], &["--help".into()]].concat().join(" "));
        for section in help(&shell, &path).await.trim_end().split("\n\n") {
            let lines = section.strip_prefix("Commands:\n").unwrap_or_default().lines().rev();
            let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
            let names = names.filter(|name| !["", "help"].contains(name));
            paths.extend(names.map(|name| [&path[..], &[name.to_owned()]].concat()));
            // Options that many commands share are written out once.
            all += &match section.split_once(":\n") {
                Some((heading, rest)) if rest.contains('\n') && !seen.insert(section.to_owned()) => {
                    format!("{heading}: as above\n\n")
                }
                _ => format!("{section}\n\n"),
            };
        }
    }
    let all = all.trim_end().to_owned() + "\n";
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(SNAPSHOT, &all).unwrap();
    }
    let known = std::fs::read_to_string(SNAPSHOT).unwrap();
    let change = known.lines().zip(all.lines()).find(|(was, is)| was != is);
    assert!(known == all, "the help has changed: {change:#?}\nIf that is meant, run this with UPDATE_SNAPSHOTS=1.");
}
