//! The layers of docs/architecture.md, held against the source.

use std::{fs, path::Path};

use ackwell_tests::files_under;

const SQL: &[&str] =
    &["\"select ", "\"insert into ", "\"delete from ", "\"update ackwell", "from ackwell.", "QueryBuilder"];

/// A folder, what its code may not have, and the paths that are excused.
const RULES: &[(&str, &[&str], &[&str])] = &[
    ("messages/src", &["tokio::", "lapin::", "sqlx::", "async fn", "Utc::now", "SystemTime::now"], &[]),
    ("messages/src", &["fs::", "net::", "env::", "process::", "thread::", "println!"], &[]),
    ("store/src", &["lapin::", "axum::", "reqwest::", "hyper::"], &[]),
    ("worker/src", SQL, &[]),
    ("worker/engine/src", SQL, &[]),
    ("worker", &["lapin::", "amq_protocol::"], &["worker/amqp"]),
    ("worker/amqp", &["ackwell_store", "sqlx::"], &[]),
    // The inner crates may change, so nothing of them is a part of the interface.
    (
        "worker/src",
        &["pub use ackwell_store", "pub use ackwell_messages", "pub use ackwell_amqp", "pub extern crate"],
        &[],
    ),
];

/// The numbered lines of a file, without comments and without the tests at its end.
fn code(source: &str) -> impl Iterator<Item = (usize, &str)> {
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    (1..).zip(product.lines()).filter(|(_, line)| !line.trim_start().starts_with("//"))
}

#[test]
fn each_layer_keeps_to_its_own() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut breaches = Vec::new();
    for (folder, forbidden, excused) in RULES {
        for file in files_under(&root.join(folder), &["rs"]) {
            let name = file.strip_prefix(root).unwrap();
            let is_test = name.with_extension("").iter().any(|part| part == "tests");
            if is_test || excused.iter().any(|excused| name.starts_with(excused)) {
                continue;
            }
            for (number, line) in code(&fs::read_to_string(&file).unwrap()) {
                let found = forbidden.iter().filter(|word| line.contains(**word));
                breaches.extend(found.map(|word| format!("{}:{number} has `{word}`", name.display())));
            }
        }
    }
    assert!(breaches.is_empty(), "see docs/architecture.md:\n{}", breaches.join("\n"));
}
