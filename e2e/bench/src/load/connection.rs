//! One nonblocking connection, with one batch of pipelined requests in flight.

use std::io::{self, ErrorKind};

use anyhow::{Context, Result, ensure};

use super::Shape;
use super::item::Item;
use super::pattern::Pattern;
use super::reply::{BadReply, Checker, LONGEST_LINE_BYTES};
use super::stream::Stream;

pub struct Connection {
    stream: Box<dyn Stream>,
    template: Pattern,
    checker: Checker,
    pipeline: usize,
    /// Empty while the connection is idle.
    batch: Vec<Item>,
    requests: Vec<u8>,
    sent_bytes: usize,
    replies: Vec<u8>,
    received_bytes: usize,
    checked_bytes: usize,
    checked_replies: usize,
    may_refuse: bool,
    pub refusals: u64,
}

impl Connection {
    pub fn new(stream: Box<dyn Stream>, shape: Shape) -> Self {
        let template = shape.command.request(shape.value_bytes);
        let checker = Checker::new(shape.command, shape.value_bytes);
        let pipeline = shape.pipeline;
        Self {
            stream,
            batch: Vec::with_capacity(pipeline),
            requests: template.bytes().repeat(pipeline),
            sent_bytes: 0,
            replies: vec![0; checker.reply_bytes() * pipeline + LONGEST_LINE_BYTES],
            received_bytes: 0,
            checked_bytes: 0,
            checked_replies: 0,
            may_refuse: false,
            refusals: 0,
            template,
            checker,
            pipeline,
        }
    }

    /// Counts `OOM` errors from now on, instead of failing on them.
    pub fn allow_refusals(&mut self) {
        self.may_refuse = true;
        self.replies.resize(self.replies.len() + self.pipeline * LONGEST_LINE_BYTES, 0);
    }

    pub fn is_idle(&self) -> bool {
        self.batch.is_empty()
    }

    /// Starts a batch with the next of `items`, or stays idle if there are none.
    pub fn start_batch(&mut self, items: &mut impl Iterator<Item = Item>) -> Result<()> {
        self.batch.extend(items.take(self.pipeline));
        let requests = self.requests.chunks_exact_mut(self.template.bytes().len());
        for (request, &item) in requests.zip(&self.batch) {
            self.template.patch(request, item);
        }
        (self.sent_bytes, self.received_bytes) = (0, 0);
        (self.checked_bytes, self.checked_replies) = (0, 0);
        self.send()
    }

    /// Does what can be done without blocking. Returns the size of the batch once it is answered.
    pub fn poll(&mut self) -> Result<Option<usize>> {
        self.send()?;
        let read = self.stream.read(&mut self.replies[self.received_bytes..]);
        let Some(bytes) = unless_blocked(read).context("reading replies")? else {
            return Ok(None);
        };
        ensure!(bytes > 0, "the server closed the connection");
        self.received_bytes += bytes;

        for &item in &self.batch[self.checked_replies..] {
            let unchecked = &self.replies[self.checked_bytes..self.received_bytes];
            self.checked_bytes += match self.checker.check(unchecked, item) {
                Ok(true) => self.checker.reply_bytes(),
                Ok(false) => return Ok(None),
                Err(BadReply::Error(text)) if self.may_refuse && text.starts_with("OOM ") => {
                    self.refusals += 1;
                    "-".len() + text.len() + "\r\n".len()
                }
                Err(bad) => return Err(bad).context(item.key()),
            };
            self.checked_replies += 1;
        }
        let unchecked = &self.replies[self.checked_bytes..self.received_bytes];
        ensure!(unchecked.is_empty(), "a reply to no request: {}", unchecked.escape_ascii());
        self.batch.clear();
        Ok(Some(self.checked_replies))
    }

    fn send(&mut self) -> Result<()> {
        let batch_bytes = self.batch.len() * self.template.bytes().len();
        let unsent = &self.requests[self.sent_bytes..batch_bytes];
        if !unsent.is_empty() {
            let written = unless_blocked(self.stream.write(unsent)).context("sending requests")?;
            self.sent_bytes += written.unwrap_or(0);
        }
        Ok(())
    }
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}
