//! Random operations on the store, on a plain map, and on a replica fed by the store's effects.

use std::sync::Arc;

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringcache_store::{
    Effect, Item, Kind, Label, Millis, Name, Policy, Replay, Space, Store, Subscriber, packed,
};

use crate::{Contents, NOW, Stored, contents, one_slot, spread, store, store_with};

#[derive(Clone, Debug)]
enum Op {
    Put {
        key: u16,
        len: usize,
        ttl: Option<Millis>,
    },
    Patch {
        key: u16,
        offset: usize,
        len: usize,
    },
    PutRope {
        key: u16,
        len: usize,
        ttl: Option<Millis>,
    },
    Splice {
        key: u16,
        len: usize,
    },
    /// The key's database.
    Flush {
        key: u16,
    },
    SetExpiry {
        key: u16,
        ttl: Option<Millis>,
    },
    Get {
        key: u16,
    },
    Delete {
        key: u16,
    },
    Wait {
        ms: Millis,
    },
    Tidy,
    Clear,
}

impl Op {
    fn key(&self) -> u16 {
        match *self {
            Self::Put { key, .. }
            | Self::Patch { key, .. }
            | Self::PutRope { key, .. }
            | Self::Splice { key, .. }
            | Self::Flush { key }
            | Self::SetExpiry { key, .. }
            | Self::Get { key }
            | Self::Delete { key } => key,
            Self::Wait { .. } | Self::Tidy | Self::Clear => 0,
        }
    }
}

fn ops() -> impl Strategy<Value = Vec<Op>> {
    let key = || prop_oneof![0..20u16, 0..1500u16];
    let len = || prop_oneof![12 => 0..40usize, 4 => 200..600usize, 1 => 0..70_000usize];
    let ttl = || prop_oneof![Just(None), (1..3000u64).prop_map(Some), Just(Some(1 << 50))];
    let op = prop_oneof![
        900 => (key(), len(), ttl()).prop_map(|(key, len, ttl)| Op::Put { key, len, ttl }),
        150 => (key(), len(), len()).prop_map(|(key, offset, len)| Op::Patch { key, offset, len }),
        100 => (key(), len(), ttl()).prop_map(|(key, len, ttl)| Op::PutRope { key, len, ttl }),
        300 => (key(), len()).prop_map(|(key, len)| Op::Splice { key, len }),
        2 => key().prop_map(|key| Op::Flush { key }),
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
    fn check(
        ops: &[Op],
        policy: Policy,
        limit_bytes: usize,
        workers: usize,
        slot_of: fn(&[u8]) -> u16,
    ) {
        let mut run = Self {
            store: store_with(policy, limit_bytes, workers, slot_of),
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
        for space in Space::databases() {
            let its = run.model.iter().filter(|((its, _), _)| *its == space);
            let expiring = its.clone().filter(|(_, stored)| stored.expiry.is_some()).count();
            assert_eq!(
                run.store.access(later).key_counts(space),
                (its.count() as u64, expiring as u64)
            );
        }
    }

    /// The model learns what was evicted from the effects, as a replica does.
    fn make_room(&mut self, op: &Op) {
        let mut access = self.store.access(self.now);
        let bytes = match *op {
            Op::Put { len, .. } | Op::Splice { len, .. } => len,
            Op::PutRope { len, .. } => 2 * len,
            Op::Patch { key, offset, len } => {
                let (space, bytes) = name(key);
                access.patch_cost(self.store.named(Name { space, bytes: &bytes }), offset + len)
            }
            _ => 0,
        };
        access.make_room(bytes.min(self.store.budget().limit() / 2)).unwrap();
        drop(access);
        let mut gone = Vec::new();
        self.replicate(|effect| gone.push((effect.name().space, effect.name().bytes.to_vec())));
        for key in gone {
            assert!(self.model.remove(&key).is_none() || self.may_evict);
        }
    }

    fn run(&mut self, op: &Op) {
        let bytes = |len: usize| (0..len).map(|i| (i ^ self.step) as u8).collect::<Vec<u8>>();
        let expiry = |ttl: Option<Millis>| ttl.map(|ttl| self.now + ttl);
        let (store, model, id) = (&self.store, &mut self.model, name(op.key()));
        let (key, mut access) =
            (store.named(Name { space: id.0, bytes: &id.1 }), store.access(self.now));
        match *op {
            Op::Put { len, ttl, .. } => {
                let (flags, token) = ((len % 3 / 2) as u32, (len % 5 / 4) as u64);
                let label = Label { flags, token, is_stale: len % 7 == 0, ..Label::NONE };
                let item = Item { value: &bytes(len), rope: None, expiry: expiry(ttl), label };
                access.put(key, item).unwrap();
                model.insert(id.clone(), item.into());
            }
            Op::Patch { offset, len, .. } => {
                let expected = model.get_mut(&id).filter(|it| it.entries.is_none()).map(|stored| {
                    stored.value.resize(stored.value.len().max(offset + len), 0);
                    stored.value[offset..][..len].copy_from_slice(&bytes(len));
                    stored.label = stored.label.after_change();
                    stored.value.len()
                });
                assert_eq!(access.patch(key, offset, &bytes(len)), Ok(expected));
            }
            Op::PutRope { len, ttl, .. } => {
                let (mut rope, mut entries) = (store.new_rope(), Vec::new());
                (0..=len / 20).for_each(|nth| packed::push(&mut entries, &[&bytes(nth % 40)]));
                rope.splice(0, 0, &entries);
                let label = Label::of(Kind::List);
                let item = Item { value: &[], rope: Some(&rope), expiry: expiry(ttl), label };
                access.put(key, item).unwrap();
                model.insert(id.clone(), item.into());
            }
            Op::Splice { len, .. } => {
                let (entries, editor) =
                    (model.get_mut(&id).and_then(|it| it.entries.as_mut()), access.edit(key));
                assert_eq!(entries.is_some(), editor.is_some());
                if let (Some(entries), Some(mut editor)) = (entries, editor) {
                    let (at, mut entry) = (self.step % entries.len(), Vec::new());
                    packed::push(&mut entry, &[&bytes(len)]);
                    editor.splice(at, len % 2, &entry);
                    entries.splice(at..at + len % 2, [bytes(len)]);
                }
            }
            Op::SetExpiry { ttl, .. } => {
                let exists = model.get_mut(&id).map(|stored| stored.expiry = expiry(ttl)).is_some();
                assert_eq!(access.set_expiry(key, expiry(ttl)), Ok(exists));
            }
            Op::Get { .. } => {
                assert_eq!(access.get(key).map(Stored::from).as_ref(), model.get(&id))
            }
            Op::Delete { .. } => assert_eq!(access.delete(key), model.remove(&id).is_some()),
            Op::Flush { .. } => {
                access.flush([id.0]);
                model.retain(|(space, _), _| *space != id.0);
            }
            Op::Wait { ms } => {
                drop(access);
                self.wait(ms);
            }
            Op::Tidy => {
                access.unlock();
                store.tidy(self.now);
            }
            Op::Clear => {
                access.clear();
                model.clear();
            }
        }
    }

    fn wait(&mut self, ms: Millis) {
        self.now += ms;
        self.model.retain(|_, stored| stored.expiry.is_none_or(|expiry| expiry > self.now));
    }

    fn replicate(&mut self, mut observe: impl FnMut(Effect)) {
        let stream = std::mem::take(&mut *self.stream.0.lock());
        let (mut rest, mut replay) = (&stream[..], Replay::default());
        while let Some(effect) = Effect::decode(&mut rest).unwrap() {
            observe(effect);
            replay.apply(
                &mut self.replica.access(self.now),
                self.replica.named(effect.name()),
                effect,
            );
        }
        assert!(rest.is_empty());
    }
}

/// Of many lengths: empty, short, and too long for one byte of length.
fn name(number: u16) -> (Space, Vec<u8>) {
    let (space, key) =
        (Space::database([0, 0, 1, 15][usize::from(number % 4)]).unwrap(), number / 3);
    let bytes = match key {
        0 => Vec::new(),
        _ if key.is_multiple_of(13) => format!("{key:0300}").into_bytes(),
        _ => key.to_string().into_bytes(),
    };
    (space, bytes)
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
        Run::check(&ops, Policy::Lru, 1 << 30, workers, spread);
    }

    #[test]
    fn when_full_it_is_a_map_less_what_it_reports_evicted(ops in ops(), workers in 1..3usize) {
        Run::check(&ops, Policy::Lru, 4 << 20, workers, spread);
    }

    #[test]
    fn the_same_holds_with_s3fifo(ops in ops(), workers in 1..3usize) {
        Run::check(&ops, Policy::S3Fifo, 4 << 20, workers, spread);
    }

    #[test]
    fn the_same_holds_with_every_key_in_one_slot(ops in ops()) {
        Run::check(&ops, Policy::Lru, 4 << 20, 1, one_slot);
    }
}
