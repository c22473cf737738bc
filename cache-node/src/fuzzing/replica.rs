//! A primary's stream, as its replica reads it.

use ringcache_store::{Effect, Kind, Label, Name, Recipe, Space, packed};

use super::pipe::Pipe;
use super::{Choices, rig};
use crate::clock::now;
use crate::replication::Incoming;

const KEYS: [&[u8]; 3] = [b"a", b"b", b""];

/// What a replica has made of a stream.
#[derive(Debug, PartialEq, Eq)]
pub struct Copied {
    pub is_refused: bool,
    pub offset: Option<u64>,
    /// As it would pass them on.
    pub items: Vec<u8>,
}

pub fn check(mut choices: Choices, step: usize) {
    let mut stream = Vec::new();
    while choices.has_more() {
        write_effect(&mut choices, &mut stream);
    }
    assert_eq!(copy(stream.clone(), step), copy(stream, usize::MAX));
}

pub fn copy(stream: Vec<u8>, step: usize) -> Copied {
    rig::on_primary(async move |worker| {
        let store = &worker.node.store;
        let mut incoming = Incoming::new(worker.node, Pipe::new(&stream, step), None, Some(0));
        let error = loop {
            if let Err(error) = incoming.advance().await {
                break error;
            }
        };
        let is_refused = error.kind() != std::io::ErrorKind::UnexpectedEof;
        let (mut items, mut access) = (Vec::new(), store.access(now()));
        // The effects just before a bad one may or may not be applied. A full sync follows anyway.
        for key in KEYS.map(|key| store.key(key)).into_iter().filter(|_| !is_refused) {
            access.peek(key).inspect(|&item| Recipe::encode(key.name(), item, &mut items));
        }
        Copied { is_refused, offset: incoming.offset, items }
    })
}

fn write_effect(choices: &mut Choices, out: &mut Vec<u8>) {
    let name = Name { space: Space::FIRST, bytes: choices.pick(&KEYS) };
    let (kind, number) = (choices.byte() % 16, choices.number());
    let expiry = choices.one_in(4).then_some(number);
    let label = match choices.byte() % 8 {
        0..4 => Label::NONE,
        4 => Label { flags: 1, token: number, ..Label::NONE },
        _ => Label::of(choices.pick(&[Kind::List, Kind::Hash, Kind::Set, Kind::SortedSet])),
    };
    let mut bytes = Vec::new();
    if matches!(kind, 6 | 7) {
        packed::push_number(&mut bytes, number as usize);
        packed::push_number(&mut bytes, choices.number() as usize);
        packed::push(&mut bytes, &[&entries(choices)]);
    } else {
        bytes = entries(choices);
    }
    let effect = match kind {
        0 | 1 => Effect::Put { name, value: &bytes, expiry, label },
        2 => Effect::Patch { name, offset: number, bytes: &bytes },
        3 => Effect::Relabel { name, expiry, label },
        4 => Effect::Delete { name },
        5 => Effect::Flush { spaces: number },
        6 | 7 => Effect::Splice { name, splices: &bytes },
        8 => Effect::Piece { name, index: number, entries: &bytes },
        9..13 => {
            Effect::Piece { name, index: 0, entries: &bytes }.encode(out);
            Effect::PutPieces { name, expiry, label }
        }
        13 => Effect::PutPieces { name, expiry, label },
        14 => {
            return out.extend([0x80 + choices.byte() % 4].into_iter().chain(number.to_le_bytes()));
        }
        _ => return out.extend(choices.bytes(31)),
    };
    effect.encode(out);
}

/// Packed, or only bytes.
fn entries(choices: &mut Choices) -> Vec<u8> {
    let bytes = choices.bytes(7);
    if choices.one_in(4) {
        return bytes;
    }
    let mut entry = Vec::new();
    packed::push(&mut entry, &[&bytes.repeat(choices.pick(&[1, 1, 1, 40]))]);
    entry.repeat(choices.pick(&[1, 2, 0, 200]))
}
