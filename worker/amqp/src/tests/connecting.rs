use super::*;

/// A server that answers every connection with `reply`, and then says nothing.
async fn impostor(reply: &'static [u8]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let mut open = Vec::new();
        while let Ok((mut client, _)) = listener.accept().await {
            client.write_all(reply).await.unwrap();
            open.push(client);
        }
    });
    address
}

#[tokio::test]
async fn a_dead_url_is_passed_over_and_the_good_one_remembered() {
    let mute = format!("amqp://{}?connection_timeout=100", impostor(b"").await);
    let broker = broker_at(&[&mute, &url().await]);

    broker.topology().await.unwrap();

    assert_eq!(broker.0.last_good.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn the_error_names_each_address_and_its_cause_but_no_password() {
    let (mute, web) = (impostor(b"").await, impostor(b"HTTP/1.1 400 Bad Request\r\n\r\n").await);
    let mut wrong = url::Url::parse(&url().await).unwrap();
    wrong.set_password(Some("s3%40cret")).unwrap();
    let urls = [format!("amqp://u:s3%40cret@{mute}?connection_timeout=100"), format!("amqp://u:s3%40cret@{web}")];

    let error = broker_at(&[&urls[0], &urls[1], wrong.as_str()]).topology().await.err().unwrap();

    let text = format!("{error} {error:?}");
    for expected in [&format!("{mute}: no answer"), &format!("{web}: it does not speak AMQP"), "ACCESS_REFUSED"] {
        assert!(text.contains(expected), "{text}");
    }
    assert!(!text.contains("cret"), "{text}");
}

#[tokio::test]
async fn a_silent_link_ends_the_subscription() {
    let proxy = Proxy::start().await;
    let queue = new_classic_queue(&broker().await, FieldTable::default()).await;
    let mut subscription = broker_at(&[&format!("{}?heartbeat=2", proxy.url)]).subscribe(&queue, 1).await.unwrap();

    proxy.strike(Fault::Silence);

    let error = soon(subscription.next_batch(1, 1)).await.unwrap_err();
    assert!(error.to_string().contains("nothing was received for 4 s"), "{error}");
    assert!(!subscription.handle().is_alive());
}

#[tokio::test]
async fn nothing_of_a_connection_outlives_it_however_it_ends() {
    let proxy = Proxy::start().await;
    let broker = broker_at(&[&proxy.url]);
    let queue = new_classic_queue(&broker, FieldTable::default()).await;

    broker.subscribe(&queue, 1).await.unwrap().close().await;
    drop(broker.subscribe(&queue, 1).await.unwrap());
    let mut cut = broker.subscribe(&queue, 1).await.unwrap();
    proxy.strike(Fault::Cut);
    soon(cut.next_batch(1, 1)).await.unwrap_err();
    drop(cut);

    // lapin's thread takes its task with it. The one that stays is the proxy's listener.
    eventually(async || tokio::runtime::Handle::current().metrics().num_alive_tasks() == 1).await;
}

#[tokio::test]
async fn every_future_can_move_between_threads() {
    let broker = broker().await;
    let queue = unique_name();
    let round_trip = tokio::spawn(async move {
        broker.topology().await?.declare_queue(&queue, QueueKind::Plain).await?;
        let mut publisher = broker.publisher();
        publisher.publish_all(&[&numbered(&queue, 7)]).await;
        publisher.close().await;
        let mut subscription = broker.subscribe(&queue, 1).await?;
        let batch = subscription.next_batch(1, 1).await?;
        subscription.handle().ack_through(batch[0].tag).await?;
        Ok::<_, BrokerError>((numbers(&batch), subscription.nack_rest_and_close().await))
    });
    assert_eq!(soon(round_trip).await.unwrap(), Ok((vec![7], 0)));
}
