//! Keeps the load and the servers off each other's cores.

use anyhow::{Context, Result, bail};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The load's core, and then those that it leaves to the servers: at least one.
#[derive(Clone)]
pub struct Cores(Vec<usize>);

impl Cores {
    /// Pins this thread, which generates the load, to the first core that it may use.
    pub fn claim() -> Result<Self> {
        let set = sched_getaffinity(THIS_THREAD)?;
        let allowed: Vec<_> =
            (0..CpuSet::count()).filter(|&core| set.is_set(core) == Ok(true)).collect();
        let [load, _, ..] = allowed[..] else {
            bail!("two cores are needed, one for the server and one for the load");
        };
        pin(&[load])?;
        Ok(Self(allowed))
    }

    /// The last core, which is the least likely to be a hyperthread of the load's.
    pub fn one(&self) -> &[usize] {
        &self.0[self.0.len() - 1..]
    }

    pub fn without_the_loads(&self) -> &[usize] {
        &self.0[1..]
    }

    /// For when there is no load, or one core is not enough.
    pub fn with_the_loads(&self) -> &[usize] {
        &self.0
    }
}

/// Confines this thread, and whatever it starts from now on, to `cores`.
pub fn pin(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cores.iter().try_for_each(|&core| set.set(core))?;
    sched_setaffinity(THIS_THREAD, &set).with_context(|| format!("pinning to cores {cores:?}"))
}
