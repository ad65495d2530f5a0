//! Just enough AMQP on a bare socket to move messages that lapin can't express, such as non-UTF-8 properties.

use ackwell_messages::Message;
use bytes::{Buf, BufMut, Bytes};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use url::Url;

use crate::{Stage, eventually, within_deadline};

const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;
const FRAME_END: u8 = 0xCE;
const FRAME_MAX: u32 = 131_072;

/// A class and a method in it.
type Method = (u16, u16);

const CONNECTION_START: Method = (10, 10);
const CONNECTION_START_OK: Method = (10, 11);
const CONNECTION_TUNE: Method = (10, 30);
const CONNECTION_TUNE_OK: Method = (10, 31);
const CONNECTION_OPEN: Method = (10, 40);
const CONNECTION_OPEN_OK: Method = (10, 41);
const CONNECTION_CLOSE: Method = (10, 50);
const CONNECTION_CLOSE_OK: Method = (10, 51);
const CHANNEL_OPEN: Method = (20, 10);
const CHANNEL_OPEN_OK: Method = (20, 11);
const BASIC_PUBLISH: Method = (60, 40);
const BASIC_GET: Method = (60, 70);
const BASIC_GET_OK: Method = (60, 71);
const BASIC_GET_EMPTY: Method = (60, 72);
const BASIC_ACK: Method = (60, 80);
const CONFIRM_SELECT: Method = (85, 10);
const CONFIRM_SELECT_OK: Method = (85, 11);

impl Stage {
    /// Publishes a message byte for byte to a queue, which must exist, and waits for the confirm.
    pub async fn publish_raw(&self, queue: &str, message: &Message) {
        let publishing = async {
            let mut link = Link::open(self).await;
            link.send(CONFIRM_SELECT, &[0]).await;
            link.expect(CONFIRM_SELECT_OK).await;
            // No ticket, the default exchange, the routing key, and `mandatory`.
            link.send(BASIC_PUBLISH, &[&[0, 0, 0][..], &short(queue), &[1]].concat()).await;
            let size = (message.body.len() as u64).to_be_bytes();
            link.write(HEADER, 1, &[&[0, 60, 0, 0][..], &size, &message.encode_properties()].concat()).await;
            for chunk in message.body.chunks(FRAME_MAX as usize - 8) {
                link.write(BODY, 1, chunk).await;
            }
            link.expect(BASIC_ACK).await;
            link.close().await;
        };
        within_deadline(&format!("a raw publish to {queue}"), publishing).await;
    }

    /// Waits for a message in a queue, which must exist, and takes it byte for byte.
    pub async fn receive_raw(&self, queue: &str) -> Message {
        let mut link = within_deadline("a raw connection", Link::open(self)).await;
        let message = eventually(&format!("a message in {queue}"), async || link.get(queue).await).await;
        within_deadline("a raw connection to close", link.close()).await;
        message
    }
}

/// A connection with the one channel 1.
struct Link(TcpStream);

impl Link {
    async fn open(stage: &Stage) -> Self {
        let url = Url::parse(&stage.amqp_url()).expect("the broker's URL");
        let socket = TcpStream::connect(("127.0.0.1", url.port().expect("a port"))).await.expect("the broker");
        socket.set_nodelay(true).expect("setting TCP_NODELAY");
        let mut link = Self(socket);
        link.0.write_all(b"AMQP\0\0\x09\x01").await.expect("writing to the broker");
        link.expect(CONNECTION_START).await;
        let login = format!("\0{}\0{}", url.username(), url.password().expect("a password"));
        let (no_properties, length) = ([0; 4], (login.len() as u32).to_be_bytes());
        let start = [&no_properties[..], &short("PLAIN"), &length, login.as_bytes(), &short("en_US")];
        link.send(CONNECTION_START_OK, &start.concat()).await;
        link.expect(CONNECTION_TUNE).await;
        // One channel, and no heartbeats.
        link.send(CONNECTION_TUNE_OK, &[&[0, 1][..], &FRAME_MAX.to_be_bytes(), &[0, 0]].concat()).await;
        link.send(CONNECTION_OPEN, &[&short(stage.name())[..], &[0, 0]].concat()).await;
        link.expect(CONNECTION_OPEN_OK).await;
        link.send(CHANNEL_OPEN, &[0]).await;
        link.expect(CHANNEL_OPEN_OK).await;
        link
    }

    async fn get(&mut self, queue: &str) -> Option<Message> {
        // No ticket, the queue, and `no-ack`.
        self.send(BASIC_GET, &[&[0, 0][..], &short(queue), &[1]].concat()).await;
        if self.expect_any(&[BASIC_GET_OK, BASIC_GET_EMPTY]).await == BASIC_GET_EMPTY {
            return None;
        }
        let mut header = self.read().await.slice(4..);
        let (size, mut body) = (header.get_u64(), Vec::new());
        while (body.len() as u64) < size {
            body.put(self.read().await);
        }
        Some(Message::decode(header, body.into()).expect("decoding properties"))
    }

    async fn close(mut self) {
        self.send(CONNECTION_CLOSE, &[0, 200, 0, 0, 0, 0, 0]).await;
        self.expect(CONNECTION_CLOSE_OK).await;
    }

    async fn send(&mut self, (class, method): Method, arguments: &[u8]) {
        let channel = u16::from(class != CONNECTION_START.0);
        self.write(METHOD, channel, &[&class.to_be_bytes()[..], &method.to_be_bytes(), arguments].concat()).await;
    }

    async fn expect(&mut self, method: Method) {
        self.expect_any(&[method]).await;
    }

    async fn expect_any(&mut self, methods: &[Method]) -> Method {
        let mut frame = self.read().await;
        let method = (frame.get_u16(), frame.get_u16());
        assert!(methods.contains(&method), "the broker sent {method:?}, not one of {methods:?}: {frame:?}");
        method
    }

    async fn write(&mut self, kind: u8, channel: u16, payload: &[u8]) {
        let length = (payload.len() as u32).to_be_bytes();
        let frame = [&[kind][..], &channel.to_be_bytes(), &length, payload, &[FRAME_END]].concat();
        self.0.write_all(&frame).await.expect("writing to the broker");
    }

    /// The next frame's payload.
    async fn read(&mut self) -> Bytes {
        let mut head = [0; 7];
        self.0.read_exact(&mut head).await.expect("reading from the broker");
        let mut payload = vec![0; (&head[3..]).get_u32() as usize + 1];
        self.0.read_exact(&mut payload).await.expect("reading from the broker");
        assert_eq!(payload.pop(), Some(FRAME_END));
        payload.into()
    }
}

fn short(text: &str) -> Vec<u8> {
    [&[u8::try_from(text.len()).expect("at most 255 bytes")], text.as_bytes()].concat()
}
