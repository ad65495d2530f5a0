//! The commands that the demo's shop sends for an order. Its number decides what goes wrong with it.

use ackwell_messages::{Message, names};
use serde_json::json;

const CUSTOMERS: [&str; 5] = ["ada", "bo", "chen", "dara", "emeka"];
const GOODS: [(&str, u64); 4] = [("teapot", 2450), ("lamp", 5900), ("notebook", 650), ("kettle", 3499)];

pub(super) struct Step {
    pub message: Message,
    pub heavy: bool,
}

pub(super) fn steps(number: u64) -> Vec<Step> {
    let order = format!("order-{number}");
    let (customer, (item, cents)) = (CUSTOMERS[number as usize % 5], GOODS[number as usize % 4]);
    let email = format!("{customer}{}example.com", if number % 13 == 3 { '.' } else { '@' });
    let step = |name: &str, command_type: &str, body: serde_json::Value| {
        let mut message = Message::json(&format!("{order}-{name}"), command_type, body.to_string());
        message.headers.extend([(names::AGGREGATE, order.as_str()), (names::CORRELATION_ID, order.as_str())]);
        Step { message, heavy: false }
    };
    let mut steps = vec![
        step("place", "Demo.PlaceOrder", json!({ "order": number, "item": item, "email": email })),
        step("charge", "Demo.ChargeCard", json!({ "order": number, "cents": cents })),
    ];
    if number.is_multiple_of(3) {
        let invoice = step("invoice", "Demo.RenderInvoice", json!({ "order": number, "pages": 4 + number % 17 }));
        steps.push(Step { heavy: true, ..invoice });
    }
    steps
}
