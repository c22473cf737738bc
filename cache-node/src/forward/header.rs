//! What a frame says of its requests.
//!
//! ```text
//! protocol 1 │ database 1 │ digest of the sender's ring 4 │ token of its locks 8
//! ```

use ringcache_protocol::resp::Version;
use ringcache_store::Space;

use crate::protocol::Protocol;
use crate::session::{Context, Session};

pub const BYTES: usize = 14;

const PROTOCOLS: [(Protocol, Version); 4] = [
    (Protocol::Resp, Version::Resp2),
    (Protocol::Resp, Version::Resp3),
    (Protocol::Text, Version::Resp2),
    (Protocol::Binary, Version::Resp2),
];

pub fn encode(context: Context, ring_digest: u32) -> [u8; BYTES] {
    let protocol = PROTOCOLS.iter().position(|&it| it == (context.protocol, context.version));
    let mut header = [0; BYTES];
    (header[0], header[1]) = (protocol.unwrap_or(0) as u8, context.space.number());
    header[2..6].copy_from_slice(&ring_digest.to_le_bytes());
    header[6..].copy_from_slice(&context.loan.to_le_bytes());
    header
}

pub fn decode([protocol, space, a, b, c, d, loan @ ..]: [u8; BYTES]) -> Option<Session> {
    let &(protocol, version) = PROTOCOLS.get(usize::from(protocol))?;
    let (space, loan) = (Space::from_number(space)?, u64::from_le_bytes(loan));
    Some(Session::peer(
        Context { protocol, version, space, loan },
        u32::from_le_bytes([a, b, c, d]),
    ))
}
