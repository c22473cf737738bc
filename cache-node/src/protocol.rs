//! The protocols that clients speak. Each is parsed to words, which then take the same path.

use ringcache_protocol::memcached::{binary, text};
use ringcache_protocol::resp::{self, Limits, Progress, ProtocolError, Reply, Span, Version};

use crate::batch::Args;
use crate::memcached;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp,
    /// memcached's, with the meta commands.
    Text,
    Binary,
}

pub enum Parser {
    Resp(resp::Parser),
    Text(text::Parser),
    Binary(binary::Parser),
}

impl Protocol {
    pub fn parser(self) -> Parser {
        match self {
            Self::Resp => Parser::Resp(Default::default()),
            Self::Text => Parser::Text(Default::default()),
            Self::Binary => Parser::Binary(Default::default()),
        }
    }

    /// memcached says nothing of some reads that miss, nor of some that fail.
    pub fn is_surely_no_error(self, reply: &[u8]) -> bool {
        match self {
            Self::Resp => !reply.starts_with(b"-"),
            Self::Text => reply.starts_with(b"VALUE ") || reply == b"END\r\n",
            Self::Binary => matches!(reply.get(6..8), Some([0, 0 | 1])),
        }
    }

    /// The message is worded as for Redis, beginning with its code.
    pub fn write_error(self, out: &mut Vec<u8>, request: Option<&Args>, message: &str) {
        match self {
            Self::Resp => Reply { out, version: Version::Resp2 }.error(message),
            Self::Text => memcached::text::write_error(out, request, message),
            Self::Binary => memcached::binary::write_error(out, request, message),
        }
    }
}

impl Parser {
    #[inline(always)]
    pub fn parse(
        &mut self,
        input: &mut [u8],
        limits: &Limits,
        spans: &mut Vec<Span>,
    ) -> Result<Progress, ProtocolError> {
        match self {
            Self::Resp(parser) => parser.parse(input, limits, spans),
            Self::Text(parser) => parser.parse(input, limits, spans),
            Self::Binary(parser) => parser.parse(input, limits, spans),
        }
    }
}
