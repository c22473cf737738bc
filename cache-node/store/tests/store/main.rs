mod eviction;
mod hit_ratio;
mod model;
mod rope;
mod scan;

use std::collections::BTreeMap;

use ringcache_store::{Config, Cursor, Item, Label, Millis, Policy, Space, Store};

/// In 2027, where expiries take their short form.
const NOW: Millis = 1_800_000_000_000;

type Contents = BTreeMap<(Space, Vec<u8>), Stored>;

#[derive(Clone, Debug, PartialEq)]
struct Stored {
    value: Vec<u8>,
    entries: Option<Vec<Vec<u8>>>,
    expiry: Option<Millis>,
    label: Label,
}

impl From<Item<'_>> for Stored {
    fn from(Item { value, rope, expiry, label }: Item) -> Self {
        let entries = rope.map(|rope| rope.entries_from(0).map(<[u8]>::to_vec).collect());
        Self { value: value.into(), entries, expiry, label }
    }
}

fn spread(key: &[u8]) -> u16 {
    key.iter().fold(0u16, |hash, &byte| hash.wrapping_mul(251).wrapping_add(byte.into())) % 16384
}

/// As when every key has the same hash tag.
fn one_slot(_: &[u8]) -> u16 {
    7
}

fn store(limit_bytes: usize, workers: usize, slot_of: fn(&[u8]) -> u16) -> Store {
    store_with(Policy::Lru, limit_bytes, workers, slot_of)
}

fn store_with(
    policy: Policy,
    limit_bytes: usize,
    workers: usize,
    slot_of: fn(&[u8]) -> u16,
) -> Store {
    Store::new(Config { limit_bytes, workers, policy, seed: 1, slot_of, resident_bytes: || 0 })
        .unwrap()
}

fn put(store: &Store, key: u32, value_len: usize, expiry: Option<Millis>, now: Millis) {
    let mut access = store.access(now);
    let value = vec![key as u8; value_len];
    let item = Item::string(&value, expiry);
    access.make_room(value_len).unwrap();
    access.put(store.key(&key.to_le_bytes()), item).unwrap();
}

fn has(store: &Store, key: u32) -> bool {
    store.access(NOW).peek(store.key(&key.to_le_bytes())).is_some()
}

fn delete(store: &Store, key: u32) -> bool {
    store.access(NOW).delete(store.key(&key.to_le_bytes()))
}

fn contents(store: &Store, now: Millis) -> Contents {
    let (mut contents, mut access, mut cursor) =
        (Contents::new(), store.access(now), Some(Cursor::START));
    while let Some(at) = cursor {
        cursor = access.scan(at, |key, item| {
            assert!(contents.insert((key.space, key.bytes.to_vec()), item.into()).is_none());
            true
        });
    }
    contents
}
