//! The commands that the demo's shop sends. An order's number decides what goes wrong with it.

use ackwell_messages::{Message, names};
use serde::Serialize;
use serde_json::json;

use super::{
    TRIAL_KEY,
    catalog::PrintCatalog,
    handlers::{ChargeCard, PlaceOrder, RenderInvoice, SyncListing},
    sagas::{ParcelSent, StartTrial},
};
use crate::Command;

const CUSTOMERS: [&str; 3] = ["customer", "buyer", "guest"];
const SMALL_SELLERS: [&str; 3] = ["corner-shop", "pottery", "book-nook"];
const GOODS: [(&str, u64); 4] = [("teapot", 2450), ("lamp", 5900), ("notebook", 650), ("kettle", 3499)];

pub(super) struct Step {
    pub message: Message,
    pub heavy: bool,
}

/// What is sent once a run, before this order.
pub(super) fn opening(order: u64) -> Vec<Step> {
    let parcel = format!("parcel-{order}");
    vec![
        plain(&format!("trial-{order}"), &StartTrial { email: TRIAL_KEY.into() }),
        plain(&format!("{parcel}-sent"), &ParcelSent { parcel }),
    ]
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
    if order.is_multiple_of(10) {
        let (catalog, bad_page) = (format!("catalog-{order}"), order.is_multiple_of(30).then_some(13));
        steps.push(plain(&format!("{catalog}-print"), &PrintCatalog { catalog, bad_page }));
    }
    // The noisy tenant's 40 listings take most of the time until its next ones.
    steps.push(listing(order, 0, SMALL_SELLERS[order as usize % 3]));
    steps.extend((1..=40).filter(|_| order.is_multiple_of(10)).map(|number| listing(order, number, "megastore")));
    steps
}

/// It expires, so the backlog has a bound even if someone lowers a limit.
fn listing(order: u64, number: u64, seller: &str) -> Step {
    let mut step = plain(&format!("listing-{order}-{number}"), &SyncListing { seller: seller.into() });
    step.message.headers.set(names::EXPIRES, "5m");
    step
}

fn step<C: Command + Serialize>(number: u64, name: &str, command: &C) -> Step {
    let order = format!("order-{number}");
    let mut step = plain(&format!("{order}-{name}"), command);
    step.message.headers.extend([(names::AGGREGATE, order.as_str()), (names::CORRELATION_ID, order.as_str())]);
    step
}

fn plain<C: Command + Serialize>(id: &str, command: &C) -> Step {
    Step { message: Message::json(id, C::TYPE, json!(command).to_string()), heavy: false }
}
