//! An error's text without what differs from one message to the next.

use crate::text;

const MAX_READ_BYTES: usize = 2000;
const MAX_RESULT_BYTES: usize = 200;

/// What stands for an id, a number or a time.
const BLANK: char = '#';

/// What joins the parts of one value, as in `2026-03-01 10:15:30,5`, or the values of a list.
const JOINERS: &[char] = &[' ', '-', '+', ':', '.', ',', '/', '_'];

/// Words that are part of a date when they stand next to a number.
const CALENDAR: &str = "Jan January Feb February Mar March Apr April May Jun June Jul July Aug August Sep Sept \
    September Oct October Nov November Dec December Mon Monday Tue Tuesday Wed Wednesday Thu Thursday Fri Friday Sat \
    Saturday Sun Sunday AM PM Z UTC GMT";

/// The start of `text` on one line, with each id, number, time and mail address written `#`.
pub(super) fn normalise(text: &str) -> String {
    let mut rest = text::truncate(text, MAX_READ_BYTES).trim();
    let mut out = String::with_capacity(MAX_RESULT_BYTES);
    while let Some(first) = rest.chars().next() {
        let word = &rest[..rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len())];
        let mut length = word.len();
        if word.is_empty() {
            length = first.len_utf8();
            if !first.is_whitespace() {
                out.push(first);
            } else if !out.ends_with(' ') {
                out.push(' ');
            }
        } else if let Some(whole) = guid_length(rest).or_else(|| address_length(rest)) {
            length = whole;
            push_blank(&mut out);
        } else if is_value(word) || (out.trim_end_matches(JOINERS).ends_with(BLANK) && is_calendar(word)) {
            push_blank(&mut out);
        } else {
            out.push_str(word);
        }
        rest = &rest[length..];
    }
    text::truncate(&out, MAX_RESULT_BYTES).trim_end().to_owned()
}

fn is_value(word: &str) -> bool {
    word.contains(char::is_numeric) || (word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn is_calendar(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && CALENDAR.split(' ').any(|known| known == word)
}

/// A group of a GUID may be all letters, so words alone would not do.
fn guid_length(text: &str) -> Option<usize> {
    let fits = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    text.as_bytes().get(..36)?.iter().enumerate().all(fits).then_some(36)
}

fn address_length(text: &str) -> Option<usize> {
    let end = text.find(|c: char| !c.is_alphanumeric() && !"@.-_+".contains(c)).unwrap_or(text.len());
    let address = text[..end].trim_end_matches('.');
    address.split_once('@').is_some_and(|(_, host)| host.contains('.')).then_some(address.len())
}

/// Adds a blank, which absorbs a sign, the start of a date and a blank before it.
fn push_blank(out: &mut String) {
    if out.strip_suffix(['-', '+']).is_some_and(|before| !before.ends_with(char::is_alphanumeric)) {
        out.pop();
    }
    loop {
        let before = out.trim_end_matches(JOINERS);
        let start = before.trim_end_matches(char::is_alphanumeric).len();
        if before.ends_with(BLANK) {
            return out.truncate(before.len());
        } else if !is_calendar(&before[start..]) {
            return out.push(BLANK);
        }
        out.truncate(start);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn ids_numbers_and_times_are_blanked_and_words_are_kept() {
        for (text, expected) in [
            ("The gateway refused order order-1002.", "The gateway refused order order-#."),
            ("No saga abcdefab-abcd-abcd-abcd-abcdefabcdef here", "No saga # here"),
            ("at 2026-03-01 10:15:30:123456 Z, after 1.5s", "at #, after #"),
            ("since Fri, 25 Dec 2026 07:30:48 GMT (cached)", "since # (cached)"),
            ("due March 3, 2027 9:00 PM", "due #"),
            ("balance -12.50 is below 0", "balance # is below #"),
            ("ids [1, 2, 3] from 10.0.0.7:5432", "ids [#] from #"),
            ("no user ann.lee@example.com.", "no user #."),
            ("  column \"name\"\n\t is missing ", "column \"name\" is missing"),
            ("May not be null: Größe", "May not be null: Größe"),
            ("", ""),
        ] {
            assert_eq!(normalise(text), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn values_never_split_a_cause(id: u128, amount: i64, second in 0..4_000_000_000i64) {
            let (id, time) = (uuid::Uuid::from_u128(id), chrono::DateTime::from_timestamp(second, 0).unwrap());
            let text = format!("order {id} ({}) of {amount} at {time}; {}", id.simple(), time.format("%a %b %e %T %Y"));
            prop_assert_eq!(normalise(&text), "order # (#) of # at #; #");
        }

        #[test]
        fn any_text_gives_one_short_line(text in "(\\PC|[\n 0-9#@.-]|May){0,300}") {
            let result = normalise(&text);
            prop_assert!(result.len() <= MAX_RESULT_BYTES && !result.contains('\n'));
        }
    }
}
