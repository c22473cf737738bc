mod checks;
mod memcached;
mod resp;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// These pieces in any order, with a stray byte or a long word now and then.
fn jumble(pieces: &'static [&str]) -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        30 => prop::sample::select(pieces).prop_map(Vec::from),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
        1 => (0..320usize).prop_map(|len| vec![b'x'; len]),
    ];
    prop::collection::vec(piece, 0..30).prop_map(|all| all.concat())
}
