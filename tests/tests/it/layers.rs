//! The layers of docs/architecture.md, held against the source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use ackwell_tests::files_under;

/// A crate's top modules, lowest first. A module may import only itself and those in earlier rows. `lib` is what the
/// crate's root defines or exports.
const LAYERS: [(&str, &[&[&str]]); 2] = [
    (
        "worker/engine/src",
        &[
            &["base"],
            &["handler"],
            &["ingest", "outbox"],
            &["commit"],
            &["execute"],
            &["schedule"],
            &["commands"],
            &["lib"],
        ],
    ),
    (
        "worker/src",
        &[
            &["support"],
            &["http"],
            &["bulk"],
            &["features"],
            &["settings", "lifecycle", "console"],
            &["app"],
            &["worker"],
            &["lib"],
            &["dev", "testing"],
            &["cli", "main"],
        ],
    ),
];

const CRATES: [&str; 6] =
    ["messages/src", "store/src", "worker/amqp/src", "worker/dev/src", "worker/engine/src", "worker/src"];

const SQL: &[&str] =
    &["\"select ", "\"insert into ", "\"delete from ", "\"update ackwell", "from ackwell.", "QueryBuilder"];

/// A folder, and the words that its code may not have.
const FORBIDDEN: &[(&str, &[&str])] = &[
    ("messages/src", &["tokio::", "lapin::", "sqlx::", "async fn", "Utc::now", "SystemTime::now"]),
    ("messages/src", &["fs::", "net::", "env::", "process::", "thread::", "println!"]),
    ("store/src", &["lapin::", "axum::", "reqwest::", "hyper::"]),
    ("worker/amqp/src", &["ackwell_store", "sqlx::"]),
    ("worker/engine/src", &["lapin::", "amq_protocol::", "axum::", "reqwest::", "hyper::"]),
    ("worker/engine/src", SQL),
    ("worker/src", &["lapin::", "amq_protocol::"]),
    ("worker/src", SQL),
    // These crates may change, so nothing of them is a part of the interface.
    ("worker/src", &["pub use ackwell_store", "pub use ackwell_messages", "pub use ackwell_amqp", "pub extern crate"]),
];

/// The files of a folder that are not tests, by their paths within it. Each is without its comments and its tests.
fn sources(folder: &str) -> BTreeMap<PathBuf, String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
    let read = |file: PathBuf| {
        let source = fs::read_to_string(&file).unwrap();
        let source = source.replace("pub(super) mod tests", "mod tests");
        let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
        let lines = product.lines().map(|line| if line.trim_start().starts_with("//") { "" } else { line });
        (file.strip_prefix(&folder).unwrap().to_owned(), lines.collect::<Vec<_>>().join("\n"))
    };
    let all = files_under(&folder, &["rs"]).into_iter().map(read);
    all.filter(|(file, _)| !module(file).contains(&"tests")).collect()
}

fn module(file: &Path) -> Vec<&str> {
    let parts = file.to_str().unwrap().trim_end_matches(".rs").split('/');
    parts.filter(|part| !matches!(*part, "mod" | "lib")).collect()
}

/// Takes one path off the front of `text`. With braces, it stands for several.
fn take_paths<'a>(text: &mut &'a str, mut path: Vec<&'a str>, found: &mut Vec<Vec<&'a str>>) {
    let name;
    (name, *text) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    path.push(name);
    if let Some(rest) = text.strip_prefix("::{") {
        *text = rest.trim_start();
        while !text.starts_with('}') {
            take_paths(text, path.clone(), found);
            *text = text.trim_start_matches([',', ' ', '\n', '*']);
        }
        *text = &text[1..];
    } else if let Some(rest) = text.strip_prefix("::") {
        *text = rest;
        take_paths(text, path, found);
    } else if path.len() > 1 {
        found.push(path);
    }
}

/// For each file of a crate, the files that its `use` declarations and its other paths name.
fn imports(folder: &str) -> BTreeMap<PathBuf, BTreeSet<PathBuf>> {
    let sources = sources(folder);
    let files: BTreeMap<_, _> = sources.keys().map(|file| (module(file), file)).collect();
    let resolve = |from: &Path, path: Vec<&str>| {
        let mut full = module(from);
        let names_child = files.contains_key(&[&full[..], &path[..1]].concat());
        if !names_child && !matches!(path[0], "crate" | "super" | "self") {
            return None;
        }
        for name in path {
            match name {
                "crate" => full.clear(),
                "super" => drop(full.pop()),
                "self" => {}
                _ => full.push(name),
            }
        }
        (0..=full.len()).rev().find_map(|length| files.get(&full[..length])).map(|file| file.to_path_buf())
    };
    let named_by = |(file, source): (&PathBuf, &String)| {
        // A visibility imports nothing, and an inner module's `super` is the file itself.
        let source = source.replace("pub(in crate::", "").replace("    use super::", "");
        let (mut text, mut paths) = (source.as_str(), Vec::new());
        while let Some(start) = text.find(char::is_alphabetic) {
            text = &text[start..];
            take_paths(&mut text, Vec::new(), &mut paths);
        }
        (file.clone(), paths.into_iter().filter_map(|path| resolve(file, path)).collect())
    };
    sources.iter().map(named_by).collect()
}

#[track_caller]
fn assert_none(breaches: &[String]) {
    assert!(breaches.is_empty(), "see docs/architecture.md:\n{}", breaches.join("\n"));
}

#[test]
fn each_layer_keeps_to_its_own_libraries() {
    let mut breaches = Vec::new();
    for (folder, words) in FORBIDDEN {
        for (file, source) in sources(folder) {
            let found = words.iter().filter(|word| source.contains(**word));
            breaches.extend(found.map(|word| format!("{folder}/{} has `{word}`", file.display())));
        }
    }
    assert_none(&breaches);
}

#[test]
fn no_module_imports_one_above_it_or_beside_it() {
    let mut breaches = Vec::new();
    for (folder, layers) in LAYERS {
        let place = |file: &Path| {
            let top = module(file).first().map_or("lib", |top| top).to_owned();
            let layer = layers.iter().position(|layer| layer.contains(&top.as_str()));
            (layer.unwrap_or_else(|| panic!("add {folder}/{top} to a layer")), top)
        };
        for (file, imported) in imports(folder) {
            let own = place(&file);
            let wrong = imported.iter().filter(|other| place(other).0 >= own.0 && place(other) != own);
            breaches.extend(wrong.map(|other| format!("{folder}: {} imports {}", file.display(), other.display())));
        }
    }
    assert_none(&breaches);
}

#[test]
fn no_feature_imports_another() {
    let feature = |file: &Path| Some(file.parent()?.strip_prefix("features").ok()?.iter().next()?.to_owned());
    let mut breaches = Vec::new();
    for (file, imported) in imports("worker/src").iter().filter(|(file, _)| file.starts_with("features")) {
        let wrong = imported.iter().filter(|other| feature(other).is_some() && feature(other) != feature(file));
        breaches.extend(wrong.map(|other| format!("{} imports {}", file.display(), other.display())));
    }
    assert_none(&breaches);
}

#[test]
fn no_files_of_different_folders_import_each_other_in_a_circle() {
    let mut breaches = Vec::new();
    for folder in CRATES {
        let imports = imports(folder);
        let leads_to = |start: &PathBuf, goal: &PathBuf| {
            let (mut open, mut seen) = (vec![start], BTreeSet::new());
            while let Some(file) = open.pop() {
                open.extend(imports[file].iter().filter(|next| seen.insert(*next)));
            }
            seen.contains(goal)
        };
        for (file, imported) in &imports {
            for other in imported.iter().filter(|other| other.parent() != file.parent() && leads_to(other, file)) {
                breaches.push(format!("{folder}: {} imports {}, which leads back", file.display(), other.display()));
            }
        }
    }
    assert_none(&breaches);
}
