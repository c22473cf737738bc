//! Replays requests, cache-aside, on the store and on an exact LRU of as many items.

use std::num::NonZeroUsize;

use lru::LruCache;
use ringcache_store::{Config, Item, Store};

const VALUE: [u8; 4000] = [0; 4000];

pub struct Comparison {
    /// The most that the store ever held, which is what the exact LRU gets.
    pub items: usize,
    pub store_percent: f64,
    pub lru_percent: f64,
}

pub fn compare(requests: &[u32], limit_bytes: usize) -> Comparison {
    let slot_of = |key: &[u8]| u16::from_le_bytes([key[0], key[1]]) % 16384;
    let store =
        Store::new(Config { limit_bytes, workers: 1, seed: 1, slot_of, resident_bytes: || 0 })
            .unwrap();
    let mut access = store.access(0);
    let mut items = 1;
    for request in requests {
        let bytes = request.to_le_bytes();
        let key = store.key(&bytes);
        if access.get(key).is_none() {
            access.make_room(VALUE.len()).unwrap();
            access.put(key, Item::string(&VALUE, None)).unwrap();
            items = items.max(access.stats().keys as usize);
        }
    }
    let mut lru = LruCache::new(NonZeroUsize::new(items).unwrap());
    let lru_hits = requests.iter().filter(|&&request| lru.put(request, ()).is_some()).count();
    let percent = |hits: f64| 100.0 * hits / requests.len() as f64;
    Comparison {
        items,
        store_percent: percent(access.stats().hits as f64),
        lru_percent: percent(lru_hits as f64),
    }
}
