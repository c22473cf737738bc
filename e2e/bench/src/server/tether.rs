//! The step between starting a server's process and running its program.
//!
//! It asks the kernel to kill the process when the benchmark ends, which unlike a destructor or a
//! signal handler also covers an abort and `SIGKILL`.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;

use crate::cores;

/// Still names this program after a rebuild has replaced its file.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

#[derive(Args)]
pub struct Options {
    #[arg(long)]
    parent: u32,
    #[arg(long = "core")]
    cores: Vec<usize>,
    program: PathBuf,
    arguments: Vec<OsString>,
}

/// A command that runs `program` on `cores`, for no longer than the thread that spawns it lives.
pub fn command(program: &Path, cores: &[usize]) -> Command {
    let mut command = Command::new(THIS_PROGRAM);
    command.arg("tether").arg(format!("--parent={}", std::process::id()));
    command.args(cores.iter().map(|core| format!("--core={core}"))).arg("--").arg(program);
    command
}

pub fn run(options: &Options) -> Result<()> {
    set_pdeathsig(Signal::SIGKILL)?;
    ensure!(parent_id() == options.parent, "the benchmark has already ended");
    cores::pin(&options.cores)?;
    let error = Command::new(&options.program).args(&options.arguments).exec();
    Err(error).with_context(|| format!("running {}", options.program.display()))
}
