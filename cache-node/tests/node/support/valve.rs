//! A proxy that lets a test say how much of a node's output gets through.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::spawn;

pub struct Valve {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    allowed_bytes: Mutex<usize>,
    opened: Condvar,
    streams: Mutex<Vec<TcpStream>>,
    node: Mutex<SocketAddr>,
}

impl Valve {
    /// It starts open.
    pub fn before(node: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Shared {
            allowed_bytes: Mutex::new(usize::MAX),
            opened: Condvar::new(),
            streams: Mutex::default(),
            node: Mutex::new(node),
        });
        let (address, weak) = (listener.local_addr().unwrap(), Arc::downgrade(&shared));
        spawn(move || {
            while let (Ok((caller, _)), Some(shared)) = (listener.accept(), weak.upgrade()) {
                let _ = shared.join(caller);
            }
        });
        Self { address, shared }
    }

    /// New connections go there, as they do to a process that has restarted at a pod's address.
    pub fn lead_to(&self, node: SocketAddr) {
        *self.shared.node.lock().unwrap() = node;
    }

    /// Replaces what was allowed before.
    pub fn allow(&self, bytes: usize) {
        *self.shared.allowed_bytes.lock().unwrap() = bytes;
        self.shared.opened.notify_all();
    }

    pub fn open(&self) {
        self.allow(usize::MAX);
    }

    /// Breaks the connections that there are, and loses what they held.
    pub fn cut(&self) {
        for stream in self.shared.streams.lock().unwrap().drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Valve {
    fn drop(&mut self) {
        self.cut();
        self.open();
    }
}

impl Shared {
    fn join(self: Arc<Self>, caller: TcpStream) -> io::Result<()> {
        let node = TcpStream::connect(*self.node.lock().unwrap())?;
        for stream in [&caller, &node] {
            stream.set_nodelay(true)?;
            self.streams.lock().unwrap().push(stream.try_clone()?);
        }
        let (mut from_caller, mut to_node) = (caller.try_clone()?, node.try_clone()?);
        spawn(move || io::copy(&mut from_caller, &mut to_node));
        spawn(move || {
            let _ = self.pass(&node, &caller);
            caller.shutdown(Shutdown::Both)
        });
        Ok(())
    }

    fn pass(&self, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        let mut buffer = [0; 16 << 10];
        while let len @ 1.. = from.read(&mut buffer)? {
            let allowed = self.allowed_bytes.lock().unwrap();
            *self.opened.wait_while(allowed, |allowed| *allowed < len).unwrap() -= len;
            to.write_all(&buffer[..len])?;
        }
        Ok(())
    }
}
