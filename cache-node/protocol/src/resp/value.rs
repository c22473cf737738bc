//! Reads replies, one element at a time.

use super::parse_integer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Status(&'a [u8]),
    Error(&'a [u8]),
    Integer(i64),
    Bulk(&'a [u8]),
    Null,
    Double(&'a [u8]),
    /// This many elements follow.
    Array(usize),
    Set(usize),
    /// This many pairs follow.
    Map(usize),
}

impl<'a> Value<'a> {
    /// Takes one element off the front of `input`, unless it is incomplete or not RESP.
    pub fn read(input: &mut &'a [u8]) -> Option<Self> {
        let end = memchr::memchr(b'\r', input)?;
        let (&marker, line) = input[..end].split_first()?;
        let mut rest = input.get(end + 2..)?;
        let len = || usize::try_from(parse_integer(line)?).ok();
        let value = match marker {
            b'+' => Self::Status(line),
            b'-' => Self::Error(line),
            b':' => Self::Integer(parse_integer(line)?),
            b'_' => Self::Null,
            b'$' | b'*' if line == b"-1" => Self::Null,
            b'$' | b'=' => Self::Bulk(rest.split_off(..len()? + 2)?.strip_suffix(b"\r\n")?),
            b',' => Self::Double(line),
            b'*' => Self::Array(len()?),
            b'~' => Self::Set(len()?),
            b'%' => Self::Map(len()?),
            _ => return None,
        };
        *input = rest;
        Some(value)
    }
}
