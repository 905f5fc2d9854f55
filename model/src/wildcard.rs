//! Patterns for names.

/// Whether `text` is `pattern`, in which `*` stands for any text.
pub fn wildcard_match(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between.is_some_and(|text| {
        middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::wildcard_match;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, text, expected) in [
            ("*", "dc1", true),
            ("dc1", "dc1", true),
            ("dc", "dc1", false),
            ("eu-*", "eu-west", true),
            ("*-a*-*1", "x-ab-c1", true),
            ("ab*bc", "abc", false),
        ] {
            assert_eq!(wildcard_match(pattern, text), expected, "{pattern} {text}");
        }
    }
}
