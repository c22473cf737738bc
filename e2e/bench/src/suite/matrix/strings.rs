//! The cells that read and write strings: by size, protocol, shape of load and stage.

use super::case::{Cell, Draw, Group, Protocol, Work, size_name};
use super::protocols::{self, Pair};
use super::stage::{Forwarder, Stage};
use crate::load::item::COMPANIONS;
use crate::load::request::Command;

const USUAL: usize = 64;
const KEYS: u32 = 2_000_000;
/// Each size of value, with a number of keys that no CPU's cache holds.
const SIZES: [(usize, u32); 6] =
    [(16, KEYS), (USUAL, KEYS), (256, KEYS), (4 << 10, 100_000), (64 << 10, 5_000), (1 << 20, 400)];
const SMALL_BYTES: usize = 256;
const SMALL_TARGET: f64 = 2.5;

pub fn groups() -> Vec<Group> {
    let mut groups = Vec::from(SIZES.map(by_resp));
    groups.extend(SIZES[..4].iter().copied().flat_map(by_memcached));
    groups.extend([SIZES[1], SIZES[3]].map(by_http));
    groups.extend(on_other_stages());
    groups
}

/// `GET` and `SET`. memcached does the same work in its fastest protocol for each.
fn both(len: usize) -> [Cell; 2] {
    let (meta, binary) = (protocols::meta(len), protocols::binary(len));
    [("GET", Command::Get, meta.get), ("SET", Command::Set, binary.set)].map(
        |(name, ours, theirs)| {
            Cell::new(name, vec![(Protocol::Resp, ours), (Protocol::Memcached, theirs)])
        },
    )
}

fn fill(len: usize) -> Work {
    let [_, set] = both(len);
    set.work
}

fn multi_get(keys: usize, len: usize) -> Command {
    let (request, reply) = (" %k%+".repeat(keys), "%b%+".repeat(keys));
    Command::resp(&format!("MGET{request}"), &format!("*{keys}|{reply}"), len)
}

fn size_target(len: usize) -> f64 {
    if len <= SMALL_BYTES { SMALL_TARGET } else { 1.0 }
}

/// With small values, it is also compared with the limit.
fn unpipelined(mut cell: Cell, len: usize) -> Cell {
    cell.work.extend((len <= SMALL_BYTES).then_some((Protocol::Acknowledgement, Command::Set)));
    Cell { pipeline: 1, target: 1.0, ..cell }
}

fn by_resp((len, keys): (usize, u32)) -> Group {
    let mut cells = Vec::new();
    let mut add = |pipeline, connections, draw| {
        cells.extend(both(len).map(|cell| {
            let cell = Cell { pipeline, connections, draw, target: size_target(len), ..cell };
            if pipeline == 1 { unpipelined(cell, len) } else { cell }
        }));
    };
    if len < 64 << 10 {
        add(32, 50, Draw::Uniform);
    }
    if len == USUAL || len > SMALL_BYTES {
        add(1, 50, Draw::Uniform);
    }
    if len == USUAL {
        add(8, 50, Draw::Uniform);
        add(32, 50, Draw::Zipf);
        for (pipeline, connections) in [(32, 1), (1, 1), (32, 2000), (1, 2000)] {
            add(pipeline, connections, Draw::Uniform);
        }
        let work = vec![
            (Protocol::Resp, multi_get(100, len)),
            (Protocol::Memcached, protocols::text_multi_get(100, len)),
        ];
        cells.push(Cell { pipeline: 1, target: 2.0, ..Cell::new("MGET of 100", work) });
    }
    let name = format!("strings of {}", size_name(len));
    Group { name, stage: Stage::Alone, value_bytes: len, keys, fill: fill(len), cells }
}

fn by_memcached((len, keys): (usize, u32)) -> [Group; 2] {
    let work = |command| vec![(Protocol::Memcached, command)];
    let cell = |name, command| Cell { target: size_target(len), ..Cell::new(name, work(command)) };
    let (text, meta, binary) = (protocols::text(len), protocols::meta(len), protocols::binary(len));
    let mut cells = vec![
        cell("get", text.get),
        cell("set", text.set),
        cell("mg", meta.get),
        cell("ms", meta.set),
    ];
    if len == USUAL || len > SMALL_BYTES {
        cells.extend(
            [("get", text.get), ("set", text.set)]
                .map(|(name, command)| unpipelined(Cell::new(name, work(command)), len)),
        );
    }
    let binary_cells = vec![cell("get", binary.get), cell("set", binary.set)];
    [("text", text.set, cells), ("binary", binary.set, binary_cells)].map(|(name, fill, cells)| {
        let name = format!("memcached {name}, {}", size_name(len));
        Group { name, stage: Stage::Alone, value_bytes: len, keys, fill: work(fill), cells }
    })
}

fn by_http((len, keys): (usize, u32)) -> Group {
    let ((Pair { get, set }, create), work) =
        (protocols::http(len), |it| vec![(Protocol::Http, it)]);
    let cell = |(name, command)| Cell { pipeline: 1, ..Cell::new(name, work(command)) };
    let (name, cells) =
        (format!("HTTP, {}", size_name(len)), [("GET", get), ("PUT", set)].map(cell));
    let keys = keys.min(200_000);
    Group {
        name,
        stage: Stage::Alone,
        value_bytes: len,
        keys,
        fill: work(create),
        cells: cells.into(),
    }
}

fn on_other_stages() -> Vec<Group> {
    let [get, set] = both(USUAL);
    let group = |name: &str, stage, keys, cells| Group {
        name: name.into(),
        stage,
        value_bytes: USUAL,
        keys,
        fill: fill(USUAL),
        cells,
    };
    let and_unpipelined = |target| {
        let pipelined = both(USUAL).map(|cell| Cell { target, ..cell });
        [pipelined, both(USUAL).map(|cell| Cell { pipeline: 1, ..cell })].concat()
    };
    let by_draw = |draw| [&get, &set].map(|cell| Cell { draw, target: 0.85, ..cell.clone() });
    let twice = Cell { target: 2.0, ..set.clone() };
    // A full memcached refuses some of these writes.
    let evicting =
        Cell { draw: Draw::Fresh, work: vec![(Protocol::Resp, Command::Set)], ..twice.clone() };
    let across = Cell::new("MGET of 10", vec![(Protocol::Resp, multi_get(10, USUAL))]);
    vec![
        group("evicting by LRU", Stage::Evicting("LRU"), 3_000_000, vec![evicting.clone()]),
        group("evicting by S3FIFO", Stage::Evicting("S3FIFO"), 3_000_000, vec![evicting]),
        group(
            "with a replica",
            Stage::Replicated,
            KEYS,
            vec![twice, Cell { pipeline: 1, ..set.clone() }],
        ),
        group("TLS", Stage::Tls, KEYS, and_unpipelined(1.0)),
        group(
            "two workers",
            Stage::TwoWorkers,
            KEYS,
            [Draw::Uniform, Draw::Zipf].map(by_draw).concat(),
        ),
        group("cluster port", Stage::ClusterPort, KEYS, and_unpipelined(1.0)),
        group(
            "plain port",
            Stage::PlainPort,
            COMPANIONS,
            [and_unpipelined(1.0), vec![across]].concat(),
        ),
        group(
            "forwarding, sidecar",
            Stage::Forwarding(Forwarder::Sidecar),
            KEYS / 2,
            and_unpipelined(2.0),
        ),
        group(
            "forwarding, node",
            Stage::Forwarding(Forwarder::Node),
            KEYS / 2,
            and_unpipelined(2.0),
        ),
    ]
}
