//! Bounds how many of a worker's connections wait for other nodes at once, since each keeps a
//! workspace meanwhile. The rest are not read until there is room.

use std::cell::{Cell, RefCell};
use std::task::{Context, Poll, Waker};

pub struct Crowd {
    most: usize,
    count: Cell<usize>,
    waiting: RefCell<Vec<Waker>>,
}

/// One connection's place, for as long as it lasts.
pub struct Place<'a>(&'a Crowd);

impl Crowd {
    pub fn new(most: usize) -> Self {
        Self { most, count: Cell::new(0), waiting: RefCell::default() }
    }

    #[inline]
    pub fn poll_room(&self, cx: &mut Context) -> Poll<()> {
        if self.count.get() < self.most {
            return Poll::Ready(());
        }
        self.waiting.borrow_mut().push(cx.waker().clone());
        Poll::Pending
    }

    #[inline]
    pub fn join(&self) -> Place<'_> {
        self.count.update(|count| count + 1);
        Place(self)
    }
}

impl Drop for Place<'_> {
    #[inline]
    fn drop(&mut self) {
        let Crowd { most, count, waiting } = self.0;
        count.update(|count| count - 1);
        // All of them, since not every one that is woken takes a place.
        if count.get() == most / 2 {
            waiting.take().into_iter().for_each(Waker::wake);
        }
    }
}
