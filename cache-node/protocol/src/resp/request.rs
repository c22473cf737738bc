//! Finds the requests in a connection's input, without copying them.

use super::{inline, parse_integer};

/// Longer than any valid `*count` or `$length` line.
const MAX_LENGTH_LINE_BYTES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub arguments: usize,
    pub argument_bytes: usize,
    /// Must be below 4 GiB.
    pub request_bytes: usize,
    pub inline_bytes: usize,
}

/// Worded as Redis words them. After one, the input cannot be trusted to resynchronise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    ArgumentCount,
    #[error("invalid bulk length")]
    ArgumentLength,
    #[error("invalid multibulk length: a request may have {0} arguments")]
    TooManyArguments(usize),
    #[error("invalid bulk length: an argument may have {0} bytes")]
    ArgumentTooLarge(usize),
    #[error("too big request: a request may have {0} bytes")]
    RequestTooLarge(usize),
    #[error("expected '$', got '{}'", .0.escape_ascii())]
    ExpectedArgument(u8),
    #[error("expected CRLF after a bulk string")]
    MissingTerminator,
    #[error("too big inline request")]
    InlineTooLarge,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("line too long")]
    LineTooLong,
    #[error("not a memcached request")]
    Foreign,
}

/// Where an argument lies, counted from the start of its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn of(self, request: &[u8]) -> &[u8] {
        &request[self.start as usize..self.end as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The request has this many bytes. It may have no arguments, and then gets no reply.
    Complete(usize),
    /// These many bytes hold several requests, and more of them are to come.
    Part(usize),
    Incomplete,
}

/// Remembers how far into a request it got, so that input which trickles in is read only once.
#[derive(Default)]
pub struct Parser {
    /// Zero between requests.
    checked: usize,
    missing_arguments: usize,
}

impl Parser {
    /// Adds the arguments of the request at the front of `input` to `spans`, once all have arrived.
    /// After `Incomplete`, call it with the same bytes and more. An inline request is rewritten.
    #[inline]
    pub fn parse(
        &mut self,
        input: &mut [u8],
        limits: &Limits,
        spans: &mut Vec<Span>,
    ) -> Result<Progress, ProtocolError> {
        match input.first() {
            Some(b'*') => self.parse_array(input, limits, spans),
            _ => self.parse_inline(input, limits, spans),
        }
    }

    /// The same, for input that does not begin with an inline request.
    #[inline(always)]
    pub fn parse_array(
        &mut self,
        input: &[u8],
        limits: &Limits,
        spans: &mut Vec<Span>,
    ) -> Result<Progress, ProtocolError> {
        // Spans are not kept while waiting, so that they need no memory limit of their own.
        if self.checked > 0 && self.arguments(input, limits, |_| {})? == Progress::Incomplete {
            return Ok(Progress::Incomplete);
        }
        let Some((count, start)) = length_line(input, 0, ProtocolError::ArgumentCount)? else {
            return Ok(Progress::Incomplete);
        };
        self.missing_arguments = count.try_into().unwrap_or(0);
        if self.missing_arguments > limits.arguments {
            return Err(ProtocolError::TooManyArguments(limits.arguments));
        }
        self.checked = start;
        let before = spans.len();
        let progress = self.arguments(input, limits, |span| spans.push(span));
        if !matches!(progress, Ok(Progress::Complete(_))) {
            spans.truncate(before);
        }
        progress
    }

    #[inline(always)]
    fn arguments(
        &mut self,
        input: &[u8],
        limits: &Limits,
        mut found: impl FnMut(Span),
    ) -> Result<Progress, ProtocolError> {
        let (mut at, mut missing) = (self.checked, self.missing_arguments);
        loop {
            if missing == 0 {
                self.checked = 0;
                return Ok(Progress::Complete(at));
            }
            match input.get(at) {
                Some(b'$') => {}
                Some(&other) => return Err(ProtocolError::ExpectedArgument(other)),
                None => break,
            }
            let Some((len, start)) = length_line(input, at, ProtocolError::ArgumentLength)? else {
                break;
            };
            let len = usize::try_from(len).map_err(|_| ProtocolError::ArgumentLength)?;
            if len > limits.argument_bytes {
                return Err(ProtocolError::ArgumentTooLarge(limits.argument_bytes));
            }
            let end = start + len;
            if end > limits.request_bytes {
                return Err(ProtocolError::RequestTooLarge(limits.request_bytes));
            }
            match input.get(end..end + 2) {
                Some(b"\r\n") => found(Span::new(start, end)),
                Some(_) => return Err(ProtocolError::MissingTerminator),
                None => break,
            }
            (at, missing) = (end + 2, missing - 1);
        }
        (self.checked, self.missing_arguments) = (at, missing);
        Ok(Progress::Incomplete)
    }

    #[inline(never)]
    fn parse_inline(
        &mut self,
        input: &mut [u8],
        limits: &Limits,
        spans: &mut Vec<Span>,
    ) -> Result<Progress, ProtocolError> {
        let newline = memchr::memchr(b'\n', &input[self.checked..]).map(|at| self.checked + at);
        if newline.unwrap_or(input.len()) > limits.inline_bytes {
            return Err(ProtocolError::InlineTooLarge);
        }
        let Some(newline) = newline else {
            self.checked = input.len();
            return Ok(Progress::Incomplete);
        };
        self.checked = 0;
        let before = spans.len();
        inline::split(&mut input[..newline], |word| spans.push(Span::new(word.start, word.end)))
            .inspect_err(|_| spans.truncate(before))?;
        Ok(Progress::Complete(newline + 1))
    }
}

/// The number after the marker at `at`, and where its line ends, if that has arrived.
#[inline(always)]
fn length_line(
    input: &[u8],
    at: usize,
    invalid: ProtocolError,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let digit = |byte: u8| i64::from(byte - b'0');
    match input[at + 1..] {
        [ones @ b'0'..=b'9', b'\r', b'\n', ..] => Ok(Some((digit(ones), at + 4))),
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            Ok(Some((digit(tens) * 10 + digit(ones), at + 5)))
        }
        ref rest => {
            long_length_line(rest).ok_or(invalid).map(|line| line.map(|(n, len)| (n, at + 1 + len)))
        }
    }
}

/// `None` if it is not a number, or cannot become one.
fn long_length_line(rest: &[u8]) -> Option<Option<(i64, usize)>> {
    let is_part = |byte: &&u8| byte.is_ascii_digit() || **byte == b'-';
    let len = rest.iter().take(MAX_LENGTH_LINE_BYTES).take_while(is_part).count();
    match rest[len..] {
        [] | [b'\r'] => Some(None),
        [b'\r', b'\n', ..] => Some(Some((parse_integer(&rest[..len])?, len + 2))),
        _ => None,
    }
}
