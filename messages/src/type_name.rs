//! .NET type names, as `NServiceBus.EnclosedMessageTypes` lists them.

/// The full names in a `;` list of bare or assembly-qualified names, most derived first.
pub fn full_names(list: &str) -> impl Iterator<Item = &str> {
    split_outside_brackets(list, ';')
        .filter_map(|qualified| split_outside_brackets(qualified, ',').next())
        .map(str::trim)
        .filter(|name| !name.is_empty())
}

/// A generic type's arguments have commas of their own, inside square brackets.
fn split_outside_brackets(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    text.split(move |character| {
        match character {
            '[' => depth += 1,
            ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == separator && depth == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_cut_at_the_first_comma_outside_brackets() {
        let cases: [(&str, &[&str]); 4] = [
            ("A.B", &["A.B"]),
            (" A.B, A, Version=1.0.0.0 ; A.I, A;", &["A.B", "A.I"]),
            (
                "A.Box`1[[B.Item, B, Version=2.2.0.0]], A, Version=1.0.0.0;A.IBox, A",
                &["A.Box`1[[B.Item, B, Version=2.2.0.0]]", "A.IBox"],
            ),
            (" ; ", &[]),
        ];
        for (list, names) in cases {
            assert_eq!(full_names(list).collect::<Vec<_>>(), names);
        }
    }
}
