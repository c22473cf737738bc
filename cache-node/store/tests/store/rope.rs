//! Ropes beside a plain vector.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use ringcache_store::{Item, Kind, Label, Rope, packed};

use crate::{NOW, spread, store};

fn pack(entries: &[Vec<u8>]) -> Vec<u8> {
    let mut out = Vec::new();
    entries.iter().for_each(|entry| packed::push(&mut out, &[entry]));
    out
}

fn entry(rng: &mut StdRng) -> Vec<u8> {
    let longest = if rng.random_ratio(1, 200) { 3000 } else { 24 };
    (0..rng.random_range(0..longest)).map(|_| rng.random_range(0..3)).collect()
}

#[test]
fn it_is_a_vector_and_a_clone_is_a_snapshot() {
    let store = store(1 << 30, 1, spread);
    for seed in 0..8 {
        let (mut rng, mut rope, mut model) =
            (StdRng::seed_from_u64(seed), store.new_rope(), Vec::new());
        let mut snapshot = (rope.clone(), model.clone());
        for step in 0..6000 {
            let index = [0, model.len(), rng.random_range(0..=model.len())][rng.random_range(0..3)];
            let [removed, count] = [2000, 3000]
                .map(|most| if rng.random_ratio(1, 100) { most } else { 3 })
                .map(|most| rng.random_range(0..most));
            let inserted: Vec<_> = (0..count).map(|_| entry(&mut rng)).collect();
            rope.splice(index, removed, &pack(&inserted));
            model.splice(index..model.len().min(index + removed), inserted);
            assert_eq!(rope.len(), model.len());
            assert!(rope.entries_from(index).take(9).eq(model[index..].iter().take(9)));
            if step % 500 == 0 {
                assert!(snapshot.0.entries_from(0).eq(&snapshot.1), "seed {seed}");
                snapshot = (rope.clone(), model.clone());
            }
        }
    }
}

#[test]
fn a_sorted_one_is_searched_as_a_slice_is() {
    let (mut rng, mut model) = (StdRng::seed_from_u64(1), Vec::new());
    let mut rope = store(1 << 30, 1, spread).new_rope();
    for _ in 0..40_000 {
        let wanted = entry(&mut rng);
        let (head, tail) = wanted.split_at(wanted.len() / 2);
        let (index, next) = {
            let (index, mut rest) = rope.seek(&[head, tail]);
            (index, rest.next())
        };
        assert_eq!(index, model.partition_point(|it| *it < wanted));
        assert_eq!(next, model.get(index).map(Vec::as_slice));
        rope.splice(index, 0, &pack(std::slice::from_ref(&wanted)));
        model.insert(index, wanted);
    }
}

#[test]
fn its_memory_follows_its_entries_and_returns_to_the_budget_in_steps() {
    let store = store(64 << 20, 1, spread);
    let (idle, mut rope, entry) = (store.budget().used(), store.new_rope(), pack(&[vec![7; 15]]));
    let is_compact = |rope: &Rope, ratio| rope.bytes() < rope.len() * entry.len() * ratio / 10;
    (0..1_000_000).for_each(|nth| rope.splice(nth % 2 * nth, 0, &entry));
    assert!(is_compact(&rope, 14) && store.budget().used() >= idle + rope.bytes());
    (0..100_000).for_each(|index| rope.splice(index, 9, &[]));
    assert!(is_compact(&rope, 40), "{} bytes", rope.bytes());

    let item = Item { value: &[], rope: Some(&rope), expiry: None, label: Label::of(Kind::List) };
    store.access(NOW).put(store.key(b"list"), item).unwrap();
    drop(rope);
    store.access(NOW).delete(store.key(b"list"));
    let steps = std::iter::from_fn(|| store.tidy(NOW).then_some(())).count();
    assert!(steps > 10 && store.budget().used() < idle + (1 << 20));
}
