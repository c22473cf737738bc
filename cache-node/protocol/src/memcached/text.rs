//! The text protocol, with its meta commands.
//!
//! | request | words |
//! | --- | --- |
//! | with a value | the line's, then the value with its line end; empty if the length is bad or too large |
//! | `get` and its like | for each key: the verb, the key, any expiry, and a word that only the last key's is not empty |
//! | any other | the line's |

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{MAX_KEY_BYTES, discard};
use crate::resp::{Limits, Progress, ProtocolError, Span};

#[derive(Default)]
pub struct Parser {
    /// No line ends before this.
    checked: usize,
    /// Within a line of several keys.
    next_key: usize,
    discarding: usize,
}

impl Parser {
    /// As [`crate::resp::Parser::parse`]. A key in base64 is decoded in place.
    #[inline]
    pub fn parse(
        &mut self,
        input: &mut [u8],
        limits: &Limits,
        spans: &mut Vec<Span>,
    ) -> Result<Progress, ProtocolError> {
        if self.discarding > 0 {
            return Ok(Progress::Complete(discard(&mut self.discarding, input)));
        }
        let newline = memchr::memchr(b'\n', &input[self.checked..]).map(|at| self.checked + at);
        self.checked = newline.unwrap_or(input.len());
        let is_retrieval = input.starts_with(b"get") || input.starts_with(b"gat");
        if self.checked > if is_retrieval { limits.request_bytes } else { limits.inline_bytes } {
            return Err(ProtocolError::LineTooLong);
        }
        let Some(newline) = newline else { return Ok(Progress::Incomplete) };
        let line = input[..newline].strip_suffix(b"\r").unwrap_or(&input[..newline]);
        let (first, mut end) = (spans.len(), newline + 1);
        let verb = words(line, 0).next().unwrap_or_default();
        let length_at = match &line[verb.clone()] {
            b"get" | b"gets" => return Ok(self.next_retrieval(line, end, 1, spans)),
            b"gat" | b"gats" => return Ok(self.next_retrieval(line, end, 2, spans)),
            _ if line.len() > limits.inline_bytes => return Err(ProtocolError::LineTooLong),
            b"set" | b"add" | b"replace" | b"append" | b"prepend" | b"cas" => Some(4),
            b"ms" => Some(2),
            // A web page can make a browser send HTTP here, with commands in the body.
            [b'A'..=b'Z', ..] if line.ends_with(b" HTTP/1.1") || line.ends_with(b" HTTP/1.0") => {
                return Err(ProtocolError::Foreign);
            }
            _ => None,
        };
        spans.push(span(verb.clone()));
        spans.extend(words(line, verb.end).map(span));
        let is_encoded = matches!(line[verb], [b'm', _])
            && spans[first..].iter().skip(2).any(|word| word.of(line) == b"b");
        if let Some(at) = length_at {
            let len = spans.get(first + at).and_then(|word| parse_length(word.of(line)));
            let start = end;
            match len {
                Some(len) if len > limits.argument_bytes => self.discarding = len + 2,
                Some(len) => end += len + 2,
                None => {}
            }
            if end > input.len() {
                spans.truncate(first);
                return Ok(Progress::Incomplete);
            }
            spans.push(span(start..end));
        }
        if is_encoded {
            let key = words(&input[..newline], 0).nth(1).unwrap_or_default();
            let decoded = BASE64_STANDARD.decode(&input[key.clone()]).unwrap_or_default();
            input[key.start..][..decoded.len()].copy_from_slice(&decoded);
            spans[first + 1] = span(key.start..key.start + decoded.len());
        }
        self.checked = 0;
        Ok(Progress::Complete(end))
    }

    #[inline]
    fn next_retrieval(
        &mut self,
        line: &[u8],
        end: usize,
        words_before_keys: usize,
        spans: &mut Vec<Span>,
    ) -> Progress {
        let mut head = words(line, 0).take(words_before_keys);
        let (verb, expiry) = (head.next().unwrap_or_default(), head.next());
        let keys_start = expiry.as_ref().unwrap_or(&verb).end;
        let mut keys = words(line, self.next_key.max(keys_start));
        let (mut key, mut is_last) = (keys.next(), keys.next().is_none());
        // One bad key is the whole line's answer.
        if self.next_key == 0
            && line.len() > MAX_KEY_BYTES
            && let Some(bad) = words(line, keys_start).find(|key| key.len() > MAX_KEY_BYTES)
        {
            (key, is_last) = (Some(bad), true);
        }
        spans.push(span(verb));
        if let Some(key) = key {
            self.next_key = key.end;
            spans.push(span(key));
            spans.extend(expiry.map(span));
            spans.push(span(end - usize::from(is_last)..end));
        }
        if !is_last {
            return Progress::Part(end);
        }
        *self = Self::default();
        Progress::Complete(end)
    }
}

/// The length of a value, as its line gives it.
#[inline]
pub fn parse_length(word: &[u8]) -> Option<usize> {
    parse_number::<i32>(word)?.try_into().ok()
}

#[inline]
pub fn parse_number<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

#[inline]
fn span(word: Range<usize>) -> Span {
    Span::new(word.start, word.end)
}

#[inline]
fn words(line: &[u8], mut at: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = at + line[at..].iter().position(|&byte| byte != b' ')?;
        at = memchr::memchr(b' ', &line[start..]).map_or(line.len(), |len| start + len);
        Some(start..at)
    })
}
