//! The load generator: one thread, in a closed loop.
//!
//! It has to outrun any server, so it allocates nothing per request and never sleeps. It also
//! stays out of epoll: on loopback the kernel delivers a reply inside the server's `write`, and
//! would charge the server for notifying and waking the reader.

mod connection;
pub mod item;
pub mod paced;
pub mod pattern;
mod reply;
pub mod request;
mod stream;

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;

use self::connection::Connection;
use self::item::Item;
use self::request::Command;
pub use self::stream::Endpoint;

/// A server that finishes no batch for this long has hung.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Shape {
    pub command: Command,
    pub value_bytes: usize,
    pub connections: usize,
    pub pipeline: usize,
}

impl Shape {
    /// For going through many items quickly, untimed.
    pub fn bulk(command: Command, value_bytes: usize) -> Self {
        Self { command, value_bytes, connections: 8, pipeline: 32 }
    }
}

pub struct Load {
    connections: Vec<Connection>,
}

impl Load {
    pub fn connect(endpoint: impl Into<Endpoint>, shape: Shape) -> Result<Self> {
        Self::spread(&[endpoint.into()], shape)
    }

    /// Its connections go to the endpoints in turn.
    pub fn spread(endpoints: &[Endpoint], shape: Shape) -> Result<Self> {
        let endpoints = endpoints.iter().cycle().take(shape.connections);
        let connections = endpoints.map(|it| Ok(Connection::new(it.open()?, shape)));
        Ok(Self { connections: connections.collect::<Result<_>>()? })
    }

    /// Counts `OOM` errors from now on, instead of failing on them.
    pub fn allow_refusals(&mut self) {
        self.connections.iter_mut().for_each(Connection::allow_refusals);
    }

    pub fn refusals(&self) -> u64 {
        self.connections.iter().map(|connection| connection.refusals).sum()
    }

    /// Sends one request for each of the items numbered `numbers`.
    pub fn sweep(&mut self, numbers: Range<u32>) -> Result<u64> {
        self.run(&mut [numbers.map(Item)], Duration::MAX, None)
    }

    /// Sends a request per item until the items or the time run out, then waits for what is in
    /// flight. Returns the number of replies, all of them checked. Each endpoint has its own items.
    pub fn run(
        &mut self,
        items: &mut [impl Iterator<Item = Item>],
        duration: Duration,
        mut round_trips_ns: Option<&mut Histogram<u64>>,
    ) -> Result<u64> {
        let start = Instant::now();
        let mut sent_at = vec![start; self.connections.len()];
        let mut replies = 0;
        let mut last_progress = (start, replies);
        loop {
            let now = Instant::now();
            if replies > last_progress.1 {
                last_progress = (now, replies);
            }
            ensure!(now - last_progress.0 < STALL_TIMEOUT, "no reply in {STALL_TIMEOUT:?}");

            let sending = now - start < duration;
            let endpoints = (0..items.len()).cycle();
            for ((connection, sent_at), endpoint) in
                self.connections.iter_mut().zip(&mut sent_at).zip(endpoints)
            {
                if !connection.is_idle() {
                    let Some(answered) = connection.poll()? else { continue };
                    replies += answered as u64;
                    if let Some(histogram) = &mut round_trips_ns {
                        histogram.record(sent_at.elapsed().as_nanos() as u64)?;
                    }
                }
                if sending {
                    if round_trips_ns.is_some() {
                        *sent_at = Instant::now();
                    }
                    connection.start_batch(&mut items[endpoint])?;
                }
            }
            if self.connections.iter().all(Connection::is_idle) {
                return Ok(replies);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;
    use std::thread;

    use super::*;

    /// Sends `SET`s three at a time, to a server that gives `replies` a byte at a time.
    fn load(replies: &'static [&'static str]) -> Load {
        // Too large for one write to take a whole batch.
        let value_bytes = 4 << 20;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        thread::spawn(move || -> std::io::Result<()> {
            let (mut stream, _) = listener.accept()?;
            stream.set_nodelay(true)?;
            let mut request = Command::Set.request(value_bytes).bytes().to_vec();
            for reply in replies {
                stream.read_exact(&mut request)?;
                reply.bytes().try_for_each(|byte| stream.write_all(&[byte]))?;
            }
            Ok(())
        });

        let shape = Shape { command: Command::Set, value_bytes, connections: 1, pipeline: 3 };
        Load::connect(address, shape).unwrap()
    }

    #[test]
    fn every_request_is_counted_once_across_partial_reads_and_writes() {
        assert_eq!(load(&["+OK\r\n"; 5]).sweep(0..5).unwrap(), 5);
    }

    #[test]
    fn a_bad_reply_ends_the_run_and_names_its_key() {
        let error =
            load(&["+OK\r\n", "+OK\r\n", "-ERR no\r\n", "+OK\r\n"]).sweep(0..5).unwrap_err();
        assert_eq!(
            format!("{error:#}"),
            "key:0000000000000002: the server answered with an error: ERR no"
        );
    }

    #[test]
    fn a_refusal_is_counted_only_where_allowed() {
        let replies = &["+OK\r\n", "-OOM full\r\n", "+OK\r\n", "-ERR no\r\n"];
        assert!(load(replies).sweep(0..3).is_err());

        let mut lenient = load(replies);
        lenient.allow_refusals();
        assert_eq!((lenient.sweep(0..3).unwrap(), lenient.refusals()), (3, 1));
        assert!(lenient.sweep(3..4).is_err());
    }

    #[test]
    fn a_server_that_goes_away_ends_the_run() {
        assert!(load(&["+OK\r\n"; 3]).sweep(0..5).is_err());
    }
}
