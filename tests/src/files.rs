//! Finding the repository's own files.

use std::path::{Path, PathBuf};

/// The files with one of these extensions in a folder and below it, sorted. There must be some.
pub fn files_under(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let (mut open, mut found) = (vec![folder.to_owned()], Vec::new());
    while let Some(path) = open.pop() {
        if path.is_dir() {
            open.extend(path.read_dir().expect("listing a folder").map(|entry| entry.expect("an entry").path()));
        } else if path.extension().is_some_and(|own| extensions.iter().any(|wanted| own == *wanted)) {
            found.push(path);
        }
    }
    assert!(!found.is_empty(), "{} has no file that ends in {extensions:?}", folder.display());
    found.sort();
    found
}
