//! What can be checked on every page, with no services.

use ackwell::Settings;
use ackwell_messages::{
    Message,
    timeouts::{ChangeRequest, Report},
};
use serde_json::Value;

use super::{Page, blocks_in};
use crate::cli::Shell;

/// The arguments of each `ackwell` command in a script.
fn commands(script: &str) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    for words in script.replace("\\\n", " ").lines().filter_map(shlex::split) {
        for command in words.split(|word| ["|", "&&", "||", "&"].contains(&word.as_str())) {
            let mut words = command.iter().skip_while(|word| word.contains('='));
            if words.next().is_some_and(|program| program == "ackwell") {
                found.push(words.take_while(|word| !word.starts_with(['>', '<'])).cloned().collect());
            }
        }
    }
    found
}

#[tokio::test]
async fn every_command_is_one_that_the_program_takes() {
    // With no `dev` to find and no settings to read, each gets past its arguments and no further.
    let (shell, mut tried) = (Shell::new().export("ACKWELL_CONFIG", "absent.toml"), 0);
    for block in blocks_in("sh") {
        for words in commands(&block.text) {
            let args: Vec<_> = ["--dev"].into_iter().chain(words.iter().map(String::as_str)).collect();
            let ran = shell.run(&args).await;
            let said = format!("{}{}", ran.out, ran.err);
            let got_past = said.contains("no `dev` is running") || said.contains("cannot read absent.toml");
            assert!(got_past || ran.code == Some(0), "{}: {words:?}: {said}", block.place);
            tried += 1;
        }
    }
    for page in Page::all() {
        // A sentence may leave arguments out, so only the names in it are checked.
        let spans = page.prose.split('`').skip(1).step_by(2).filter(|span| span.starts_with("ackwell "));
        for words in spans.flat_map(|span| commands(&span.replace('\n', " "))) {
            let ran = shell.run(&words.iter().map(String::as_str).chain(["--help"]).collect::<Vec<_>>()).await;
            assert_eq!(ran.code, Some(0), "{}: {words:?}: {}", page.path.display(), ran.err);
            tried += 1;
        }
    }
    assert!(tried > 50, "only {tried} commands were found");
}

#[test]
fn every_toml_block_loads_as_settings() {
    let shell = Shell::new();
    for block in blocks_in("toml") {
        for rest in block.text.split("\"/run/secrets/").skip(1) {
            shell.write(rest.split('"').next().unwrap(), "a-long-enough-secret");
        }
        let toml = block.text.replace("/run/secrets", shell.folder.path().to_str().unwrap());
        Settings::from_toml(&toml).unwrap_or_else(|error| panic!("{}: {error}", block.place));
    }
}

#[test]
fn the_defaults_in_the_settings_page_are_the_real_ones() {
    // The log's level is filled in later, as the demo has another.
    let read = |toml: &str| format!("{:?}", Settings::from_toml(toml).unwrap()).replace(r#"Some("info")"#, "None");
    let (page, mut compared) = (Page::read("docs/reference/settings.md"), 0);
    let tables = page.prose.split("\n\n").filter(|part| part.starts_with("| Setting | Default |"));
    for row in tables.flat_map(str::lines) {
        let cell = |index| row.split('|').nth(index)?.trim().strip_prefix('`')?.strip_suffix('`');
        let (Some(key), Some(default)) = (cell(1), cell(2)) else { continue };
        let value = if default == "[]" { default.into() } else { format!("'{}'", default.replace("FLEET", "ackwell")) };
        assert_eq!(read(&format!("{key} = {value}")), read(""), "the default of {key}");
        compared += 1;
    }
    assert!(compared > 30, "only {compared} defaults were found");
}

#[test]
fn every_json_block_parses_and_every_rust_block_is_a_doctest() {
    for block in blocks_in("json") {
        serde_json::from_str::<Value>(&block.text).unwrap_or_else(|error| panic!("{}: {error}", block.place));
    }
    for block in blocks_in("rust") {
        let page = block.place.split(':').next().unwrap();
        assert!(include_str!("../../../../src/manual.rs").contains(page), "add {page} to tests/src/manual.rs");
    }
}

#[test]
fn the_report_is_read_and_the_request_is_written_as_shown() {
    let blocks = Page::read("docs/reference/timeout-messages.md").blocks;
    let message = |kind, index: usize| Message::json("id", kind, blocks[index].text.clone());
    assert!(matches!(Report::decode(&message("NServiceBus.SagaTimeoutRequested", 0)), Ok(Some(Report::Requested(_)))));

    let request = ChangeRequest::decode(&message("NServiceBus.SagaTimeoutChangeRequest", 1)).unwrap();
    let written: Value = serde_json::from_slice(&request.encode("Sales.control").unwrap().message.body).unwrap();
    assert_eq!(written, serde_json::from_str::<Value>(&blocks[1].text).unwrap());
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading.trim().to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for page in Page::all() {
        let links = page.prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let is_it = |line: &str| line.starts_with('#') && anchor(line.trim_start_matches('#')) == heading;
            if !path.exists() || !(heading.is_empty() || Page::read(&path).prose.lines().any(is_it)) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
