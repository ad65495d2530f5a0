//! EasyNetQ's error queue, where the failed message is inside a JSON wrapper with its properties and headers.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::{BufMut, Bytes};
use serde_json::{Map, Value};

use super::{Details, Format, dotnet_exception, parse_time, shown, timestamp};
use crate::{HeaderValue, Headers, Message, Properties, json};

const WRAPPER: &[u8] = b"EasyNetQ.SystemMessages.Error";

pub(super) struct EasyNetQ;

impl Format for EasyNetQ {
    fn reads_body(&self, message: &Message) -> bool {
        let assembly = message.properties.kind.as_deref().and_then(|kind| kind.strip_prefix(WRAPPER));
        matches!(assembly, Some([] | [b',' | b':', ..]))
    }

    fn read<'a>(&self, message: &'a Message, _: &str) -> Option<Details<'a>> {
        let wrapper = self.wrapper(message)?;
        let properties = field(&wrapper, "BasicProperties");
        // The legacy form of a type's name is `Type:Assembly`.
        let kind = text(properties, "Type").and_then(|kind| kind.split(':').next());
        Some(Details {
            queue: text(&wrapper, "Queue").and_then(shown),
            failed_at: text(&wrapper, "DateTime").and_then(parse_time),
            sent_at: field(properties, "Timestamp").as_i64().filter(|seconds| *seconds > 0).and_then(timestamp),
            message_id: text(properties, "MessageId").and_then(shown),
            message_type: kind.and_then(shown).map(Into::into),
            ..dotnet_exception(text(&wrapper, "Exception").unwrap_or_default())
        })
    }

    /// A wrapper has no headers of its own. Those that an edit gives it go to the message inside.
    fn unwrapped(&self, failed: &Message) -> Option<Message> {
        let wrapper = self.wrapper(failed)?;
        let stated = field(&wrapper, "BasicProperties");
        let inner = field(stated, "Headers").as_object().map(table).unwrap_or_default();
        let outer: std::collections::HashSet<_> = failed.headers.iter().map(|(name, _)| name).collect();
        let headers = inner.iter().filter(|(name, _)| !outer.contains(name)).chain(failed.headers.iter()).collect();
        let mut message = Message { properties: properties(stated), headers, body: Bytes::new() };
        message.body = body(text(&wrapper, "Message")?, &message);
        Some(message)
    }

    fn routing_key(&self, failed: &Message) -> Option<String> {
        text(&self.wrapper(failed)?, "RoutingKey").map(Into::into)
    }
}

impl EasyNetQ {
    fn wrapper(&self, message: &Message) -> Option<Value> {
        let wrapper =
            self.reads_body(message).then(|| serde_json::from_slice(json::without_bom(&message.body)))?.ok()?;
        (text(&wrapper, "Message").is_some() && field(&wrapper, "BasicProperties").is_object()).then_some(wrapper)
    }
}

/// An application's serializer may write the names in camel case.
fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut fields = object.as_object().into_iter().flatten();
    fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or(&Value::Null, |(_, value)| value)
}

fn text<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    field(object, name).as_str()
}

/// `expiration` is left out, as no replay has it.
fn properties(stated: &Value) -> Properties {
    let bytes = |name| text(stated, name).map(|text| Bytes::copy_from_slice(text.as_bytes()));
    // Some serializers write 0 for a number that was absent.
    let number = |name| field(stated, name).as_u64().filter(|number| *number > 0);
    let byte = |name| number(name).and_then(|number| number.try_into().ok());
    Properties {
        content_type: bytes("ContentType"),
        content_encoding: bytes("ContentEncoding"),
        delivery_mode: byte("DeliveryMode"),
        priority: byte("Priority"),
        correlation_id: bytes("CorrelationId"),
        reply_to: bytes("ReplyTo"),
        expiration: None,
        message_id: bytes("MessageId"),
        timestamp: number("Timestamp"),
        kind: bytes("Type"),
        user_id: bytes("UserId"),
        app_id: bytes("AppId"),
        cluster_id: bytes("ClusterId"),
    }
}

/// The body is text, or base64 if the application chose that, and the wrapper does not say which. Text that happens to
/// be valid base64 is decoded only if that gives JSON, or if the properties say that the body is not text.
fn body(written: &str, message: &Message) -> Bytes {
    let stated = String::from_utf8_lossy(message.properties.content_type.as_deref().unwrap_or(b"text"));
    let is_binary = message.is_compressed() || !["text", "json", "xml"].iter().any(|word| stated.contains(word));
    let is_json = |bytes: &[u8]| {
        matches!(json::without_bom(bytes), [b'{' | b'[', ..]) && json::decode::<serde::de::IgnoredAny>(bytes).is_ok()
    };
    STANDARD.decode(written).ok().filter(|bytes| is_binary || is_json(bytes)).unwrap_or_else(|| written.into()).into()
}

/// An AMQP type tag and the content for it.
type Encoded = (u8, Vec<u8>);

fn table(fields: &Map<String, Value>) -> Headers {
    let named = fields.iter().filter(|(name, _)| *name != "$type");
    let encoded: Vec<_> = named.map(|(name, value)| (name.as_bytes(), header(value))).collect();
    encoded.iter().filter_map(|(name, (kind, content))| Some((*name, HeaderValue::new(*kind, content)?))).collect()
}

fn array(items: &[Value]) -> Encoded {
    let mut content = Vec::new();
    for (kind, item) in items.iter().map(header) {
        content.push(kind);
        if matches!(kind, b'S' | b'x' | b'A' | b'F') {
            content.put_u32(item.len() as u32);
        }
        content.extend(item);
    }
    (b'A', content)
}

/// The .NET client gives a string header as bytes, which every serializer writes as base64.
fn header(value: &Value) -> Encoded {
    match value {
        Value::Null => (b'V', Vec::new()),
        Value::Bool(flag) => (b't', vec![u8::from(*flag)]),
        Value::Number(number) => match number.as_i64().map(|long| (long, i32::try_from(long))) {
            Some((_, Ok(int))) => (b'I', int.to_be_bytes().into()),
            Some((long, Err(_))) => (b'l', long.to_be_bytes().into()),
            None => (b'd', number.as_f64().unwrap_or_default().to_be_bytes().into()),
        },
        Value::String(text) => (b'S', STANDARD.decode(text).unwrap_or_else(|_| text.as_str().into())),
        Value::Array(items) => array(items),
        // Newtonsoft.Json puts bytes and lists beside the name of their .NET type.
        Value::Object(fields) => (fields.get("$value").or(fields.get("$values")).map(header))
            .or_else(|| typed(field(value, "Type").as_u64().filter(|_| fields.len() == 2)?, field(value, "Value")))
            .or_else(|| typed(12, field(value, "UnixTime")))
            .unwrap_or_else(|| (b'F', table(fields).as_bytes().into())),
    }
}

/// The default serializer writes each value with a number for its type.
fn typed(code: u64, value: &Value) -> Option<Encoded> {
    let integer = |kind, bytes: usize| Some((kind, value.as_i64()?.to_be_bytes()[8 - bytes..].into()));
    match code {
        1 | 2 | 14 | 15 => Some(header(value)),
        3 => integer(b'B', 1),
        4 => integer(b'b', 1),
        5 => integer(b's', 2),
        6 => integer(b'I', 4),
        7 => integer(b'i', 4),
        8 => integer(b'l', 8),
        9 => Some((b'f', (value.as_f64()? as f32).to_be_bytes().into())),
        10 => Some((b'd', value.as_f64()?.to_be_bytes().into())),
        11 => decimal(value.as_f64()?).or_else(|| typed(10, value)),
        12 => integer(b'T', 8),
        13 => Some((b'S', value.as_str()?.into())),
        16 => Some((b'F', table(value.as_object()?).as_bytes().into())),
        17 => Some((b'x', STANDARD.decode(value.as_str()?).ok()?)),
        _ => None,
    }
}

fn decimal(number: f64) -> Option<Encoded> {
    let written = number.to_string();
    let (whole, fraction) = written.split_once('.').unwrap_or((&written, ""));
    let digits: u32 = format!("{whole}{fraction}").parse().ok()?;
    Some((b'D', [&[fraction.len().try_into().ok()?][..], &digits.to_be_bytes()].concat()))
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::{super::tests::*, *};
    use crate::{
        Route,
        failure::replay::{Edit, EditError},
        names,
    };

    fn wrap(body: &str, properties: Value) -> Message {
        let wrapper = json!({
            "RoutingKey": "order.placed", "Exchange": "Shop.Order, Shop", "Queue": "billing", "Message": body,
            "Exception": "Shop.NoCard: no card\r\n   at Shop.Billing.Charge()",
            "DateTime": "2026-03-01T10:15:30.1234567Z", "BasicProperties": properties,
        });
        let kind = Some("EasyNetQ.SystemMessages.Error, EasyNetQ".into());
        Message {
            body: wrapper.to_string().into(),
            properties: Properties { kind, ..Properties::default() },
            ..plain()
        }
    }

    pub fn fail(message: Message) -> Message {
        let text = |bytes| str::from_utf8(bytes).unwrap();
        let typed = |value: HeaderValue<'_>| json!({"Type": 14, "Value": STANDARD.encode(value.content())});
        let headers: Map<_, _> = message.headers.iter().map(|(name, it)| (text(name).to_owned(), typed(it))).collect();
        let id = message.properties.message_id.as_deref().map(text);
        let properties = json!({"Type": "Shop.Order, Shop", "DeliveryMode": 2, "MessageId": id, "Headers": headers});
        wrap(text(&message.body), properties)
    }

    #[test]
    fn the_wrapper_tells_of_the_failure_and_its_message_is_replayed() {
        let failed = fail(with(plain(), &[("tenant", "é")]));
        let details = Details::read(&failed, "errors");
        assert_eq!(
            (cause(&details), details.message_type.as_deref()),
            (("Shop.NoCard", "no card"), Some("Shop.Order"))
        );
        assert_eq!(details.failed_at, parse_time("2026-03-01T10:15:30.123456Z"));
        let sent = replayed(&failed);
        assert_eq!((&sent.route, &sent.message.body), (&Route::queue("billing"), &plain().body));
        let Properties { kind, delivery_mode, .. } = sent.message.properties;
        assert_eq!((kind, delivery_mode), (Some("Shop.Order, Shop".into()), Some(2)));
        assert_eq!(sent.message.headers.text("tenant").as_deref(), Some("é"));
    }

    #[test]
    fn headers_get_their_types_back_from_each_serializer() {
        let typed = |code, value: Value| json!({"Type": code, "Value": value});
        for (written, kind, shown) in [
            (typed(1, Value::Null), b'V', ""),
            (typed(4, json!(-2)), b'b', "-2"),
            (typed(8, json!(7)), b'l', "7"),
            (typed(9, json!(1.5)), b'f', "1.5"),
            (typed(11, json!(0.025)), b'D', "0.025"),
            (typed(13, json!("YWJj")), b'S', "YWJj"),
            (typed(14, json!("YWJj")), b'S', "abc"),
            (typed(15, json!([typed(14, json!("YWJj")), typed(2, json!(true))])), b'A', "[abc, true]"),
            (typed(16, json!({"Type": typed(6, json!(1)), "Value": typed(6, json!(2))})), b'F', "{Type: 1, Value: 2}"),
            (json!("YWJj"), b'S', "abc"),
            (json!("not base64"), b'S', "not base64"),
            (json!(7), b'I', "7"),
            (json!({"$type": "System.Byte[], mscorlib", "$value": "YWJj"}), b'S', "abc"),
            (json!({"$type": "List", "$values": [{"$type": "Map", "at": {"UnixTime": 9}}]}), b'A', "[{at: 9}]"),
        ] {
            let inner = EasyNetQ.unwrapped(&wrap("{}", json!({"headers": {"h": written}}))).unwrap();
            let value = inner.headers.get("h").unwrap();
            assert_eq!((value.kind(), value.to_string()), (kind, shown.to_owned()), "{written}");
        }
    }

    #[test]
    fn a_body_in_base64_is_decoded_and_text_that_only_looks_so_is_not() {
        for (written, content_type, expected) in [
            ("eyJhIjoxfQ==", None, &br#"{"a":1}"#[..]),
            ("/wA=", Some("application/x-protobuf"), b"\xFF\0"),
            ("1234", Some("application/json"), b"1234"),
            ("ping", None, b"ping"),
        ] {
            let inner = EasyNetQ.unwrapped(&wrap(written, json!({"ContentType": content_type}))).unwrap();
            assert_eq!(inner.body, expected, "{written}");
        }
    }

    #[test]
    fn an_edit_gives_either_the_wrapper_or_the_body_inside() {
        let failed = fail(with(plain(), &[("tenant", "a")]));
        let wrapper = fail(with(Message { body: "[2]".into(), ..plain() }, &[("tenant", "b")]));
        for (body, tenant) in [("[2]", "a"), (str::from_utf8(&wrapper.body).unwrap(), "b")] {
            let sent = edited(&failed, body).message;
            assert_eq!((&sent.body[..], sent.headers.text("tenant").as_deref()), (&b"[2]"[..], Some(tenant)));
            assert_eq!(sent.properties.kind, Some("Shop.Order, Shop".into()));
        }
        let edit = |edit| replay_of(&failed).edited(&failed, &edit, Route::queue("q"));
        let sent = edit(Edit { body: None, headers: Some([("tenant".into(), "c".into())].into()) }).unwrap().message;
        assert_eq!((&sent.body, sent.headers.text("tenant").as_deref()), (&plain().body, Some("c")));
        let locked = fail(with(plain(), &[(names::FAILURE_TOKEN, "x")])).body;
        assert_eq!(
            edit(Edit { body: Some(locked), headers: None }),
            Err(EditError::Locked(names::FAILURE_TOKEN.into()))
        );
    }
}
