//! Reading a request's words.

use std::ops::Range;

use ringcache_protocol::resp::{parse_double, parse_integer};

use super::Error;

#[inline]
pub fn integer(text: &[u8]) -> Result<i64, Error> {
    parse_integer(text).ok_or_else(|| "ERR value is not an integer or out of range".into())
}

/// Anything but an integer of at least `least` gets this error.
pub fn count(text: &[u8], least: usize, error: &'static str) -> Result<usize, Error> {
    let count = parse_integer(text).and_then(|count| usize::try_from(count).ok());
    count.filter(|&count| count >= least).ok_or_else(|| error.into())
}

/// How many members to take.
pub fn amount(text: &[u8]) -> Result<usize, Error> {
    count(text, 0, "ERR value is out of range, must be positive")
}

/// An integer whose negation is one too.
pub fn symmetric(text: &[u8]) -> Result<i64, Error> {
    let most = i64::MAX;
    match integer(text)? {
        i64::MIN => {
            Err(format!("ERR value is out of range, value must between -{most} and {most}").into())
        }
        number => Ok(number),
    }
}

pub fn double(text: &[u8]) -> Result<f64, Error> {
    parse_double(text).ok_or_else(|| "ERR value is not a valid float".into())
}

/// From `start` to `end` inclusive, each counted from the end if negative, within `len`.
pub fn between(start: i64, end: i64, len: usize) -> Range<usize> {
    let absolute = |index: i64| if index < 0 { index + len as i64 } else { index };
    let (start, end) = (absolute(start).max(0), absolute(end).saturating_add(1).min(len as i64));
    if start < end { start as usize..end as usize } else { 0..0 }
}

/// A word in lower case, for `match`. One that is too long for any keyword comes back empty.
#[inline]
pub fn keyword(text: &[u8]) -> arrayvec::ArrayVec<u8, 24> {
    let fits = text.len() <= 24;
    text.iter().take_while(|_| fits).map(u8::to_ascii_lowercase).collect()
}

/// Whether `given` is `word`, which is in lower case, in any case.
#[inline(always)]
pub fn is_word(given: &[u8], word: &str) -> bool {
    given.len() == word.len()
        && given.iter().zip(word.bytes()).all(|(a, b)| a.to_ascii_lowercase() == b)
}
