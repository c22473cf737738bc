//! Seeded random requests, with the replies that a plain map would give.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Client, KIB, Reply, request};

/// In the year 2100, so that no key expires while a test runs.
const FAR_OFF_MS: i64 = 4_102_444_800_000;

pub struct Model {
    /// The share of values that are too large for one of the node's buffers or frames.
    pub large_share: f64,
    /// Sets this model's keys apart from those of others on the same cache.
    pub prefix: String,
    key_count: usize,
    random: StdRng,
    items: BTreeMap<String, Item>,
}

#[derive(Default)]
struct Item {
    value: Vec<u8>,
    expiry: Option<i64>,
}

impl Model {
    pub fn new(seed: u64, key_count: usize) -> Self {
        println!("seed {seed}");
        let (random, items) = (StdRng::seed_from_u64(seed), BTreeMap::new());
        Self { large_share: 0.0, prefix: "key".into(), key_count, random, items }
    }

    /// Gives every key a value of this length.
    pub fn fill(&mut self, client: &mut Client, len: usize) {
        let (keys, value) = (self.all_keys(), vec![b'.'; len]);
        client.set_all(&keys, &value);
        let item = |key| (key, Item { value: value.clone(), expiry: None });
        self.items = keys.into_iter().map(item).collect();
    }

    /// Sends one pipeline, and checks every reply.
    #[track_caller]
    pub fn run(&mut self, client: &mut Client, count: usize) {
        let (requests, expected) = self.script(count);
        Self::assert_replies(&client.pipeline(requests), &expected);
    }

    /// Keeps sending and checking requests for as long as `change` takes.
    pub fn run_through(&mut self, client: &mut Client, change: impl FnOnce() + Send) {
        std::thread::scope(|scope| {
            let changing = scope.spawn(change);
            while !changing.is_finished() {
                self.run(client, 40);
                assert_eq!(client.call("DBSIZE").integer(), self.items.len() as i64);
            }
        });
        self.assert_held_by(client);
    }

    pub fn script(&mut self, count: usize) -> (Vec<Vec<u8>>, Vec<Reply>) {
        (0..count).map(|_| self.step()).unzip()
    }

    #[track_caller]
    pub fn assert_replies(replies: &[Reply], expected: &[Reply]) {
        assert_eq!(replies.len(), expected.len());
        for (index, (reply, expected)) in replies.iter().zip(expected).enumerate() {
            assert_eq!(reply, expected, "reply {index}");
        }
    }

    /// The cache has these keys, values and expiries, and nothing else.
    #[track_caller]
    pub fn assert_held_by(&self, client: &mut Client) {
        let keys = self.all_keys();
        let requests =
            keys.iter().flat_map(|it| [request!["GET", it], request!["PEXPIRETIME", it]]);
        for (key, replies) in keys.iter().zip(client.pipeline(requests).chunks(2)) {
            assert_eq!(replies, [self.value_of(key), self.expiry_of(key)], "{key}");
        }
        assert_eq!(client.call("DBSIZE").integer(), self.items.len() as i64);
    }

    fn step(&mut self) -> (Vec<u8>, Reply) {
        let (key, value, ok) = (self.key(), self.value(), Reply::line("+OK"));
        let expiry = FAR_OFF_MS + self.random.random_range(0..1_000_000);
        match self.random.random_range(0..16) {
            0..3 => {
                let request = request!["SET", key, value];
                self.items.insert(key, Item { value, expiry: None });
                (request, ok)
            }
            3 => {
                let request = request!["SET", key, value, "PXAT", expiry.to_string(), "GET"];
                let old = self.value_of(&key);
                self.items.insert(key, Item { value, expiry: Some(expiry) });
                (request, old)
            }
            4..6 => {
                let request = request!["APPEND", key, value];
                let item = self.items.entry(key).or_default();
                item.value.extend_from_slice(&value);
                (request, integer(item.value.len()))
            }
            6 => {
                let found = self.items.get_mut(&key).map(|item| item.expiry = Some(expiry));
                (request!["PEXPIREAT", key, expiry.to_string()], integer(found.iter().len()))
            }
            7 => {
                let old = self.items.get_mut(&key).and_then(|item| item.expiry.take());
                (request!["PERSIST", key], integer(old.iter().len()))
            }
            8 => (request!["PEXPIREAT", key, "1"], integer(self.items.remove(&key).iter().len())),
            9 => (request!["PEXPIRETIME", key], self.expiry_of(&key)),
            10 => {
                let keys = [key, self.key(), self.key()];
                let found = keys.iter().filter_map(|key| self.items.remove(key)).count();
                (request!["DEL", keys[0], keys[1], keys[2]], integer(found))
            }
            11 => {
                let (other, second) = (self.key(), self.value());
                let request = request!["MSET", key, value, other, second];
                self.items.insert(key, Item { value, expiry: None });
                self.items.insert(other, Item { value: second, expiry: None });
                (request, ok)
            }
            12 => {
                let keys = [key, self.key(), self.key()];
                let values = keys.each_ref().map(|key| self.value_of(key));
                (request!["MGET", keys[0], keys[1], keys[2]], Reply::array(&values))
            }
            // Answered by the node that was reached, between replies that come from others.
            13 if self.random.random_bool(0.2) => {
                (request!["ECHO", value], Reply::bulk(Some(&value)))
            }
            _ => (request!["GET", key], self.value_of(&key)),
        }
    }

    fn all_keys(&self) -> Vec<String> {
        (0..self.key_count).map(|index| format!("{}:{index}", self.prefix)).collect()
    }

    fn key(&mut self) -> String {
        format!("{}:{}", self.prefix, self.random.random_range(0..self.key_count))
    }

    fn value(&mut self) -> Vec<u8> {
        let most = if self.random.random_bool(self.large_share) { 400 * KIB } else { 100 };
        let len = self.random.random_range(0..most);
        // Of an odd length, so that a piece in the wrong place shows.
        let mut value = self.random.random::<[u8; 13]>().repeat(len / 13 + 1);
        value.truncate(len);
        value
    }

    fn value_of(&self, key: &str) -> Reply {
        Reply::bulk(self.items.get(key).map(|item| &item.value[..]))
    }

    fn expiry_of(&self, key: &str) -> Reply {
        integer(self.items.get(key).map_or(-2, |item| item.expiry.unwrap_or(-1)))
    }
}

fn integer(number: impl std::fmt::Display) -> Reply {
    Reply::line(format!(":{number}"))
}
