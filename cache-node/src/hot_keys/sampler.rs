//! Samples a node's commands, and counts the keys that come up often.

use std::cell::Cell;
use std::cmp::Reverse;
use std::sync::Arc;

use parking_lot::Mutex;
use rapidhash::RapidHashMap;
use ringcache_store::{Budget, Charge, Key, Millis, Space};

use super::HotKey;
use crate::clock::now;
use crate::commands::split_counters::as_part;
use crate::commands::{Command, Kind, Scope};
use crate::node::Node;

/// Rates are over the window that is open and the one before it.
const WINDOW_MS: Millis = 2000;
/// The gap between samples follows the load, so that they cost the same at any.
const SAMPLES_PER_WINDOW: u64 = 8000;
/// When a table has this many keys, it drops the half that it has seen least.
const TABLE_KEYS: usize = 448;
/// A longer key is shown by its beginning.
const SHOWN_BYTES: usize = 128;
const TABLE_BYTES: usize = 512 * (size_of::<(u64, Tally)>() + SHOWN_BYTES);

/// A worker's count down to its next sample.
#[derive(Default)]
pub struct Sampling {
    left: Cell<u64>,
    /// The commands that the next sample stands for, less one.
    skipped: Cell<u64>,
}

pub struct HotKeys {
    state: Mutex<State>,
    _charge: Charge,
}

struct State {
    /// The one before, and the open one.
    windows: [Window; 2],
    /// The mean number of commands from one sample to the next.
    gap: u64,
}

#[derive(Default)]
struct Window {
    began: Millis,
    samples: u64,
    commands: u64,
    /// Reads, and writes.
    tables: [Table; 2],
}

#[derive(Default)]
struct Table {
    /// By the key's hash.
    keys: RapidHashMap<u64, Tally>,
    total: u64,
}

struct Tally {
    count: u64,
    space: Space,
    slot: Option<u16>,
    is_cut: bool,
    shown: Box<[u8]>,
}

impl Sampling {
    #[inline(always)]
    pub fn is_due(&self) -> bool {
        self.left.replace(self.left.get().wrapping_sub(1)) == 0
    }

    #[cold]
    pub fn take(&self, node: &Node, command: &Command, keys: &[Key], now: Millis) {
        let (state, weight) = (&mut *node.hot_keys.state.lock(), self.skipped.get() + 1);
        let window = state.window_at(now);
        (window.samples, window.commands) = (window.samples + 1, window.commands + weight);
        // A script's own commands are counted, and what a transaction does to prepare is not.
        let is_use =
            !matches!(command.scope, Scope::Script | Scope::Watch) && !command.is_preparation();
        if is_use && !keys.is_empty() {
            let table = &mut window.tables[usize::from(command.kind == Kind::Write)];
            let (key, weight) =
                (keys[rand::random_range(0..keys.len())], weight * keys.len() as u64);
            match as_part(key.bytes()) {
                None => table.add(key, Some(key.slot()), weight),
                // Each read of a counter visits all its parts.
                Some((1.., _)) if command.kind == Kind::Read => {}
                Some((_, name)) => {
                    table.add(node.store.key(name).within(key.space()), None, weight)
                }
            }
        }
        if window.samples.is_multiple_of(SAMPLES_PER_WINDOW / 8)
            && window.samples > SAMPLES_PER_WINDOW
        {
            state.gap *= 2;
        }
        // At random, or a client that sends its commands in a fixed order could hide some.
        self.left.set(rand::random_range(0..2 * state.gap - 1));
        self.skipped.set(state.gap - 1);
    }
}

impl HotKeys {
    pub fn new(budget: &Arc<Budget>) -> Self {
        let windows = [(); 2].map(|()| Window { began: now(), ..Window::default() });
        Self {
            state: Mutex::new(State { windows, gap: 1 }),
            _charge: budget.charge(4 * TABLE_BYTES),
        }
    }

    /// So many of the keys that are read most, and as many of those that are written most.
    pub fn top(&self, count: usize) -> Vec<HotKey> {
        let (state, now) = (&mut *self.state.lock(), now());
        state.window_at(now);
        let seconds = now.saturating_sub(state.windows[0].began).max(1) as f64 / 1000.0;
        let top_of = |is_write: bool| {
            let tables =
                state.windows.each_ref().map(|window| &window.tables[usize::from(is_write)]);
            let mut sums = RapidHashMap::<u64, (u64, &Tally)>::default();
            for (&id, tally) in tables.iter().flat_map(|table| &table.keys) {
                sums.entry(id).or_insert((0, tally)).0 += tally.count;
            }
            let (mut sums, total) = (Vec::from_iter(sums), tables[0].total + tables[1].total);
            sums.sort_unstable_by_key(|&(_, (sum, _))| Reverse(sum));
            sums.into_iter().take(count).map(move |(id, (sum, tally))| HotKey {
                id,
                is_write,
                per_second: sum as f64 / seconds,
                share: sum as f64 / total as f64,
                database: tally.space.number(),
                slot: tally.slot,
                shard: None,
                key: format!(
                    "{}{}",
                    tally.shown.escape_ascii(),
                    if tally.is_cut { "…" } else { "" }
                ),
            })
        };
        top_of(false).chain(top_of(true)).collect()
    }
}

impl State {
    fn window_at(&mut self, now: Millis) -> &mut Window {
        let [before, open] = &mut self.windows;
        let age = now.abs_diff(open.began);
        if age >= WINDOW_MS {
            self.gap = (open.commands * WINDOW_MS).div_ceil(age * SAMPLES_PER_WINDOW).max(1);
            *before = std::mem::replace(open, Window { began: now, ..Window::default() });
            if age >= 2 * WINDOW_MS {
                *before = Window { began: now - WINDOW_MS, ..Window::default() };
            }
        }
        open
    }
}

impl Table {
    fn add(&mut self, key: Key, slot: Option<u16>, weight: u64) {
        self.total += weight;
        if self.keys.len() == TABLE_KEYS {
            let mut counts = Vec::from_iter(self.keys.iter().map(|(&id, it)| (it.count, id)));
            let (rare, ..) = counts.select_nth_unstable(TABLE_KEYS / 2);
            rare.iter().for_each(|(_, id)| drop(self.keys.remove(id)));
        }
        let tally = self.keys.entry(key.place().id()).or_insert_with(|| Tally {
            count: 0,
            space: key.space(),
            slot,
            is_cut: key.bytes().len() > SHOWN_BYTES,
            shown: key.bytes()[..key.bytes().len().min(SHOWN_BYTES)].into(),
        });
        tally.count += weight;
    }
}
