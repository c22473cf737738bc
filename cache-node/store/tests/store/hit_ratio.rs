#[path = "../../examples/hit_ratio/replay.rs"]
mod replay;

use rand::prelude::*;
use rand_distr::Zipf;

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
            let result = replay::compare(&requests, limit_bytes);
            let (store, lru) = (result.store_percent, result.lru_percent);
            assert!(
                store >= lru - 2.0,
                "seed {seed}, {} items: {store} against {lru}",
                result.items
            );
        }
    }
}
