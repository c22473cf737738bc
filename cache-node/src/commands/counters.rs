//! Values that are numbers.

use ringcache_protocol::resp::parse_integer;
use ringcache_store::Kind;

use super::words::double;
use super::{Call, Error, integer};

/// Longer than any number that is written here, so a large value is not scanned for nothing.
const MAX_FLOAT_BYTES: usize = 5 << 10;

pub const OVERFLOW: &str = "ERR increment or decrement would overflow";

pub fn add(call: &mut Call, amount: i64) -> Result<(), Error> {
    let sum = add_to(call, amount)?;
    call.reply.integer(sum);
    Ok(())
}

#[inline]
pub fn add_to(call: &mut Call, amount: i64) -> Result<i64, Error> {
    let old = call.peek(call.key(), Kind::String)?;
    let (number, expiry) =
        (old.map_or(Ok(0), |old| integer(old.value))?, old.and_then(|old| old.expiry));
    let sum = number.checked_add(amount).ok_or(OVERFLOW)?;
    call.put(call.key(), itoa::Buffer::new().format(sum).as_bytes(), expiry)?;
    Ok(sum)
}

pub fn incrby(call: &mut Call) -> Result<(), Error> {
    add(call, integer(call.args.at(2))?)
}

pub fn decrby(call: &mut Call) -> Result<(), Error> {
    add(call, integer(call.args.at(2))?.checked_neg().ok_or("ERR decrement would overflow")?)
}

pub fn incrbyfloat(call: &mut Call) -> Result<(), Error> {
    let amount = call.args.at(2);
    let old = call.peek(call.key(), Kind::String)?;
    let (number, expiry) = old.map_or((&b"0"[..], None), |old| (old.value, old.expiry));
    let sum = float_sum(number, amount)?;
    call.put(call.key(), sum.as_bytes(), expiry)?;
    call.reply.bulk(sum.as_bytes());
    Ok(())
}

pub fn float_sum(a: &[u8], b: &[u8]) -> Result<String, Error> {
    match (parse_integer(a), parse_integer(b)) {
        // A float would round those above 2^53.
        (Some(a), Some(b)) => Ok((i128::from(a) + i128::from(b)).to_string()),
        _ => decimal_sum(float(a)?, float(b)?),
    }
}

pub fn float(text: &[u8]) -> Result<f64, Error> {
    double(if text.len() <= MAX_FLOAT_BYTES { text } else { b"" })
}

/// Redis hides binary rounding behind a wider type, so that 0.1 and 0.2 make 0.3. Here the sum is
/// rounded to the decimal places of its terms, which does the same.
fn decimal_sum(a: f64, b: f64) -> Result<String, Error> {
    let places = |term: f64| term.to_string().split_once('.').map_or(0, |(_, digits)| digits.len());
    let rounded = float(format!("{:.*}", places(a).max(places(b)).min(17), a + b).as_bytes()).ok();
    let sum = rounded
        .filter(|sum| sum.is_finite())
        .ok_or("ERR increment would produce NaN or Infinity")?;
    // Adding zero turns -0 into 0.
    Ok((sum + 0.0).to_string())
}
