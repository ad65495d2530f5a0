use ackwell_messages::{HeaderValue, MAX_PROPERTIES_BYTES};
use lapin::{ExchangeKind, options::ExchangeDeclareOptions, types::AMQPValue};

use super::*;

#[tokio::test]
async fn returns_go_to_the_right_messages_among_many_in_flight() {
    let broker = broker().await;
    let (queue, missing) = (new_queue(&broker, QueueKind::Unlimited).await, unique_name());
    let is_lost = |number: usize| number % 7 == 3;
    let messages: Vec<_> = (0..1500).map(|n| numbered(if is_lost(n) { &missing } else { &queue }, n)).collect();

    let results = publish(&mut broker.publisher(), &messages).await;

    let returned = Published::Returned(format!("there is no queue `{missing}` (NO_ROUTE)"));
    let expected = (0..1500).map(|n| if is_lost(n) { returned.clone() } else { Published::Confirmed });
    assert_eq!(results, Vec::from_iter(expected));
    let arrived = Vec::from_iter((0..1500).filter(|n| !is_lost(*n)));
    assert_eq!(numbers(&take(&mut broker.subscribe(&queue, 2000).await.unwrap(), arrived.len()).await), arrived);
}

#[tokio::test]
async fn a_return_that_the_broker_has_changed_still_finds_its_message() {
    let broker = broker().await;
    let (queue, missing) = (new_queue(&broker, QueueKind::Unlimited).await, unique_name());
    let copied_to = |blind_copy: &str| {
        let mut outgoing = numbered(&missing, 0);
        let list = [b"S", &(blind_copy.len() as u32).to_be_bytes()[..], blind_copy.as_bytes()].concat();
        outgoing.message.headers.set_value(b"BCC", HeaderValue::new(b'A', &list).unwrap());
        outgoing
    };

    let results = publish(&mut broker.publisher(), &[copied_to(&queue), copied_to(&missing), copied_to(&queue)]).await;

    assert!(matches!(results[..], [Published::Confirmed, Published::Returned(_), Published::Confirmed]), "{results:?}");
}

#[tokio::test]
async fn a_full_queue_nacks_and_an_event_without_listeners_is_confirmed() {
    let broker = broker().await;
    let mut arguments = FieldTable::default();
    arguments.insert("x-max-length".into(), AMQPValue::LongInt(1));
    arguments.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
    let queue = new_classic_queue(&broker, arguments).await;
    let event = Outgoing { route: Route::event("amq.topic", unique_name()), message: Message::default() };

    let results = publish(&mut broker.publisher(), &[numbered(&queue, 0), numbered(&queue, 1), event]).await;

    assert_eq!(results, [Published::Confirmed, Published::Nacked, Published::Confirmed]);
}

#[tokio::test]
async fn a_message_that_can_never_go_is_refused_and_harms_no_other() {
    let broker = broker().await;
    let (queue, internal) = (new_queue(&broker, QueueKind::Unlimited).await, unique_name());
    let link = broker.connect("setup").await.unwrap();
    let options = ExchangeDeclareOptions { internal: true, ..ExchangeDeclareOptions::default() };
    let channel = link.channel().await.unwrap();
    channel
        .exchange_declare(internal.as_str().into(), ExchangeKind::Fanout, options, FieldTable::default())
        .await
        .unwrap();
    let value = |kind, content| HeaderValue::new(kind, content).unwrap();
    let spoiled = |cause, spoil: &dyn Fn(&mut Outgoing)| {
        let mut outgoing = numbered(&queue, 999);
        spoil(&mut outgoing);
        (cause, outgoing)
    };
    let mut faults = vec![
        spoiled("no exchange 'missing'", &|o| o.route.exchange = "missing".into()),
        spoiled("ACCESS_REFUSED", &|o| o.route.exchange = internal.clone()),
        spoiled("routing key has 256 bytes", &|o| o.route.routing_key = "k".repeat(256)),
        spoiled("a frame holds 131052", &|o| o.message.headers.set("big", vec![b'x'; 200_000])),
        spoiled("user_id", &|o| o.message.properties.user_id = Some(b"\xFFsomeone"[..].into())),
        spoiled("expiration", &|o| o.message.properties.expiration = Some("soon".into())),
        spoiled("the header `cut`", &|o| o.message.headers.set_value(b"cut", value(b'F', b"\x05a"))),
    ];
    // RabbitMQ 3 takes 128 MiB.
    if !link.wire.peek().server_version.as_ref().unwrap().starts_with('3') {
        faults.push(spoiled("message size", &|o| o.message.body = vec![0; 17 << 20].into()));
    }
    let mut messages: Vec<_> = (0..=2 * faults.len()).map(|number| numbered(&queue, number)).collect();
    for (index, (_, outgoing)) in faults.iter().enumerate() {
        messages[2 * index + 1] = outgoing.clone();
    }

    let results = publish(&mut broker.publisher(), &messages).await;

    assert_eq!(Vec::from_iter(results.iter().step_by(2)), vec![&Published::Confirmed; faults.len() + 1]);
    for (result, (cause, _)) in results.iter().skip(1).step_by(2).zip(&faults) {
        assert!(matches!(result, Published::Refused(reason) if reason.contains(cause)), "{cause}: {result:?}");
    }
    let mut subscription = broker.subscribe(&queue, 100).await.unwrap();
    let mut first_arrivals = Vec::new();
    while first_arrivals.len() <= faults.len() {
        let number = numbers(&take(&mut subscription, 1).await)[0];
        first_arrivals.extend((!first_arrivals.contains(&number)).then_some(number));
    }
    assert_eq!(first_arrivals, Vec::from_iter((0..messages.len()).step_by(2)));
}

#[tokio::test]
async fn headers_that_fill_the_frame_go_and_come_back_with_the_brokers_additions() {
    let broker = broker().await;
    let queue = new_queue(&broker, QueueKind::Unlimited).await;
    let padded_to = |size: usize| {
        let mut outgoing = numbered(&queue, 0);
        outgoing.message.headers.set("pad", "");
        let room = size - outgoing.message.encode_properties().len();
        outgoing.message.headers.set("pad", vec![b'x'; room]);
        outgoing
    };

    let sizes = [MAX_PROPERTIES_BYTES, MAX_PROPERTIES_BYTES + 1];
    let results = publish(&mut broker.publisher(), &sizes.map(padded_to)).await;

    assert!(matches!(results[..], [Published::Confirmed, Published::Refused(_)]), "{results:?}");
    let mut subscription = broker.subscribe(&queue, 1).await.unwrap();
    take(&mut subscription, 1).await;
    subscription.close().await;
    let again = take(&mut broker.subscribe(&queue, 1).await.unwrap(), 1).await;
    assert!(again[0].message.encode_properties().len() > MAX_PROPERTIES_BYTES);
}

#[tokio::test]
async fn an_outage_blames_no_message_and_the_publisher_reconnects() {
    let proxy = Proxy::start().await;
    let queue = new_classic_queue(&broker().await, FieldTable::default()).await;
    let mut publisher = broker_at(&[&proxy.url]).publisher();
    let messages = [numbered(&queue, 0), numbered(&queue, 1)];
    assert_eq!(publish(&mut publisher, &messages).await, [Published::Confirmed, Published::Confirmed]);

    proxy.strike(Fault::Cut);

    let results = publish(&mut publisher, &messages).await;
    assert!(matches!(results[..], [Published::Unknown(_), Published::Unknown(_)]), "{results:?}");
    assert_eq!(publish(&mut publisher, &messages).await, [Published::Confirmed, Published::Confirmed]);
}

#[tokio::test]
async fn the_late_answers_to_an_abandoned_call_do_not_reach_the_next() {
    let broker = broker().await;
    let (queue, missing) = (new_classic_queue(&broker, FieldTable::default()).await, unique_name());
    let mut publisher = broker.publisher();
    assert_eq!(publish(&mut publisher, &[numbered(&queue, 0)]).await, [Published::Confirmed]);

    assert_eq!(futures_util::FutureExt::now_or_never(publish(&mut publisher, &[numbered(&queue, 1)])), None);

    let results = publish(&mut publisher, &[numbered(&missing, 2), numbered(&queue, 3)]).await;
    assert!(matches!(results[..], [Published::Returned(_), Published::Confirmed]), "{results:?}");
}

#[tokio::test]
async fn a_resource_alarm_is_named_until_it_ends() {
    let proxy = Proxy::start().await;
    let queue = new_classic_queue(&broker().await, FieldTable::default()).await;
    let mut publisher = broker_at(&[&proxy.url]).publisher();
    let messages = [numbered(&queue, 0)];
    assert_eq!(publish(&mut publisher, &messages).await, [Published::Confirmed]);
    // A real alarm would block every other test.
    let announce = |method: u32, arguments: &[u8]| {
        let mut frame = Vec::new();
        frames::put_frame(&mut frame, frames::METHOD, 0, &[&method.to_be_bytes(), arguments]);
        proxy.strike(Fault::Say(frame));
    };

    announce(frames::method::BLOCKED, b"\x0Dlow on memory");
    let results = publish(&mut publisher, &messages).await;
    assert!(matches!(&results[0], Published::Unknown(error) if error.to_string().contains("alarm (low on memory)")));

    announce(frames::method::UNBLOCKED, b"");
    eventually(async || publish(&mut publisher, &messages).await == [Published::Confirmed]).await;
}

#[tokio::test]
async fn one_crash_in_the_broker_is_not_blamed_on_the_message_in_flight() {
    let proxy = Proxy::start().await;
    let queue = new_classic_queue(&broker().await, FieldTable::default()).await;
    let mut publisher = broker_at(&[&proxy.url]).publisher();
    let messages = [numbered(&queue, 0)];
    assert_eq!(publish(&mut publisher, &messages).await, [Published::Confirmed]);

    let (mut close, id) = (Vec::new(), frames::method::CONNECTION_CLOSE.to_be_bytes());
    frames::put_frame(&mut close, frames::METHOD, 0, &[&id, &541u16.to_be_bytes(), b"\x05crash\0\0\0\0"]);
    proxy.strike(Fault::Say(close));

    assert_eq!(publish(&mut publisher, &messages).await, [Published::Confirmed]);
}
