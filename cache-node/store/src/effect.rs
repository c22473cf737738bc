//! What a change did to the store, as replicas receive it.
//!
//! ```text
//! kind 1 │ key length 2 │ expiry 8, for put and set-expiry │ value length 4, for put and append │ key │ value
//! ```

use crate::item::NEVER;
use crate::{Item, Millis};

const PUT: u8 = 1;
const APPEND: u8 = 2;
const SET_EXPIRY: u8 = 3;
const DELETE: u8 = 4;
const CLEAR: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect<'a> {
    Put {
        key: &'a [u8],
        item: Item<'a>,
    },
    Append {
        key: &'a [u8],
        suffix: &'a [u8],
    },
    SetExpiry {
        key: &'a [u8],
        expiry: Option<Millis>,
    },
    /// Evictions and expiries too.
    Delete {
        key: &'a [u8],
    },
    Clear,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the stream holds an effect of unknown kind {0}")]
pub struct BadEffect(u8);

impl<'a> Effect<'a> {
    /// Empty for `Clear`.
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        match *self {
            Self::Put { key, .. }
            | Self::Append { key, .. }
            | Self::SetExpiry { key, .. }
            | Self::Delete { key } => key,
            Self::Clear => &[],
        }
    }

    /// The bytes that it adds to a value.
    #[inline]
    pub fn value(&self) -> &'a [u8] {
        match *self {
            Self::Put { item: Item { value, .. }, .. } | Self::Append { suffix: value, .. } => {
                value
            }
            _ => &[],
        }
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.encode_up_to_value(out);
        out.extend_from_slice(self.value());
    }

    #[inline]
    pub(crate) fn encode_up_to_value(&self, out: &mut Vec<u8>) {
        let (kind, expiry) = match *self {
            Self::Put { item, .. } => (PUT, item.expiry),
            Self::Append { .. } => (APPEND, None),
            Self::SetExpiry { expiry, .. } => (SET_EXPIRY, expiry),
            Self::Delete { .. } => (DELETE, None),
            Self::Clear => (CLEAR, None),
        };
        let [low, high] = (self.key().len() as u16).to_le_bytes();
        out.extend_from_slice(&[kind, low, high]);
        if has_expiry(kind) {
            out.extend_from_slice(&expiry.unwrap_or(NEVER).to_le_bytes());
        }
        if has_value(kind) {
            out.extend_from_slice(&(self.value().len() as u32).to_le_bytes());
        }
        out.extend_from_slice(self.key());
    }

    /// Takes one effect off the front of `input`. Leaves `input` alone if that is incomplete.
    #[inline]
    pub fn decode(input: &mut &'a [u8]) -> Result<Option<Self>, BadEffect> {
        match input.first() {
            None | Some(PUT..=CLEAR) => Ok(Self::decode_known(input)),
            Some(&kind) => Err(BadEffect(kind)),
        }
    }

    #[inline]
    fn decode_known(input: &mut &'a [u8]) -> Option<Self> {
        let mut rest = *input;
        let [kind, low, high] = take(&mut rest)?;
        let expiry = if has_expiry(kind) { u64::from_le_bytes(take(&mut rest)?) } else { NEVER };
        let expiry = (expiry != NEVER).then_some(expiry);
        let value_len = if has_value(kind) { u32::from_le_bytes(take(&mut rest)?) } else { 0 };
        let key = rest.split_off(..usize::from(u16::from_le_bytes([low, high])))?;
        let value = rest.split_off(..value_len as usize)?;
        *input = rest;
        Some(match kind {
            PUT => Self::Put { key, item: Item { value, expiry } },
            APPEND => Self::Append { key, suffix: value },
            SET_EXPIRY => Self::SetExpiry { key, expiry },
            DELETE => Self::Delete { key },
            _ => Self::Clear,
        })
    }
}

fn has_expiry(kind: u8) -> bool {
    matches!(kind, PUT | SET_EXPIRY)
}

fn has_value(kind: u8) -> bool {
    matches!(kind, PUT | APPEND)
}

fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}
