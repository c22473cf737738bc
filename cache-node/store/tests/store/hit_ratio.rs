use std::num::NonZeroUsize;

use lru::LruCache;
use rand::prelude::*;
use rand_distr::Zipf;
use ringcache_store::{Item, Policy};

use crate::store_with;

const VALUE: [u8; 4000] = [0; 4000];

struct Comparison {
    /// The most that the store ever held, which is what the exact LRU gets.
    items: usize,
    store_percent: f64,
    lru_percent: f64,
}

/// Replays requests, cache-aside, on the store and on an exact LRU of as many items.
fn compare(requests: &[u32], limit_bytes: usize, policy: Policy) -> Comparison {
    let slot_of = |key: &[u8]| u16::from_le_bytes([key[0], key[1]]) % 16384;
    let store = store_with(policy, limit_bytes, 1, slot_of);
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

#[test]
fn the_hit_ratio_is_within_two_points_of_exact_lru() {
    for (seed, exponent, drift_every) in [(1, 0.8, u32::MAX), (2, 1.2, u32::MAX), (3, 1.0, 20)] {
        let mut rng = StdRng::seed_from_u64(seed);
        let popularity = Zipf::new(100_000.0, exponent).unwrap();
        // With drift, what is popular keeps changing, which is where LRU is at its best.
        let requests: Vec<u32> = (0..300_000)
            .map(|at| 100_000 + at / drift_every - rng.sample(popularity) as u32)
            .collect();
        for limit_bytes in [4 << 20, 16 << 20, 64 << 20] {
            let result = compare(&requests, limit_bytes, Policy::Lru);
            let (store, lru) = (result.store_percent, result.lru_percent);
            assert!(
                store >= lru - 2.0,
                "seed {seed}, {} items: {store} against {lru}",
                result.items
            );
        }
    }
}

#[test]
fn s3fifo_beats_exact_lru_where_scans_interrupt_a_skewed_load() {
    let (mut rng, popularity) = (StdRng::seed_from_u64(1), Zipf::new(100_000.0, 1.0).unwrap());
    let requests: Vec<u32> = (0..300_000)
        .map(|at| if at % 30_000 < 24_000 { rng.sample(popularity) as u32 } else { 100_000 + at })
        .collect();
    for limit_bytes in [4 << 20, 16 << 20, 64 << 20] {
        let Comparison { store_percent, lru_percent, items } =
            compare(&requests, limit_bytes, Policy::S3Fifo);
        assert!(
            store_percent > lru_percent + 3.0,
            "{items} items: {store_percent} against {lru_percent}"
        );
    }
}
