//! The longest that a node's own work keeps a client waiting.
//!
//! One connection sends one batch at a time. The node sleeps between them, so the kernel's count of
//! its CPU time is up to date after each.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use clap::Parser;
use nix::unistd::Pid;

use crate::load::item::{self, Item};
use crate::load::request::Command;
use crate::load::{Load, Shape};
use crate::report::{Table, grouped, milliseconds, verdict};
use crate::server::client::Client;
use crate::server::process::{cpu_time, page_faults};
use crate::server::{Launcher, Server};

const VALUE_BYTES: usize = 16;
const PIPELINE: usize = 128;
const TARGET: Duration = Duration::from_millis(5);
/// Between two looks at whether a phase is over.
const BATCHES_PER_LOOK: usize = 100;
/// With no more than this, a node has given back what it had.
const EMPTY_BYTES: u64 = 128 << 20;

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    #[arg(long, default_value_t = 50_000_000)]
    keys: u32,
}

struct Watch<'a> {
    node: &'a Server,
    pid: Pid,
    table: Table,
}

pub fn run(launcher: &Launcher, &Options { keys }: &Options) -> Result<()> {
    let memory = format!("--memory={}", (1 << 30) + u64::from(keys) * 80);
    let node =
        launcher.start_cluster(launcher.cores.one(), &["--shards=1", "--replicas=0", &memory])?;
    let mut client = Client::connect(node.address)?;
    let table = Table::new([
        "during",
        "which took",
        "longest round trip",
        "in CPU time",
        "with no page fault",
        "target",
    ]);
    let mut watch = Watch { node: &node, pid: client.pid()?, table };
    let few = || item::uniform(1000, 0);
    let mut is_empty = || anyhow::Ok(client.info("memory", ["used_memory"])?[0] < EMPTY_BYTES);

    let growth = watch.phase("growth", Command::Set, (0..keys).map(Item), || Ok(false))?;
    let mut scaling = launcher.scale(&node, &["--replicas", "1"])?;
    watch.phase("a full sync", Command::Set, item::uniform(keys, 0), || {
        Ok(scaling.try_wait()?.is_some())
    })?;
    ensure!(scaling.wait()?.success(), "the replica did not sync");
    ensure!(launcher.scale(&node, &["--replicas", "0"])?.wait()?.success(), "the replica stayed");

    let flush = Command::resp("FLUSHALL", "+OK|", 0);
    watch.phase("FLUSHALL", flush, [Item(0)].into_iter(), || Ok(false))?;
    watch.phase("the freeing after it", Command::Set, few(), &mut is_empty)?;

    let due = SystemTime::now() + growth;
    let millis = due.duration_since(SystemTime::UNIX_EPOCH)?.as_millis();
    let set = Command::resp(&format!("SET %k %v PXAT {millis}"), "+OK|", VALUE_BYTES);
    Load::connect(node.address, Shape::bulk(set, VALUE_BYTES))?.sweep(0..keys)?;
    std::thread::sleep(due.duration_since(SystemTime::now())?.mul_f64(0.99));
    watch.phase("the expiry of all at once", Command::Set, few(), &mut is_empty)?;

    println!(
        "\n## Stalls\n\n{} keys with values of {VALUE_BYTES} B. One connection sends {PIPELINE} writes at a time.\n{}",
        grouped(keys.into()),
        watch.table,
    );
    Ok(())
}

impl Watch<'_> {
    /// Goes on until the items run out or it is over, and says how long that took.
    fn phase(
        &mut self,
        name: &str,
        command: Command,
        mut items: impl Iterator<Item = Item>,
        mut is_over: impl FnMut() -> Result<bool>,
    ) -> Result<Duration> {
        let shape = Shape { command, value_bytes: VALUE_BYTES, connections: 1, pipeline: PIPELINE };
        let (mut load, began) = (Load::connect(self.node.address, shape)?, Instant::now());
        let [mut longest, mut longest_cpu, mut faultless] = [Duration::ZERO; 3];
        let (mut cpu, mut faults) = (cpu_time(&[self.pid])?, page_faults(self.pid)?);
        for batch in 1.. {
            let sent = Instant::now();
            if load.run(&mut [items.by_ref().take(PIPELINE)], Duration::MAX, None)? == 0 {
                break;
            }
            let (waited, before) =
                (sent.elapsed(), std::mem::replace(&mut cpu, cpu_time(&[self.pid])?));
            let own = waited.min(cpu - before);
            (longest, longest_cpu) = (longest.max(waited), longest_cpu.max(own));
            if std::mem::replace(&mut faults, page_faults(self.pid)?) == faults {
                faultless = faultless.max(own);
            }
            if batch % BATCHES_PER_LOOK == 0 && is_over()? {
                break;
            }
        }
        let took = format!("{:.1} s", began.elapsed().as_secs_f64());
        let target = verdict("5 ms", longest_cpu < TARGET);
        let [longest, longest_cpu, faultless] = [longest, longest_cpu, faultless].map(milliseconds);
        let row = [name.into(), took, longest, longest_cpu, faultless, target];
        eprintln!("{}", row.join(" | "));
        self.table.row(row);
        Ok(began.elapsed())
    }
}
