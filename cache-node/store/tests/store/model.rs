//! Random operations on the store, on a plain map, and on a replica fed by the store's effects.

use std::sync::Arc;

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringcache_store::{Effect, Item, Millis, Store, Subscriber};

use crate::{Contents, NOW, contents, one_slot, spread, store};

#[derive(Clone, Debug)]
enum Op {
    Put { key: u16, len: usize, ttl: Option<Millis> },
    Append { key: u16, len: usize },
    SetExpiry { key: u16, ttl: Option<Millis> },
    Get { key: u16 },
    Delete { key: u16 },
    Wait { ms: Millis },
    Tidy,
    Clear,
}

fn ops() -> impl Strategy<Value = Vec<Op>> {
    let key = || prop_oneof![0..20u16, 0..1500u16];
    let len = || prop_oneof![12 => 0..40usize, 4 => 200..600usize, 1 => 0..70_000usize];
    let ttl = || prop_oneof![Just(None), (1..3000u64).prop_map(Some), Just(Some(1 << 50))];
    let op = prop_oneof![
        900 => (key(), len(), ttl()).prop_map(|(key, len, ttl)| Op::Put { key, len, ttl }),
        150 => (key(), len()).prop_map(|(key, len)| Op::Append { key, len }),
        150 => (key(), ttl()).prop_map(|(key, ttl)| Op::SetExpiry { key, ttl }),
        400 => key().prop_map(|key| Op::Get { key }),
        300 => key().prop_map(|key| Op::Delete { key }),
        40 => (0..200u64).prop_map(|ms| Op::Wait { ms }),
        40 => Just(Op::Tidy),
        1 => Just(Op::Clear),
    ];
    prop::collection::vec(op, 0..5000)
}

#[derive(Default)]
struct Stream(Mutex<Vec<u8>>);

impl Subscriber for Stream {
    fn publish(&self, parts: [&[u8]; 2]) {
        self.0.lock().extend(parts.concat());
    }
}

struct Run {
    store: Store,
    replica: Store,
    stream: Arc<Stream>,
    model: Contents,
    may_evict: bool,
    now: Millis,
    step: usize,
}

impl Run {
    fn check(ops: &[Op], limit_bytes: usize, workers: usize, slot_of: fn(&[u8]) -> u16) {
        let mut run = Self {
            store: store(limit_bytes, workers, slot_of),
            replica: store(1 << 30, 1, slot_of),
            stream: Arc::default(),
            model: Contents::new(),
            may_evict: limit_bytes < 1 << 30,
            now: NOW,
            step: 0,
        };
        run.store.set_subscriber(Some(run.stream.clone()));
        for op in ops {
            run.step += 1;
            run.make_room(op);
            run.run(op);
            run.replicate(|_| {});
            assert!(run.store.budget().used() <= limit_bytes);
        }
        assert_eq!(contents(&run.store, run.now), run.model);
        assert_eq!(contents(&run.replica, run.now), run.model);
        let later = run.now + 1000;
        run.wait(1000);
        while run.store.tidy(later) {}
        let stats = run.store.access(later).stats();
        assert_eq!(stats.keys as usize, run.model.len());
        let expiring = run.model.values().filter(|(_, expiry)| expiry.is_some()).count();
        assert_eq!(stats.expiring_keys as usize, expiring);
    }

    /// The model learns what was evicted from the effects, as a replica does.
    fn make_room(&mut self, op: &Op) {
        let mut access = self.store.access(self.now);
        let bytes = match *op {
            Op::Put { len, .. } => len,
            Op::Append { key, len } => access.append_cost(self.store.key(&name(key)), len),
            _ => 0,
        };
        access.make_room(bytes.min(self.store.budget().limit() / 2)).unwrap();
        drop(access);
        let mut gone = Vec::new();
        self.replicate(|effect| gone.push(effect.key().to_vec()));
        for key in gone {
            assert!(self.model.remove(&key).is_none() || self.may_evict);
        }
    }

    fn run(&mut self, op: &Op) {
        let bytes = |len: usize| (0..len).map(|i| (i ^ self.step) as u8).collect::<Vec<u8>>();
        let expiry = |ttl: Option<Millis>| ttl.map(|ttl| self.now + ttl);
        let (store, model) = (&self.store, &mut self.model);
        match *op {
            Op::Put { key, len, ttl } => {
                let item = Item { value: &bytes(len), expiry: expiry(ttl) };
                store.access(self.now).put(store.key(&name(key)), item).unwrap();
                model.insert(name(key), (item.value.to_vec(), item.expiry));
            }
            Op::Append { key, len } => {
                let expected = model.get_mut(&name(key)).map(|(value, _)| {
                    value.extend(bytes(len));
                    value.len()
                });
                let got = store.access(self.now).append(store.key(&name(key)), &bytes(len));
                assert_eq!(got, Ok(expected));
            }
            Op::SetExpiry { key, ttl } => {
                let exists = model.get_mut(&name(key)).map(|entry| entry.1 = expiry(ttl)).is_some();
                let got = store.access(self.now).set_expiry(store.key(&name(key)), expiry(ttl));
                assert_eq!(got, Ok(exists));
            }
            Op::Get { key } => {
                let expected =
                    model.get(&name(key)).map(|(value, expiry)| Item { value, expiry: *expiry });
                assert_eq!(store.access(self.now).get(store.key(&name(key))), expected);
            }
            Op::Delete { key } => {
                let existed = model.remove(&name(key)).is_some();
                assert_eq!(store.access(self.now).delete(store.key(&name(key))), existed);
            }
            Op::Wait { ms } => self.wait(ms),
            Op::Tidy => _ = store.tidy(self.now),
            Op::Clear => {
                store.access(self.now).clear();
                model.clear();
            }
        }
    }

    fn wait(&mut self, ms: Millis) {
        self.now += ms;
        self.model.retain(|_, (_, expiry)| expiry.is_none_or(|expiry| expiry > self.now));
    }

    fn replicate(&mut self, mut observe: impl FnMut(Effect)) {
        let stream = std::mem::take(&mut *self.stream.0.lock());
        let mut rest = &stream[..];
        while let Some(effect) = Effect::decode(&mut rest).unwrap() {
            observe(effect);
            self.replica.access(self.now).apply(self.replica.key(effect.key()), effect);
        }
        assert!(rest.is_empty());
    }
}

/// Of many lengths: empty, short, and too long for one byte of length.
fn name(key: u16) -> Vec<u8> {
    match key {
        0 => Vec::new(),
        _ if key.is_multiple_of(13) => format!("{key:0300}").into_bytes(),
        _ => key.to_string().into_bytes(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn with_room_to_spare_it_is_a_map(ops in ops(), workers in 1..4usize) {
        Run::check(&ops, 1 << 30, workers, spread);
    }

    #[test]
    fn when_full_it_is_a_map_less_what_it_reports_evicted(ops in ops(), workers in 1..3usize) {
        Run::check(&ops, 4 << 20, workers, spread);
    }

    #[test]
    fn the_same_holds_with_every_key_in_one_slot(ops in ops()) {
        Run::check(&ops, 4 << 20, 1, one_slot);
    }
}
