//! memcached's protocols. A request comes out as words, like one of RESP, with its key second.

pub mod binary;
pub mod text;

pub const MAX_KEY_BYTES: usize = 250;

/// Passes over what is left of a value that is too large to keep, and says how much that was.
fn discard(left: &mut usize, input: &[u8]) -> usize {
    let len = input.len().min(*left);
    *left -= len;
    len
}
