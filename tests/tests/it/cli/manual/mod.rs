//! The manual is true: its pages are read here, and what they show is tried.

mod examples;
mod guides;
mod reference;

use std::path::{Path, PathBuf};

use ackwell_tests::files_under;

struct Page {
    path: PathBuf,
    /// The lines outside its blocks.
    prose: String,
    blocks: Vec<Block>,
}

struct Block {
    /// Such as `docs/reference/cli.md:12`.
    place: String,
    language: String,
    text: String,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

impl Page {
    fn read(name: impl AsRef<Path>) -> Self {
        let mut page = Self { path: root().join(&name), prose: String::new(), blocks: Vec::new() };
        let text = std::fs::read_to_string(&page.path).unwrap();
        let mut lines = (1..).zip(text.lines());
        while let Some((number, line)) = lines.next() {
            let Some(tags) = line.trim_start().strip_prefix("```") else {
                page.prose += &format!("{line}\n");
                continue;
            };
            let inside = lines.by_ref().take_while(|(_, line)| line.trim() != "```");
            page.blocks.push(Block {
                place: format!("{}:{number}", name.as_ref().display()),
                language: tags.split(',').next().unwrap().into(),
                text: inside.flat_map(|(_, line)| [line, "\n"]).collect(),
            });
        }
        page
    }

    fn all() -> Vec<Self> {
        let files = files_under(&root().join("docs"), &["md"]);
        let pages = files.iter().map(|file| file.strip_prefix(root()).unwrap().to_owned());
        pages.chain(["README.md".into()]).map(Self::read).collect()
    }
}

fn blocks_in(language: &str) -> Vec<Block> {
    let blocks = Page::all().into_iter().flat_map(|page| page.blocks);
    let blocks: Vec<_> = blocks.filter(|block| block.language == language).collect();
    assert!(!blocks.is_empty(), "the manual has no block in {language}");
    blocks
}
