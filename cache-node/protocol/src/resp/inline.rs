//! A request typed as one line, with the quoting of `redis-cli`.

use std::ops::Range;

use super::ProtocolError;

/// Splits `line` into words. Quotes and escapes are undone in place, which only ever shortens one.
pub fn split(line: &mut [u8], mut found: impl FnMut(Range<usize>)) -> Result<(), ProtocolError> {
    let mut read = 0;
    loop {
        while line.get(read).is_some_and(u8::is_ascii_whitespace) {
            read += 1;
        }
        if read == line.len() {
            return Ok(());
        }
        let (start, mut write, mut quote) = (read, read, None);
        loop {
            let (byte, width) = match (quote, &line[read..]) {
                (None, []) => break,
                (None, [space, ..]) if space.is_ascii_whitespace() => break,
                (None, [opening @ (b'"' | b'\''), ..]) => {
                    quote = Some(*opening);
                    read += 1;
                    continue;
                }
                (Some(_), []) => return Err(ProtocolError::UnbalancedQuotes),
                (Some(quote), [closing, rest @ ..]) if *closing == quote => {
                    if rest.first().is_some_and(|next| !next.is_ascii_whitespace()) {
                        return Err(ProtocolError::UnbalancedQuotes);
                    }
                    read += 1;
                    break;
                }
                (Some(b'"'), [b'\\', escaped, rest @ ..]) => unescape(*escaped, rest),
                (Some(b'\''), [b'\\', b'\'', ..]) => (b'\'', 2),
                (_, [byte, ..]) => (*byte, 1),
            };
            line[write] = byte;
            write += 1;
            read += width;
        }
        found(start..write);
    }
}

/// The byte that an escape stands for, and the escape's length.
fn unescape(escaped: u8, rest: &[u8]) -> (u8, usize) {
    let hex = |at: usize| rest.get(at).and_then(|&digit| char::from(digit).to_digit(16));
    match (escaped, hex(0), hex(1)) {
        (b'x', Some(high), Some(low)) => ((high * 16 + low) as u8, 4),
        (b'n', ..) => (b'\n', 2),
        (b'r', ..) => (b'\r', 2),
        (b't', ..) => (b'\t', 2),
        (b'b', ..) => (0x08, 2),
        (b'a', ..) => (0x07, 2),
        (other, ..) => (other, 2),
    }
}
