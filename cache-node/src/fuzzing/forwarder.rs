//! Replies and notices, as the node that forwarded a client's requests reads them.
//!
//! A forwarder opens its own links, so here the owners are a listener on loopback.

use std::collections::VecDeque;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use parking_lot::Mutex;
use ringcache_control::duty::Duty;
use ringcache_control::tls::{Authority, Identity};
use ringcache_control::{BootId, Ring, SlotSet, Topology};
use ringcache_protocol::resp::{Reply, Version};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::spawn_local;

use super::owner::{HEADER_BYTES, NOTICE};
use super::pipe::framed;
use super::requests::{Author, encode};
use super::{Choices, rig};
use crate::batch::Requests;
use crate::buffer::Buffer;
use crate::forward;
use crate::node::Node;
use crate::peer::{Welcome, frame};
use crate::routes::Routes;
use crate::session::Session;

const REFUSAL: &[u8] = b"-ERR no more answers\r\n";
/// After the last answer. A forwarder that is refused may go on asking for seconds.
const MOST_REFUSALS: usize = 8;
/// Longer answers come in larger pieces, since each is a record of TLS.
const MOST_WRITES: usize = 64;

/// What the owners will send.
#[derive(Default)]
struct Lines {
    answers: VecDeque<Answer>,
    step: usize,
    refusals: usize,
    run_dry: Arc<Notify>,
}

enum Answer {
    /// To the next request.
    Reply(Vec<u8>),
    /// Ahead of the next frame.
    Notice(Vec<u8>),
    /// The whole of the next frame.
    Frame(Vec<u8>),
}

thread_local! {
    static FORWARDER: (&'static Node, Arc<Mutex<Lines>>) = start();
}

/// No answer brings the forwarder down, or keeps it from passing on the next client's reply.
pub fn check(choices: Choices, step: usize) {
    let (node, lines) = FORWARDER.with(Clone::clone);
    let mut author = Author::new(choices, node.boot.0);
    let (shape, mut requests) = (author.choices.byte(), author.requests());
    if shape & 1 == 1 {
        requests = [encode(&["multi"]), requests, encode(&["exec"])].concat();
    }
    if shape & 6 == 6 {
        requests = [encode(&["watch", "hash", "set"]), requests].concat();
    }
    let answers = std::iter::from_fn(|| author.choices.has_more().then(|| answer(&mut author)));
    let run_dry = Arc::new(Notify::new());
    *lines.lock() =
        Lines { answers: answers.collect(), step, refusals: 0, run_dry: run_dry.clone() };
    rig::run(node, async move |worker| {
        let (mut session, mut out) = (Session::default(), Buffer::with_capacity(node, 0));
        session.log_in();
        if shape & 8 == 8 {
            session.context.version = Version::Resp3;
            session.start_tracking(node);
        }
        tokio::select! {
            _ = forward::run_all(worker, &mut session, &requests, &mut out) => {}
            () = run_dry.notified() => {}
        }

        lines.lock().answers.clear();
        let (mut session, get) = (Session::internal(), encode(&["get", "key"]));
        let mut last = Buffer::with_capacity(node, 0);
        let _ = forward::run_all(worker, &mut session, &get, &mut last).await;
        assert_eq!(last.pending(), REFUSAL);
    });
}

fn answer(author: &mut Author) -> Answer {
    match author.choices.byte() % 16 {
        0..13 => {
            let mut out = Vec::new();
            (0..author.choices.pick(&[1, 1, 1, 2, 3, 4])).for_each(|_| element(author, &mut out));
            Answer::Reply(out)
        }
        13 | 14 => {
            let reader = author.choices.number().to_le_bytes();
            Answer::Notice(
                [&NOTICE, &reader[..], &[author.choices.byte()], &author.word()].concat(),
            )
        }
        _ => match author.choices.bytes(31) {
            // It would answer nothing, and the forwarder would wait.
            frame if frame.starts_with(&NOTICE) => Answer::Frame(NOTICE.into()),
            frame => Answer::Frame(frame),
        },
    }
}

fn element(author: &mut Author, out: &mut Vec<u8>) {
    let mut reply = Reply { out, version: Version::Resp2 };
    match author.choices.byte() % 10 {
        0 => reply.ok(),
        1 => reply.bulk(b""),
        2 => reply.bulk(&author.word()),
        3 => reply.bulk(&[0; 16]),
        4 => reply.integer(author.choices.number() as i64),
        5 => reply.array(author.choices.number() as usize),
        6 => reply.null(),
        7 => reply.error("ERR refused"),
        8 => out.extend([&b"strayed"[..], &author.choices.bytes(17)].concat()),
        _ => out.extend(author.choices.bytes(31)),
    }
}

fn start() -> (&'static Node, Arc<Mutex<Lines>>) {
    let bundle = Authority::generate().and_then(|it| it.issue_node()).expect("keys can be made");
    let node = rig::start(Some(Identity::from_pem(&bundle).expect("it was just issued")));
    let lines = Arc::<Mutex<Lines>>::default();
    let shared = lines.clone();
    let address = rig::run(node, async move |_| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr();
        spawn_local(async move {
            while let Ok((stream, _)) = listener.accept().await {
                spawn_local(play_owner(node, stream, shared.clone()));
            }
        });
        address
    });
    let address = address.expect("loopback has a free port");
    let shards = ["first", "second"].map(|name| rig::shard(name, BootId::random(), address));
    let topology = Topology::new(node.settings.cluster.clone(), Ring::balanced(2), shards.into());
    node.routes.send_replace(Routes::new(topology.into(), Duty::Idle, SlotSet::EMPTY));
    (node, lines)
}

async fn play_owner(node: &Node, stream: TcpStream, lines: Arc<Mutex<Lines>>) -> io::Result<()> {
    let mut stream = node.settings.identity.as_ref().expect("it has one").accept(stream).await?;
    frame::receive_greeting::<serde_json::Value>(&mut stream).await?;
    frame::send_json(&mut stream, &Welcome::Proceed).await?;
    loop {
        let mut asked = vec![0; stream.read_u32_le().await? as usize];
        stream.read_exact(&mut asked).await?;
        let answer = lines.lock().answer(asked.get(HEADER_BYTES..).unwrap_or_default());
        let step = lines.lock().step.max(answer.len().div_ceil(MOST_WRITES));
        for piece in answer.chunks(step) {
            stream.write_all(piece).await?;
            stream.flush().await?;
            tokio::task::yield_now().await;
        }
    }
}

impl Lines {
    fn answer(&mut self, requests: &[u8]) -> Vec<u8> {
        let (mut requests, mut notices, mut replies) = (Requests::new(requests), vec![], vec![]);
        'requests: while requests.next_args().is_some() {
            let reply = loop {
                match self.answers.pop_front() {
                    Some(Answer::Reply(reply)) => break reply,
                    Some(Answer::Notice(notice)) => notices.extend(framed(&notice)),
                    Some(Answer::Frame(frame)) => {
                        replies = frame;
                        break 'requests;
                    }
                    None => break self.refuse(),
                }
            };
            replies.extend(framed(&reply));
        }
        [notices, framed(&replies)].concat()
    }

    fn refuse(&mut self) -> Vec<u8> {
        self.refusals += 1;
        if self.refusals == MOST_REFUSALS {
            self.run_dry.notify_one();
        }
        REFUSAL.into()
    }
}
