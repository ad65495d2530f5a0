use ackwell_messages::HeaderValue;
use bytes::Bytes;
use lapin::options::QueueDeleteOptions;

use super::*;

#[tokio::test]
async fn odd_bytes_and_deep_nesting_make_the_round_trip() {
    let broker = broker().await;
    let queue = new_queue(&broker, QueueKind::Unlimited).await;
    let mut odd = numbered(&queue, 0);
    let nested = (0..200).fold(Vec::new(), |inner, _| [b"A", &(inner.len() as u32).to_be_bytes()[..], &inner].concat());
    let Message { properties, headers, body } = &mut odd.message;
    properties.correlation_id = Some(Bytes::from_static(b"\xFF\x00\xFE"));
    properties.message_id = Some(Bytes::from_static(b"\xC3"));
    properties.content_type = Some(Bytes::from_static(b"\x80"));
    headers.set_value(b"name\xFF", HeaderValue::new(b'x', b"\xFF\xFE\x00").unwrap());
    headers.set_value(b"deep", HeaderValue::new(b'A', &nested).unwrap());
    headers.set_value(b"decimal", HeaderValue::new(b'D', &[2, 0, 0, 0, 110]).unwrap());
    headers.set_value(b"void", HeaderValue::new(b'V', &[]).unwrap());
    *body = (0..300_000).map(|index| index as u8).collect();
    let sent = [odd, Outgoing { route: Route::queue(&queue), message: Message::default() }, numbered(&queue, 2)];

    assert_eq!(publish(&mut broker.publisher(), &sent).await, vec![Published::Confirmed; 3]);

    let deliveries = take(&mut broker.subscribe(&queue, 10).await.unwrap(), 3).await;
    for (Delivery { mut message, .. }, outgoing) in deliveries.into_iter().zip(sent) {
        // RabbitMQ 3 adds it to first deliveries too.
        message.headers.retain(|name| name != b"x-delivery-count");
        assert!(flight::same_content(&message, &outgoing.message), "{:?} {:?}", message.properties, message.headers);
    }
}

#[tokio::test]
async fn a_routing_key_that_is_not_utf8_does_not_block_the_queue() {
    let broker = broker().await;
    let queue = new_queue(&broker, QueueKind::Unlimited).await;
    let mut link = broker.connect("raw").await.unwrap();
    let channel = link.open_lane().await.unwrap();
    let mut bytes = Vec::new();
    let outgoing = Outgoing { route: Route::event(&queue, "~~"), ..numbered(&queue, 5) };
    frames::put_publish(&mut bytes, channel.id(), 4096, &outgoing).unwrap();
    let key = bytes.windows(2).position(|pair| pair == b"~~").unwrap();
    bytes[key] = 0xFF;

    link.wire.update(|state| state.outbound.extend(bytes));

    assert_eq!(numbers(&take(&mut broker.subscribe(&queue, 1).await.unwrap(), 1).await), [5]);
}

#[tokio::test]
async fn the_next_active_consumer_gets_the_rest_in_order_after_a_close_or_a_drop() {
    let broker = broker().await;
    for ending in ["close", "drop", "abandoned close"] {
        let queue = new_queue(&broker, QueueKind::Ordered).await;
        fill(&broker, &queue, 60).await;
        let mut first = broker.subscribe(&queue, 20).await.unwrap();
        let held = take(&mut first, 20).await;
        let mut second = broker.subscribe(&queue, 100).await.unwrap();
        let settler = first.handle();

        match ending {
            "close" => first.close().await,
            "drop" => drop(first),
            _ => drop(futures_util::FutureExt::now_or_never(first.close())),
        }

        assert_eq!(numbers(&take(&mut second, 60).await), Vec::from_iter(0..60), "{ending}");
        assert!(settler.ack_through(held[0].tag).await.is_err());
    }
}

#[tokio::test]
async fn acknowledging_twice_or_ahead_does_not_cost_the_channel() {
    let broker = broker().await;
    let queue = new_queue(&broker, QueueKind::Ordered).await;
    fill(&broker, &queue, 5).await;
    let mut subscription = broker.subscribe(&queue, 2).await.unwrap();
    let settler = subscription.handle();
    let held = take(&mut subscription, 2).await;

    for tag in [0, held[1].tag, held[1].tag, held[0].tag] {
        settler.ack_through(tag).await.unwrap();
    }
    assert!(matches!(settler.ack_through(99).await, Err(BrokerError::Invalid(_))));

    let held = take(&mut subscription, 2).await;
    settler.ack_through(held[0].tag).await.unwrap();
    subscription.close().await;
    assert_eq!(numbers(&take(&mut broker.subscribe(&queue, 9).await.unwrap(), 2).await), [3, 4]);
}

#[tokio::test]
async fn nacking_the_rest_returns_what_was_handed_out_and_what_was_buffered() {
    let broker = broker().await;
    let queue = new_queue(&broker, QueueKind::Unlimited).await;
    fill(&broker, &queue, 10).await;
    let mut subscription = broker.subscribe(&queue, 50).await.unwrap();
    let held = take(&mut subscription, 5).await;
    subscription.handle().ack_through(held[2].tag).await.unwrap();
    eventually(async || subscription.wire().peek().messages.inbox.unsettled_count() == 7).await;

    assert_eq!(subscription.nack_rest_and_close().await, 7);

    let mut rest = numbers(&take(&mut broker.subscribe(&queue, 50).await.unwrap(), 7).await);
    rest.sort_unstable();
    assert_eq!(rest, Vec::from_iter(3..10));
}

#[tokio::test]
async fn a_deleted_queue_ends_the_subscription_and_what_it_had_buffered() {
    let broker = broker().await;
    let queue = new_queue(&broker, QueueKind::Unlimited).await;
    fill(&broker, &queue, 3).await;
    let mut subscription = broker.subscribe(&queue, 10).await.unwrap();
    take(&mut subscription, 1).await;

    let link = broker.connect("setup").await.unwrap();
    link.channel().await.unwrap().queue_delete(queue.as_str().into(), QueueDeleteOptions::default()).await.unwrap();

    eventually(async || !subscription.handle().is_alive()).await;
    assert!(matches!(subscription.next_batch(10, usize::MAX).await, Err(BrokerError::Canceled { .. })));
    assert!(matches!(broker.subscribe(&queue, 1).await, Err(BrokerError::ChannelClosed { code: 404, .. })));
}

#[tokio::test]
async fn reading_pauses_at_the_byte_budget_and_the_connection_outlives_the_pause() {
    let broker = broker().await;
    let queue = new_classic_queue(&broker, FieldTable::default()).await;
    let body = Bytes::from(vec![7; 10 << 20]);
    let mut messages: Vec<_> = (0..9).map(|number| numbered(&queue, number)).collect();
    messages.iter_mut().for_each(|outgoing| outgoing.message.body = body.clone());
    assert_eq!(publish(&mut broker.publisher(), &messages).await, vec![Published::Confirmed; 9]);
    let mut subscription = broker_at(&[&format!("{}?heartbeat=2", url().await)]).subscribe(&queue, 100).await.unwrap();

    let held = take(&mut subscription, 4).await;
    // For longer than either side puts up with silence.
    assert!(tokio::time::timeout(Duration::from_secs(7), subscription.next_batch(1, 1)).await.is_err());
    subscription.handle().ack_through(held[3].tag).await.unwrap();
    assert_eq!(numbers(&take(&mut subscription, 4).await), [4, 5, 6, 7]);

    // It is paused again, with the broker's reply to a close behind the last message.
    subscription.close().await;
    let rest = take(&mut broker.subscribe(&queue, 1).await.unwrap(), 1).await;
    assert_eq!(numbers(&rest), [4]);
    assert!(rest[0].message.body == body);
}
