//! Keeps replies that other nodes send within this one's memory.
//!
//! A reply's size is not known until it is here. With the buffers full, a long one to a read is
//! dropped, and asked for again once room has been set aside for it.

use bytes::Bytes;
use ringcache_store::{Access, Charge};

use super::Outcome;
use crate::node::Node;
use crate::session::unframe;

/// As much as a command that runs here may reply with no room made for it.
const ALWAYS_BYTES: usize = Access::UNRESERVED_BYTES;

/// What a frame's sender can do without, and what it has room for.
#[derive(Clone, Copy, Default)]
pub struct Allowance {
    /// A bit for each request that may be sent again.
    pub repeatable: u128,
    pub reserved_bytes: usize,
}

struct Counted {
    bytes: Box<[u8]>,
    _charge: Charge,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// For one more copy of a reply.
#[inline]
pub fn has_room(node: &Node, bytes: usize) -> bool {
    bytes <= ALWAYS_BYTES || node.buffers.used() + bytes <= node.buffers.limit()
}

/// The replies are still counted where they are.
#[inline]
pub fn admit(node: &Node, allowance: Allowance, replies: &[u8]) -> Outcome {
    match replies.len() {
        ..=ALWAYS_BYTES => Outcome::Answered(Bytes::copy_from_slice(replies)),
        _ => admit_long(node, allowance, replies),
    }
}

fn admit_long(node: &Node, allowance: Allowance, replies: &[u8]) -> Outcome {
    let (buffers, mut kept) = (&node.buffers, replies.len());
    if buffers.is_exceeded() {
        let sizes = Vec::from_iter(
            unframe(replies).take(u128::BITS as usize).map(|it| size_of::<u32>() + it.len()),
        );
        for (nth, size) in sizes.iter().enumerate().rev() {
            if kept <= ALWAYS_BYTES + allowance.reserved_bytes
                || allowance.repeatable >> nth & 1 == 0
            {
                break;
            } else if nth == 0 {
                return Outcome::NoRoom(*size);
            }
            kept -= size;
        }
    }
    // What a write has answered cannot be had again, so it is given up only as a last resort.
    if kept > ALWAYS_BYTES + allowance.reserved_bytes && node.are_buffers_overrun() {
        return Outcome::Lost;
    }
    let _charge = buffers.charge(kept);
    let _ = node.store.fit_budget(node.store_time());
    Outcome::Answered(Bytes::from_owner(Counted { bytes: replies[..kept].into(), _charge }))
}
