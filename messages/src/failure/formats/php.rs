//! Reads PHP's `serialize` format, and removes entries from an array in it. Nothing here recurses.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Token<'a> {
    Text(&'a [u8]),
    Scalar,
    /// Names an earlier value by its number. `r` is itself numbered, and `R` is not.
    Reference(u8, usize),
    /// The start of an object of this class, or with no class, of an array. Keys and values follow in turns.
    Open(&'a [u8]),
    Close,
}

fn until<'a>(rest: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let taken = rest.split_off(..rest.iter().position(|byte| *byte == end)?)?;
    rest.split_off_first().map(|_| taken)
}

fn number(rest: &mut &[u8], end: u8) -> Option<usize> {
    str::from_utf8(until(rest, end)?).ok()?.parse().ok()
}

fn skip(rest: &mut &[u8], expected: &[u8]) -> Option<()> {
    rest.strip_prefix(expected).map(|after| *rest = after)
}

fn quoted<'a>(rest: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let length = number(rest, b':')?;
    skip(rest, b"\"")?;
    let text = rest.split_off(..length)?;
    skip(rest, &[b'"', end]).map(|()| text)
}

/// An object that serializes itself (`C`) is not read, as it hides how many values it has.
fn token<'a>(rest: &mut &'a [u8]) -> Option<Token<'a>> {
    let kind = *rest.split_off_first()?;
    match kind {
        b'}' => return Some(Token::Close),
        b'N' => return skip(rest, b";").map(|()| Token::Scalar),
        _ => skip(rest, b":")?,
    }
    match kind {
        b'b' | b'i' | b'd' => until(rest, b';').map(|_| Token::Scalar),
        b's' | b'E' => quoted(rest, b';').map(Token::Text),
        b'r' | b'R' => number(rest, b';').map(|target| Token::Reference(kind, target)),
        b'a' | b'O' => {
            let class = if kind == b'O' { quoted(rest, b':')? } else { b"" };
            number(rest, b':')?;
            skip(rest, b"{").map(|()| Token::Open(class))
        }
        _ => None,
    }
}

/// One serialized value, and its place in the text that it is part of.
#[derive(Clone, Copy, Debug)]
pub(super) struct Value<'a> {
    bytes: &'a [u8],
    start: usize,
}

impl<'a> Value<'a> {
    /// The value that starts at this place in `all`, if it is complete.
    pub fn at(all: &'a [u8], start: usize) -> Option<Self> {
        let (mut rest, mut depth) = (all.get(start..)?, 0usize);
        loop {
            match token(&mut rest)? {
                Token::Open(_) => depth += 1,
                Token::Close => depth = depth.checked_sub(1)?,
                Token::Text(_) | Token::Scalar | Token::Reference(..) => {}
            }
            if depth == 0 {
                return Some(Self { bytes: &all[start..all.len() - rest.len()], start });
            }
        }
    }

    /// A string's bytes, or an object's class.
    pub fn text(self) -> Option<&'a [u8]> {
        match token(&mut { self.bytes })? {
            Token::Text(text) | Token::Open(text) => Some(text),
            Token::Scalar | Token::Reference(..) | Token::Close => None,
        }
    }

    /// The keys and values of an array or an object.
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let mut rest = self.bytes;
        token(&mut rest);
        let mut at = self.bytes.len() - rest.len();
        let mut next = move || {
            let value = Self::at(self.bytes, at)?;
            at += value.bytes.len();
            Some(Self { start: self.start + value.start, ..value })
        };
        std::iter::from_fn(move || Some((next()?, next()?)))
    }

    /// An entry by its name. The key of a private property has the class and a NUL before the name.
    pub fn get(self, name: &str) -> Option<Self> {
        let is_named = |key: &[u8]| key.rsplit(|byte| *byte == 0).next() == Some(name.as_bytes());
        self.entries().find(|(key, _)| key.text().is_some_and(is_named)).map(|(_, value)| value)
    }

    fn end(self) -> usize {
        self.start + self.bytes.len()
    }
}

/// `all` without those entries of its `array` whose key passes the test. `None` if what stays refers to what goes.
///
/// PHP numbers the values in the order of writing, so the references behind a removed entry get lower numbers.
pub(super) fn without(all: &[u8], array: Value<'_>, is_removed: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let (mut removed, mut kept) = (Vec::<Range<usize>>::new(), 0);
    for (key, value) in array.entries() {
        if key.text().is_some_and(&is_removed) { removed.push(key.start..value.end()) } else { kept += 1 }
    }
    let mut removed = removed.into_iter().peekable();
    let (mut rest, mut out, mut is_key) = (all, Vec::with_capacity(all.len()), false);
    // The new number of each value, or 0 for one that is removed.
    let (mut numbers, mut count) = (Vec::<u32>::new(), 0);
    while !rest.is_empty() {
        let start = all.len() - rest.len();
        let token = token(&mut rest)?;
        removed.next_if(|range| range.end <= start);
        let stays = removed.peek().is_none_or(|range| !range.contains(&start));
        match token {
            _ if !stays => {}
            Token::Open(b"") if start == array.start => out.extend(format!("a:{kept}:{{").bytes()),
            Token::Reference(kind, target) => {
                let target = numbers.get(target.checked_sub(1)?).filter(|number| **number > 0)?;
                out.extend(format!("{}:{target};", char::from(kind)).bytes());
            }
            Token::Text(_) | Token::Scalar | Token::Open(_) | Token::Close => {
                out.extend(&all[start..all.len() - rest.len()]);
            }
        }
        if !is_key && !matches!(token, Token::Close | Token::Reference(b'R', _)) {
            count += u32::from(stays);
            numbers.push(if stays { count } else { 0 });
        }
        is_key = !is_key || token == Token::Close;
    }
    Some(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_behind_a_removed_entry_are_renumbered() {
        for (before, after) in [
            (r#"a:2:{s:1:"x";i:1;s:1:"y";s:3:"};"";}"#, Some(r#"a:1:{s:1:"y";s:3:"};"";}"#)),
            (
                r#"a:4:{s:1:"x";a:1:{i:0;N;}i:0;O:1:"A":0:{}i:1;r:4;i:2;r:1;}"#,
                Some(r#"a:3:{i:0;O:1:"A":0:{}i:1;r:2;i:2;r:1;}"#),
            ),
            (
                r#"a:4:{s:1:"x";a:2:{i:0;i:7;i:1;R:3;}i:0;E:3:"A:B";s:1:"x";r:4;i:1;R:4;}"#,
                Some(r#"a:2:{i:0;E:3:"A:B";i:1;R:2;}"#),
            ),
            (r#"a:2:{s:1:"x";O:1:"A":0:{}i:0;r:2;}"#, None),
            (r#"a:1:{i:0;r:0;}"#, None),
        ] {
            let all = before.as_bytes();
            let found = without(all, Value::at(all, 0).unwrap(), |key| key == b"x");
            assert_eq!(found.as_deref(), after.map(str::as_bytes), "{before}");
        }
    }

    #[test]
    fn what_is_cut_or_unknown_is_no_value() {
        for text in ["", "}", "a:1:{i:0;", r#"s:9:"a";"#, r#"s:99999999999999999999:"";"#, r#"C:1:"A":0:{}"#] {
            assert!(Value::at(text.as_bytes(), 0).is_none(), "{text}");
        }
    }
}
