use rand::prelude::*;
use ringcache_store::{Item, OutOfMemory, Policy};

use crate::{NOW, delete, has, put, spread, store, store_with};

const LIMIT: usize = 16 << 20;

#[test]
fn expired_items_go_before_any_live_one() {
    let store = store(LIMIT, 1, spread);
    (0..4_000).for_each(|key| put(&store, key, 1000, None, NOW));
    (4_000..12_000).for_each(|key| put(&store, key, 1000, Some(NOW + 10), NOW));
    (12_000..20_000).for_each(|key| put(&store, key, 1000, None, NOW + 10));
    assert_eq!(store.access(NOW).stats().evicted, 0);
}

#[test]
fn losing_and_regaining_an_expiry_takes_no_new_room() {
    let store = store(64 << 20, 1, spread);
    let (key, value) = (store.key(b"session"), [7; 4000]);
    let mut access = store.access(NOW);
    access.put(key, Item::string(&value, Some(NOW + 1))).unwrap();
    let used = store.budget().used();
    for expiry in (NOW + 1..NOW + 1000).map(Some) {
        access.put(key, Item::string(&value, None)).unwrap();
        assert_eq!(access.peek(key), Some(Item::string(&value, None)));
        assert!(access.set_expiry(key, expiry).unwrap());
        assert_eq!(access.peek(key), Some(Item::string(&value, expiry)));
    }
    assert_eq!(store.budget().used(), used);
}

#[test]
fn dead_bytes_go_before_any_live_item() {
    let store = store(LIMIT, 1, spread);
    (0..12_000).for_each(|key| put(&store, key, 1000, None, NOW));
    assert!((0..12_000).step_by(2).all(|key| delete(&store, key)));
    (12_000..18_000).for_each(|key| put(&store, key, 1000, None, NOW));
    assert_eq!(store.access(NOW).stats().evicted, 0);
}

#[test]
fn expired_items_are_reclaimed_without_being_read() {
    let store = store(LIMIT, 2, spread);
    (0..10_000).for_each(|key| put(&store, key, 100, Some(NOW + u64::from(key % 2) + 1), NOW));
    while store.tidy(NOW + 1) {}
    assert_eq!(store.access(NOW).stats().keys, 5_000);
    while store.tidy(NOW + 2_000) {}
    assert_eq!(store.access(NOW).stats().keys, 0);
    assert!(store.budget().used() < 2 << 20);
}

#[test]
fn tidying_reclaims_a_large_segment_a_part_at_a_time_and_misses_no_change_meanwhile() {
    let store = store(1 << 30, 1, spread);
    let keys = |store: &ringcache_store::Store| store.access(NOW).stats().keys;
    (0..30).for_each(|key| put(&store, u32::MAX - key, 1 << 20, None, NOW));
    (0..100_000)
        .for_each(|key| put(&store, key, 1, Some(NOW + if key < 10 { 9000 } else { 1 }), NOW));
    assert!(store.tidy(NOW + 1));
    assert!((90_000..100_000).contains(&keys(&store)), "{}", keys(&store));
    // It lies where the sweep has been.
    put(&store, 0, 1, Some(NOW + 2), NOW + 1);
    while store.tidy(NOW + 1) {}
    assert_eq!(keys(&store), 40);
    while store.tidy(NOW + 2000) {}
    assert_eq!(keys(&store), 39);
}

#[test]
fn what_is_read_outlives_what_is_not_at_any_size() {
    for (value_len, workers) in [(100, 1), (100, 2), (100_000, 1), (100_000, 2)] {
        let store = store(LIMIT, workers, spread);
        let writes = (5 * LIMIT / value_len) as u32;
        for key in 0..writes {
            put(&store, key, value_len, None, NOW);
            assert!(store.access(NOW).get(store.key(&0u32.to_le_bytes())).is_some());
        }
        assert!(!(1..writes / 2).any(|key| has(&store, key)));
        assert!((writes - writes / 20..writes).all(|key| has(&store, key)));
    }
}

#[test]
fn with_s3fifo_keys_that_were_read_outlast_any_scan_of_any_size() {
    for (value_len, workers) in [(100, 1), (100, 2), (100_000, 1), (100_000, 2)] {
        let store = store_with(Policy::S3Fifo, LIMIT, workers, spread);
        let read = (LIMIT / 4 / 100) as u32;
        for key in 0..read {
            put(&store, key, 100, None, NOW);
            assert!(store.access(NOW).get(store.key(&key.to_le_bytes())).is_some());
        }
        for key in read..read + (5 * LIMIT / value_len) as u32 {
            put(&store, key, value_len, None, NOW);
            assert!(store.budget().used() <= LIMIT);
        }
        assert!((0..read).all(|key| has(&store, key)), "{value_len} bytes, {workers} workers");
    }
}

#[test]
fn with_s3fifo_a_burst_of_writes_to_one_partition_has_the_whole_small_queue() {
    const BURST: u32 = 1 << 24;
    let store =
        store_with(Policy::S3Fifo, LIMIT, 4, |key| if key[3] == 0 { spread(key) } else { 0 });
    for key in 0..30_000 {
        put(&store, key, 1000, None, NOW);
        store.access(NOW).get(store.key(&key.to_le_bytes()));
    }
    for key in BURST..BURST + 5000 {
        put(&store, key, 1000, None, NOW);
        assert!(has(&store, BURST.max(key - 500)));
    }
}

#[test]
fn flushes_of_an_empty_store_leave_nothing_to_free() {
    let store = store(LIMIT, 2, spread);
    store.access(NOW).clear();
    assert!(!store.tidy(NOW));
}

#[test]
fn with_s3fifo_a_key_that_returns_soon_after_its_eviction_stays() {
    let store = store_with(Policy::S3Fifo, LIMIT, 1, spread);
    let write = |keys: std::ops::Range<u32>| keys.for_each(|key| put(&store, key, 1000, None, NOW));
    write(0..20_000);
    let oldest = (0..).find(|&key| has(&store, key)).unwrap();
    write(oldest - 100..oldest);
    write(20_000..80_000);
    // A few of their ghosts had been overwritten.
    assert!((oldest - 100..oldest).filter(|&key| has(&store, key)).count() > 90);
    assert!(!(oldest..20_000).step_by(100).all(|key| has(&store, key)));
}

#[test]
fn a_key_in_use_survives_alone_in_its_partition() {
    let store = store(LIMIT, 2, |key| u16::from(key == [0; 4]));
    for key in 0..60_000 {
        put(&store, key, 1000, None, NOW);
        assert!(store.access(NOW).get(store.key(&[0; 4])).is_some());
    }
}

#[test]
fn a_shift_in_value_sizes_strands_nothing() {
    let limit = 100 << 20;
    let store = store(limit, 1, spread);
    let mut key = 0;
    for value_len in [10, 300_000, 10, 5_000, 60] {
        for _ in 0..2 * limit / (value_len + 16) {
            put(&store, key, value_len, None, NOW);
            assert!(store.budget().used() <= limit);
            key += 1;
        }
        let stats = store.access(NOW).stats();
        assert!(stats.item_bytes + stats.index_bytes > limit * 85 / 100, "{value_len}: {stats:?}");
        assert!(value_len < 1000 || stats.index_bytes < limit / 20, "{value_len}: {stats:?}");
    }
}

#[test]
fn other_charges_are_made_room_for() {
    let store = store(LIMIT, 1, spread);
    (0..20_000).for_each(|key| put(&store, key, 1000, None, NOW));
    let mut buffers = store.budget().charge(LIMIT / 2);
    assert_eq!(store.fit_budget(NOW), Ok(()));
    assert!(store.access(NOW).stats().item_bytes < LIMIT / 2);
    buffers.set(LIMIT);
    assert_eq!(store.fit_budget(NOW), Err(OutOfMemory));
}

#[test]
fn a_request_that_cannot_fit_evicts_nothing() {
    let store = store(LIMIT, 1, spread);
    put(&store, 1, 10, None, NOW);
    assert_eq!(store.access(NOW).make_room(LIMIT), Err(OutOfMemory));
    assert!(has(&store, 1));
}

#[test]
fn workers_that_share_a_full_store_lose_no_update_and_keep_the_limit() {
    let store = store(LIMIT, 4, spread);
    let counters = [b"a", b"b"].map(|name| store.key(name));
    let work = |seed| {
        let mut rng = StdRng::seed_from_u64(seed);
        for _ in 0..20_000 {
            put(&store, rng.random(), rng.random_range(0..3000), None, NOW);
            let mut access = store.access(NOW);
            access.lock_together(counters.into_iter());
            let [a, b] = counters.map(|key| access.get(key).map(|item| item.value.to_vec()));
            assert_eq!(a, b);
            let count = a.map_or(0, |value| u32::from_le_bytes(value.try_into().unwrap())) + 1;
            for key in counters {
                access.put(key, Item::string(&count.to_le_bytes(), None)).unwrap();
            }
            assert!(store.budget().used() <= LIMIT);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || work(seed))));
    assert_eq!(store.access(NOW).get(counters[0]).unwrap().value, 80_000u32.to_le_bytes());
}
