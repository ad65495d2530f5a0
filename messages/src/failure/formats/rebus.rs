//! Rebus's error queue.

use super::{Details, Format, Sending, dotnet_exception, parse_time, remove_headers, shown, time_in};
use crate::Message;

const ID: &str = "rbs2-msg-id";
const QUEUE: &str = "rbs2-source-queue";
const ERROR: &str = "rbs2-error-details";

pub(super) struct Rebus;

impl Format for Rebus {
    fn read<'a>(&self, message: &'a Message, _: &str) -> Option<Details<'a>> {
        let headers = &message.headers;
        headers.get(ERROR)?;
        Some(Details {
            queue: headers.text(QUEUE),
            sent_at: time_in(headers, "rbs2-senttime"),
            message_id: headers.text(ID).filter(|_| message.id().is_none()),
            message_type: headers.text("rbs2-msg-type").map(Into::into),
            ..cause(&headers.text(ERROR).unwrap_or_default())
        })
    }

    fn routing_key(&self, _: &Message) -> Option<String> {
        None
    }

    fn reset(&self, replay: &mut Message, sending: Sending<'_>) {
        remove_headers(replay, &[QUEUE, ERROR, "rbs2-delivery-count", "rbs2-defer-count", "rbs2-time-to-be-received"]);
        if sending.is_edit {
            replay.headers.set(ID, sending.id.to_string());
        }
    }
}

/// After retries the text is `5 unhandled exceptions: `, then each as `TIME: EXCEPTION` with an empty line between
/// them. The last of those is the cause. For a single exception it is `MESSAGE: EXCEPTION`.
fn cause(error: &str) -> Details<'static> {
    let list = error.split_once(" unhandled exceptions: ").filter(|(count, _)| count.parse::<u32>().is_ok());
    let last = list.and_then(|(_, list)| {
        let starts = list.rmatch_indices('\n').map(|(at, _)| at + 1).chain([0]);
        starts.into_iter().find_map(|start| timed(&list[start..]))
    });
    if let Some((time, printed)) = last {
        return Details { failed_at: parse_time(time), ..dotnet_exception(printed) };
    }
    let is_class = |rest: &&str| rest.split([':', ' ', '\r', '\n']).next().is_some_and(|it| it.ends_with("Exception"));
    let after_colons = error.match_indices(": ").map(|(at, _)| &error[at + 2..]);
    [error].into_iter().chain(after_colons).find(is_class).map(dotnet_exception).unwrap_or_else(|| Details {
        exception_type: "Rebus.Failure".into(),
        exception_message: shown(error).unwrap_or_default(),
        ..Details::default()
    })
}

/// Splits `TIME: EXCEPTION`. The time is written as the endpoint's culture has it, but always ends in its offset.
fn timed(entry: &str) -> Option<(&str, &str)> {
    let (time, _) = entry.lines().next()?.split_once(": ")?;
    let has_offset = matches!(time.as_bytes(), [.., b' ', b'+' | b'-', _, _, b':', _, _]);
    (has_offset && !time.starts_with(' ')).then(|| (time, &entry[time.len() + 2..]))
}

#[cfg(test)]
pub(super) mod tests {
    use super::{
        super::tests::{self as all, edited, own_headers, plain, replayed, with},
        *,
    };
    use crate::Route;

    const RETRIED: &str = "2 unhandled exceptions: 3/1/2026 10:15:30 AM +01:00: Shop.Busy: later\r\n   at A.Go()\
        \r\n\r\n3/1/2026 10:15:31 AM +01:00: Shop.NoCard: no card: 7\r\n ---> A.Inner: inner\r\n   at A.Charge()";

    pub fn fail(message: Message) -> Message {
        let sent = [(ID, "m-1"), ("rbs2-msg-type", "Shop.Order, Shop"), ("rbs2-senttime", "2026-03-01T10:00:00+01:00")];
        with(with(message, &sent), &[(QUEUE, "billing"), (ERROR, RETRIED), ("rbs2-delivery-count", "6")])
    }

    #[test]
    fn the_cause_is_the_last_exception() {
        for (error, expected, time) in [
            (RETRIED, ("Shop.NoCard", "no card: 7"), None),
            ("1 unhandled exceptions: 2026-03-01 10:15:30 +01:00: A.B: no", ("A.B", "no"), Some(1_772_356_530)),
            ("no: card: Shop.CardException: no: card\n   at A.Go()", ("Shop.CardException", "no: card"), None),
            ("Sql.SqlException (0x80131904): locked", ("Sql.SqlException", "locked"), None),
            ("moved by hand", ("Rebus.Failure", "moved by hand"), None),
            ("", ("Rebus.Failure", ""), None),
        ] {
            let failed = with(fail(plain()), &[(ERROR, error)]);
            let details = Details::read(&failed, "error");
            assert_eq!((all::cause(&details), details.failed_at.map(|at| at.timestamp())), (expected, time));
            assert_eq!(details.message_type.as_deref(), Some("Shop.Order"));
            assert_eq!(details.sent_at, parse_time("2026-03-01T09:00:00Z"));
        }
    }

    #[test]
    fn a_replay_has_fresh_retries_and_an_edit_has_its_new_id_where_rebus_reads_it() {
        let failed = fail(plain());
        let sent = replayed(&failed);
        assert_eq!((&sent.route, sent.message.id()), (&Route::queue("billing"), Some(&b"m-1"[..])));
        assert_eq!(own_headers(&sent.message), [ID, "rbs2-msg-type", "rbs2-senttime"]);
        let edit = edited(&failed, "{}").message;
        assert_eq!(edit.headers.text(ID).as_deref().map(str::as_bytes), edit.id());
    }
}
