//! The files of `web/`, as part of the program.

macro_rules! embed {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("web/", $path))),)*]
    };
}

/// Each file's path and text.
pub(super) const FILES: &[(&str, &str)] = embed![
    "actions/commands.js",
    "actions/due-form.js",
    "actions/failures.js",
    "actions/jobs.js",
    "actions/timeouts.js",
    "core/api.js",
    "core/dom.js",
    "core/json.js",
    "core/live.js",
    "core/router.js",
    "core/scroll.js",
    "core/session.js",
    "core/storage.js",
    "core/text.js",
    "core/time.js",
    "icon.svg",
    "index.html",
    "main.js",
    "pages/command.js",
    "pages/commands.js",
    "pages/edit.js",
    "pages/failure.js",
    "pages/failures.js",
    "pages/fleet.js",
    "pages/jobs.js",
    "pages/logs.js",
    "pages/overview.js",
    "pages/search.js",
    "pages/sign-in.js",
    "pages/stream.js",
    "pages/timeout.js",
    "pages/timeouts.js",
    "styles/base.css",
    "styles/controls.css",
    "styles/figures.css",
    "styles/layout.css",
    "styles/tables.css",
    "ui/charts.js",
    "ui/code.js",
    "ui/dialog.js",
    "ui/diff.js",
    "ui/draft.js",
    "ui/filters.js",
    "ui/icons.js",
    "ui/keys.js",
    "ui/outcomes.js",
    "ui/parts.js",
    "ui/sections.js",
    "ui/shell.js",
    "ui/table.js",
    "ui/timeline.js",
];

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs, path::Path};

    use super::*;

    #[test]
    fn every_file_of_the_folder_is_embedded() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/console/web");
        let (mut open, mut found) = (vec![root.clone()], BTreeSet::new());
        while let Some(path) = open.pop() {
            if path.is_dir() {
                open.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else if path.extension().is_some_and(|kind| ["html", "js", "css", "svg"].iter().any(|it| kind == *it)) {
                found.insert(path);
            }
        }
        assert_eq!(found, FILES.iter().map(|(path, _)| root.join(path)).collect());
    }
}
