//! `limits`, and what `send` and `commands` have for tenants, priorities, keys and expiry.

use ackwell_tests::{Stage, eventually, until};
use serde_json::json;

use super::{Fleet, Ran, Shell};

const SETTINGS: &str = "
    limits = [{ name = 'vendor', rate = '1/h' }, { name = 'each', concurrency = 1, per = 'tenant' }]
    handlers = [
        { type = 'Call', exec = ['true'], limits = ['vendor'] },
        { type = 'Hang', exec = ['sleep', '600'], limits = ['each'] },
    ]
    commands.shutdown_timeout = '1s'";

/// Waits until the output has this line, whatever the widths of its columns.
async fn with_line(fleet: &Fleet, args: &[&str], line: &str) -> Ran {
    let has_line = |ran: &Ran| ran.out.lines().any(|found| found.split_whitespace().eq(line.split(' ')));
    eventually(&format!("{args:?} to print `{line}`"), async || Some(fleet.run(args).await).filter(has_line)).await
}

async fn send(fleet: &Fleet, args: &str) -> Ran {
    fleet.run(&Vec::from_iter(["send"].into_iter().chain(args.split(' ')))).await
}

#[tokio::test]
async fn flow_options_become_headers_and_bad_ones_send_nothing() {
    let stage = Stage::new().await;
    stage.declare_queue("ackwell.commands").await;
    let shell = Shell::with_settings(&stage.settings(""));
    let run = async |options: &[&str]| shell.run(&[&["send", "A"], options].concat()).await;
    let (tenant, key) = ("t".repeat(256), "k".repeat(1025));
    for (options, cause) in [
        (&["--priority", "urgent"][..], "high, normal or low"),
        (&["--expires", "90"], "--expires"),
        (&["--tenant", ""], "--tenant"),
        (&["--tenant", &tenant], "256 bytes"),
        (&["--key", &key], "1025 bytes"),
        (&["--key", "a\x1b[2J"], "control character"),
        (&["--keep-first"], "--key"),
        (&["--max-delay", "1m"], "--key"),
        (&["--key", "k", "--max-delay", "soon"], "--max-delay"),
        (&["--tenant", "a", "-H", "Ackwell-Tenant=b"], "twice"),
        (&["-H", "ackwell-priority=9"], "high, normal or low"),
    ] {
        run(options).await.exits(2).says(cause).harms_no_terminal();
    }
    assert_eq!(stage.depth("ackwell.commands").await, 0);

    let options = "--tenant Zoë --priority HIGH --expires 10m --key k --keep-first --max-delay 2s";
    run(&Vec::from_iter(options.split(' '))).await.exits(0);
    let headers = stage.receive("ackwell.commands").await.headers;
    let names = ["tenant", "priority", "expires", "key", "keep-first", "max-delay"];
    let values = names.map(|name| headers.text(&format!("ackwell-{name}")).unwrap());
    assert_eq!(values, ["Zoë", "high", "600000ms", "k", "true", "2000ms"]);

    run(&["--expires", "2099-03-06 12:00+01:00"]).await.exits(0);
    let headers = stage.receive("ackwell.commands").await.headers;
    assert_eq!(headers.text("ackwell-expires").unwrap(), "2099-03-06T11:00:00Z");
}

#[tokio::test]
async fn a_replaced_or_expired_command_says_so_and_names_its_successor() {
    let fleet = Fleet::new(SETTINGS).await;
    let replace = async {
        with_line(&fleet, &["commands", "show", "old"], "Key k").await;
        send(&fleet, "Call --id new --key k --tenant acme --delay 1h --priority low --expires 2h").await.exits(0);
    };
    let (old, ()) = tokio::join!(send(&fleet, "Call --id old --key k --tenant acme --delay 1h --wait"), replace);
    old.exits(1).says("old was canceled: replaced by new").says("commands show new");
    send(&fleet, "Call --id late --key k --tenant acme --keep-first --wait").await.exits(1).says("replaced by new");
    send(&fleet, "Call --id stale --delay 1h --expires 100ms --wait").await.exits(1).says("canceled: expired");

    with_line(&fleet, &["commands", "show", "old"], "Canceled replaced by new").await;
    let shown = with_line(&fleet, &["commands", "show", "new"], "Priority low").await;
    shown.prints("Tenant").prints("acme").prints("Expires");
    let header = "ID TYPE STATUS ATTEMPTS RECEIVED TENANT PRIORITY KEY EXPIRES DETAIL";
    with_line(&fleet, &["commands", "list"], header).await.prints("low").prints("replaced by new").prints("expired");
    let header = "ID TYPE STATUS ATTEMPTS RECEIVED TENANT KEY DETAIL";
    with_line(&fleet, &["commands", "list", "--status", "canceled"], header).await;
}

#[tokio::test]
async fn a_limit_shows_its_backlog_and_is_changed_and_reset() {
    let fleet = Fleet::new(SETTINGS).await;
    send(&fleet, "Call --wait").await.exits(0);
    send(&fleet, "Call --id second").await.exits(0);
    with_line(&fleet, &["limits"], "vendor - 1/h - 0 1").await.prints("heavy");
    fleet.run(&["commands", "show", "second"]).await.exits(0).prints("the rate of the limit `vendor` (in ");

    fleet.run(&["limits", "set", "vendor"]).await.exits(2).says("--rate");
    fleet.run(&["limits", "set", "vendor", "--rate", "10"]).await.exits(2).says("no period");
    fleet.run(&["limits", "set", "vendor", "--concurrency", "0"]).await.exits(2).says("pause");
    for action in [&["show", "absent"][..], &["reset", "absent"], &["set", "absent", "--rate", "1/s"]] {
        fleet.run(&[&["limits"], action].concat()).await.exits(3).says("`absent`");
    }

    let set = fleet.run(&["limits", "set", "vendor", "--rate", "200/s", "--concurrency", "3"]).await.exits(0);
    set.says("concurrency 3 and rate 200/s").says("The settings have rate 1/h");
    with_line(&fleet, &["commands", "show", "second"], "Status Completed").await;
    with_line(&fleet, &["limits", "list"], "vendor 3 200/s - 0 0 by an operator, from rate 1/h").await;
    fleet.run(&["limits", "reset", "vendor"]).await.exits(0).says("rate 1/h, as in the settings");
    let listed = fleet.run(&["limits", "--json"]).await.exits(0).json();
    let vendor = listed.as_array().unwrap().iter().find(|limit| limit["name"] == "vendor").unwrap();
    assert_eq!([&vendor["rate"], &vendor["concurrency"]], [&json!("1/h"), &json!(null)]);
}

/// The new rate's next start is further ahead than a worker reserves one.
#[tokio::test]
async fn a_command_that_waits_for_a_slow_rate_starts_by_the_rate_that_an_operator_sets() {
    let fleet = Fleet::new(SETTINGS).await;
    send(&fleet, "Call --wait").await.exits(0);
    send(&fleet, "Call --id second").await.exits(0);
    fleet.run(&["limits", "set", "vendor", "--rate", "2/s"]).await.exits(0);
    with_line(&fleet, &["commands", "show", "second"], "Status Completed").await;
}

#[tokio::test]
async fn a_limit_names_its_busiest_keys_as_text() {
    let fleet = Fleet::new(SETTINGS).await;
    for (id, tenant) in [("1", "noisy"), ("2", "noisy"), ("3", "noisy"), ("4", "odd\u{202e}")] {
        fleet.run(&["send", "Hang", "--id", id, "--tenant", tenant]).await.exits(0);
    }
    with_line(&fleet, &["limits"], "each 1 - tenant 2 2").await;
    with_line(&fleet, &["limits", "show", "each"], "noisy 1 2").await.prints("odd").prints("Hang").harms_no_terminal();
    let names_key = async || fleet.run(&["commands", "show", "3"]).await.out.contains("the limit `each` for `noisy`");
    until("the command to name its limit and key", names_key).await;
}
