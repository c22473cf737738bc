//! An open loop: requests fall due at a fixed rate, however slowly the server answers.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;

use super::item::Item;
use super::{Load, STALL_TIMEOUT};

/// Between two passes over the connections, so that the load leaves its core to the servers.
const PAUSE: Duration = Duration::from_micros(200);

/// A connection sends all that has fallen due while it waited, as one pipeline. A request's latency
/// counts from when it fell due.
pub fn run(
    loads: Vec<Load>,
    mut items: impl Iterator<Item = Item>,
    per_second: u32,
    duration: Duration,
    latencies_ns: &mut Histogram<u64>,
) -> Result<()> {
    let connections = loads.into_iter().flat_map(|load| load.connections);
    // With the number of the connection's first request that has no reply.
    let mut connections: Vec<_> = connections.zip(0u32..).collect();
    let (count, gap) = (connections.len() as u32, Duration::from_secs(1) / per_second);
    let (start, total) = (Instant::now(), duration.div_duration_f64(gap) as u32);
    while connections.iter().any(|&(_, next)| next < total) {
        ensure!(start.elapsed() < duration + STALL_TIMEOUT, "the server has fallen far behind");
        for (connection, next) in &mut connections {
            if !connection.is_idle() {
                let Some(answered) = connection.poll()? else { continue };
                let now = start.elapsed();
                for _ in 0..answered {
                    latencies_ns.record(now.saturating_sub(gap * *next).as_nanos() as u64)?;
                    *next += count;
                }
            }
            let due = total.min(start.elapsed().div_duration_f64(gap) as u32);
            let waiting = due.saturating_sub(*next).div_ceil(count);
            connection.start_batch(&mut items.by_ref().take(waiting as usize))?;
        }
        sleep(PAUSE);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;
    use crate::load::request::Command;
    use crate::load::{Shape, item};

    #[test]
    fn a_pause_of_the_server_counts_against_the_requests_that_fall_due_in_it() {
        let (listener, pause) = (TcpListener::bind("127.0.0.1:0").unwrap(), 200);
        let shape = Shape { command: Command::Set, value_bytes: 1, connections: 1, pipeline: 64 };
        let load = Load::connect(listener.local_addr().unwrap(), shape).unwrap();
        std::thread::spawn(move || -> std::io::Result<()> {
            let (mut stream, mut request) =
                (listener.accept()?.0, Command::Set.request(1).bytes().to_vec());
            stream.peek(&mut [0])?;
            sleep(Duration::from_millis(pause));
            loop {
                stream.read_exact(&mut request)?;
                stream.write_all(b"+OK\r\n")?;
            }
        });
        let (mut latencies, duration) = (Histogram::new(3).unwrap(), Duration::from_millis(100));
        run(vec![load], item::uniform(10, 0), 1000, duration, &mut latencies).unwrap();
        assert_eq!(latencies.len(), 100);
        assert!(latencies.min() >= (pause - 100) * 1_000_000, "{}", latencies.min());
    }
}
