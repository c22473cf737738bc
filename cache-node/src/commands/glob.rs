//! The patterns of `KEYS` and `SCAN`: `*`, `?`, `[a-z]`, `[^a]` and `\`.

/// Takes no longer than the pattern's length times the text's, whatever the pattern.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // Only the last star ever needs to take more: what an earlier one could, it can too.
    let mut last_star = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            if rest.is_empty() {
                return true;
            }
            (pattern, last_star) = (rest, Some((rest, text)));
            continue;
        }
        let Some((&byte, after)) = text.split_first() else { return pattern.is_empty() };
        match (match_byte(pattern, byte), last_star) {
            (Some(rest), _) => (pattern, text) = (rest, after),
            (None, Some((after_star, [_, later @ ..]))) => {
                (pattern, text, last_star) = (after_star, later, Some((after_star, later)));
            }
            (None, _) => return false,
        }
    }
}

/// The pattern after its first element, if that matches `byte`.
fn match_byte(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    match pattern {
        [] => None,
        [b'?', rest @ ..] => Some(rest),
        [b'[', b'^', class @ ..] => {
            Some(match_class(class, byte)).filter(|found| !found.0).map(|found| found.1)
        }
        [b'[', class @ ..] => {
            Some(match_class(class, byte)).filter(|found| found.0).map(|found| found.1)
        }
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte).then_some(rest),
    }
}

/// Whether the class has `byte`, and what follows the class.
fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (low, high, rest) = match class {
            [b']', rest @ ..] | rest @ [] => return (found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [a, b'-', b, rest @ ..] => (a.min(b), a.max(b), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (*low..=*high).contains(&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn patterns_match_as_in_redis() {
        let cases = [
            ("*", "", true),
            ("h?llo", "hello", true),
            ("h?llo", "hllo", false),
            ("h*llo", "heeello", true),
            ("*a*b", "xaxbxb", true),
            ("*a*b", "xaxbx", false),
            ("h[ae]llo", "hallo", true),
            ("h[^e]llo", "hello", false),
            ("h[b-a]llo", "hbllo", true),
            ("[\\]]", "]", true),
            ("a\\*", "a*", true),
            ("a\\*", "ab", false),
            ("a\\", "a\\", true),
            ("[ab", "b", true),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(matches(pattern.as_bytes(), text.as_bytes()), expected, "{pattern} {text}");
        }
    }

    #[test]
    fn many_stars_do_not_take_exponential_time() {
        assert!(!matches(("a*".repeat(200) + "b").as_bytes(), &[b'a'; 1000]));
    }
}
