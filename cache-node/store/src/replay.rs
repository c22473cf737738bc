//! Repeats another store's changes.

use rapidhash::RapidHashMap;

use crate::{Access, Effect, Item, Key, OutOfMemory, Rope};

/// One reader's place in a stream of effects.
#[derive(Default)]
pub struct Replay {
    /// Those whose pieces are coming, by their key's hash.
    ropes: RapidHashMap<u64, Rope>,
}

impl Replay {
    /// `key` is the effect's. A change to a key that is not here is ignored, and a key that cannot
    /// take its change is dropped.
    #[inline]
    pub fn apply(&mut self, access: &mut Access, key: Key, effect: Effect) {
        if self.try_apply(access, key, effect).is_err() {
            self.evict(access, key);
        }
    }

    pub fn evict(&mut self, access: &mut Access, key: Key) {
        self.ropes.remove(&key.place.id());
        access.delete(key);
        access.partition(key.slot()).counts.evicted += 1;
    }

    #[inline]
    pub fn try_apply(
        &mut self,
        access: &mut Access,
        key: Key,
        effect: Effect,
    ) -> Result<(), OutOfMemory> {
        match effect {
            Effect::Put { value, expiry, label, .. } => {
                access.make_room(value.len())?;
                access.put(key, Item { value, expiry, label, rope: None })?;
            }
            Effect::Patch { offset, bytes, .. } => {
                let offset = u32::try_from(offset).map_err(|_| OutOfMemory)? as usize;
                let cost = access.patch_cost(key, offset + bytes.len());
                access.make_room(cost)?;
                access.patch(key, offset, bytes)?;
            }
            Effect::Relabel { expiry, label, .. } => {
                access.make_room(0)?;
                access.relabel(key, expiry, label)?;
            }
            Effect::Delete { .. } => drop(access.delete(key)),
            Effect::Flush { spaces } => access.flush_bits(spaces),
            Effect::Splice { splices, .. } => {
                access.make_room(splices.len())?;
                access.edit(key).iter_mut().for_each(|editor| editor.repeat(splices));
            }
            Effect::Piece { index, entries, .. } => {
                access.make_room(entries.len())?;
                if index == 0 {
                    self.ropes.insert(key.place.id(), access.store().new_rope());
                }
                let rope = self.ropes.get_mut(&key.place.id());
                let rope = rope.filter(|rope| rope.len() as u64 == index).ok_or(OutOfMemory)?;
                rope.splice(rope.len(), 0, entries);
            }
            Effect::PutPieces { expiry, label, .. } => {
                let rope = self.ropes.remove(&key.place.id()).ok_or(OutOfMemory)?;
                access.put(key, Item { value: &[], expiry, label, rope: Some(&rope) })?;
            }
        }
        Ok(())
    }
}
