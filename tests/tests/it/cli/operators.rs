//! Looking inside commands, acting on many, and `erase`.

use serde_json::json;

use super::{ESCAPES, Fleet, utf16};

const SETTINGS: &str = r#"
    handlers = [
        { type = 'Echo', exec = ['true'] },
        { type = 'Break', exec = ['sh', '-c', 'printf "Trace:\n  line 7\nit broke\n" >&2; exit 1'] },
    ]
    commands.max_attempts = 1"#;

#[tokio::test]
async fn commands_are_opened_followed_moved_and_rerun() {
    let fleet = Fleet::new(SETTINGS).await;
    let messages = [
        json!({"type": "Echo", "id": "root", "body": {"note": ESCAPES}, "headers": {"note": ESCAPES}}),
        json!({"type": "Break", "id": ESCAPES, "headers": {"NServiceBus.RelatedTo": "root"}}),
        json!({"type": "Echo", "id": "soon", "delay": "1h", "tenant": "north"}),
        json!({"type": "Echo", "id": "late", "delay": "2h", "tenant": "north"}),
    ];
    for message in &messages {
        fleet.api.post("/api/commands", message).await.expect(202);
    }
    fleet.api.all_ended(2).await;
    let run = async |args: &str| fleet.run(&Vec::from_iter(["commands"].into_iter().chain(args.split(' ')))).await;

    run("show root").await.exits(0).harms_no_terminal().prints("Headers").prints("\"note\"");
    assert_eq!(run("body root").await.exits(0).json(), messages[0]["body"]);
    run(&format!("show {ESCAPES}")).await.exits(0).harms_no_terminal().prints("line 7");
    run("flow root").await.exits(0).harms_no_terminal().prints("Needs attention").prints("1 failed, 1 completed");
    run("stats Echo").await.exits(0).prints("Completed");
    assert_eq!(run("list -q NOTE --json").await.exits(0).json()[0]["id"], "root");

    run("cancel").await.exits(2).says("--all");
    run("cancel --tenant north --dry-run").await.exits(0).says("2 commands");
    run("reschedule soon --to 3h").await.exits(0);
    assert_eq!(run("list --status scheduled --json").await.json()[0]["id"], "late");
    run("run-now --tenant north --yes").await.exits(0);
    run("rerun root").await.exits(0).says("runs again as");
    assert_eq!(fleet.api.all_ended(5).await["completed"], 4);
}

#[tokio::test]
async fn erase_shows_its_plan_and_takes_the_text_from_a_file_as_it_was_saved() {
    let fleet = Fleet::new(SETTINGS).await;
    for (id, delay) in [("ended", "0s"), ("delayed", "1h")] {
        let message = json!({"type": "Echo", "id": id, "delay": delay, "body": {"to": "zoë@example.com"}});
        fleet.api.post("/api/commands", message).await.expect(202);
    }
    fleet.api.all_ended(1).await;
    fleet.run(&["erase", "zoë"]).await.exits(2).says("too short");
    fleet
        .run(&["erase", "zoë@example.com", "--dry-run"])
        .await
        .exits(0)
        .prints("only with --unfinished")
        .says("1 record");
    fleet.run(&["erase", "zoë@example.com"]).await.exits(4).says("--yes");
    fleet
        .shell
        .pipe(b"zoe@example.com\nada@example.com\n", &["erase", "-", "--yes"])
        .await
        .exits(2)
        .says("several lines");
    assert_eq!(fleet.api.get("/api/commands/ended").await.json()["erased"], false);

    let args = ["erase", "-", "--yes", "--unfinished"];
    fleet.shell.pipe(&utf16("zoë@example.com\n"), &args).await.exits(0).prints("erased 2");
    fleet.run(&["commands", "show", "delayed"]).await.exits(0).prints("Erased");
}
