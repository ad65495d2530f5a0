//! The commands that the demo's shop sends for an order. Its number decides what goes wrong with it.

use ackwell_messages::{Message, names};
use serde::Serialize;
use serde_json::json;

use super::handlers::{ChargeCard, PlaceOrder, RenderInvoice, SyncListing};
use crate::Command;

const CUSTOMERS: [&str; 3] = ["customer", "buyer", "guest"];
const SMALL_SELLERS: [&str; 3] = ["corner-shop", "pottery", "book-nook"];
const GOODS: [(&str, u64); 4] = [("teapot", 2450), ("lamp", 5900), ("notebook", 650), ("kettle", 3499)];

pub(super) struct Step {
    pub message: Message,
    pub heavy: bool,
}

pub(super) fn steps(order: u64) -> Vec<Step> {
    let (customer, (item, cents)) = (CUSTOMERS[order as usize % 3], GOODS[order as usize % 4]);
    let email = format!("{customer}{order}{}example.com", if order % 13 == 3 { '.' } else { '@' });
    let mut charge = step(order, "charge", &ChargeCard { order, cents });
    if order % 23 == 16 {
        // A sender that writes the price as text, which the handler's type does not take.
        charge.message.body = json!({ "order": order, "cents": cents.to_string() }).to_string().into();
    }
    let mut steps = vec![step(order, "place", &PlaceOrder { order, item: item.into(), email }), charge];
    if order.is_multiple_of(2) {
        steps.push(Step { heavy: true, ..step(order, "invoice", &RenderInvoice { order, pages: 6 + order % 17 }) });
    }
    // The noisy tenant's 40 listings take most of the time until its next ones.
    steps.push(listing(order, 0, SMALL_SELLERS[order as usize % 3]));
    steps.extend((1..=40).filter(|_| order.is_multiple_of(10)).map(|number| listing(order, number, "megastore")));
    steps
}

/// It expires, so the backlog has a bound even if someone lowers a limit.
fn listing(order: u64, number: u64, seller: &str) -> Step {
    let body = json!(SyncListing { seller: seller.into() }).to_string();
    let mut message = Message::json(&format!("listing-{order}-{number}"), SyncListing::TYPE, body);
    message.headers.set(names::EXPIRES, "5m");
    Step { message, heavy: false }
}

fn step<C: Command + Serialize>(number: u64, name: &str, command: &C) -> Step {
    let order = format!("order-{number}");
    let mut message = Message::json(&format!("{order}-{name}"), C::TYPE, json!(command).to_string());
    message.headers.extend([(names::AGGREGATE, order.as_str()), (names::CORRELATION_ID, order.as_str())]);
    Step { message, heavy: false }
}
