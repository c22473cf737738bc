//! What a frame says of its requests.
//!
//! ```text
//! protocol 1 │ database 1 │ reads copies 1 │ digest of the sender's ring 4 │ token of its locks 8 │ reader 8
//! ```

use ringcache_protocol::resp::Version;
use ringcache_store::Space;

use crate::protocol::Protocol;
use crate::session::{Context, Session};

pub const BYTES: usize = 23;

const PROTOCOLS: [(Protocol, Version); 4] = [
    (Protocol::Resp, Version::Resp2),
    (Protocol::Resp, Version::Resp3),
    (Protocol::Text, Version::Resp2),
    (Protocol::Binary, Version::Resp2),
];

/// The protocol and the database.
#[inline]
pub fn dialect(context: Context) -> [u8; 2] {
    let protocol = PROTOCOLS.iter().position(|&it| it == (context.protocol, context.version));
    [protocol.unwrap_or(0) as u8, context.space.number()]
}

#[inline]
pub fn encode(context: Context, ring_digest: u32) -> [u8; BYTES] {
    let mut header = [0; BYTES];
    header[..2].copy_from_slice(&dialect(context));
    header[2] = context.reads_copies.into();
    header[3..7].copy_from_slice(&ring_digest.to_le_bytes());
    header[7..15].copy_from_slice(&context.loan.to_le_bytes());
    header[15..].copy_from_slice(&context.reader.to_le_bytes());
    header
}

pub fn decode([protocol, space, copies, a, b, c, d, numbers @ ..]: [u8; BYTES]) -> Option<Session> {
    let &(protocol, version) = PROTOCOLS.get(usize::from(protocol))?;
    let (loan, reader) = (*numbers.first_chunk()?, *numbers.last_chunk()?);
    let context = Context {
        protocol,
        version,
        space: Space::database(space.into())?,
        loan: u64::from_le_bytes(loan),
        reader: u64::from_le_bytes(reader),
        reads_copies: copies != 0,
    };
    Some(Session::peer(context, u32::from_le_bytes([a, b, c, d])))
}
