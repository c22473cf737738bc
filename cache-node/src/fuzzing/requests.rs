//! Makes requests of choices: mostly nearly right, since a wrong one gets no further than its name.

use std::collections::BTreeSet;

use ringcache_protocol::resp::write_request;
use ringcache_store::packed;

use super::Choices;
use super::vocabulary::{KEYS, META_FLAGS, NUMBERS, OPTIONS, SCRIPTS};
use crate::commands::{Audience, COMMANDS, Command, Scope};
use crate::memcached::binary;

/// Of requests within requests.
const MOST_DEPTH: usize = 2;

pub struct Author {
    pub choices: Choices,
    /// The node's, without which a watch counts as broken.
    boot: u64,
    mentioned: BTreeSet<(&'static str, &'static str, usize)>,
    depth: usize,
}

pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut out = Vec::new();
    write_request(&mut out, words.iter().map(AsRef::as_ref));
    out
}

impl Author {
    pub fn new(choices: Choices, boot: u64) -> Self {
        Self { choices, boot, mentioned: BTreeSet::new(), depth: 0 }
    }

    /// The requests that make the keys which have been mentioned.
    pub fn preparations(&self) -> Vec<u8> {
        let make = |&(key, command, members): &(&str, &str, usize)| {
            let each = if matches!(command, "hset" | "zadd") { 2 } else { 1 };
            let members = (0..members * each).map(|nth| (nth / each).to_string());
            encode(&Vec::from_iter([command.into(), key.into()].into_iter().chain(members)))
        };
        self.mentioned.iter().filter(|(.., members)| *members > 0).flat_map(make).collect()
    }

    pub fn command(&mut self) -> &'static Command {
        &COMMANDS[self.choices.below(COMMANDS.len())]
    }

    /// A few of them, end to end.
    pub fn requests(&mut self) -> Vec<u8> {
        self.depth += 1;
        let count = if self.depth > MOST_DEPTH { 0 } else { 1 + self.choices.below(3) };
        let requests = (0..count).flat_map(|_| {
            let command = self.command();
            self.request(command)
        });
        let requests = requests.collect();
        self.depth -= 1;
        requests
    }

    pub fn job(&mut self) -> Vec<u8> {
        let kind = self.choices.pick(&["all", ""]).into();
        let watches = if self.choices.one_in(4) { self.watches() } else { Vec::new() };
        let requests = if self.choices.one_in(16) { self.word() } else { self.requests() };
        encode(&[b"node_atomic".into(), kind, watches, requests])
    }

    pub fn request(&mut self, command: &Command) -> Vec<u8> {
        let mut words = vec![command.name.trim_start_matches("memcached_").into()];
        match (command.audience, command.scope) {
            _ if command.name == "node_atomic" => return self.job(),
            (Audience::Binary, _) => return self.binary_request(command),
            (_, Scope::Script) => words.extend([self.choices.pick(SCRIPTS).into(), b"0".into()]),
            _ if command.starts_with_key() => words.push(self.key()),
            _ => {}
        }
        let more = if command.arity < 0 { self.choices.pick(&[0, 1, 2, 3, 4, 6, 9]) } else { 0 };
        let is_numeric = self.choices.one_in(3);
        while words.len() < command.arity.unsigned_abs() as usize + more {
            words.push(if is_numeric { self.number() } else { self.word() });
        }
        encode(&words)
    }

    /// Its header may disagree with its words.
    fn binary_request(&mut self, command: &Command) -> Vec<u8> {
        let is_its = |&opcode: &u8| binary::command_name(opcode) == Some(command.name);
        let opcode = self.choices.pick(&Vec::from_iter((0..=u8::MAX).filter(is_its)));
        let (key, mut extras) = (self.key(), self.choices.bytes(20));
        extras.resize(self.choices.pick(&[0, 4, 8, 20]), 0);
        let value = if self.choices.one_in(2) { self.word() } else { Vec::new() };
        let mut header = [0; 24];
        (header[1], header[3], header[4]) = (opcode, key.len() as u8, extras.len() as u8);
        let mut body_len = (key.len() + extras.len() + value.len()) as u32;
        if self.choices.one_in(4) {
            body_len = self.choices.number() as u32;
        }
        header[8..12].copy_from_slice(&body_len.to_be_bytes());
        if self.choices.one_in(2) {
            header[self.choices.below(header.len())] = self.choices.byte();
        }
        encode(&[header.into(), key, extras, value])
    }

    fn key(&mut self) -> Vec<u8> {
        if self.choices.one_in(32) {
            return self.word();
        }
        let key = self.choices.pick(KEYS);
        self.mentioned.insert(key);
        key.0.into()
    }

    fn number(&mut self) -> Vec<u8> {
        match self.choices.byte() {
            small @ 0..64 => (small % 4).to_string().into(),
            nth => NUMBERS[usize::from(nth) % NUMBERS.len()].into(),
        }
    }

    pub fn word(&mut self) -> Vec<u8> {
        match self.choices.byte() {
            0..80 => self.number(),
            80..96 => Vec::new(),
            96..144 => self.key(),
            144..208 => self.choices.pick(OPTIONS).into(),
            208..220 => {
                [&[self.choices.pick(META_FLAGS)], self.choices.pick(NUMBERS).as_bytes()].concat()
            }
            220..228 => self.command().name.into(),
            228..232 => self.watches(),
            232..254 => self.choices.bytes(31),
            // Past the limits of a name, of a packed collection, of a key and of a segment.
            _ => vec![self.choices.byte(); self.choices.pick(&[251, 1025, 4097, 65_535, 70_000])],
        }
    }

    fn watches(&mut self) -> Vec<u8> {
        let stamp = [self.boot, self.choices.number()].map(u64::to_le_bytes).concat();
        let mut entry = [&[self.choices.byte() % 20], &stamp[..], &self.key()].concat();
        if self.choices.one_in(8) {
            entry.truncate(self.choices.below(18));
        }
        let mut list = Vec::new();
        packed::push(&mut list, &[&entry]);
        list.repeat(1 + self.choices.below(2))
    }
}
