//! Finds words within correlation values by an index. A gram is a hash of four consecutive bytes, so a value has every
//! gram of any word within it. Unlike `pg_trgm`, this needs no extension and does not depend on the database's locale.

use std::fmt::Write;

/// With few distinct grams, a batch of reports touches few pages of the index. Grams are stored, so this never changes.
const BITS: u32 = 11;

/// More would cost more to intersect than they save.
const MAX_IN_SEARCH: usize = 5;

fn of(text: &str) -> impl Iterator<Item = i16> {
    text.as_bytes().windows(4).map(|bytes| {
        let gram = bytes.iter().fold(0, |gram, byte| gram << 8 | u32::from(*byte));
        (gram.wrapping_mul(0x9E37_79B1) >> (32 - BITS)) as i16
    })
}

/// A value's grams as an array literal, as PostgreSQL has no array of arrays of different lengths to bind.
pub(super) fn literal(value: &str) -> String {
    let mut grams: Vec<_> = of(value).collect();
    grams.sort_unstable();
    grams.dedup();
    let mut literal = String::with_capacity(2 + 5 * grams.len());
    literal.push('{');
    for (place, gram) in grams.iter().enumerate() {
        let _ = write!(literal, "{}{gram}", if place == 0 { "" } else { "," });
    }
    literal + "}"
}

/// The grams of `words` to look up: the rarest in a `sample` of the stored values. One that most values have, as those
/// of a shared prefix do, would make the index read an entry for each of them.
pub(super) fn rarest<'a>(words: impl Iterator<Item = &'a String>, sample: &[Vec<i16>]) -> Vec<i16> {
    let frequency = |gram: i16| sample.iter().filter(|grams| grams.binary_search(&gram).is_ok()).count();
    let mut grams: Vec<_> = words.flat_map(|word| of(word)).map(|gram| (frequency(gram), gram)).collect();
    grams.retain(|(frequency, _)| frequency * 8 <= sample.len());
    grams.sort_unstable();
    grams.dedup();
    grams.into_iter().take(MAX_IN_SEARCH).map(|(_, gram)| gram).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(value: &str) -> Vec<i16> {
        literal(value).trim_matches(['{', '}']).split_terminator(',').map(|gram| gram.parse().unwrap()).collect()
    }

    #[test]
    fn a_value_has_the_grams_of_every_word_within_it() {
        let value = "zoë-order-123456";
        let cuts = || (0..=value.len()).filter(|at| value.is_char_boundary(*at));
        for word in cuts().flat_map(|start| cuts().filter_map(move |end| value.get(start..end))) {
            let grams = rarest([word.to_owned()].iter(), &[]);
            assert_eq!(grams.is_empty(), word.len() < 4, "{word}");
            assert!(grams.iter().all(|gram| stored(value).contains(gram)), "{word}");
        }
    }

    #[test]
    fn a_shared_prefix_is_not_looked_up() {
        let sample: Vec<_> = (0..32).map(|number| stored(&format!("order-{}", number * 3001))).collect();
        assert!(rarest(["order-".to_owned()].iter(), &sample).is_empty());
        let grams = rarest(["order-123456".to_owned()].iter(), &sample);
        assert!(!grams.is_empty() && grams.iter().all(|gram| !stored("order-").contains(gram)));
    }
}
