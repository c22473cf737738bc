//! Misses of each eviction policy beside Valkey's, at equal resident memory.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use lru::LruCache;

use crate::load::item::{self, Item};
use crate::load::request::Command;
use crate::load::{Load, Shape};
use crate::report::{Table, grouped, verdict};
use crate::server::client::Client;
use crate::server::{Kind, Launcher, Server, Setup};

const MEMORY_MIB: u32 = 48;
/// Ours, and the one of Valkey's that it is to beat.
const POLICIES: [(&str, &str); 2] = [("LRU", "allkeys-lru"), ("S3FIFO", "allkeys-lfu")];
/// Just short of Valkey's allocation sizes, so that it wastes little.
const TRACE_VALUE_BYTES: [usize; 2] = [4000, 16_000];
const ZIPF_VALUE_BYTES: usize = 200;
const ZIPF_KEYS: u32 = 1_000_000;
/// So many draws and then so many keys in order, which never come again, ten times over.
const ZIPF_AND_SCAN: (usize, u32) = (300_000, 75_000);
const BATCH: usize = 32;

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    /// Each is xz-compressed, and holds one big-endian 32-bit key per request
    traces: Vec<PathBuf>,
    /// A replay takes at least this long, since Valkey's clock for LRU counts whole seconds
    #[arg(long, default_value_t = 20)]
    seconds: u64,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let versions = launcher.programs.versions(&[Kind::Ringcache, Kind::Valkey])?;
    let mut table = Table::new([
        "load",
        "value",
        "policy",
        "misses",
        "Valkey's",
        "exact LRU's",
        "items held",
        "Valkey's",
        "growth, MiB",
        "Valkey's",
        "target",
    ]);
    let mut loads = vec![("Zipf with scans".into(), zipf_with_scans(), &[ZIPF_VALUE_BYTES][..])];
    for path in &options.traces {
        let requests = read(path).with_context(|| format!("reading {}", path.display()))?;
        loads.push((
            path.file_prefix().unwrap_or_default().display().to_string(),
            requests,
            &TRACE_VALUE_BYTES,
        ));
    }
    for (name, requests, sizes) in loads {
        for &value_bytes in sizes {
            let pairs =
                POLICIES.into_iter().map(|policies| start_pair(launcher, policies, value_bytes));
            let mut pairs = pairs.collect::<Result<Vec<_>>>()?;
            replay(
                pairs.as_flattened_mut(),
                &requests,
                value_bytes,
                Duration::from_secs(options.seconds),
            )?;
            for (pair, (policy, _)) in pairs.iter_mut().zip(POLICIES) {
                let mut row = vec![name.clone(), format!("{value_bytes} B"), policy.into()];
                let share =
                    |misses| format!("{:.2}%", 100.0 * misses as f64 / requests.len() as f64);
                row.extend(pair.iter().map(|it| share(it.misses)));
                let mut exact =
                    LruCache::new(usize::try_from(pair[0].client.key_count()?)?.try_into()?);
                let misses = requests.iter().filter(|item| exact.put(item.0, ()).is_none()).count();
                row.push(share(misses));
                for cache in pair.iter_mut() {
                    row.push(grouped(cache.client.key_count()? as f64));
                }
                for cache in pair.iter() {
                    row.push(format!("{:.1}", cache.growth_bytes()? as f64 / f64::from(1 << 20)));
                }
                row.push(verdict("fewer", pair[0].misses < pair[1].misses));
                eprintln!("{}", row.join(" | "));
                table.row(row);
            }
        }
    }
    println!(
        "\n## Hit ratio\n\n{versions}. Each miss is followed by a write. The node has {MEMORY_MIB} MiB, and Valkey\n\
         the `maxmemory` at which its resident size has grown as much. The exact LRU has as many items as the node.\n{table}"
    );
    Ok(())
}

struct Cache {
    server: Server,
    client: Client,
    idle_bytes: u64,
    misses: usize,
}

impl Cache {
    fn start(launcher: &Launcher, kind: Kind, setup: Setup) -> Result<Self> {
        let server = launcher.start(kind, setup)?;
        let (client, idle_bytes) =
            (Client::connect(server.address)?, server.process.resident_bytes()?);
        Ok(Self { server, client, idle_bytes, misses: 0 })
    }

    fn growth_bytes(&self) -> Result<u64> {
        Ok(self.server.process.resident_bytes()?.saturating_sub(self.idle_bytes))
    }

    /// Writes new keys until `is_full`.
    fn fill(
        &mut self,
        value_bytes: usize,
        is_full: impl Fn(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let shape = Shape { connections: 1, ..Shape::bulk(Command::Set, value_bytes) };
        let mut load = Load::connect(self.server.address, shape)?;
        let (mut written, step) = (0, (100_000 / value_bytes) as u32);
        while !is_full(self)? {
            load.sweep(written..written + step)?;
            written += step;
        }
        Ok(())
    }
}

fn start_pair(
    launcher: &Launcher,
    (ours, theirs): (&str, &str),
    value_bytes: usize,
) -> Result<[Cache; 2]> {
    let setup = Setup {
        limit_mib: Some(MEMORY_MIB),
        arguments: &["--eviction-policy", ours],
        ..Setup::default()
    };
    let mut node = Cache::start(launcher, Kind::Ringcache, setup)?;
    node.fill(value_bytes, |it| Ok(it.client.info("stats", ["evicted_keys"])? != [0]))?;
    let growth = node.growth_bytes()?;
    let setup = Setup { arguments: &["--maxmemory-policy", theirs], ..Setup::default() };
    let mut valkey = Cache::start(launcher, Kind::Valkey, setup)?;
    valkey.fill(value_bytes, |it| Ok(it.growth_bytes()? >= growth))?;
    let [used] = valkey.client.info("memory", ["used_memory"])?;
    valkey.client.call(&["CONFIG", "SET", "maxmemory", &used.to_string()])?;
    for cache in [&mut node, &mut valkey] {
        cache.client.call(&["FLUSHALL"])?;
    }
    Ok([node, valkey])
}

/// `STRLEN` counts as a use of the key, and spares the replay from reading the values.
fn replay(
    caches: &mut [Cache],
    requests: &[Item],
    value_bytes: usize,
    least: Duration,
) -> Result<()> {
    let (value, began) = ("v".repeat(value_bytes), Instant::now());
    for (nth, batch) in requests.chunks(BATCH).enumerate() {
        let keys: Vec<_> = batch.iter().map(|item| item.key()).collect();
        for Cache { client, misses, .. } in caches.iter_mut() {
            let lengths = client.pipeline(keys.iter().map(|key| ["STRLEN", key]))?;
            let mut missed: Vec<&str> = Vec::new();
            for (key, length) in keys.iter().zip(lengths) {
                if length == "0" && !missed.contains(&&**key) {
                    missed.push(key);
                }
            }
            *misses += client.pipeline(missed.into_iter().map(|key| ["SET", key, &value]))?.len();
        }
        sleep(
            least
                .mul_f64((nth * BATCH) as f64 / requests.len() as f64)
                .saturating_sub(began.elapsed()),
        );
    }
    Ok(())
}

fn zipf_with_scans() -> Vec<Item> {
    let ((draws, scanned), mut popular) = (ZIPF_AND_SCAN, item::zipf(ZIPF_KEYS, 0));
    let mut requests = Vec::new();
    for first in (0..10).map(|nth| ZIPF_KEYS + nth * scanned) {
        requests.extend(popular.by_ref().take(draws).chain((first..first + scanned).map(Item)));
    }
    requests
}

fn read(path: &Path) -> Result<Vec<Item>> {
    let mut bytes = Vec::new();
    lzma_rs::xz_decompress(&mut BufReader::new(File::open(path)?), &mut bytes)?;
    let (keys, rest) = bytes.as_chunks();
    ensure!(rest.is_empty() && !keys.is_empty(), "it is not a list of 32-bit keys");
    Ok(keys.iter().map(|&key| Item(u32::from_be_bytes(key))).collect())
}
