use ackwell_messages::HeaderValue;
use bytes::BytesMut;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;
use crate::frames::{BODY, HEADER, HEARTBEAT_FRAME, METHOD, put_frame};

/// Reads a stream that arrives in pieces of the given sizes, which repeat. Gives the events and lapin's bytes.
fn read(mut stream: &[u8], sizes: &[usize]) -> Result<(Vec<Event>, Vec<u8>), Violation> {
    let (mut inbound, mut buffer, mut events, mut for_lapin) = (Inbound::default(), BytesMut::new(), vec![], vec![]);
    for &size in sizes.iter().cycle() {
        let Some(piece) = stream.split_off(..size.min(stream.len())).filter(|piece| !piece.is_empty()) else { break };
        buffer.extend_from_slice(piece);
        while let Some(frame) = Frame::take(&mut buffer)? {
            events.extend(inbound.read(frame, &mut for_lapin)?);
        }
    }
    Ok((events, for_lapin))
}

fn frame(kind: u8, channel: u16, parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_frame(&mut bytes, kind, channel, parts);
    bytes
}

fn method(channel: u16, id: u32, arguments: &[u8]) -> Vec<u8> {
    frame(METHOD, channel, &[&id.to_be_bytes(), arguments])
}

/// The frames of a redelivery whose exchange and routing key are not UTF-8.
fn delivery(channel: u16, tag: u64, properties: &[u8], body: &[u8]) -> Vec<Vec<u8>> {
    let deliver =
        method(channel, method::DELIVER, &[b"\x01c", &tag.to_be_bytes()[..], b"\x01\x01\xFF\x01\xFE"].concat());
    let header = frame(HEADER, channel, &[&[0, 60, 0, 0], &(body.len() as u64).to_be_bytes(), properties]);
    [deliver, header].into_iter().chain(body.chunks(50).map(|chunk| frame(BODY, channel, &[chunk]))).collect()
}

fn delivered(channel: u16, tag: u64, message: &Message) -> Event {
    let delivery =
        Delivery { tag, redelivered: true, exchange: vec![0xFF], routing_key: vec![0xFE], message: message.clone() };
    Event::Delivered { channel, delivery: Box::new(delivery) }
}

fn any_message() -> impl Strategy<Value = Message> {
    let bytes = |max| vec(any::<u8>(), 0..max);
    (bytes(20), bytes(20), bytes(40), bytes(200)).prop_map(|(id, name, value, body)| {
        let mut message = Message { body: body.into(), ..Message::default() };
        message.properties.correlation_id = Some(id.into());
        message.headers.set_value(&name, HeaderValue::new(b'x', &value).unwrap());
        message
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn however_the_stream_is_split_messages_arrive_whole_and_lapin_gets_only_its_own(
        messages in vec(any_message(), 0..6),
        sizes in vec(1..300usize, 1..8),
    ) {
        let open_ok = method(2, (20 << 16) | 11, &[0; 4]);
        let (mut stream, mut events, mut for_lapin) = (vec![], vec![], vec![]);
        for (tag, message) in (1..).zip(&messages) {
            for frame in delivery(1, tag, &message.encode_properties(), &message.body) {
                stream.extend([&frame[..], &HEARTBEAT_FRAME, &open_ok].concat());
                for_lapin.extend(&open_ok);
            }
            events.push(delivered(1, tag, message));
        }
        prop_assert_eq!(read(&stream, &sizes), Ok((events, for_lapin)));
    }

    #[test]
    fn a_damaged_stream_never_panics_and_reads_the_same_in_any_pieces(
        message in any_message(),
        damage in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
        sizes in vec(1..50usize, 1..8),
    ) {
        let mut stream = [
            method(0, method::START, b"\x00\x09\x00\x00\x00\x0E\x07versionS\x00\x00\x00\x014"),
            method(0, method::TUNE, &[0, 1, 0, 2, 0, 0, 0, 60]),
            delivery(1, 1, &message.encode_properties(), &message.body).concat(),
            method(1, method::CHANNEL_CLOSE, b"\x01\x94\x02no\x00\x00\x00\x00"),
        ]
        .concat();
        for (index, byte) in damage {
            *index.get_mut(&mut stream) = byte;
        }
        prop_assert_eq!(read(&stream, &sizes), read(&stream, &[usize::MAX]));
    }
}

#[test]
fn the_content_of_two_channels_may_interleave() {
    let (one, two) = (Message::json("1", "A", "one"), Message::json("2", "B", "two"));
    let frames_of = |channel, message: &Message| delivery(channel, 9, &message.encode_properties(), &message.body);
    let stream: Vec<_> =
        frames_of(1, &one).into_iter().zip(frames_of(2, &two)).flat_map(|(a, b)| [a, b].concat()).collect();
    assert_eq!(read(&stream, &[64]).unwrap().0, [delivered(1, 9, &one), delivered(2, 9, &two)]);
}

#[test]
fn properties_that_cannot_be_read_arrive_in_a_header_beside_the_body() {
    let unknown_type = b"\x20\x00\x00\x00\x00\x03\x01a?";
    let mut expected = Message { body: "body".into(), ..Message::default() };
    expected.headers.set(RAW_PROPERTIES, unknown_type);
    assert_eq!(read(&delivery(1, 1, unknown_type, b"body").concat(), &[7]).unwrap().0, [delivered(1, 1, &expected)]);
}

#[test]
fn lapin_gets_the_reason_for_a_close_in_ascii() {
    let close = |text: &[u8]| method(1, method::CHANNEL_CLOSE, &[b"\x01\x96\x03", text, b"\x00\x3C\x00\x28"].concat());
    let event = Event::ChannelClosed { channel: 1, code: 406, text: r"a\xC3\x00".into() };
    assert_eq!(read(&close(b"a\xC3\x00"), &[1]), Ok((vec![event], close(b"a??"))));
}

#[test]
fn content_out_of_turn_or_beyond_its_size_is_a_violation() {
    let [deliver, header, body] = &delivery(1, 1, &[0, 0], b"ab")[..] else { panic!() };
    let long_body = frame(BODY, 1, &[b"abc"]);
    let huge_header = frame(HEADER, 1, &[&[0, 60, 0, 0], &[0xFF; 8], &[0, 0]]);
    for frames in [&[header][..], &[deliver, body], &[deliver, header, &long_body], &[deliver, &huge_header]] {
        assert!(read(&Vec::from_iter(frames.iter().copied().flatten().copied()), &[99]).is_err());
    }
}
