//! The requests that have been parsed from a connection's input, and how many are answered.

use ringcache_protocol::resp::{self, Limits, Progress, ProtocolError, Span};
use ringcache_store::{Charge, Name, Place};

use crate::commands::{self, Command};
use crate::forward::copies;
use crate::limits::CHECKED;
use crate::node::Node;
use crate::protocol::Parser;
use crate::session::Session;
use crate::worker::Worker;

/// Beyond this, the lists of a batch are freed after use.
const KEPT_SPANS: usize = 1024;

#[derive(Clone, Copy)]
pub struct Request {
    /// `None` if there is no such command.
    pub command: Option<&'static Command>,
    /// Of its first key, if that is where it usually is. A `SELECT` before it may yet change its space.
    pub place: Option<Place>,
    start: usize,
    end: usize,
    first_span: usize,
    end_span: usize,
}

impl Request {
    /// The id of its key, if that is its first argument and it has no other.
    #[inline]
    pub fn sole_key(&self, args: &Args) -> Option<u64> {
        self.place.filter(|_| self.command.is_some_and(|it| it.has_one_key(args))).map(Place::id)
    }
}

/// A request's words. The first is the command.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    request: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Args<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// The command's arity must guarantee that it is there.
    #[inline]
    pub fn at(&self, index: usize) -> &'a [u8] {
        self.spans[index].of(self.request)
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| span.of(self.request))
    }

    /// From `index` on.
    #[inline]
    pub fn from(
        &self,
        index: usize,
    ) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone + use<'a> {
        let request = self.request;
        self.spans[index..].iter().map(move |span| span.of(request))
    }

    /// The request as it arrived, or for an inline one, what the parser left of it.
    #[inline]
    pub fn raw(&self) -> &'a [u8] {
        self.request
    }

    #[inline]
    pub fn last(&self) -> &'a [u8] {
        self.at(self.len() - 1)
    }

    /// The words from `index` on, as a request of their own.
    pub fn tail(&self, index: usize) -> Self {
        Self { request: self.request, spans: &self.spans[index..] }
    }
}

/// Reads requests that a node has written or checked, so that they are whole arrays.
pub struct Requests<'a> {
    current: &'a [u8],
    rest: &'a [u8],
    spans: Vec<Span>,
}

impl<'a> Requests<'a> {
    pub fn new(requests: &'a [u8]) -> Self {
        Self { current: &[], rest: requests, spans: Vec::with_capacity(8) }
    }

    pub fn next_args(&mut self) -> Option<Args<'_>> {
        self.spans.clear();
        let parse = |_| resp::Parser::default().parse_array(self.rest, &CHECKED, &mut self.spans);
        let Ok(Progress::Complete(len)) = self.rest.first().map(parse)? else { return None };
        self.current = self.rest.split_off(..len)?;
        (!self.spans.is_empty()).then_some(Args { request: self.current, spans: &self.spans })
    }

    /// Of the request that was read last.
    pub fn word(&self, index: usize) -> &'a [u8] {
        self.spans[index].of(self.current)
    }
}

pub struct Batch {
    requests: Vec<Request>,
    spans: Vec<Span>,
    answered: usize,
    parsed_bytes: usize,
    charge: Charge,
}

/// Why parsing stopped.
pub enum Rest {
    /// The batch is full, or the input ended with a request.
    Unread,
    /// The input ends within a request.
    Incomplete,
    Broken(ProtocolError),
}

impl Batch {
    pub fn new(node: &Node) -> Self {
        Self {
            requests: Vec::new(),
            spans: Vec::new(),
            answered: 0,
            parsed_bytes: 0,
            charge: node.buffers.charge(0),
        }
    }

    pub fn charged_bytes(&self) -> usize {
        self.charge.bytes()
    }
    /// The batch must be finished.
    #[inline]
    pub fn parse(
        &mut self,
        worker: &Worker,
        session: &Session,
        parser: &mut Parser,
        input: &mut [u8],
        limits: &Limits,
        most: usize,
    ) -> Rest {
        let (store, routes) = (&worker.node.store, worker.routes());
        let (mut access, mut lookahead) = (store.access(0), worker.lookahead.borrow_mut());
        let (protocol, space) = (session.context.protocol, session.context.space);
        let is_reading_copy = !routes.is_primary() && copies::are_allowed(&routes, session);
        let held = if is_reading_copy { routes.copied() } else { routes.served() };
        let holds_all = routes.serves_all();
        let rest = loop {
            if self.requests.len() == most || self.parsed_bytes == input.len() {
                break Rest::Unread;
            }
            let (start, first_span) = (self.parsed_bytes, self.spans.len());
            let end = match parser.parse(&mut input[start..], limits, &mut self.spans) {
                Ok(Progress::Complete(len)) => {
                    self.parsed_bytes += len;
                    self.parsed_bytes
                }
                Ok(Progress::Part(len)) => start + len,
                Ok(Progress::Incomplete) => break Rest::Incomplete,
                Err(error) => break Rest::Broken(error),
            };
            if let [name, rest @ ..] = &self.spans[first_span..] {
                let command = commands::lookup(protocol, name.of(&input[start..]));
                let key = command.and_then(|it| rest.get(it.first_key()? - 1));
                let place = key
                    .map(|key| store.named(Name { space, bytes: key.of(&input[start..]) }).place());
                if let Some(place) = place.filter(|place| holds_all || held.contains(place.slot()))
                {
                    lookahead.push(&mut access, place);
                }
                let end_span = self.spans.len();
                self.requests.push(Request { command, place, start, end, first_span, end_span });
            }
        };
        self.update_charge();
        rest
    }

    #[inline]
    pub fn unanswered(&self) -> &[Request] {
        &self.requests[self.answered..]
    }

    #[inline]
    pub fn answered(&self) -> &[Request] {
        &self.requests[..self.answered]
    }

    /// Leaves only the first so many answered.
    pub fn rewind_to(&mut self, answered: usize) {
        self.answered = answered;
    }

    #[inline]
    pub fn mark_answered(&mut self, count: usize) {
        self.answered += count;
    }

    /// `input` must still begin where it did when the batch was parsed.
    #[inline]
    pub fn args<'a>(&'a self, request: &Request, input: &'a [u8]) -> Args<'a> {
        Args {
            request: &input[request.start..request.end],
            spans: &self.spans[request.first_span..request.end_span],
        }
    }

    /// Empties the batch, and says how much of the input it covered.
    #[inline]
    pub fn finish(&mut self) -> usize {
        self.requests.clear();
        self.spans.clear();
        self.spans.shrink_to(KEPT_SPANS);
        self.update_charge();
        self.answered = 0;
        std::mem::take(&mut self.parsed_bytes)
    }

    #[inline]
    fn update_charge(&mut self) {
        self.charge.set(
            self.requests.capacity() * size_of::<Request>()
                + self.spans.capacity() * size_of::<Span>(),
        );
    }
}
