use super::*;

#[tokio::test]
async fn a_declared_queue_exists_and_its_exchange_leads_to_it() {
    let (broker, name) = (broker().await, unique_name());
    let topology = broker.topology().await.unwrap();
    assert_eq!(topology.queue(&name).await, Ok(None));

    topology.declare_queue(&name, QueueKind::Ordered).await.unwrap();
    topology.declare_queue(&name, QueueKind::Ordered).await.unwrap();
    let route = Route { exchange: name.clone(), routing_key: "anything".into(), mandatory: true };
    let outgoing = Outgoing { route, message: Message::default() };
    assert_eq!(publish(&mut broker.publisher(), &[outgoing]).await, [Published::Confirmed]);

    eventually(async || {
        topology.queue(&name).await.unwrap() == Some(crate::topology::QueueState { messages: 1, consumers: 0 })
    })
    .await;
    assert!(topology.server_version().unwrap().starts_with(['3', '4']));
}

#[tokio::test]
async fn a_queue_with_other_arguments_is_a_mismatch_and_the_connection_lives() {
    let broker = broker().await;
    let name = new_queue(&broker, QueueKind::Unlimited).await;
    let topology = broker.topology().await.unwrap();

    let error = topology.declare_queue(&name, QueueKind::Ordered).await.unwrap_err();

    let BrokerError::Mismatch { queue, detail } = error else { panic!("{error}") };
    assert!(queue == name && detail.contains("x-single-active-consumer"), "{detail}");
    assert!(topology.queue(&name).await.unwrap().is_some());
}

#[tokio::test]
async fn an_exchange_of_another_type_is_left_alone() {
    let (broker, name) = (broker().await, unique_name());
    let topology = broker.topology().await.unwrap();
    topology.declare_topic(&name).await.unwrap();

    topology.declare_queue(&name, QueueKind::Plain).await.unwrap();

    let route = Route { exchange: name, routing_key: String::new(), mandatory: true };
    let results = publish(&mut broker.publisher(), &[Outgoing { route, message: Message::default() }]).await;
    assert!(matches!(results[..], [Published::Returned(_)]), "{results:?}");
}

#[tokio::test]
async fn a_name_that_amqp_cannot_carry_is_refused() {
    let topology = broker().await.topology().await.unwrap();
    for name in ["", "a\0b", &"x".repeat(256)] {
        assert!(matches!(topology.declare_queue(name, QueueKind::Plain).await, Err(BrokerError::Invalid(_))));
    }
}
