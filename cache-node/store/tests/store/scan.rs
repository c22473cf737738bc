use std::collections::HashSet;

use rand::prelude::*;
use ringcache_store::{Cursor, Store};

use crate::{NOW, contents, delete, one_slot, put, spread, store};

const STAYING: u32 = 5_000;
const PASSING: u32 = 60_000;

/// Between steps of the scan, other keys swell and drain the index, and segments are compacted.
fn scan_through_churn(store: &Store, seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    (0..STAYING).for_each(|key| put(store, key, 20, None, NOW));
    let (mut seen, mut cursor, mut churned) = (HashSet::new(), Some(Cursor::START), 0);
    let mut compactions = 0;
    while let Some(at) = cursor {
        let before = seen.len();
        cursor = store.access(NOW).scan(at, |key, _| {
            assert!(
                seen.insert(u32::from_le_bytes(key.bytes.try_into().unwrap())),
                "returned twice"
            );
            rng.random_bool(0.5)
        });
        for _ in 0..if seen.len() > before { 40 } else { 0 } {
            let key = STAYING + churned % PASSING;
            if (churned / PASSING).is_multiple_of(2) {
                put(store, key, 20, None, NOW);
                put(store, rng.random_range(0..STAYING), rng.random_range(0..50), None, NOW);
            } else {
                assert!(delete(store, key));
            }
            churned += 1;
        }
        compactions += u32::from(store.tidy(NOW));
    }
    assert!(churned > 2 * PASSING && compactions > 10, "{churned} {compactions}");
    assert!((0..STAYING).all(|key| seen.contains(&key)), "seed {seed}");
}

#[test]
fn a_scan_returns_every_key_that_stays_across_growth_and_compaction() {
    for seed in 0..3 {
        scan_through_churn(&store(1 << 30, 1, one_slot), seed);
        scan_through_churn(&store(1 << 30, 2, |key| spread(key) % 64), seed);
    }
}

#[test]
fn one_slot_grows_through_nested_directories_and_shrinks_to_nothing() {
    let store = store(1 << 30, 1, one_slot);
    let empty = store.access(NOW).stats().index_bytes;
    (0..1_200_000).for_each(|key| put(&store, key, 0, None, NOW));
    assert!((0..1_199_000).all(|key| delete(&store, key)));
    assert_eq!(contents(&store, NOW).len(), 1_000);
    assert!((1_199_000..1_200_000).all(|key| delete(&store, key)));
    while store.tidy(NOW) {}
    assert_eq!(store.access(NOW).stats().index_bytes, empty);
    // The index's first huge page, and the count of keys for each slot.
    assert!(store.budget().used() <= (2 << 20) + (64 << 10));
}
