//! Runs pages from top to bottom, as a reader would, against a real `dev`.

use std::time::Instant;

use ackwell_tests::{DEADLINE, until, within_deadline};
use rustix::process::{Pid, Signal, kill_process};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::process::Child;

use super::{Block, Page, blocks_in};
use crate::cli::{PROGRAM, Ran, Shell, dev};

/// In this order, as each leaves its marks on the demo.
const DEMO_PAGES: [&str; 14] = [
    "guides/operate-a-fleet",
    "guides/send-commands",
    "guides/run-heavy-work",
    "guides/inspect-commands",
    "guides/limit-rate-and-concurrency",
    "guides/debounce-cancel-and-expire",
    "guides/run-on-a-schedule",
    "guides/manage-saga-timeouts",
    "guides/replay-failures",
    "reference/cli",
    "guides/store-events",
    "reference/http-api",
    "guides/migrate-from-servicecontrol",
    "guides/erase-personal-data",
];
const USUAL_ADDRESS: &str = "http://127.0.0.1:33333";

struct Reader {
    shell: Shell,
    dev: Option<Child>,
    greeting: String,
}

impl Reader {
    fn new() -> Self {
        let shell = Shell::new().export("ACKWELL_HTTP__LISTEN", "127.0.0.1:0").export("PROGRAM", PROGRAM);
        Self { shell, dev: None, greeting: String::new() }
    }

    async fn start(&mut self, args: &[&str]) {
        let (dev, greeting) = dev::start(&self.shell, args).await;
        (self.dev, self.greeting) = (Some(dev), greeting);
    }

    fn address(&self, label: &str) -> &str {
        self.greeting.lines().find_map(|line| line.trim().strip_prefix(label)?.strip_prefix("  ")).unwrap().trim()
    }

    async fn follow(&mut self, name: &str) {
        let blocks = Page::read(format!("docs/{name}.md")).blocks;
        for (index, block) in blocks.iter().enumerate() {
            let shown = blocks.get(index + 1).filter(|next| next.language == "text").map_or("", |next| &next.text);
            match block.language.as_str() {
                "sh" if block.text == "ackwell dev\n" => {
                    self.start(&["dev"]).await;
                    assert!(shows(&self.greeting, shown), "{} printed:\n{}", block.place, self.greeting);
                }
                "sh" => self.run(block, shown).await,
                "sql" => self.sql(&block.text).await.unwrap_or_else(|error| panic!("{}: {error}", block.place)),
                _ => {}
            }
        }
    }

    async fn run(&self, block: &Block, shown: &str) {
        let mut script = block.text.clone();
        if script.contains("curl ") {
            assert_eq!(script.matches("curl ").count(), script.matches(USUAL_ADDRESS).count(), "{}", block.place);
            script = script.replace(USUAL_ADDRESS, self.address("Console"));
        }
        let script = format!(
            r#"exec 2>&1; ackwell() {{ "$PROGRAM" "$@"; }}; curl() {{ command curl -sS --fail --noproxy '*' "$@"; }}
{script}"#
        );
        // A reader is slower than the worker. So what only looks may look again.
        let only_looks = block
            .text
            .lines()
            .all(|line| matches!(line.split(' ').nth(2), Some("list" | "show" | "body" | "flow" | "groups")));
        let began = Instant::now();
        loop {
            let ran = Ran::of(self.shell.command("/bin/sh", &["-ec", &script]).spawn().unwrap()).await;
            if ran.code == Some(0) && shows(&ran.out, shown) {
                return;
            }
            assert!(only_looks && began.elapsed() < DEADLINE, "{} gave {:?}:\n{}", block.place, ran.code, ran.out);
        }
    }

    async fn sql(&self, statements: &str) -> sqlx::Result<()> {
        let mut db = PgConnection::connect(self.address("PostgreSQL")).await?;
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut db).await.map(drop)
    }

    async fn stop(mut self) {
        let dev = self.dev.as_mut().unwrap();
        kill_process(Pid::from_raw(dev.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
        assert!(within_deadline("dev to end", dev.wait()).await.unwrap().success());
    }
}

/// Whether the lines that are shown are among those printed, in order. Widths of columns do not count.
fn shows(printed: &str, shown: &str) -> bool {
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut printed = printed.lines().map(squeezed);
    shown.lines().map(squeezed).all(|pattern| printed.any(|line| fits(&line, &pattern)))
}

/// `…` stands for any text.
fn fits(line: &str, pattern: &str) -> bool {
    let Some((start, more)) = pattern.split_once('…') else { return line == pattern };
    line.strip_prefix(start)
        .is_some_and(|rest| (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|end| fits(end, more)))
}

#[test]
fn output_that_differs_from_the_page_is_noticed() {
    let printed = "ID  COUNT\nnote\na   3  ago\n";
    assert!(shows(printed, "ID COUNT\n… 3 …"));
    for shown in ["ID", "… 4 …", "a 3 ago\nID COUNT", "a … ago!"] {
        assert!(!shows(printed, shown), "{shown}");
    }
}

#[tokio::test]
async fn the_tutorial_goes_as_it_says() {
    let mut reader = Reader::new();
    reader.follow("tutorial").await;
    reader.stop().await;
}

#[tokio::test]
async fn the_examples_work_in_the_demo() {
    let mut reader = Reader::new();
    reader.start(&["dev", "--demo"]).await;
    reader.sql("create role billing").await.unwrap();
    let count = async |words| {
        let failures = reader.shell.run(&["errors", "list", "--search", words, "--json"]).await.exits(0).json();
        failures.as_array().unwrap().len()
    };
    until("the first failures", async || count("GatewayTimeout").await >= 2 && count("order-1004-receipt").await == 1)
        .await;
    dev::until_the_trial_has_started(&reader.shell).await;
    for page in DEMO_PAGES {
        reader.follow(page).await;
    }
    reader.stop().await;
}

#[tokio::test]
async fn the_handler_in_shell_counts_words_and_gives_up_on_none() {
    let block = blocks_in("sh").into_iter().find(|block| block.place.contains("http-and-program-handlers")).unwrap();
    let shell = Shell::new().export("COMMAND_EFFECTS_FILE", "effects");
    shell.write("count.sh", block.text);
    let run = async |line| Ran::of(shell.command("/bin/sh", &["-c", line]).spawn().unwrap()).await;
    assert_eq!(run("echo one two | sh count.sh && cat effects").await.exits(0).json()["result"], 2);
    run("echo | sh count.sh").await.exits(65);
}
