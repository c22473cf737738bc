//! What a sidecar takes at rest, once it has served some requests and so has its links.

use std::time::Duration;

use anyhow::Result;

use crate::load::request::Command;
use crate::load::{Load, Shape};
use crate::report::verdict;
use crate::server::process::cpu_share;
use crate::server::{Launcher, Server};

const IDLE: Duration = Duration::from_secs(10);

pub fn run(launcher: &Launcher) -> Result<()> {
    let cluster = launcher.start_cluster(launcher.cores.without_the_loads(), &["--replicas=0"])?;
    let Server { address, process, .. } = launcher.start_sidecar(&cluster)?;
    for command in [Command::Set, Command::Get] {
        Load::connect(address, Shape::bulk(command, 64))?.sweep(0..10_000)?;
    }
    let busy = cpu_share(&[process.pid()], IDLE)? * 100.0;
    let mebibytes = process.resident_bytes()? as f64 / f64::from(1 << 20);
    println!(
        "\nAn idle sidecar, over {IDLE:?}: {mebibytes:.1} MiB resident ({}), {busy:.3}% of a core ({}).",
        verdict("10 MiB", mebibytes < 10.0),
        verdict("0.5%", busy < 0.5),
    );
    Ok(())
}
