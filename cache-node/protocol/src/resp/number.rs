/// Reads a number as Redis does: no sign but `-`, no spaces, no leading zeros.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    // Nineteen digits cannot overflow 64 unsigned bits.
    if !matches!(digits, [b'1'..=b'9', ..]) || digits.len() > 19 {
        return None;
    }
    let magnitude = digits.iter().try_fold(0u64, |sum, digit| {
        digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'))
    })?;
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
}

/// As Redis reads a score: infinity is a number, but one that only overflows to it is not.
pub fn parse_double(text: &[u8]) -> Option<f64> {
    let number: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    let mut digits = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let is_out_of_range = (number.is_infinite() || number == 0.0)
        && digits.any(|digit| (b'1'..=b'9').contains(digit));
    (!number.is_nan() && !is_out_of_range).then_some(number)
}

/// The shortest text that reads back as the number, with an exponent where Redis writes one.
pub fn format_double(number: f64) -> String {
    if number.is_nan() {
        return "nan".into();
    }
    if number.fract() == 0.0 && number != 0.0 && number.abs() <= (i64::MAX / 2) as f64 {
        return itoa::Buffer::new().format(number as i64).into();
    }
    let scientific = format!("{number:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else { return scientific };
    let exponent: i32 = exponent.parse().expect("it was just written");
    // The power of ten of the last digit.
    let last = exponent + 1 - digits.bytes().filter(u8::is_ascii_digit).count() as i32;
    if (-6..8).contains(&last) || (last < 0 && exponent.abs() < 4) {
        number.to_string()
    } else {
        format!("{digits}e{exponent:+}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_canonical_spelling_is_a_number() {
        for number in [0, 7, -7, 1000, i64::MAX, i64::MIN] {
            assert_eq!(parse_integer(number.to_string().as_bytes()), Some(number));
        }
        let too_large = ["9223372036854775808", "-9223372036854775809", "99999999999999999999"];
        for text in
            ["", "-", "-0", "01", "+1", " 1", "1 ", "1.0", "1e3"].into_iter().chain(too_large)
        {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text:?}");
        }
    }
}
