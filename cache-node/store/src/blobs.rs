//! Values that have a mapping to themselves.

use std::sync::Arc;

use crate::memory::Block;
use crate::{Budget, OutOfMemory};

/// What a stub holds in place of a value.
pub type BlobId = [u8; 4];

pub struct Blob {
    block: Block,
    len: usize,
}

impl Blob {
    pub fn with_capacity(budget: &Arc<Budget>, capacity: usize) -> Result<Self, OutOfMemory> {
        Ok(Self { block: Block::new(budget, capacity)?, len: 0 })
    }

    pub fn value(&self) -> &[u8] {
        &self.block[..self.len]
    }

    pub fn capacity(&self) -> usize {
        self.block.len()
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// The bytes must fit the capacity.
    pub fn extend(&mut self, bytes: &[u8]) {
        self.block[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }
}

#[derive(Default)]
pub struct Blobs {
    blobs: Vec<Option<Blob>>,
    vacant: Vec<usize>,
    bytes: usize,
}

impl Blobs {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn insert(&mut self, blob: Blob) -> BlobId {
        self.bytes += blob.capacity();
        let number = self.vacant.pop().unwrap_or_else(|| {
            self.blobs.push(None);
            self.blobs.len() - 1
        });
        self.blobs[number] = Some(blob);
        (number as u32).to_le_bytes()
    }

    pub fn get(&self, id: &[u8]) -> &Blob {
        self.blobs[number(id)].as_ref().expect("a live stub has its blob")
    }

    pub fn get_mut(&mut self, id: &[u8]) -> &mut Blob {
        self.blobs[number(id)].as_mut().expect("a live stub has its blob")
    }

    pub fn remove(&mut self, id: &[u8]) {
        self.bytes -= self.get(id).capacity();
        self.blobs[number(id)] = None;
        self.vacant.push(number(id));
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Block> {
        std::mem::take(self).blobs.into_iter().flatten().map(|blob| blob.block)
    }
}

fn number(id: &[u8]) -> usize {
    u32::from_le_bytes(id.try_into().expect("a stub's value is a blob id")) as usize
}
