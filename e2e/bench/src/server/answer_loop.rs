//! "The limit": an epoll loop that answers `+OK` without parsing or storing anything. What it
//! costs is the kernel's share, which no server built on epoll can avoid.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Ipv4Addr;
use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Args;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

const LISTENER: Token = Token(usize::MAX);
const READ_BYTES: usize = 64 * 1024;
const OK: &[u8] = b"+OK\r\n";

#[derive(Args)]
pub struct Options {
    /// The length of every request, which is all that it takes to count them
    #[arg(long)]
    request_bytes: NonZeroUsize,
}

struct Client {
    stream: TcpStream,
    unanswered_bytes: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let mut poll = Poll::new()?;
    let mut listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0).into())?;
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    println!("redis {}", listener.local_addr()?);

    let request_bytes = options.request_bytes.get();
    let replies = OK.repeat(READ_BYTES.div_ceil(request_bytes));
    let mut buffer = vec![0; READ_BYTES];
    let mut clients: Vec<Option<Client>> = Vec::new();
    let mut events = Events::with_capacity(1024);
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => result?,
        }
        for event in &events {
            if event.token() == LISTENER {
                while let Ok((mut stream, _)) = listener.accept() {
                    stream.set_nodelay(true)?;
                    let token = Token(clients.len());
                    poll.registry().register(&mut stream, token, Interest::READABLE)?;
                    clients.push(Some(Client { stream, unanswered_bytes: 0 }));
                }
            } else {
                let client = &mut clients[event.token().0];
                client
                    .take_if(|client| client.answer(&mut buffer, request_bytes, &replies).is_err());
            }
        }
    }
}

impl Client {
    /// Answers what has arrived. An error means that the connection is finished.
    fn answer(
        &mut self,
        buffer: &mut [u8],
        request_bytes: usize,
        replies: &[u8],
    ) -> io::Result<()> {
        loop {
            let bytes = match self.stream.read(buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                result => result?,
            };
            self.unanswered_bytes += bytes;
            let requests = self.unanswered_bytes / request_bytes;
            self.unanswered_bytes %= request_bytes;
            // One batch's replies are far smaller than the socket's buffer, so this cannot block.
            self.stream.write_all(&replies[..requests * OK.len()])?;
            // A short read emptied the socket: asking again would only cost a system call.
            if bytes < buffer.len() {
                return Ok(());
            }
        }
    }
}
