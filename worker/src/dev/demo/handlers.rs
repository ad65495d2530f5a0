//! The handlers of the demo's plain commands. Some orders fail on purpose, each for one of four causes. A replay fixes two of those, and the
//! others need an edit. A declined card is no failure: its command is rejected.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{GREET, TENANT_LIMIT, is_replay, sagas::OrderPlaced};
use crate::{Command, Context, Envelope, HandlerError, HandlerOptions, HandlerResult, Limit, Worker};

pub(super) fn add_handlers(worker: Worker) -> Worker {
    // Three attempts, so that there are failures to look at within seconds.
    let hasty = || HandlerOptions::new().max_attempts(3);
    (worker.handle(greet).handle(place_order).handle(send_receipt).handle(ask_for_review))
        .handle_with(charge_card, hasty().retry_delay(Duration::from_millis(400)))
        .handle_with(render_invoice, hasty().heavy())
        .limit(Limit::new("marketplace").rate(3, Duration::from_secs(1)))
        .limit(Limit::new(TENANT_LIMIT).concurrency(2).per_tenant())
        .handle_with(sync_listing, HandlerOptions::new().limit("marketplace").limit(TENANT_LIMIT).tenant("/seller"))
}

#[derive(Deserialize)]
struct Greet {
    name: String,
}

impl Command for Greet {
    const TYPE: &str = GREET;
}

async fn greet(Greet { name }: Greet, _: Context) -> HandlerResult<Value> {
    Ok(json!({ "greeting": format!("Hello, {name}!") }))
}

#[derive(Serialize, Deserialize)]
pub(super) struct PlaceOrder {
    pub order: u64,
    pub item: String,
    pub email: String,
}

impl Command for PlaceOrder {
    const TYPE: &str = "Demo.PlaceOrder";
}

async fn place_order(PlaceOrder { order, item, email }: PlaceOrder, context: Context) -> HandlerResult<Value> {
    sleep(Duration::from_millis(fastrand::u64(20..120))).await;
    context.send(Envelope::from(&SendReceipt { order, email: email.clone() }).id(format!("order-{order}-receipt")))?;
    let placed = OrderPlaced { order: format!("order-{order}"), number: order, item: item.clone() };
    context.send(Envelope::from(&placed).id(format!("order-{order}-placed")))?;
    if order.is_multiple_of(4) {
        let review = Envelope::from(&AskForReview { email }).id(format!("order-{order}-review"));
        context.schedule(Duration::from_secs(120), review)?;
    }
    Ok(json!({ "reserved": item }))
}

#[derive(Serialize, Deserialize)]
pub(super) struct ChargeCard {
    pub order: u64,
    pub cents: u64,
}

impl Command for ChargeCard {
    const TYPE: &str = "Demo.ChargeCard";
}

async fn charge_card(ChargeCard { order, cents }: ChargeCard, context: Context) -> HandlerResult<Value> {
    sleep(Duration::from_millis(fastrand::u64(100..400))).await;
    // Every fifth order meets an outage, and some others a hiccup that the second attempt gets past.
    if (order % 5 == 2 && !is_replay(&context)) || (order % 7 == 3 && context.attempt() == 1) {
        let problem = format!("the payment gateway did not answer request {} in time", fastrand::u32(100_000..999_999));
        return Err(HandlerError::failed("Demo.GatewayTimeout", problem));
    }
    if order % 20 == 15 {
        return Err(HandlerError::reject(format!("the card for order {order} was declined")));
    }
    Ok(json!({ "charged_cents": cents }))
}

#[derive(Serialize, Deserialize)]
struct SendReceipt {
    order: u64,
    email: String,
}

impl Command for SendReceipt {
    const TYPE: &str = "Demo.SendReceipt";
}

async fn send_receipt(SendReceipt { order, email }: SendReceipt, _: Context) -> HandlerResult {
    if !email.contains('@') {
        return Err(HandlerError::give_up(format!("the address for order {order} has no @; edit it and replay")));
    }
    sleep(Duration::from_millis(fastrand::u64(50..250))).await;
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct AskForReview {
    email: String,
}

impl Command for AskForReview {
    const TYPE: &str = "Demo.AskForReview";
}

async fn ask_for_review(AskForReview { email }: AskForReview, _: Context) -> HandlerResult<Value> {
    Ok(json!({ "asked": email }))
}

#[derive(Serialize, Deserialize)]
pub(super) struct RenderInvoice {
    pub order: u64,
    pub pages: u64,
}

impl Command for RenderInvoice {
    const TYPE: &str = "Demo.RenderInvoice";
}

async fn render_invoice(RenderInvoice { order, pages }: RenderInvoice, context: Context) -> HandlerResult<Value> {
    if order % 8 == 6 && !is_replay(&context) {
        return Err(HandlerError::failed("Demo.StorageFull", format!("no room for invoices/{order}.pdf")));
    }
    for page in 1..=pages {
        context.progress(json!({ "page": page, "of": pages }));
        sleep(Duration::from_millis(600)).await;
    }
    Ok(json!({ "file": format!("invoices/{order}.pdf") }))
}

#[derive(Serialize, Deserialize)]
pub(super) struct SyncListing {
    pub seller: String,
}

impl Command for SyncListing {
    const TYPE: &str = "Demo.SyncListing";
}

async fn sync_listing(_: SyncListing, _: Context) -> HandlerResult {
    sleep(Duration::from_millis(fastrand::u64(900..1300))).await;
    Ok(())
}
