//! The broker's byte stream: how it is split changes nothing, lapin gets only what it can read, and a message that
//! is published as it was delivered is delivered as it was.

#![no_main]
#![allow(dead_code)]

#[path = "../../../../worker/amqp/src/frames.rs"]
mod frames;
#[path = "../../../../worker/amqp/src/inbound.rs"]
mod inbound;
#[path = "../../../../worker/amqp/src/inbox.rs"]
mod inbox;

use ackwell_messages::{Message, Outgoing, Route};
use bytes::BytesMut;
use frames::{Frame, Violation, method};
use inbound::{Event, Inbound};

const FRAME_MAX: usize = 512;

#[derive(Debug, Default, PartialEq)]
struct Read {
    events: Vec<Event>,
    for_lapin: Vec<u8>,
    violation: Option<Violation>,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&piece, stream)) = input.split_last() else { return };
    let whole = read(stream, usize::MAX);
    assert_eq!(read(stream, usize::from(piece) + 1), whole);

    let mut for_lapin = BytesMut::from(&whole.for_lapin[..]);
    while let Some(frame) = Frame::take(&mut for_lapin).unwrap() {
        assert_eq!(frame.kind(), frames::METHOD);
        assert!(![method::DELIVER, method::RETURN, method::ACK, method::NACK].iter().any(|id| frame.is_method(*id)));
        if frame.is_method(method::CHANNEL_CLOSE) || frame.is_method(method::CONNECTION_CLOSE) {
            assert!(frame.payload()[7..][..usize::from(frame.payload()[6])].is_ascii());
        }
    }
    assert!(for_lapin.is_empty());

    for event in whole.events {
        if let Event::Delivered { delivery, .. } = event {
            round_trip(delivery.message);
        }
    }
    if let Ok(message) = Message::decode(stream.to_vec().into(), stream.to_vec().into()) {
        round_trip(message);
    }
});

fn read(stream: &[u8], piece: usize) -> Read {
    let (mut inbound, mut buffer, mut read) = (Inbound::default(), BytesMut::new(), Read::default());
    let result = stream.chunks(piece).try_for_each(|piece| {
        buffer.extend_from_slice(piece);
        while let Some(frame) = Frame::take(&mut buffer)? {
            read.events.extend(inbound.read(frame, &mut read.for_lapin)?);
        }
        Ok(())
    });
    Read { violation: result.err(), ..read }
}

fn round_trip(message: Message) {
    let outgoing = Outgoing { route: Route::queue("q"), message };
    let mut published = Vec::new();
    if frames::put_publish(&mut published, 1, FRAME_MAX, &outgoing).is_err() {
        return assert!(published.is_empty(), "a refused message left frames behind");
    }
    let mut published = BytesMut::from(&published[..]);
    assert!(Frame::take(&mut published).unwrap().unwrap().is_method(method::PUBLISH));

    let mut stream = Vec::new();
    frames::put_frame(
        &mut stream,
        frames::METHOD,
        1,
        &[&method::DELIVER.to_be_bytes(), &[0], &7u64.to_be_bytes(), &[0; 3]],
    );
    while let Some(frame) = Frame::take(&mut published).unwrap() {
        assert!(frame.as_bytes().len() <= FRAME_MAX);
        stream.extend(frame.as_bytes());
    }
    let delivery = Box::new(inbox::Delivery { tag: 7, message: outgoing.message, ..Default::default() });
    let events = vec![Event::Delivered { channel: 1, delivery }];
    assert_eq!(read(&stream, usize::MAX), Read { events, ..Read::default() });
}
