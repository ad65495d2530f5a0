//! `include_dir!` embeds the console's files, but cannot tell cargo to look for new ones.

fn main() {
    println!("cargo::rerun-if-changed=src/console/web");
}
