//! Finds a text in other people's bytes, however their serializer has written it.

use std::{collections::BTreeSet, fmt::Write};

use bytes::Bytes;
use regex::bytes::{Regex, RegexBuilder};
use unicode_normalization::UnicodeNormalization;

use crate::{MAX_INCOMING_BYTES, Message};

/// The longest text, in characters.
pub const MAX_CHARACTERS: usize = 256;

/// The characters that XML or JSON writes by a name.
const NAMED: [(char, &str); 11] = [
    ('&', "&amp;"),
    ('<', "&lt;"),
    ('>', "&gt;"),
    ('"', "&quot;"),
    ('\'', "&apos;"),
    ('\u{a0}', "&nbsp;"),
    ('\n', r"\\+n"),
    ('\r', r"\\+r"),
    ('\t', r"\\+t"),
    ('\u{8}', r"\\+b"),
    ('\u{c}', r"\\+f"),
];

/// A text to look for. It is found in either letter case, with its accents composed or not, in UTF-8, UTF-16 and Latin-1, and
/// with any of its characters escaped as in JSON, XML, a URL or a language's string literal.
#[derive(Clone)]
pub struct Needle(Regex);

impl Needle {
    /// The error says what is wrong with the text, and does not quote it.
    pub fn new(text: &str) -> Result<Self, String> {
        if !(1..=MAX_CHARACTERS).contains(&text.trim().chars().count()) {
            return Err(format!("must have from 1 to {MAX_CHARACTERS} characters"));
        }
        let forms = BTreeSet::from([text.to_owned(), text.nfc().collect(), text.nfd().collect()]);
        let pattern = Vec::from_iter(forms.iter().map(|form| pattern(form))).join("|");
        let regex = RegexBuilder::new(&pattern).unicode(false).size_limit(64 << 20).dfa_size_limit(32 << 20).build();
        regex.map(Self).map_err(|_| "is too long to search for".into())
    }

    /// Whether these bytes have the text.
    pub fn is_in(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.0.is_match(bytes.as_ref())
    }
}

/// The body in which to look for a text: decompressed if that can be done, and else as it is.
pub fn searchable_body(message: &Message) -> Bytes {
    message.decoded_start(MAX_INCOMING_BYTES).map_or_else(|| message.body.clone(), Bytes::from)
}

fn pattern(text: &str) -> String {
    let word = |word: &str| String::from_iter(word.chars().map(|character| format!("(?:{})", in_any_case(character))));
    // Any run of white space stands for any other, and a URL's query has `+` for it.
    let spaces =
        BTreeSet::from_iter(text.chars().filter(|it| it.is_whitespace()).chain([' ', '\t', '\r', '\n', '\u{a0}']));
    let space = format!(r"(?:\+|{})+", Vec::from_iter(spaces.into_iter().flat_map(spellings)).join("|"));
    Vec::from_iter(text.split_whitespace().map(word)).join(&space)
}

fn in_any_case(character: char) -> String {
    let alone = |case: String| case.parse::<char>().ok();
    let (lower, upper) = (alone(character.to_lowercase().collect()), alone(character.to_uppercase().collect()));
    let cases = BTreeSet::from_iter([Some(character), lower, upper].into_iter().flatten());
    // The capital of `ß` is `SS`.
    let letters = character.to_uppercase().map(|letter| format!("(?:{})", in_any_case(letter)));
    let several = upper.is_none().then(|| String::from_iter(letters));
    Vec::from_iter(cases.into_iter().flat_map(spellings).chain(several)).join("|")
}

fn spellings(character: char) -> Vec<String> {
    let (utf8, code) = (character.to_string().into_bytes(), u32::from(character));
    let utf16 = character.encode_utf16(&mut [0; 2]).to_vec();
    let each = |prefix: &str, bytes: &[u8]| {
        bytes.iter().fold(String::new(), |mut text, byte| {
            let _ = write!(text, "{prefix}{byte:02x}");
            text
        })
    };
    let literal = |bytes: &[u8]| each(r"\x", bytes);
    // JSON inside JSON doubles each backslash.
    let mut escapes = vec![
        String::from_iter(utf16.iter().map(|unit| format!(r"\\+u{unit:04x}"))),
        format!(r"\\+(?:u\{{{code:x}\}}|u{code:08x}|x{code:02x})|&#(?:0*{code}|x0*{code:x});"),
        each("%(?:25)?", &utf8),
        each(r"\\+x", &utf8),
    ];
    escapes.extend(NAMED.iter().filter(|(plain, _)| *plain == character).map(|(_, name)| name.to_string()));
    let mut all = vec![
        format!("{}{}", if character.is_ascii_punctuation() { r"\\*" } else { "" }, literal(&utf8)),
        literal(&Vec::from_iter(utf16.iter().flat_map(|unit| unit.to_le_bytes()))),
        literal(&Vec::from_iter(utf16.iter().flat_map(|unit| unit.to_be_bytes()))),
        format!("(?i:{})", escapes.join("|")),
    ];
    all.extend(u8::try_from(code).ok().map(|latin1| literal(&[latin1])));
    all
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_text_is_found_in_every_spelling() {
        let needle = Needle::new("Zoë O'Hara/😀@x").unwrap();
        let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter("-Zoë O'Hara/😀@x-".encode_utf16().flat_map(bytes));
        let spelt = [
            "for ZOË o'hara/😀@X!",
            "Zoe\u{308}\r\n  O'Hara/😀@x",
            r#""Zo\u00EB O\u0027Hara\/\ud83d\ude00\u0040x""#,
            r#""{\"to\":\"Zo\\u00eb\\nO'Hara\\\/😀@x\"}""#,
            "Zo%C3%AB+O%27Hara%2F%F0%9F%98%80%40x",
            "Zo&#235; O&apos;Hara/&#x1F600;@x",
            r"b'Zo\xc3\xab O\'Hara/\xf0\x9f\x98\x80@x'",
            r"Zo\xeb O'Hara/\U0001f600@x",
            r"Zo\u{eb} O\'Hara/\u{1f600}@x",
        ];
        for bytes in spelt.map(Vec::from).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
            assert!(needle.is_in(&bytes), "{}", String::from_utf8_lossy(&bytes));
        }
        assert!(Needle::new("Zoë").unwrap().is_in(b"ZO\xCB"));
        assert!(Needle::new("Straße@").unwrap().is_in("STRASSE%2540"));
        for other in ["Zoe O'Hara/😀@x", "ZoëO'Hara/😀@x", "Zoë O'Hara/😁@x", ""] {
            assert!(!needle.is_in(other), "{other}");
        }
    }

    #[test]
    fn no_character_has_a_meaning_of_its_own() {
        let needle = Needle::new("a.*%_(b").unwrap();
        assert!(needle.is_in("a.*%_(b") && !needle.is_in("axx%_(b") && !needle.is_in("a.*xx(b"));
        assert!(Needle::new(" \n").is_err() && Needle::new(&"a".repeat(MAX_CHARACTERS + 1)).is_err());
        assert!(Needle::new(&"ǖ".repeat(MAX_CHARACTERS)).unwrap().is_in("Ǖ".repeat(MAX_CHARACTERS)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(19), ..ProptestConfig::default() })]
        #[test]
        fn a_text_is_found_in_itself_and_in_json_within_json(characters in prop::collection::vec(any::<char>(), 1..8)) {
            let text = format!("a{}z", String::from_iter(characters));
            let (needle, json) = (Needle::new(&text).unwrap(), serde_json::to_string(&text).unwrap());
            prop_assert!(needle.is_in(&text) && needle.is_in(&json) && needle.is_in(serde_json::to_string(&json).unwrap()));
        }
    }
}
