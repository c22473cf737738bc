//! A thread that serves connections, on a runtime of its own.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use ringcache_store::{Lookahead, Millis};
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{mpsc, oneshot, watch};

use crate::client::{Crowd, Spares};
use crate::forward::{Links, NearCache, copies};
use crate::hot_keys::Sampling;
use crate::latency::LatencySampling;
use crate::limits::RETRY;
use crate::node::Node;
use crate::routes::Routes;
use crate::script::Interpreter;
use crate::stats::WorkerStats;
use crate::transaction::Scratch;

type Job = Box<dyn FnOnce(&'static Worker) + Send>;

pub struct Worker {
    pub node: &'static Node,
    pub stats: &'static WorkerStats,
    pub spares: Spares,
    pub links: Links,
    pub forwarding: Crowd,
    pub near: Option<RefCell<NearCache>>,
    pub sampling: Sampling,
    pub latency: LatencySampling,
    /// These two are made when they are first needed.
    pub interpreter: RefCell<Option<Interpreter>>,
    pub scratch: OnceCell<Scratch>,
    /// Connections share it, so that those without a pipeline gain too.
    pub lookahead: RefCell<Lookahead>,
    /// Bounded, since each of these connections holds a workspace.
    gone_last: Cell<usize>,
    /// Those that have read something, and not yet answered all of it.
    pub busy_connections: Cell<usize>,
    /// The process is about to exit.
    pub is_draining: Cell<bool>,
    /// Before this time, a batch begins with no look at the lease.
    pub leased_until: Cell<Millis>,
    /// When it last looked at the node's copy, and whether that could be read.
    copy_checked: Cell<(Millis, bool)>,
    /// A copy of its own, so that a batch writes to no memory that workers share.
    routes: RefCell<(watch::Receiver<Routes>, Rc<Routes>)>,
}

/// How other threads reach a worker.
pub struct WorkerHandle {
    pub stats: &'static WorkerStats,
    jobs: mpsc::UnboundedSender<Job>,
}

/// A worker that has a handle, and no thread yet.
pub struct Unstarted {
    stats: &'static WorkerStats,
    jobs: mpsc::UnboundedReceiver<Job>,
}

impl Worker {
    /// Good until the next `await`.
    #[inline]
    pub fn routes(&self) -> Rc<Routes> {
        let (updates, routes) = &mut *self.routes.borrow_mut();
        if updates.has_changed().unwrap_or(false) {
            *routes = Rc::new(updates.borrow_and_update().clone());
            self.copy_checked.take();
            self.near.iter().for_each(|near| near.borrow_mut().invalidate(None));
        }
        routes.clone()
    }

    /// Keeps the process from exiting while it lasts.
    #[inline]
    pub fn busy(&self) -> Counted<'_> {
        Counted::new(&self.busy_connections)
    }

    pub fn copy_is_current(&self, routes: &Routes, now: Millis) -> bool {
        if self.copy_checked.get().0 != now {
            self.copy_checked.set((now, copies::is_current(self.node, routes)));
        }
        self.copy_checked.get().1
    }

    /// Lets the other connections that are ready add to `lookahead` first. Unlike `yield_now`, it
    /// does not wait for the event loop to poll.
    #[inline]
    pub async fn go_last(&self) {
        if self.gone_last.get() == Lookahead::KEYS {
            return;
        }
        let (_counted, mut is_back) = (Counted::new(&self.gone_last), false);
        poll_fn(|cx| {
            if std::mem::replace(&mut is_back, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    /// Waits a moment before something is tried again, or less if the routes change. A planned
    /// handover takes a few milliseconds, so the first pauses are the shortest.
    pub async fn pause(&self, waited: Duration) {
        if let Some(upstream) = &self.node.settings.upstream {
            upstream.note_wait(waited);
        }
        let pause = (waited / 4).clamp(Duration::from_millis(1), RETRY);
        let _ = tokio::time::timeout(pause, self.node.routes.subscribe().changed()).await;
    }
}

/// Counts as one while it lasts, also if its task is cancelled.
pub struct Counted<'a>(&'a Cell<usize>);

impl<'a> Counted<'a> {
    #[inline]
    pub fn new(count: &'a Cell<usize>) -> Self {
        count.update(|count| count + 1);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}

impl WorkerHandle {
    pub fn new() -> (Self, Unstarted) {
        let stats = Box::leak(Box::default());
        let (sender, jobs) = mpsc::unbounded_channel();
        (Self { stats, jobs: sender }, Unstarted { stats, jobs })
    }

    pub fn spawn<F>(&self, task: impl FnOnce(&'static Worker) -> F + Send + 'static)
    where
        F: Future<Output = ()> + 'static,
    {
        self.send(Box::new(|worker| drop(tokio::task::spawn_local(task(worker)))));
    }

    /// Runs `job` on the worker, between two batches.
    pub async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&'static Worker) -> T + Send + 'static,
    ) -> T {
        let (sender, result) = oneshot::channel();
        self.send(Box::new(|worker| drop(sender.send(job(worker)))));
        result.await.expect("workers last as long as the process")
    }

    /// The same, with no wait for it.
    pub fn send(&self, job: Job) {
        assert!(self.jobs.send(job).is_ok(), "workers last as long as the process");
    }
}

impl Unstarted {
    pub fn start(mut self, node: &'static Node) -> io::Result<()> {
        let run = move || {
            let runtime =
                Builder::new_current_thread().enable_all().build_local(LocalOptions::default());
            let mut updates = node.routes.subscribe();
            let routes = Rc::new(updates.borrow_and_update().clone());
            let worker = &*Box::leak(Box::new(Worker {
                node,
                stats: self.stats,
                spares: Spares::default(),
                links: Links::default(),
                forwarding: Crowd::new(node.limits.forwarding_connections),
                near: NearCache::new(node).map(RefCell::new),
                sampling: Sampling::default(),
                latency: LatencySampling::default(),
                copy_checked: Cell::default(),
                interpreter: RefCell::default(),
                scratch: OnceCell::new(),
                lookahead: RefCell::default(),
                gone_last: Cell::new(0),
                busy_connections: Cell::new(0),
                is_draining: Cell::new(false),
                leased_until: Cell::new(0),
                routes: RefCell::new((updates, routes)),
            }));
            runtime.expect("a new process can create an event loop").block_on(async {
                while let Some(job) = self.jobs.recv().await {
                    job(worker);
                }
            });
        };
        std::thread::Builder::new().name("worker".into()).spawn(run).map(drop)
    }
}
