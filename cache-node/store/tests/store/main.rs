mod eviction;
mod hit_ratio;
mod model;
mod scan;

use std::collections::BTreeMap;

use ringcache_store::{Config, Cursor, Item, Millis, Store};

/// In 2027, where expiries take their short form.
const NOW: Millis = 1_800_000_000_000;

type Contents = BTreeMap<Vec<u8>, (Vec<u8>, Option<Millis>)>;

fn spread(key: &[u8]) -> u16 {
    key.iter().fold(0u16, |hash, &byte| hash.wrapping_mul(251).wrapping_add(byte.into())) % 16384
}

/// As when every key has the same hash tag.
fn one_slot(_: &[u8]) -> u16 {
    7
}

fn store(limit_bytes: usize, workers: usize, slot_of: fn(&[u8]) -> u16) -> Store {
    Store::new(Config { limit_bytes, workers, seed: 1, slot_of }).unwrap()
}

fn put(store: &Store, key: u32, value_len: usize, expiry: Option<Millis>, now: Millis) {
    let mut access = store.access(now);
    let item = Item { value: &vec![key as u8; value_len], expiry };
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
            assert!(contents.insert(key.to_vec(), (item.value.to_vec(), item.expiry)).is_none());
            true
        });
    }
    contents
}
