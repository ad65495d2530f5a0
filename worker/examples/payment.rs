// A saga that cancels an order unless it is paid in 15 minutes. The console shows its timeout, and can move it.
//
//     cargo run --example payment dev
//     cargo run --example payment send Order.Placed '{"order": 7}'
//     cargo run --example payment send Order.Paid '{"order": 7}' --wait

use std::{process::ExitCode, time::Duration};

use ackwell::{Command, Context, HandlerResult, Instance, Saga, SagaOptions, Worker};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
struct Order {
    canceled: bool,
}

impl Saga for Order {
    const TYPE: &str = "Order";
}

#[derive(Deserialize)]
struct Placed {}

impl Command for Placed {
    const TYPE: &str = "Order.Placed";
}

#[derive(Deserialize)]
struct Paid {}

impl Command for Paid {
    const TYPE: &str = "Order.Paid";
}

#[derive(Serialize, Deserialize)]
struct PaymentDue {}

impl Command for PaymentDue {
    const TYPE: &str = "Order.PaymentDue";
}

async fn placed(_: Placed, order: &mut Instance<Order>, _: Context) -> HandlerResult {
    order.set_timeout("payment", Duration::from_secs(15 * 60), &PaymentDue {})
}

/// Completing the saga drops its timeout.
async fn paid(_: Paid, order: &mut Instance<Order>, _: Context) -> HandlerResult<String> {
    order.complete();
    Ok(format!("order {} is paid", order.key()))
}

/// A shop would also tell its warehouse here, with `Context::send`.
async fn payment_due(_: PaymentDue, order: &mut Instance<Order>, _: Context) -> HandlerResult {
    order.canceled = true;
    order.complete();
    Ok(())
}

fn worker() -> Worker {
    Worker::new()
        .handle_saga(placed, SagaOptions::starts("/order"))
        .handle_saga(paid, SagaOptions::key("/order"))
        .handle_saga(payment_due, SagaOptions::timeout())
}

#[tokio::main]
async fn main() -> ExitCode {
    worker().run_cli().await
}
