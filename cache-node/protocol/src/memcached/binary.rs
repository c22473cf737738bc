//! The binary protocol. A request's words are its header, key, extras and value. A value that is
//! too large is left empty.

use super::discard;
use crate::resp::{Limits, Progress, ProtocolError, Span};

pub const REQUEST_MAGIC: u8 = 0x80;
const RESPONSE_MAGIC: u8 = 0x81;
const HEADER_BYTES: usize = 24;

#[derive(Clone, Copy, Debug, Default)]
pub struct Header {
    pub opcode: u8,
    pub key_len: usize,
    pub extras_len: usize,
    pub body_len: usize,
    /// The client's own, which comes back in the response.
    pub opaque: u32,
    pub token: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Success = 0,
    NotFound = 1,
    Exists = 2,
    TooLarge = 3,
    Invalid = 4,
    NotStored = 5,
    NotANumber = 6,
    Unauthenticated = 0x20,
    UnknownCommand = 0x81,
    OutOfMemory = 0x82,
    TemporaryFailure = 0x86,
}

#[derive(Default)]
pub struct Response<'a> {
    pub status: Status,
    pub token: u64,
    pub extras: &'a [u8],
    pub key: &'a [u8],
    pub value: &'a [u8],
}

#[derive(Default)]
pub struct Parser {
    discarding: usize,
}

impl Header {
    #[inline]
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let bytes: &[u8; HEADER_BYTES] = bytes.first_chunk()?;
        let number = |range: std::ops::Range<usize>| {
            bytes[range].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
        };
        Some(Self {
            opcode: bytes[1],
            key_len: number(2..4) as usize,
            extras_len: bytes[4].into(),
            body_len: number(8..12) as usize,
            opaque: number(12..16) as u32,
            token: number(16..24),
        })
    }

    #[inline]
    pub fn respond(&self, out: &mut Vec<u8>, response: Response) {
        let Response { status, token, extras, key, value } = response;
        let mut header = [0; HEADER_BYTES];
        (header[0], header[1], header[4]) = (RESPONSE_MAGIC, self.opcode, extras.len() as u8);
        header[2..4].copy_from_slice(&(key.len() as u16).to_be_bytes());
        header[6..8].copy_from_slice(&(status as u16).to_be_bytes());
        let body_len = (extras.len() + key.len() + value.len()) as u32;
        header[8..12].copy_from_slice(&body_len.to_be_bytes());
        header[12..16].copy_from_slice(&self.opaque.to_be_bytes());
        header[16..].copy_from_slice(&token.to_be_bytes());
        [&header[..], extras, key, value].iter().for_each(|part| out.extend_from_slice(part));
    }
}

impl Parser {
    /// As [`crate::resp::Parser::parse`].
    #[inline]
    pub fn parse(
        &mut self,
        input: &[u8],
        limits: &Limits,
        spans: &mut Vec<Span>,
    ) -> Result<Progress, ProtocolError> {
        if self.discarding > 0 {
            return Ok(Progress::Complete(discard(&mut self.discarding, input)));
        }
        if input.first() != Some(&REQUEST_MAGIC) {
            return Err(ProtocolError::Foreign);
        }
        let Some(header) = Header::read(input) else { return Ok(Progress::Incomplete) };
        let key_start = HEADER_BYTES + header.extras_len;
        let value_start = key_start + header.key_len;
        let value_len = (HEADER_BYTES + header.body_len).checked_sub(value_start);
        let value_len = value_len.ok_or(ProtocolError::Foreign)?;
        if value_start > limits.inline_bytes {
            return Err(ProtocolError::LineTooLong);
        }
        let kept = if value_len > limits.argument_bytes { 0 } else { value_len };
        if input.len() < value_start + kept {
            return Ok(Progress::Incomplete);
        }
        self.discarding = value_len - kept;
        spans.extend([
            Span::new(0, HEADER_BYTES),
            Span::new(key_start, value_start),
            Span::new(HEADER_BYTES, key_start),
            Span::new(value_start, value_start + kept),
        ]);
        Ok(Progress::Complete(value_start + kept))
    }
}
