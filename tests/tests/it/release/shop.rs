//! The application whose database is dumped. Dumps hold its commands and events, so only add to it.

use std::time::Duration;

use ackwell::{Aggregate, Command, Context, Envelope, HandlerOptions, HandlerResult, Limit, Schedule, Worker};
use ackwell_messages::{HeaderValue, Message, names, time};
use serde::{Deserialize, Serialize};

pub const COMMANDS: &str = "ackwell.commands";
pub const REPORTS: &str = "Particular.ServiceControl";

/// A due time that no test will live to see.
pub const FAR_AHEAD: &str = "2999-01-01T00:00:00Z";

/// The tenant of the commands that are under limits.
pub const TENANT: &str = "Zoë's: shop";

/// NUL, what is not UTF-8, what looks like an escape, and what SQL and JSON quote.
pub const ODD_BYTES: &[u8] = b"\0\xFF\xC3\xA9\\x80'\"\r\n\xF0\x9F\x90\x87";

/// JSON that neither a float nor `jsonb` keeps.
pub const ODD_JSON: &str = r#"{"n":10000000000000000001,"p":1.10,"z":"\u0000é'\\"}"#;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Account {
    cents: i64,
}

#[derive(Serialize, Deserialize)]
enum AccountEvent {
    Credited { cents: i64 },
}

impl Aggregate for Account {
    const KIND: &str = "account";
    const PUBLISH: bool = true;
    type Event = AccountEvent;

    fn apply(&mut self, AccountEvent::Credited { cents }: AccountEvent) {
        self.cents += cents;
    }
}

/// Credits an account, and returns its balance.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Wish {
    account: String,
    cents: i64,
    /// Until the worker is repaired.
    fails: bool,
    hangs: bool,
    /// Uses a transaction of its own, at repeatable read.
    isolated: bool,
    /// Sends a command, and a message that is due far ahead.
    sends: bool,
}

#[derive(Deserialize)]
struct Credit<const KIND: usize>(Wish);

impl<const KIND: usize> Command for Credit<KIND> {
    const TYPE: &str = ["Credit", "Heavy", "Paused", "Later", "Limited"][KIND];
}

struct Repaired(bool);

async fn credit<const KIND: usize>(Credit(command): Credit<KIND>, context: Context) -> HandlerResult<i64> {
    let is_broken = !context.state::<Repaired>()?.0;
    if is_broken && command.fails {
        return Err(String::from_utf8_lossy(ODD_BYTES).into_owned().into());
    }
    if is_broken && command.hangs {
        context.progress("halfway");
        std::future::pending::<()>().await;
    }
    if command.isolated {
        let mut transaction = context.transaction().await?;
        sqlx::query("set transaction isolation level repeatable read").execute(&mut *transaction).await?;
    }
    if command.sends {
        context.send(Envelope::json("Credit", &serde_json::json!({"account": "child"})).id("child"))?;
        let letter = Envelope::bytes("Letter", "application/octet-stream", ODD_BYTES).header("odd", ODD_BYTES);
        context.send(letter.id("letter").queue("mail").at(time::parse(FAR_AHEAD)?))?;
    }
    let mut account = context.load::<Account>(&command.account).await?;
    account.emit(AccountEvent::Credited { cents: command.cents })?;
    Ok(account.cents)
}

/// The repaired worker also has a handler for `Later`.
pub fn worker(is_repaired: bool) -> Worker {
    let in_order = || HandlerOptions::new().aggregate_of::<Account>("/account");
    let worker = super::over_time::add_to(Worker::new()).aggregate::<Account>().state(Repaired(is_repaired));
    let worker = worker.handle_with(credit::<0>, in_order().hold_after_failure());
    let worker = worker.handle_with(credit::<1>, in_order().heavy()).handle_with(credit::<2>, in_order());
    // No command waits for the rate, and its bucket outlasts the making of a dump.
    let worker = worker.limit(Limit::new("daily").rate(24, Duration::from_secs(24 * 3600)).burst(24));
    let worker = worker.limit(Limit::new("each-tenant").concurrency(2).per_tenant());
    let worker = worker.handle_with(credit::<4>, in_order().limit("daily").limit("each-tenant"));
    let interest = Envelope::json("Credit", &serde_json::json!({"account": "interest", "cents": 1}));
    let worker = worker.schedule(Schedule::new("leap-day", "30 2 29 2 *", interest).timezone("Europe/Berlin"));
    if is_repaired { worker.handle_with(credit::<3>, in_order()) } else { worker }
}

/// A heavy command that waits in a worker's pool for the only permit.
pub fn pooled_command() -> Message {
    Message::json("pooled", "Heavy", r#"{"account":"8","cents":1}"#)
}

/// A message with odd bytes in its body and in a header, and with headers that are not text.
pub fn odd_message(id: &str) -> Message {
    let mut message = Message::json(id, "Shop.Order", ODD_BYTES);
    message.headers.set("odd", ODD_BYTES);
    for (name, kind, content) in [("flag", b't', &[1][..]), ("count", b'I', &[0, 0, 1, 0]), ("none", b'V', &[])] {
        message.headers.set_value(name.as_bytes(), HeaderValue::new(kind, content).unwrap());
    }
    message.headers.set(names::TIME_SENT, "2026-03-01 10:00:00:000000 Z");
    message
}

/// Too large to be kept in a timeout's own row.
pub fn large_payload() -> Vec<u8> {
    (0..=255).chain([b'x'; 600]).collect()
}
