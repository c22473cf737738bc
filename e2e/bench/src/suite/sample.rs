//! Operations per second of the servers' CPU time.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use nix::unistd::Pid;

use crate::load::Load;
use crate::load::item::Item;
use crate::server::process::cpu_time;

/// Untimed, for new connections to grow their buffers and the server to win back the CPU's caches.
const WARM_UP: Duration = Duration::from_millis(60);
/// For replicas to apply what has been answered.
const SETTLE: Duration = Duration::from_millis(5);

pub fn per_cpu_second(
    pids: &[Pid],
    load: &mut Load,
    items: &mut [impl Iterator<Item = Item>],
    duration: Duration,
) -> Result<f64> {
    // Nothing is in flight at either reading, so the time is that of the replies counted.
    let mut run = |duration| {
        let operations = load.run(items, duration, None)?;
        sleep(SETTLE);
        anyhow::Ok((operations, cpu_time(pids)?))
    };
    let ((_, before), (operations, after)) = (run(WARM_UP)?, run(duration)?);
    Ok(operations as f64 / (after - before).as_secs_f64())
}
