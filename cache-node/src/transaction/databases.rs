//! A set of databases.

use ringcache_store::Space;

/// A bit for each, as in the store's effects.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Databases(pub u64);

impl Databases {
    pub fn add(&mut self, space: Space) {
        self.0 |= 1 << space.number();
    }

    pub fn has(self, space: Space) -> bool {
        self.0 >> space.number() & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = Space> {
        Space::databases().filter(move |&space| self.has(space))
    }
}
