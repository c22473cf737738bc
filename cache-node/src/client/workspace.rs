//! The memory that a connection needs while it has work. An idle one holds none, and the busy ones
//! share a few, which stay in the CPU's cache.

use std::cell::{Cell, RefCell};

use crate::batch::Batch;
use crate::buffer::{Buffer, READ_BYTES};
use crate::forward::Scatter;
use crate::node::Node;

/// As many as are in use at once when every request is forwarded, for a typical pool of clients.
const MAX_SPARES: usize = 64;
/// Spares keep their large buffers while these stay within this part of the budget for buffers.
const KEPT_SHARE: usize = 8;

pub struct Workspace {
    pub input: Buffer,
    pub output: Buffer,
    pub batch: Batch,
    pub scatter: Scatter,
}

#[derive(Default)]
pub struct Spares {
    #[allow(clippy::vec_box, reason = "they change hands twice per request")]
    spares: RefCell<Vec<Box<Workspace>>>,
    large_bytes: Cell<usize>,
}

impl Workspace {
    fn large_bytes(&self) -> usize {
        self.input.large_bytes() + self.output.large_bytes()
    }
}

impl Spares {
    #[inline]
    pub fn take(&self, node: &'static Node) -> Box<Workspace> {
        let Some(spare) = self.spares.borrow_mut().pop() else {
            let (mut input, output) = (Buffer::new(node), Buffer::new(node));
            input.reserve(READ_BYTES);
            return Box::new(Workspace {
                input,
                output,
                batch: Batch::default(),
                scatter: Scatter::new(node),
            });
        };
        self.large_bytes.update(|bytes| bytes - spare.large_bytes());
        spare
    }

    /// Its batch must be finished.
    #[inline]
    pub fn give_back(&self, node: &Node, mut workspace: Box<Workspace>) {
        let mut spares = self.spares.borrow_mut();
        if spares.len() == MAX_SPARES {
            return;
        }
        workspace.input.consume(workspace.input.len());
        workspace.output.consume(workspace.output.len());
        let large_bytes = self.large_bytes.get() + workspace.large_bytes();
        if large_bytes * KEPT_SHARE * node.workers.len() <= node.limits.buffer_bytes {
            self.large_bytes.set(large_bytes);
        } else {
            workspace.input.shrink_to(READ_BYTES);
            workspace.output.shrink_to(READ_BYTES);
        }
        spares.push(workspace);
    }
}
