//! Messages with their length in front, as four bytes.

use std::io;
use std::task::{Context, Poll};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Stream;
use crate::buffer::Buffer;

const HEADER_BYTES: usize = 4;
const GREETING_BYTES: u32 = 8 << 10;
const DOCUMENT_BYTES: u32 = 4 << 20;

/// Adds a frame of what `write` adds.
#[inline]
pub fn write(out: &mut Buffer, write: impl FnOnce(&mut Buffer)) {
    let start = out.len();
    out.extend(&[0; HEADER_BYTES]);
    write(out);
    let len = (out.len() - start - HEADER_BYTES) as u32;
    out.pending_mut()[start..][..HEADER_BYTES].copy_from_slice(&len.to_le_bytes());
}

/// The first frame, once all of it or `max_bytes` of it is there, and how much is still to come.
#[inline]
pub fn first(input: &mut Buffer, max_bytes: usize) -> Option<(&mut [u8], usize)> {
    let size = size_of_first(input);
    let unread = size.saturating_sub(input.len());
    Some((input.pending_mut().get_mut(HEADER_BYTES..size.min(max_bytes))?, unread))
}

/// Removes what [`first`] gave, and the rest of that frame.
#[inline]
pub async fn discard(
    stream: &mut impl Stream,
    input: &mut Buffer,
    unread: usize,
) -> io::Result<()> {
    input.consume(size_of_first(input) - unread);
    if unread > 0 {
        Box::pin(tokio::io::copy(&mut stream.take(unread as u64), &mut tokio::io::sink())).await?;
    }
    Ok(())
}

/// Gives the first frame of `input` to `handle` and removes it, if all of it is there.
#[inline]
pub fn take<T>(input: &mut Buffer, handle: impl FnOnce(&mut [u8]) -> T) -> Option<T> {
    let end = size_of_first(input);
    let result = handle(input.pending_mut().get_mut(HEADER_BYTES..end)?);
    input.consume(end);
    Some(result)
}

/// Reads more of the first frame, which is refused if it is larger than `max_bytes`.
pub fn poll_fill(
    cx: &mut Context,
    stream: &mut impl Stream,
    input: &mut Buffer,
    max_bytes: usize,
) -> Poll<io::Result<()>> {
    let size = size_of_first(input);
    if size > max_bytes {
        return Poll::Ready(Err(io::Error::other(format!("a frame of {size} bytes is too large"))));
    }
    input.relax();
    input.poll_fill(cx, stream)
}

fn size_of_first(input: &Buffer) -> usize {
    HEADER_BYTES + input.pending().first_chunk().map_or(0, |len| u32::from_le_bytes(*len) as usize)
}

pub async fn send_json(stream: &mut impl Stream, message: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    stream.write_all(&[&(json.len() as u32).to_le_bytes(), &json[..]].concat()).await?;
    stream.flush().await
}

pub async fn receive_greeting<T: DeserializeOwned>(stream: &mut impl Stream) -> io::Result<T> {
    receive_json(stream, GREETING_BYTES).await
}

pub async fn receive_document<T: DeserializeOwned>(stream: &mut impl Stream) -> io::Result<T> {
    receive_json(stream, DOCUMENT_BYTES).await
}

async fn receive_json<T: DeserializeOwned>(stream: &mut impl Stream, most: u32) -> io::Result<T> {
    let len = stream.read_u32_le().await?;
    if len > most {
        return Err(io::Error::other(
            "that is no ringcache node's plain port, or it needs TLS: see --ca-file",
        ));
    }
    let mut json = vec![0; len as usize];
    stream.read_exact(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}
