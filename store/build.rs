//! `sqlx::migrate!` embeds the migrations, but cannot tell cargo to look for new ones.

fn main() {
    println!("cargo::rerun-if-changed=migrations");
}
