//! Values that lie outside the log: long strings, each with a mapping to itself, and ropes.

use std::sync::Arc;

use crate::memory::Block;
use crate::policy::Queue;
use crate::trash::Trash;
use crate::{Budget, OutOfMemory, Rope};

/// What a stub holds in place of a value.
pub type BlobId = [u8; 4];

pub enum Blob {
    Bytes(Bytes),
    Rope(Rope),
}

pub struct Bytes {
    block: Block,
    len: usize,
}

impl Bytes {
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

    /// The bytes must fit the capacity. A gap before them reads as zeros.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.block[self.len.min(offset)..offset].fill(0);
        self.block[offset..][..bytes.len()].copy_from_slice(bytes);
        self.len = self.len.max(offset + bytes.len());
    }
}

impl Blob {
    fn bytes(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.capacity(),
            Self::Rope(rope) => rope.bytes(),
        }
    }
}

#[derive(Default)]
pub struct Blobs {
    /// Each with the queue of its stub.
    blobs: Vec<Option<(Blob, Queue)>>,
    vacant: Vec<usize>,
    /// Of each queue.
    pub bytes: [usize; 2],
}

impl Blobs {
    pub fn insert(&mut self, blob: Blob, queue: Queue) -> BlobId {
        self.bytes[queue as usize] += blob.bytes();
        let number = self.vacant.pop().unwrap_or_else(|| {
            self.blobs.push(None);
            self.blobs.len() - 1
        });
        self.blobs[number] = Some((blob, queue));
        (number as u32).to_le_bytes()
    }

    pub fn get(&self, id: &[u8]) -> &Blob {
        &self.blobs[number(id)].as_ref().expect("a live stub has its blob").0
    }

    /// With the total that includes its bytes, which whoever changes its size must keep right.
    pub fn get_mut(&mut self, id: &[u8]) -> (&mut Blob, &mut usize) {
        let (blob, queue) = self.blobs[number(id)].as_mut().expect("a live stub has its blob");
        (blob, &mut self.bytes[*queue as usize])
    }

    pub fn move_to(&mut self, id: &[u8], to: Queue) {
        let (blob, queue) = self.blobs[number(id)].as_mut().expect("a live stub has its blob");
        self.bytes[std::mem::replace(queue, to) as usize] -= blob.bytes();
        self.bytes[to as usize] += blob.bytes();
    }

    pub fn remove(&mut self, id: &[u8], trash: &mut Vec<Trash>) {
        let (blob, queue) = self.blobs[number(id)].take().expect("a live stub has its blob");
        self.bytes[queue as usize] -= blob.bytes();
        if let Blob::Rope(rope) = blob {
            Trash::Rope(rope).crumble(trash);
        }
        self.vacant.push(number(id));
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Trash> {
        std::mem::take(self).blobs.into_iter().flatten().map(|(blob, _)| match blob {
            Blob::Bytes(bytes) => Trash::Block(bytes.block),
            Blob::Rope(rope) => Trash::Rope(rope),
        })
    }
}

fn number(id: &[u8]) -> usize {
    u32::from_le_bytes(id.try_into().expect("a stub's value is a blob id")) as usize
}
