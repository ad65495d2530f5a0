//! The demo's sagas: an order that waits for its payment, a trial that never quite ends, and a parcel whose timeout fails.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{TRIAL, is_replay};
use crate::{Command, Context, Envelope, HandlerError, HandlerResult, Instance, Saga, SagaOptions, Worker};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

pub(super) fn add_handlers(worker: Worker) -> Worker {
    worker
        .handle_saga(order_placed, SagaOptions::starts("/order"))
        .handle_saga(order_paid, SagaOptions::key("/order"))
        .handle_saga(remind, SagaOptions::timeout())
        .handle_saga(cancel_order, SagaOptions::timeout())
        .handle_saga(close_order, SagaOptions::timeout())
        .handle_saga(start_trial, SagaOptions::starts("/email"))
        .handle_saga(extend_trial, SagaOptions::timeout())
        .handle_saga(parcel_sent, SagaOptions::starts("/parcel"))
        .handle_saga(check_delivery, SagaOptions::timeout())
        .handle_saga(close_delivery, SagaOptions::timeout())
}

#[derive(Default, Serialize, Deserialize)]
struct Order {
    number: u64,
    item: String,
    stage: Stage,
}

impl Saga for Order {
    const TYPE: &str = "Demo.Order";
}

#[derive(Default, Serialize, Deserialize)]
enum Stage {
    #[default]
    Placed,
    Reminded,
    Paid,
    Canceled,
}

#[derive(Serialize, Deserialize)]
pub(super) struct OrderPlaced {
    pub order: String,
    pub number: u64,
    pub item: String,
}

impl Command for OrderPlaced {
    const TYPE: &str = "Demo.OrderPlaced";
}

async fn order_placed(placed: OrderPlaced, order: &mut Instance<Order>, _: Context) -> HandlerResult {
    (order.number, order.item) = (placed.number, placed.item);
    // The times differ from order to order, so that the chart of what falls due has a shape.
    let (seconds, hours) = (30 + placed.number % 240 * 37 % 240, 1 + placed.number % 72 * 7 % 72);
    order.set_timeout("reminder", Duration::from_secs(seconds), &PaymentReminder {})?;
    order.set_timeout("deadline", HOUR * hours as u32, &PaymentDeadline {})
}

#[derive(Serialize, Deserialize)]
struct PaymentReminder {}

impl Command for PaymentReminder {
    const TYPE: &str = "Demo.PaymentReminder";
}

/// Most customers pay when they are reminded. The others get ten more minutes.
async fn remind(_: PaymentReminder, order: &mut Instance<Order>, context: Context) -> HandlerResult {
    order.stage = Stage::Reminded;
    if order.number.is_multiple_of(3) {
        return order.set_timeout("deadline", 10 * MINUTE, &PaymentDeadline {});
    }
    let paid = Envelope::from(&OrderPaid { order: order.key() }).id(format!("{}-paid", order.key()));
    context.schedule(Duration::from_secs(5), paid)
}

#[derive(Serialize, Deserialize)]
struct OrderPaid {
    order: String,
}

impl Command for OrderPaid {
    const TYPE: &str = "Demo.OrderPaid";
}

async fn order_paid(_: OrderPaid, order: &mut Instance<Order>, _: Context) -> HandlerResult {
    order.stage = Stage::Paid;
    order.cancel_timeout("reminder");
    order.cancel_timeout("deadline");
    order.set_timeout("returns", 5 * MINUTE, &ReturnsClose {})
}

#[derive(Serialize, Deserialize)]
struct PaymentDeadline {}

impl Command for PaymentDeadline {
    const TYPE: &str = "Demo.PaymentDeadline";
}

async fn cancel_order(_: PaymentDeadline, order: &mut Instance<Order>, _: Context) -> HandlerResult {
    order.stage = Stage::Canceled;
    order.complete();
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct ReturnsClose {}

impl Command for ReturnsClose {
    const TYPE: &str = "Demo.ReturnsClose";
}

async fn close_order(_: ReturnsClose, order: &mut Instance<Order>, _: Context) -> HandlerResult {
    order.complete();
    Ok(())
}

#[derive(Default, Serialize, Deserialize)]
struct Trial {
    extensions: u64,
}

impl Saga for Trial {
    const TYPE: &str = TRIAL;
}

#[derive(Serialize, Deserialize)]
pub(super) struct StartTrial {
    pub email: String,
}

impl Command for StartTrial {
    const TYPE: &str = "Demo.StartTrial";
}

/// The shop sends it at every start, which brings back a timeout that an operator has canceled.
async fn start_trial(_: StartTrial, trial: &mut Instance<Trial>, _: Context) -> HandlerResult {
    if trial.has_timeout("end") {
        return Ok(());
    }
    trial.set_timeout("end", 14 * DAY, &TrialEnds { extend_by_days: 14 })
}

#[derive(Serialize, Deserialize)]
struct TrialEnds {
    extend_by_days: u16,
}

impl Command for TrialEnds {
    const TYPE: &str = "Demo.TrialEnds";
}

async fn extend_trial(ends: TrialEnds, trial: &mut Instance<Trial>, _: Context) -> HandlerResult {
    let (email, days) = (trial.key(), ends.extend_by_days.max(1));
    tracing::info!(event = "demo.fired", "the timeout has fired: the trial of {email:?} is extended by {days} days");
    trial.extensions += 1;
    trial.set_timeout("end", DAY * days.into(), &ends)
}

#[derive(Default, Serialize, Deserialize)]
struct Delivery {
    arrived: bool,
}

impl Saga for Delivery {
    const TYPE: &str = "Demo.Delivery";
}

#[derive(Serialize, Deserialize)]
pub(super) struct ParcelSent {
    pub parcel: String,
}

impl Command for ParcelSent {
    const TYPE: &str = "Demo.ParcelSent";
}

/// The first timeout fails and holds the saga, so the second one waits behind it and becomes overdue.
async fn parcel_sent(_: ParcelSent, delivery: &mut Instance<Delivery>, _: Context) -> HandlerResult {
    if !delivery.is_new() {
        return Ok(());
    }
    delivery.set_timeout("check", Duration::ZERO, &CheckDelivery {})?;
    delivery.set_timeout("close", Duration::from_secs(1), &CloseDelivery {})
}

#[derive(Serialize, Deserialize)]
struct CheckDelivery {}

impl Command for CheckDelivery {
    const TYPE: &str = "Demo.CheckDelivery";
}

async fn check_delivery(_: CheckDelivery, delivery: &mut Instance<Delivery>, context: Context) -> HandlerResult {
    if !is_replay(&context) {
        return Err(HandlerError::give_up(format!("the carrier does not know {} yet", delivery.key())));
    }
    delivery.arrived = true;
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct CloseDelivery {}

impl Command for CloseDelivery {
    const TYPE: &str = "Demo.CloseDelivery";
}

async fn close_delivery(_: CloseDelivery, delivery: &mut Instance<Delivery>, _: Context) -> HandlerResult {
    delivery.complete();
    Ok(())
}
