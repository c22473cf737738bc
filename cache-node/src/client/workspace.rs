//! The memory that a connection needs while it has work. An idle one holds none, and the busy ones
//! share a few, which stay in the CPU's cache.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::forward::Scatter;
use crate::node::Node;

/// Spares may keep this part of the budget for buffers.
const KEPT_SHARE: usize = 8;

pub struct Workspace {
    pub input: Buffer,
    pub output: Buffer,
    pub batch: Batch,
    pub scatter: Scatter,
}

#[derive(Default)]
pub struct Spares {
    /// The last was used most recently.
    spares: RefCell<VecDeque<Box<Workspace>>>,
    bytes: Cell<usize>,
}

impl Workspace {
    fn new(node: &'static Node) -> Box<Self> {
        let (input, output) = (Buffer::new(node), Buffer::new(node));
        Box::new(Self { input, output, batch: Batch::new(node), scatter: Scatter::new(node) })
    }

    #[inline]
    fn charged_bytes(&self) -> usize {
        let lists = self.batch.charged_bytes() + self.scatter.charged_bytes();
        self.input.charged_bytes() + self.output.charged_bytes() + lists
    }
}

impl Spares {
    #[inline]
    pub fn take(&self, node: &'static Node) -> Box<Workspace> {
        let Some(spare) = self.spares.borrow_mut().pop_back() else { return Workspace::new(node) };
        self.bytes.update(|bytes| bytes - spare.charged_bytes());
        spare
    }

    /// Its batch must be finished.
    #[inline]
    pub fn give_back(&self, node: &Node, mut workspace: Box<Workspace>) {
        workspace.input.consume(workspace.input.len());
        workspace.output.consume(workspace.output.len());
        let mut bytes = self.bytes.get() + workspace.charged_bytes();
        let mut spares = self.spares.borrow_mut();
        spares.push_back(workspace);
        while bytes * KEPT_SHARE * node.workers.len() > node.limits.buffer_bytes {
            bytes -= spares.pop_front().expect("they add up to `bytes`").charged_bytes();
        }
        self.bytes.set(bytes);
    }
}
