//! Amounts of memory, as Kubernetes writes them.

const UNITS: [(&str, u64); 9] = [
    ("", 1),
    ("k", 1_000),
    ("M", 1_000_000),
    ("G", 1_000_000_000),
    ("T", 1_000_000_000_000),
    ("Ki", 1 << 10),
    ("Mi", 1 << 20),
    ("Gi", 1 << 30),
    ("Ti", 1 << 40),
];

/// Rounds up to a whole byte, as Kubernetes does.
pub fn parse(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let (_, unit) = UNITS.iter().find(|(suffix, _)| *suffix == &text[number.len()..])?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    digits.checked_mul((*unit).into())?.div_ceil(scale).try_into().ok()
}

/// Writes `bytes` exactly, in the largest unit that divides it.
pub fn format(bytes: u64) -> String {
    let exact = UNITS.into_iter().filter(|(_, unit)| bytes.is_multiple_of(*unit));
    let (suffix, unit) = exact.max_by_key(|(_, unit)| *unit).unwrap_or(UNITS[0]);
    format!("{}{suffix}", bytes / unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_mean_what_they_do_to_kubernetes() {
        for (text, bytes) in [
            ("256Mi", 256 << 20),
            ("1G", 1_000_000_000),
            ("1.5Gi", 3 << 29),
            (".5Gi", 1 << 29),
            ("0.1Gi", 107_374_183),
            ("134217728", 128 << 20),
        ] {
            assert_eq!(parse(text), Some(bytes), "{text}");
            assert_eq!(parse(&format(bytes)), Some(bytes), "{text}");
        }
    }

    #[test]
    fn what_is_not_an_amount_of_memory_is_refused() {
        for text in ["", "Gi", "256m", "1GB", "-1Gi", "1.2.3Gi", "1 Gi", "99999999999Ti", "1é"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
