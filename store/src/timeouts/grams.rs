//! Finds words within correlation values by an index. A gram is a hash of four consecutive bytes, so a value has every
//! gram of any word within it. Unlike `pg_trgm`, this needs no extension and does not depend on the database's locale.

use std::fmt::Write;

/// With few distinct grams, a batch of reports touches few pages of the index. Grams are stored, so this never changes.
const BITS: u32 = 11;

/// A value longer than this, such as a GUID, keeps a quarter of its grams. With them all, the index would cost more than
/// the rest of a report.
const MAX_SHORT_BYTES: usize = 20;

/// Every long value has this one, for the words that have none of the grams that are kept.
const ANY_LONG: i16 = -1;

/// More would cost more to intersect than they save.
const MAX_IN_SEARCH: usize = 5;

fn of(text: &str) -> impl Iterator<Item = i16> {
    text.as_bytes().windows(4).map(|bytes| {
        let gram = bytes.iter().fold(0, |gram, byte| gram << 8 | u32::from(*byte));
        (gram.wrapping_mul(0x9E37_79B1) >> (32 - BITS)) as i16
    })
}

fn in_long_value(gram: i16) -> Option<i16> {
    (gram % 4 == 0).then_some(gram + (1 << BITS))
}

/// A value's grams as an array literal, as PostgreSQL has no array of arrays of different lengths to bind.
pub(super) fn literal(value: &str) -> String {
    let mut grams: Vec<_> = if value.len() <= MAX_SHORT_BYTES {
        of(value).collect()
    } else {
        of(value).filter_map(in_long_value).chain([ANY_LONG]).collect()
    };
    grams.sort_unstable();
    grams.dedup();
    let mut literal = String::with_capacity(2 + 5 * grams.len());
    literal.push('{');
    for (place, gram) in grams.iter().enumerate() {
        let _ = write!(literal, "{}{gram}", if place == 0 { "" } else { "," });
    }
    literal + "}"
}

/// Every value that contains some words has all of one list or all of the other.
#[derive(Debug)]
pub(super) struct Lookup {
    pub short: Vec<i16>,
    pub long: Vec<i16>,
}

/// Chooses the grams of `words` that are rarest in a `sample` of the stored values. One that most values have, as those
/// of a shared prefix do, would make the index read an entry for each of them.
pub(super) fn lookup(words: &[&str], sample: &[Vec<i16>]) -> Option<Lookup> {
    let frequency = |gram: i16| sample.iter().filter(|grams| grams.binary_search(&gram).is_ok()).count();
    let rarest = |form: fn(i16) -> Option<i16>| {
        let grams = words.iter().flat_map(|word| of(word)).filter_map(form);
        let mut grams: Vec<_> = grams.map(|gram| (frequency(gram), gram)).collect();
        grams.retain(|(frequency, _)| frequency * 8 <= sample.len());
        grams.sort_unstable();
        grams.dedup();
        let grams: Vec<_> = grams.into_iter().take(MAX_IN_SEARCH).map(|(_, gram)| gram).collect();
        (!grams.is_empty()).then_some(grams)
    };
    Some(Lookup { short: rarest(Some)?, long: rarest(in_long_value).unwrap_or(vec![ANY_LONG]) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(value: &str) -> Vec<i16> {
        literal(value).trim_matches(['{', '}']).split_terminator(',').map(|gram| gram.parse().unwrap()).collect()
    }

    #[test]
    fn a_value_is_found_by_every_word_within_it() {
        for value in ["zoë-order-123456", "6b1693fa-ced3-4185-b1e3-b52b005e1420"] {
            let has_all = |grams: &[i16]| grams.iter().all(|gram| stored(value).contains(gram));
            for word in
                (0..value.len()).flat_map(|start| (0..=value.len()).filter_map(move |end| value.get(start..end)))
            {
                match lookup(&[word], &[]) {
                    Some(Lookup { short, long }) => assert!(has_all(&short) || has_all(&long), "{word}"),
                    None => assert!(word.len() < 4, "{word}"),
                }
            }
        }
    }

    #[test]
    fn a_shared_prefix_is_not_looked_up() {
        let sample: Vec<_> = (0..32).map(|number| stored(&format!("order-{}", number * 3001))).collect();
        assert!(lookup(&["order-"], &sample).is_none());
        let grams = lookup(&["order-123456"], &sample).unwrap().short;
        assert!(grams.iter().all(|gram| !stored("order-").contains(gram)));
    }
}
